//! What the flow is pushed into.

use super::{Reader, Report, Stretch};

/// Consumes decoded flow, a batch of stretches at a time.
///
/// Batches are cut anywhere between two steps, so nothing that is written may depend on where.
pub trait Output: Sync {
    /// What passes from batch to batch.
    type Carry: Default + Send;
    /// What one batch needs to know of those before it.
    type Prelude: Send;
    /// What one worker adds up over the batches that it happens to get.
    type Tally: Default + Send;

    /// How many instructions a batch may hold, so that it renders to about a megabyte.
    fn batch_instructions(&self) -> u64 {
        u64::MAX
    }

    /// Called for each batch in order. It holds up all the workers, so it should do little.
    fn prepare(
        &self,
        carry: &mut Self::Carry,
        batch: &[Stretch],
        code: &mut Reader,
    ) -> Self::Prelude;

    /// Called on any worker. What it appends to `out` is written in the order of the batches.
    fn render(
        &self,
        prelude: Self::Prelude,
        batch: &[Stretch],
        code: &mut Reader,
        tally: &mut Self::Tally,
        out: &mut Vec<u8>,
    );
}

/// No output: only the report is wanted.
impl Output for () {
    type Carry = ();
    type Prelude = ();
    type Tally = ();

    fn prepare(&self, (): &mut (), _: &[Stretch], _: &mut Reader) {}

    fn render(&self, (): (), _: &[Stretch], _: &mut Reader, (): &mut (), _: &mut Vec<u8>) {}
}

/// What is left when all the flow has been through an [`Output`].
pub struct Finished<O: Output> {
    pub report: Report,
    pub carry: O::Carry,
    pub tallies: Vec<O::Tally>,
}
