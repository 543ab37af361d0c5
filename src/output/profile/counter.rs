//! Counts one capture's flow in the workers.

use std::io;

use auxtrace_flow::CodeReader;
use rayon::prelude::*;

use super::counted::Counted;
use super::places::Places;
use super::tally::{Leg, Position, Tally};
use crate::capture::Capture;
use crate::pipeline::{self, Output, Passage, Report};

struct Counter<'a> {
    capture: &'a Capture,
    trace_bytes: u64,
}

impl<'a> Output for Counter<'a> {
    /// By thread.
    type Carry = Vec<Position>;
    /// By passage.
    type Prelude = Vec<Position>;
    type Tally = Option<Tally<'a>>;

    fn prepare(
        &self,
        threads: &mut Vec<Position>,
        batch: &[Passage],
        code: &mut CodeReader,
    ) -> Vec<Position> {
        let start = |passage: &Passage| {
            threads.resize(threads.len().max(passage.slot + 1), Position::default());
            let thread = &mut threads[passage.slot];
            let before = if passage.after_gap { Position::default() } else { *thread };
            *thread = position_after(before, passage, code);
            before
        };
        batch.iter().map(start).collect()
    }

    fn render(
        &self,
        positions: Vec<Position>,
        batch: &[Passage],
        code: &mut CodeReader,
        tally: &mut Self::Tally,
        _: &mut Vec<u8>,
    ) {
        let tally = tally.get_or_insert_with(|| Tally::new(self.capture, self.trace_bytes));
        for (position, passage) in positions.into_iter().zip(batch) {
            tally.count(position, passage.space, passage.steps(), code);
        }
    }
}

/// Looks back only as far as the passage's last branch.
fn position_after(before: Position, passage: &Passage, code: &mut CodeReader) -> Position {
    let steps = passage.steps();
    let from_last_branch = &steps[steps.iter().rposition(|step| step.branches != 0).unwrap_or(0)..];
    from_last_branch.iter().fold(before, |position, step| {
        let open = match step.branches {
            0 => position.open.filter(|_| position.next == step.start),
            _ => code.branches(passage.space, step).last().map(|last| (passage.space, last.to)),
        };
        Position { next: step.next, open }
    })
}

/// Decodes `capture`, and gives each worker's counts of each binary.
pub fn count(
    capture: &Capture,
    options: &pipeline::Options,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<(Report, Vec<Counted>), pipeline::Error> {
    let counter = Counter { capture, trace_bytes: capture.trace_bytes() };
    let finished = pipeline::run(capture, options, &counter, &mut io::sink(), progress)?;
    let finish = |tally: Tally| {
        let (legs, places) = tally.finish();
        by_binary(legs, &places)
    };
    let tallies = finished.tallies.into_par_iter().flatten();
    let binaries = options.pool()?.install(|| tallies.flat_map(finish).collect());
    Ok((finished.report, binaries))
}

fn by_binary(legs: impl Iterator<Item = (Leg, u64)>, places: &Places) -> Vec<Counted> {
    let mut binaries: Vec<_> =
        places.met().iter().map(|met| Counted::new(&met.path, &met.image)).collect();
    for (leg, count) in legs {
        let [start, from, to] = [leg.start, leg.from, leg.to].map(|place| places.locate(place));
        if let (Some((first, start)), Some((binary, from))) = (start, from)
            && first == binary
            && start <= from
        {
            binaries[binary].ranges.push((start, from), count);
        }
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
