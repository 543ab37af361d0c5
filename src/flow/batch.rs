//! Follows each thread from segment to segment, keeps what was asked for, and cuts it into batches.

use std::collections::VecDeque;

use auxtrace_flow::{Event, Opening, Thread};
use foldhash::HashMap;

use super::onset::Onset;
use super::stretch::Stretch;
use super::{Options, Report};
use crate::capture::Capture;
use crate::pipeline::Entry;

#[derive(Default)]
struct Totals {
    instructions: u64,
    branches: u64,
    /// Whether the thread's flow has been cut since its last stretch.
    cut: bool,
    /// Whether it has stopped since then.
    resumed: bool,
    /// Whether flow has been left out since its last stretch that was selected.
    skipped: bool,
    /// The number of blackouts when the thread was last seen.
    blackouts: u64,
}

pub struct Batcher<'a> {
    capture: &'a Capture,
    options: &'a Options,
    slots: HashMap<(Thread, Option<usize>), usize>,
    /// By slot.
    threads: Vec<Totals>,
    onset: Option<Onset<'a>>,
    /// Stretches that are yet to be selected from.
    ready: VecDeque<Stretch>,
    /// Counts the gaps in which any thread may have run.
    blackouts: u64,
    /// Selected or not.
    instructions: u64,
    limit: u64,
    batch: Vec<Stretch>,
    batch_instructions: u64,
    /// The rest of a stretch that did not fit.
    overflow: Option<Stretch>,
}

impl<'a> Batcher<'a> {
    pub fn new(capture: &'a Capture, options: &'a Options, limit: u64) -> Self {
        let (slots, threads, ready, batch) = Default::default();
        let start = options.time.as_ref().map(|time| *time.start()).filter(|&start| start != 0);
        let limit = limit.max(1);
        Self {
            capture,
            options,
            slots,
            threads,
            onset: start.map(|start| Onset::new(&*capture.system, start)),
            ready,
            blackouts: 0,
            instructions: 0,
            limit,
            batch,
            batch_instructions: 0,
            overflow: None,
        }
    }

    /// Adds the counts of instructions and branches.
    pub fn complete(&self, mut report: Report) -> Report {
        report.instructions = self.threads.iter().map(|totals| totals.instructions).sum();
        report.branches = self.threads.iter().map(|totals| totals.branches).sum();
        report.unselected_instructions = self.instructions - report.instructions;
        report
    }

    /// A batch of as many of `entries` as fit.
    pub fn next(&mut self, mut entries: impl FnMut() -> Option<Entry>) -> Option<Vec<Stretch>> {
        while self.batch_instructions < self.limit {
            if let Some(stretch) = self.overflow.take() {
                self.push(stretch);
            } else if let Some(stretch) = self.ready.pop_front() {
                self.count(stretch).into_iter().for_each(|stretch| self.push(stretch));
            } else {
                let Some(entry) = entries() else { break };
                self.admit(entry);
            }
        }
        self.batch_instructions = 0;
        Some(std::mem::take(&mut self.batch)).filter(|batch| !batch.is_empty())
    }

    fn push(&mut self, mut stretch: Stretch) {
        let room = self.limit - self.batch_instructions;
        if stretch.instructions > room {
            let fills = stretch.pass(0..stretch.steps().len(), &mut (room - 1));
            let front = stretch.split_front(fills + 1);
            self.overflow = Some(std::mem::replace(&mut stretch, front));
        }
        self.batch_instructions += stretch.instructions;
        self.batch.push(stretch);
    }

    fn admit(&mut self, entry: Entry) {
        let Some(segment) = entry.segment().cloned() else {
            return self.onset.iter_mut().for_each(|it| it.leave(entry.source, &mut self.ready));
        };
        let thread = segment.scope.thread;
        self.instructions += segment.instructions;
        let last_event = entry.tape.events[segment.events.clone()].last();
        let ends_in_blackout =
            matches!(last_event, Some((_, Event::Gap(cause))) if cause.reason.hides_threads());
        let is_empty = segment.steps.is_empty() && segment.events.is_empty();
        let resumes = entry.is_first || segment.opening == Opening::Resumed;
        let stretch = Stretch {
            tape: entry.tape,
            steps: segment.steps,
            events: segment.events,
            thread,
            slot: 0,
            source: entry.source,
            space: segment.scope.space,
            time: entry.time,
            horizon: entry.horizon,
            after_gap: false,
            after_pause: false,
            is_early: false,
            instructions: segment.instructions,
            branches: segment.branches,
            instructions_before: 0,
            branches_before: 0,
        };

        // Each CPU has an idle thread of its own, and all have the tid 0.
        let key = (thread, (thread.tid <= 0).then_some(entry.source));
        let slot = *self.slots.entry(key).or_insert(self.threads.len());
        self.threads.resize_with(self.slots.len(), Totals::default);
        let totals = &mut self.threads[slot];
        let unseen = std::mem::replace(&mut totals.blackouts, self.blackouts) != self.blackouts;
        // Only now, as the gap comes after this segment's flow.
        self.blackouts += u64::from(ends_in_blackout);
        totals.cut |= segment.opening == Opening::Gap || resumes && unseen;
        totals.resumed |= resumes;
        if is_empty {
            return;
        }
        let (after_gap, after_pause) =
            (std::mem::take(&mut totals.cut), std::mem::take(&mut totals.resumed));
        let stretch = Stretch { slot, after_gap, after_pause, ..stretch };
        match &mut self.onset {
            Some(onset) => onset.sort(stretch, after_pause, &mut self.ready),
            None => self.ready.push_back(stretch),
        }
    }

    /// Counts what is selected of a stretch into its thread's totals.
    fn count(&mut self, stretch: Stretch) -> Option<Stretch> {
        let (slot, cuts) = (stretch.slot, stretch.after_gap || stretch.instructions != 0);
        let (selected, totals) = (self.select(stretch), &mut self.threads[slot]);
        let Some(stretch) = selected else {
            totals.skipped |= cuts;
            return None;
        };
        let stretch = Stretch {
            after_gap: stretch.after_gap | std::mem::take(&mut totals.skipped),
            instructions_before: totals.instructions,
            branches_before: totals.branches,
            ..stretch
        };
        totals.instructions += stretch.instructions;
        totals.branches += stretch.branches;
        Some(stretch)
    }

    /// The part of a stretch that the options ask for.
    fn select(&self, mut stretch: Stretch) -> Option<Stretch> {
        let Options { tid, time, keeps_early, .. } = self.options;
        let cpu = self.capture.sources[stretch.source].cpu;

        if tid.is_some_and(|tid| tid != stretch.thread.tid) || !self.options.has_cpu(cpu) {
            return None;
        }
        let Some(time) = time else {
            return Some(stretch);
        };
        let past = |ticks| self.capture.system.nanoseconds(ticks) > *time.end();
        if stretch.is_early && !keeps_early || stretch.time.is_some_and(past) {
            return None;
        }
        Some(stretch.split_at_time(past).unwrap_or(stretch))
    }
}
