//! Follows each thread from segment to segment, and keeps what was asked for.

use auxtrace_flow::{Event, Opening, Segment, Thread};
use foldhash::HashMap;

use super::time::TimeFilter;
use super::{Options, Report, Stretch};
use crate::capture::Capture;
use crate::pipeline::Merged;

/// Each CPU has an idle thread of its own, and all have the tid 0. So it is with unknown threads.
type ThreadKey = (Thread, Option<usize>);

#[derive(Clone, Default)]
struct ThreadState {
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

#[derive(Clone, Default)]
pub struct ThreadTracker {
    slots: HashMap<ThreadKey, usize>,
    latest: Option<(ThreadKey, usize)>,
    /// By slot.
    states: Vec<ThreadState>,
    time: Option<TimeFilter>,
    /// Counts the gaps in which any thread may have run.
    blackouts: u64,
    /// Selected or not.
    instructions: u64,
    /// Whether decoding began later than the trace does.
    is_late: bool,
    /// Whether a stretch goes on across sync points and pauses.
    joins: bool,
    /// Where the latest stretch is in its batch, if the next segment may lengthen it.
    open: Option<usize>,
}

impl ThreadTracker {
    pub fn new(options: &Options, is_late: bool, joins: bool) -> Self {
        let (time, joins) = (TimeFilter::new(options), joins && options.time.is_none());
        Self { time, is_late, joins, ..Self::default() }
    }

    pub fn count(&self) -> usize {
        self.states.len()
    }

    /// Each thread so far, with its instructions that were selected.
    pub fn totals(&self) -> impl Iterator<Item = (Thread, u64)> {
        self.slots.iter().map(|(key, &slot)| (key.0, self.states[slot].instructions))
    }

    /// Whether a thread that `is_meant`, by its slot and ids, has run the instruction with this number.
    pub fn has_passed(&self, is_meant: impl Fn(usize, Thread) -> bool, number: u64) -> bool {
        self.slots
            .iter()
            .any(|(key, &slot)| is_meant(slot, key.0) && self.states[slot].instructions > number)
    }

    /// Adds the counts of instructions and branches.
    pub fn complete(&self, mut report: Report) -> Report {
        report.instructions = self.states.iter().map(|state| state.instructions).sum();
        report.branches = self.states.iter().map(|state| state.branches).sum();
        report.unselected_instructions = self.instructions - report.instructions;
        report
    }

    /// Adds what is selected of a segment to `out`. One that `leads_in` is not counted.
    #[inline]
    pub fn admit(
        &mut self,
        (capture, options): (&Capture, &Options),
        merged: Merged,
        leads_in: bool,
        out: &mut Vec<Stretch>,
    ) {
        let stretch = merged.segment.and_then(|it| self.follow(&merged, it, leads_in, out));
        let (index, system) = (out.len(), &*capture.system);
        let mut tally = |mut stretch: Stretch, is_in_time: bool| {
            let source = &capture.sources[stretch.source];
            (stretch.cpu, stretch.trace_id) = (source.cpu, source.trace_id);
            let is_selected = is_in_time
                && options.tid.is_none_or(|tid| tid == stretch.thread.tid)
                && options.has_cpu(source.cpu);
            out.extend(self.states[stretch.slot].tally(stretch, is_selected, leads_in));
        };
        match (stretch, &mut self.time) {
            (Some(stretch), None) => {
                tally(stretch, true);
                let is_redated = merged.segment.is_some_and(|it| merged.time != it.time.ticks());
                self.open = Some(index).filter(|_| self.joins && !is_redated && !leads_in);
            }
            (Some(stretch), Some(time)) => time.add(system, stretch, &mut tally),
            (None, Some(time)) if merged.segment.is_none() => {
                time.leave(system, merged.source, &mut tally)
            }
            (None, _) => {}
        }
    }

    /// The segment as a stretch, unless it is empty or lengthens the last one.
    #[inline]
    fn follow(
        &mut self,
        merged: &Merged,
        segment: &Segment,
        leads_in: bool,
        out: &mut [Stretch],
    ) -> Option<Stretch> {
        let slot = self.slot(segment.scope.thread, merged.source);
        let state = &mut self.states[slot];
        self.instructions += if leads_in { 0 } else { segment.instructions };
        let last_event = merged.tape.events[segment.events.clone()].last();
        let ends_in_blackout =
            matches!(last_event, Some((_, Event::Gap(cause))) if cause.reason.hides_threads());
        let resumes = merged.is_first || segment.opening == Opening::Resumed;
        let unseen = std::mem::replace(&mut state.blackouts, self.blackouts) != self.blackouts;
        // Only now, as the gap comes after this segment's flow.
        self.blackouts += u64::from(ends_in_blackout);
        state.cut |= segment.opening == Opening::Gap || resumes && unseen;
        state.resumed |= resumes;
        if segment.steps.is_empty() && segment.events.is_empty() {
            return None;
        }
        let (after_gap, after_pause) =
            (std::mem::take(&mut state.cut), std::mem::take(&mut state.resumed));
        let may_join = !after_gap && !leads_in && merged.time == segment.time.ticks();
        if let Some(last) =
            self.open.filter(|&it| may_join && it + 1 == out.len()).map(|it| &mut out[it])
            && last.slot == slot
            && last.lengthen(merged.tape, segment)
        {
            state.instructions += segment.instructions;
            state.branches += segment.branches;
            return None;
        }
        Some(Stretch { slot, after_gap, after_pause, ..Stretch::new(merged, segment) })
    }

    #[inline]
    fn slot(&mut self, thread: Thread, source: usize) -> usize {
        let key = (thread, (thread.tid <= 0).then_some(source));
        if let Some((_, slot)) = self.latest.filter(|latest| latest.0 == key) {
            return slot;
        }
        let slot = *self.slots.entry(key).or_insert(self.states.len());
        self.states
            .resize(self.slots.len(), ThreadState { skipped: self.is_late, ..Default::default() });
        self.latest = Some((key, slot));
        slot
    }
}

impl ThreadState {
    /// Numbers a stretch and counts it, if it is selected.
    #[inline]
    fn tally(
        &mut self,
        mut stretch: Stretch,
        is_selected: bool,
        leads_in: bool,
    ) -> Option<Stretch> {
        if !is_selected {
            self.skipped |= stretch.after_gap || stretch.instructions != 0;
            return None;
        }
        stretch.after_gap |= std::mem::take(&mut self.skipped);
        stretch.is_early |= leads_in;
        (stretch.instructions_before, stretch.branches_before) = (self.instructions, self.branches);
        if !leads_in {
            self.instructions += stretch.instructions;
            self.branches += stretch.branches;
        }
        Some(stretch)
    }
}
