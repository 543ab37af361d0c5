//! Counts each thread's rows, without making them.

use std::io;

use auxtrace_flow::{Space, Step};
use foldhash::HashMap;

use super::{Error, Lookback, Options, Output, Reader, Stretch, run};
use crate::capture::Capture;

/// What there is a row for.
#[derive(Clone, Copy)]
pub enum RowKind {
    Branch,
    Range,
    Instruction,
}

impl RowKind {
    pub(super) fn in_step(self, space: Space, step: &Step, code: &Reader) -> u64 {
        match self {
            RowKind::Branch => step.branches().into(),
            RowKind::Range => code.replay(space, step).count() as u64,
            RowKind::Instruction => step.instructions().into(),
        }
    }

    fn in_stretch(self, stretch: &Stretch, code: &Reader) -> u64 {
        match self {
            RowKind::Branch => stretch.branches,
            RowKind::Range => {
                stretch.steps().iter().map(|it| self.in_step(stretch.space, it, code)).sum()
            }
            RowKind::Instruction => stretch.instructions,
        }
    }
}

pub struct RowCounter {
    pub kind: RowKind,
    /// That of the output which makes the rows.
    pub lookback: Lookback,
}

/// So many of a thread's rows, from the instruction with this number.
pub struct RowCount {
    pub slot: usize,
    pub tid: i32,
    pub instruction: u64,
    pub rows: u64,
}

impl RowCounter {
    /// One for each thread in each batch, in no order.
    pub fn count(
        &self,
        capture: &Capture,
        options: &Options,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Vec<RowCount>, Error> {
        let tallies = run(capture, options, self, &mut io::sink(), progress)?.tallies;
        Ok(tallies.into_iter().flatten().collect())
    }
}

impl Output for RowCounter {
    type Carry = ();
    type Prelude = ();
    type Tally = Vec<RowCount>;

    fn lookback(&self) -> Lookback {
        self.lookback
    }

    fn prepare(&self, (): &mut (), _: &[Stretch], _: &mut Reader) {}

    fn render(
        &self,
        (): (),
        batch: &[Stretch],
        code: &mut Reader,
        all: &mut Vec<RowCount>,
        _: &mut Vec<u8>,
    ) {
        let mut threads = HashMap::default();
        for stretch in batch {
            let (slot, tid, instruction) =
                (stretch.slot, stretch.thread.tid, stretch.instructions_before);
            let count = threads.entry(slot).or_insert(RowCount { slot, tid, instruction, rows: 0 });
            count.rows += self.kind.in_stretch(stretch, code);
        }
        all.extend(threads.into_values());
    }
}
