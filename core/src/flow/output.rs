//! What the flow is pushed into.

use std::io;
use std::ops::ControlFlow;

use super::{Reader, Report, Stretch};

/// Consumes decoded flow, a batch of stretches at a time. The command's own outputs are such.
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

    /// What it must know of the flow that it is not given. The less, the less is decoded.
    fn lookback(&self) -> Lookback {
        Lookback::Everything
    }

    /// Whether each pause and sync point must begin a stretch.
    #[doc(hidden)]
    fn needs_pauses(&self) -> bool {
        self.lookback() == Lookback::Everything
    }

    /// Asked after each `prepare`, and at the end. A break ends the decoding once the batches so far
    /// are written, and an error ends it at once.
    fn proceed(&self, _carry: &mut Self::Carry) -> io::Result<ControlFlow<()>> {
        Ok(ControlFlow::Continue(()))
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

/// What an [`Output`] must know of the flow that a selection leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lookback {
    /// Each row stands alone. Buffers that hold only other CPUs or threads are not read, so
    /// [`is_after_gap`](super::Flow::is_after_gap) does not tell of flow in those.
    Nothing,
    /// Only where flow is missing.
    Gaps,
    /// It cannot be made in [parts](crate::Decoder::part): the first gets all the flow.
    Everything,
}

/// No output: only the report is wanted.
impl Output for () {
    type Carry = ();
    type Prelude = ();
    type Tally = ();

    fn lookback(&self) -> Lookback {
        Lookback::Gaps
    }

    fn prepare(&self, (): &mut (), _: &[Stretch], _: &mut Reader) {}

    fn render(&self, (): (), _: &[Stretch], _: &mut Reader, (): &mut (), _: &mut Vec<u8>) {}
}

/// What is left when all the flow has been through an [`Output`].
#[non_exhaustive]
pub struct Finished<O: Output> {
    /// The totals and the gaps of what was decoded.
    pub report: Report,
    /// As the last batch left it.
    pub carry: O::Carry,
    /// Those of all workers.
    pub tallies: Vec<O::Tally>,
}
