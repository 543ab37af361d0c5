//! For outputs that only count: steps that the decoder copied are counted with their originals.

use std::ops::Range;
use std::sync::Arc;

use super::Stretch;

impl Stretch {
    /// The stretches of a batch, joined wherever one goes straight on from the one before.
    pub(crate) fn joined(batch: &[Self]) -> impl Iterator<Item = Self> {
        let adjoin = |a: &Self, b: &Self| {
            (a.steps.end, a.events.end, a.slot, a.space, a.is_early)
                == (b.steps.start, b.events.start, b.slot, b.space, b.is_early)
                && Arc::ptr_eq(&a.tape, &b.tape)
                && !b.after_gap
        };
        batch.chunk_by(adjoin).map(|group| {
            group[1..].iter().fold(group[0].clone(), |mut whole, later| {
                (whole.steps.end, whole.events.end) = (later.steps.end, later.events.end);
                whole.instructions += later.instructions;
                whole.branches += later.branches;
                whole
            })
        })
    }

    /// The runs of its steps that are no copies of others. Each but the first follows a branch.
    /// `weights` gets, for each step in them, how often it and its copies ran.
    pub(crate) fn originals(
        &self,
        weights: &mut Vec<u32>,
    ) -> impl Iterator<Item = Range<usize>> + use<'_> {
        let first = self.steps.start;
        self.tape
            .originals(self.steps.clone(), weights)
            .map(move |run| run.start - first..run.end - first)
    }
}
