//! Follows each thread from segment to segment, keeps what was asked for, and cuts it into batches.

use auxtrace_flow::{Event, Opening, Thread};
use foldhash::HashMap;

use super::merge::Entry;
use super::passage::Passage;
use super::{Options, Report};
use crate::capture::Capture;

#[derive(Default)]
struct Totals {
    slot: usize,
    instructions: u64,
    branches: u64,
    /// Whether the thread's flow has been cut since its last passage.
    cut: bool,
    /// The number of blackouts when the thread was last seen.
    blackouts: u64,
}

pub struct Batcher<'a> {
    capture: &'a Capture,
    options: &'a Options,
    threads: HashMap<(Thread, Option<usize>), Totals>,
    /// Counts the gaps in which any thread may have run.
    blackouts: u64,
    /// Selected or not.
    instructions: u64,
    limit: u64,
    batch: Vec<Passage>,
    batch_instructions: u64,
    /// The rest of a passage that did not fit.
    overflow: Option<Passage>,
}

impl<'a> Batcher<'a> {
    pub fn new(capture: &'a Capture, options: &'a Options, limit: u64) -> Self {
        let (threads, batch) = Default::default();
        let limit = limit.max(1);
        Self {
            capture,
            options,
            threads,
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
        report.instructions = self.threads.values().map(|totals| totals.instructions).sum();
        report.branches = self.threads.values().map(|totals| totals.branches).sum();
        report.unselected_instructions = self.instructions - report.instructions;
        report
    }

    /// A batch of as many of `entries` as fit.
    pub fn next(&mut self, mut entries: impl FnMut() -> Option<Entry>) -> Option<Vec<Passage>> {
        while self.batch_instructions < self.limit {
            let passage = match self.overflow.take() {
                Some(passage) => Some(passage),
                None => match entries() {
                    Some(entry) => self.admit(entry),
                    None => break,
                },
            };
            passage.into_iter().for_each(|passage| self.push(passage));
        }
        self.batch_instructions = 0;
        Some(std::mem::take(&mut self.batch)).filter(|batch| !batch.is_empty())
    }

    fn push(&mut self, mut passage: Passage) {
        let room = self.limit - self.batch_instructions;
        if passage.instructions > room {
            let fills = passage.pass(0..passage.steps().len(), &mut (room - 1));
            let front = passage.split_front(fills + 1);
            self.overflow = Some(std::mem::replace(&mut passage, front));
        }
        self.batch_instructions += passage.instructions;
        self.batch.push(passage);
    }

    fn admit(&mut self, entry: Entry) -> Option<Passage> {
        let segment = entry.segment().clone();
        let thread = segment.scope.thread;
        self.instructions += segment.instructions;
        let last_event = entry.tape.events[segment.events.clone()].last();
        let ends_in_blackout =
            matches!(last_event, Some((_, Event::Gap(cause))) if cause.reason.hides_threads());
        let is_empty = segment.steps.is_empty() && segment.events.is_empty();
        let resumes = entry.is_first || segment.opening == Opening::Resumed;
        let passage = Passage {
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
            instructions: segment.instructions,
            branches: segment.branches,
            instructions_before: 0,
            branches_before: 0,
        };
        let passage = if is_empty { None } else { self.select(passage) };

        // Each CPU has an idle thread of its own, and all have the tid 0.
        let (key, slot) = ((thread, (thread.tid <= 0).then_some(entry.source)), self.threads.len());
        let totals =
            self.threads.entry(key).or_insert_with(|| Totals { slot, ..Totals::default() });
        let unseen = std::mem::replace(&mut totals.blackouts, self.blackouts) != self.blackouts;
        // Only now, as the gap comes after this segment's flow.
        self.blackouts += u64::from(ends_in_blackout);
        totals.cut |= segment.opening == Opening::Gap || resumes && unseen;
        let Some(passage) = passage else {
            totals.cut |= segment.instructions != 0;
            return None;
        };
        let passage = Passage {
            slot: totals.slot,
            after_gap: totals.cut,
            instructions_before: totals.instructions,
            branches_before: totals.branches,
            ..passage
        };
        totals.cut = false;
        totals.instructions += passage.instructions;
        totals.branches += passage.branches;
        Some(passage)
    }

    /// The part of a passage that the options ask for.
    fn select(&self, mut passage: Passage) -> Option<Passage> {
        let Options { tid, time, .. } = self.options;
        let cpu = self.capture.sources[passage.source].cpu;

        if tid.is_some_and(|tid| tid != passage.thread.tid) || !self.options.has_cpu(cpu) {
            return None;
        }
        let Some(time) = time else {
            return Some(passage);
        };
        let wanted = |ticks| time.contains(&self.capture.system.nanoseconds(ticks));
        if !passage.time.is_some_and(wanted) {
            passage.split_at_time(wanted)?;
        }
        let past = |ticks| self.capture.system.nanoseconds(ticks) > *time.end();
        Some(passage.split_at_time(past).unwrap_or(passage))
    }
}
