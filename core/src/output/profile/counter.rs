//! Counts one capture's flow in the workers.

use std::io;

use rayon::prelude::*;

use super::counted::Counted;
use super::position::{self, Position};
use super::tally::{Tallied, Tally};
use crate::capture::Capture;
use crate::flow::{self, Lookback, Output, Reader, Report, Stretch};

struct BranchCounter<'a> {
    capture: &'a Capture,
    trace_bytes: u64,
}

impl<'a> Output for BranchCounter<'a> {
    /// By thread.
    type Carry = Vec<Option<Position>>;
    /// By joined stretch.
    type Prelude = Vec<Option<Position>>;
    type Tally = Option<Tally<'a>>;

    fn lookback(&self) -> Lookback {
        Lookback::Gaps
    }

    fn prepare(
        &self,
        threads: &mut Self::Carry,
        batch: &[Stretch],
        code: &mut Reader,
    ) -> Self::Prelude {
        position::advance(threads, batch, code)
    }

    fn render(
        &self,
        positions: Self::Prelude,
        batch: &[Stretch],
        code: &mut Reader,
        tally: &mut Self::Tally,
        _: &mut Vec<u8>,
    ) {
        let tally = tally.get_or_insert_with(|| Tally::new(self.capture, self.trace_bytes));
        for (mut position, stretch) in positions.into_iter().zip(Stretch::joined(batch)) {
            if stretch.is_early {
                continue;
            }
            if let Some(cut) = position.take_if(|_| stretch.after_gap) {
                tally.close(cut, code);
            }
            tally.count(position, &stretch, code);
        }
    }
}

/// Decodes `capture`, and gives each worker's counts of each binary.
pub fn count(
    capture: &Capture,
    options: &flow::Options,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<(Report, Vec<Counted>), flow::Error> {
    let counter = BranchCounter { capture, trace_bytes: capture.trace_bytes() };
    let finished = flow::run(capture, options, &counter, &mut io::sink(), progress)?;
    let mut tallies: Vec<_> = finished.tallies.into_iter().flatten().collect();
    // A range is counted by the part that sees it end.
    if let Some(tally) = tallies.first_mut().filter(|_| options.is_last_part()) {
        let code = &mut Reader::new(&*capture.system);
        finished.carry.into_iter().flatten().for_each(|position| tally.close(position, code));
    }
    let finish = |tally: Tally| by_binary(tally.finish());
    let binaries =
        options.pool()?.install(|| tallies.into_par_iter().flat_map_iter(finish).collect());
    Ok((finished.report, binaries))
}

fn by_binary(Tallied { edges, tails, offsets }: Tallied) -> Vec<Counted> {
    let mut binaries: Vec<_> =
        offsets.binaries().iter().map(|binary| Counted::new(&binary.path, &binary.image)).collect();
    let ranges = edges.iter().map(|&(edge, count)| ((edge.start, edge.from), count));
    for ((start, end), count) in ranges.chain(tails) {
        if let (Some((first, start)), Some((binary, end))) =
            (offsets.locate(start), offsets.locate(end))
            && first == binary
            && start <= end
        {
            binaries[binary].ranges.push((start, end), count);
        }
    }
    for (edge, count) in edges {
        let [from, to] = [edge.from, edge.to].map(|code_offset| offsets.locate(code_offset));
        match (from, to) {
            (Some((source, from)), Some((target, to))) if source == target => {
                binaries[source].branches.push((from, to), count);
            }
            _ => {
                from.inspect(|&(source, from)| binaries[source].exits.push(from, count));
                to.inspect(|&(target, to)| binaries[target].entries.push(to, count));
            }
        }
    }
    binaries.iter_mut().for_each(Counted::tidy);
    binaries
}
