//! The outputs that hand the flow to a user's closure.

use std::marker::PhantomData;
use std::sync::Mutex;

use crate::flow::{Flow, Lookback, Output, Reader, Stretch};
use crate::parallel::lock;

/// Small enough that one chunk of trace keeps several workers busy with a slow closure.
const BATCH_INSTRUCTIONS: u64 = 1 << 18;

pub(super) struct InParallel<T, F> {
    pub visit: F,
    pub tally: PhantomData<fn() -> T>,
}

impl<T: Default + Send, F: Fn(&mut T, &Flow) + Sync> Output for InParallel<T, F> {
    type Carry = ();
    type Prelude = ();
    type Tally = T;

    fn batch_instructions(&self) -> u64 {
        BATCH_INSTRUCTIONS
    }

    fn lookback(&self) -> Lookback {
        Lookback::Gaps
    }

    fn prepare(&self, (): &mut (), _: &[Stretch], _: &mut Reader) {}

    fn render(&self, (): (), batch: &[Stretch], code: &mut Reader, tally: &mut T, _: &mut Vec<u8>) {
        code.for_each(batch, |flow| (self.visit)(tally, flow));
    }
}

pub(super) struct InOrder<F> {
    pub visit: Mutex<F>,
}

impl<F: FnMut(&Flow) + Send> Output for InOrder<F> {
    type Carry = ();
    type Prelude = ();
    type Tally = ();

    fn lookback(&self) -> Lookback {
        Lookback::Gaps
    }

    fn prepare(&self, (): &mut (), batch: &[Stretch], code: &mut Reader) {
        let mut visit = lock(&self.visit);
        code.for_each(batch, &mut *visit);
    }

    fn render(&self, (): (), _: &[Stretch], _: &mut Reader, (): &mut (), _: &mut Vec<u8>) {}
}
