//! What decoding produces.

use std::ops::Range;

use crate::{Event, Gap, Scope, Step, Time};

/// The steps from one running total to the next.
const MARK_STRIDE: usize = 64;

/// Decoded flow, compact and the same for every protocol.
#[derive(Debug, Default)]
pub struct Tape {
    pub steps: Vec<Step>,
    /// Each event, with the index of the step that it comes before.
    pub events: Vec<(usize, Event)>,
    /// They cover the steps and the events, in order.
    pub segments: Vec<Segment>,
    pub gaps: Vec<Gap>,
    /// In order.
    pub(crate) copies: Vec<Copied>,
    /// The totals before every [`MARK_STRIDE`]th step, so that readers need not add up the steps.
    marks: Vec<Totals>,
    /// How many steps have been added up, and their totals.
    counted: (usize, Totals),
}

/// Steps that are the same as earlier ones. Both follow a branch, and both end with one.
#[derive(Debug)]
pub(crate) struct Copied {
    pub steps: Range<usize>,
    /// Where the earlier ones start.
    pub from: usize,
}

/// What some steps hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub instructions: u64,
    pub branches: u64,
}

impl Totals {
    #[inline]
    fn since(self, earlier: Self) -> Self {
        Self {
            instructions: self.instructions - earlier.instructions,
            branches: self.branches - earlier.branches,
        }
    }

    #[inline]
    fn and(self, steps: &[Step]) -> Self {
        steps.iter().fold(self, |Self { instructions, branches }, step| Self {
            instructions: instructions + u64::from(step.instructions()),
            branches: branches + u64::from(step.branches()),
        })
    }
}

impl Tape {
    /// Empties the tape, but keeps its memory.
    pub fn clear(&mut self) {
        self.steps.clear();
        self.events.clear();
        self.segments.clear();
        self.gaps.clear();
        self.copies.clear();
        self.marks.clear();
        self.counted = Default::default();
    }

    /// Brings the marks up to the last step, and gives the totals of the steps that are new.
    pub(crate) fn mark(&mut self) -> Totals {
        let (mut counted, before) = self.counted;
        let mut totals = before;
        while let Some(steps) = self.steps.get(counted..self.marks.len() * MARK_STRIDE) {
            (counted, totals) = (counted + steps.len(), totals.and(steps));
            self.marks.push(totals);
        }
        totals = totals.and(&self.steps[counted..]);
        self.counted = (self.steps.len(), totals);
        totals.since(before)
    }

    /// The totals of `steps`, which must lie in closed segments.
    pub fn totals(&self, steps: Range<usize>) -> Totals {
        if steps.len() < MARK_STRIDE {
            return Totals::default().and(&self.steps[steps]);
        }
        let [first, last] = [steps.start, steps.end].map(|index| {
            self.marks[index / MARK_STRIDE].and(&self.steps[index - index % MARK_STRIDE..index])
        });
        last.since(first)
    }

    /// The runs of `steps` that are no copies of others among them. Each but the first follows a branch.
    /// `weights` gets, for each of `steps` that is in such a run, how often it and its copies ran.
    pub fn originals(
        &self,
        steps: Range<usize>,
        weights: &mut Vec<u32>,
    ) -> impl Iterator<Item = Range<usize>> + use<'_> {
        let Range { start, end } = steps;
        let from = self.copies.partition_point(|copy| copy.steps.start < start);
        let to = self.copies.partition_point(|copy| copy.steps.end <= end);
        let copies = self.copies[from..to.max(from)].iter().filter(move |copy| copy.from >= start);
        weights.clear();
        weights.resize(steps.len(), 1);
        for copy in copies.clone().rev() {
            let (earlier, later) = weights.split_at_mut(copy.steps.start - start);
            let pairs = earlier[copy.from - start..].iter_mut().zip(&later[..copy.steps.len()]);
            pairs.for_each(|(original, copy)| *original += copy);
        }
        let skipped = copies.map(|copy| copy.steps.clone()).chain(std::iter::once(end..end));
        let runs = skipped
            .scan(start, |from, skipped| Some(std::mem::replace(from, skipped.end)..skipped.start));
        runs.filter(|run| !run.is_empty())
    }

    /// Goes past as many whole `steps` as `instructions` pays for, and gives the next one's index.
    #[inline]
    pub fn pass(&self, steps: Range<usize>, instructions: &mut u64) -> usize {
        let marked = steps.start.next_multiple_of(MARK_STRIDE).min(steps.end);
        let reached = self.pass_singly(steps.start..marked, instructions);
        if reached < marked || marked == steps.end {
            return reached;
        }
        let marks = &self.marks[marked / MARK_STRIDE..=steps.end / MARK_STRIDE];
        let cost = |mark: &Totals| mark.instructions - marks[0].instructions;
        let groups = marks.partition_point(|mark| cost(mark) <= *instructions) - 1;
        *instructions -= cost(&marks[groups]);
        self.pass_singly(marked + groups * MARK_STRIDE..steps.end, instructions)
    }

    #[inline]
    fn pass_singly(&self, steps: Range<usize>, instructions: &mut u64) -> usize {
        let pays = |step: &&Step| {
            let left = instructions.checked_sub(step.instructions().into());
            left.inspect(|&left| *instructions = left).is_some()
        };
        steps.start + self.steps[steps].iter().take_while(pays).count()
    }
}

/// A part of a tape in which one thread ran in one space, with no gap and no pause.
#[derive(Clone, Debug)]
pub struct Segment {
    pub opening: Opening,
    pub scope: Scope,
    /// At the segment's start.
    pub time: Time,
    pub steps: Range<usize>,
    pub events: Range<usize>,
    pub instructions: u64,
    pub branches: u64,
}

/// Why a segment begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    /// Only because a new walker took over: it is the rest of the segment before.
    Continued,
    /// A sync point, the first time after a pause, or a change of space.
    Sync,
    /// Tracing started again, or another thread runs.
    Resumed,
    /// A gap began, or the stream ended in mid-flow.
    Gap,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_give_what_adding_up_the_steps_does() {
        let mut tape = Tape::default();
        for index in 0..4 * MARK_STRIDE as u16 {
            let mut path = crate::Path::default();
            (0..=index % 5).for_each(|block| path.extend(0, 1 + index * 7 % 23, block == 1, true));
            tape.steps.push(Step { path, ..Step::default() });
            if index % 50 == 0 {
                tape.mark();
            }
        }
        tape.mark();
        let edges = [0, 1, 63, 64, 65, 128, 200, 255, 256];
        for steps in edges.into_iter().flat_map(|start| edges.map(|end| start..end.max(start))) {
            let totals = Totals::default().and(&tape.steps[steps.clone()]);
            assert_eq!(tape.totals(steps.clone()), totals);
            for budget in 0..totals.instructions + 2 {
                let (mut left, mut wanted) = (budget, budget);
                let reached = tape.pass_singly(steps.clone(), &mut wanted);
                assert_eq!((tape.pass(steps.clone(), &mut left), left), (reached, wanted));
            }
        }
    }
}
