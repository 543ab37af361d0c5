//! Only each thread's last rows.

use std::collections::VecDeque;
use std::io::{self, Write};

use auxtrace_flow::{Space, Step};
use foldhash::HashMap;

use super::plan::{Rows, for_last};
use super::{Error, Lookback, Options, Output, Reader, Report, Stretch, run};
use crate::capture::Capture;

/// Keeps each thread's last rows of any kind, as they go by.
pub struct Tails<K, T> {
    /// Each row with its number among all.
    threads: HashMap<K, VecDeque<(u64, T)>>,
    count: u64,
}

impl<K, T> Default for Tails<K, T> {
    fn default() -> Self {
        Self { threads: HashMap::default(), count: 0 }
    }
}

impl<K: Eq + std::hash::Hash, T> Tails<K, T> {
    pub fn push(&mut self, thread: K, row: T, last: u64) {
        let rows = self.threads.entry(thread).or_default();
        rows.push_back((self.count, row));
        self.count += 1;
        if rows.len() as u64 > last {
            rows.pop_front();
        }
    }

    /// In the order in which they came.
    pub fn into_rows(self) -> impl Iterator<Item = T> {
        let mut rows: Vec<_> = self.threads.into_values().flatten().collect();
        rows.sort_unstable_by_key(|row| row.0);
        rows.into_iter().map(|row| row.1)
    }
}

/// What there is a row for.
#[derive(Clone, Copy)]
pub enum RowKind {
    Branch,
    Range,
    Instruction,
}

impl RowKind {
    fn in_step(self, space: Space, step: &Step, code: &Reader) -> u64 {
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

/// As [`run`], for each thread's last `count` rows. One pass counts them, and the next gives them
/// to an output that heeds [`Stretch::hidden_rows`].
pub fn run_last<O: Output>(
    capture: &Capture,
    options: &Options,
    (lines, row, count): (&O, RowKind, u64),
    out: &mut (dyn Write + Send),
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Report, Error> {
    let counter = Rows(lines.lookback(), |stretch: &Stretch, code: &mut Reader| {
        row.in_stretch(stretch, code)
    });
    let options = for_last(capture, options, count, &counter)?;
    let tallies = run(capture, &options, &counter, &mut io::sink(), progress)?.tallies;
    let mut counted: Vec<_> = tallies.into_iter().flatten().collect();
    counted.sort_unstable_by_key(|it| (it.slot, it.instruction, it.rows));
    let mut starts = Vec::new();
    for thread in counted.chunk_by(|a, b| a.slot == b.slot) {
        let mut sums = thread.iter().rev().scan(0, |sum, batch| {
            *sum += batch.rows;
            Some((batch.instruction, *sum))
        });
        let start = sums.find(|it| it.1 > count).map(|(first, sum)| (first, sum - count));
        starts.resize(thread[0].slot, None);
        starts.push(start);
    }
    Ok(run(capture, &options, &Last { lines, row, starts }, out, progress)?.report)
}

struct Last<'a, O> {
    lines: &'a O,
    row: RowKind,
    /// By slot, if it has too many rows: an instruction's number, and how many to drop from there.
    starts: Vec<Option<(u64, u64)>>,
}

impl<O: Output> Output for Last<'_, O> {
    /// What is left of `starts`.
    type Carry = (Option<Vec<Option<(u64, u64)>>>, O::Carry);
    type Prelude = (Vec<Stretch>, O::Prelude);
    type Tally = O::Tally;

    fn batch_instructions(&self) -> u64 {
        self.lines.batch_instructions()
    }

    fn lookback(&self) -> Lookback {
        self.lines.lookback()
    }

    fn prepare(
        &self,
        (starts, carry): &mut Self::Carry,
        batch: &[Stretch],
        code: &mut Reader,
    ) -> Self::Prelude {
        let starts = starts.get_or_insert_with(|| self.starts.clone());
        let (mut dropped, mut kept) = (Vec::new(), Vec::new());
        for mut stretch in batch.iter().cloned() {
            let Some(&Some((first, mut excess))) = starts.get(stretch.slot) else {
                kept.push(stretch);
                continue;
            };
            let (steps, mut before) =
                (stretch.steps(), first.saturating_sub(stretch.instructions_before));
            let found = (stretch.pass(0..steps.len(), &mut before)..steps.len()).find(|&index| {
                let left = excess.checked_sub(self.row.in_step(stretch.space, &steps[index], code));
                left.inspect(|&left| excess = left).is_none()
            });
            starts[stretch.slot] = found.is_none().then_some((first, excess));
            match found {
                Some(index) => {
                    dropped.push(stretch.split_front(index));
                    kept.push(Stretch { hidden_rows: excess as u16, ..stretch });
                }
                None => dropped.push(stretch),
            }
        }
        self.lines.prepare(carry, &dropped, code);
        let prelude = self.lines.prepare(carry, &kept, code);
        (kept, prelude)
    }

    fn render(
        &self,
        (kept, prelude): Self::Prelude,
        _: &[Stretch],
        code: &mut Reader,
        tally: &mut O::Tally,
        out: &mut Vec<u8>,
    ) {
        self.lines.render(prelude, &kept, code, tally, out);
    }
}
