//! Each branch together with the range that followed it, which BOLT calls a trace.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use auxtrace_flow::{Space, Step};
use foldhash::HashMap;

use super::counted::{CountTable, Counted, ELSEWHERE, Identity, Trace};
use super::position::{self, Position};
use crate::capture::Capture;
use crate::flow::{self, Lookback, Output, Reader, Stretch};
use crate::image::Image;

/// The most distinct steps that a worker holds before it spells them out.
const MAX_STEPS: usize = 1 << 18;

/// A branch's source and target.
type BranchEnds = (u64, u64);

/// A step, and the branch before it.
type StepKey = (Space, [u64; 3], Option<BranchEnds>);

#[derive(Default)]
struct TraceTally {
    /// Each with its last branch, and its count.
    steps: HashMap<StepKey, (Step, Option<BranchEnds>, u64)>,
    traces: HashMap<(Space, Trace), u64>,
}

impl TraceTally {
    fn count(&mut self, position: Option<Position>, stretch: &Stretch, code: &mut Reader) {
        let (space, mut next) = (stretch.space, position.map(|it| it.last.1.next));
        let mut before = position.and_then(|it| Some((it.from?, it.open.1)));
        for step in stretch.steps() {
            if next.replace(step.next) != Some(step.start) {
                before = None;
            }
            if step.branches() != 0 {
                let known = self.steps.entry((space, step.words(), before));
                let (_, last, count) = known.or_insert_with(|| {
                    (*step, code.branches(space, step).last().map(|it| (it.from, it.to)), 0)
                });
                *count += 1;
                before = *last;
            }
        }
        if self.steps.len() > MAX_STEPS {
            self.spell_out(code);
        }
    }

    fn spell_out(&mut self, code: &mut Reader) {
        for ((space, _, mut before), (step, _, count)) in self.steps.drain() {
            for branch in code.branches(space, &step) {
                if let Some((from, to)) = before.replace((branch.from, branch.to)) {
                    *self.traces.entry((space, [from, to, branch.from])).or_default() += count;
                }
            }
        }
    }
}

struct TraceCounter;

impl Output for TraceCounter {
    /// By thread.
    type Carry = Vec<Option<Position>>;
    /// By joined stretch.
    type Prelude = Vec<Option<Position>>;
    type Tally = TraceTally;

    /// A trace must be counted by the same part as its range, or that part may lack its binary.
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
        tally: &mut TraceTally,
        _: &mut Vec<u8>,
    ) {
        for (position, stretch) in positions.into_iter().zip(Stretch::joined(batch)) {
            if !stretch.is_early {
                tally.count(position.filter(|_| !stretch.after_gap), &stretch, code);
            }
        }
    }
}

/// Decodes `capture`, and adds the traces to the binaries that hold their ranges.
pub fn count(
    capture: &Capture,
    options: &flow::Options,
    binaries: &mut BTreeMap<Identity, Counted>,
) -> Result<(), flow::Error> {
    let finished = flow::run(capture, options, &TraceCounter, &mut io::sink(), &|_| {})?;
    let code = &mut Reader::new(&*capture.system);
    let mut found = HashMap::<*const Image, (Arc<Image>, CountTable<Trace>)>::default();
    let mut place = |(space, trace): (Space, Trace), count| {
        let mapping = capture.system.linked_mapping(space, trace[1])?;
        let image = mapping.binary.image().ok()?;
        let own = |address: u64| {
            let mapping = capture.system.linked_mapping(space, address)?;
            Arc::ptr_eq(mapping.binary.image().ok()?, image).then_some(())?;
            mapping.locate(address).address()
        };
        let trace = [own(trace[0]).unwrap_or(ELSEWHERE), own(trace[1])?, own(trace[2])?];
        let entry = found.entry(Arc::as_ptr(image));
        entry.or_insert_with(|| (image.clone(), CountTable::default())).1.push(trace, count);
        Some(())
    };
    for mut tally in finished.tallies {
        tally.spell_out(code);
        tally.traces.into_iter().for_each(|(trace, count)| _ = place(trace, count));
    }
    for (image, traces) in found.into_values() {
        if let Some(counted) = binaries.get_mut(&Identity::of(&image)) {
            counted.traces.0.extend(traces.0);
            counted.tidy();
        }
    }
    Ok(())
}
