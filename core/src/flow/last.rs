//! Only each thread's last rows.

use std::io::Write;

use super::reach::for_last;
use super::rows::{RowCounter, RowKind};
use super::{Error, Lookback, Options, Output, Reader, Report, Stretch, run};
use crate::capture::Capture;

/// As [`run`], for each thread's last `count` rows. One pass counts them, and the next gives them
/// to an output that heeds [`Stretch::hidden_rows`].
pub fn run_last<O: Output>(
    capture: &Capture,
    options: &Options,
    (lines, row, count): (&O, RowKind, u64),
    out: &mut (dyn Write + Send),
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Report, Error> {
    let counter = RowCounter { kind: row, lookback: lines.lookback() };
    let options = for_last(capture, options, count, &counter)?;
    let mut counted = counter.count(capture, &options, progress)?;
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
    Ok(run(capture, &options, &LastRows { lines, row, starts }, out, progress)?.report)
}

struct LastRows<'a, O> {
    lines: &'a O,
    row: RowKind,
    /// By slot, if it has too many rows: an instruction's number, and how many to drop from there.
    starts: Vec<Option<(u64, u64)>>,
}

impl<O: Output> Output for LastRows<'_, O> {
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
