//! Each branch together with the range that followed it, which BOLT calls a trace.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io;
use std::sync::Arc;

use auxtrace_flow::{Space, Step};
use foldhash::HashMap;

use super::counted::{Counted, Identity, Table};
use super::formats::{self, ELSEWHERE};
use crate::capture::Capture;
use crate::flow::{self, Output, Reader, Stretch};
use crate::image::Image;

/// The most distinct steps that a worker holds before it spells them out.
const MAX_STEPS: usize = 1 << 18;

/// A branch's source and target, and the source of the next branch.
pub type Trace = [u64; 3];

/// A branch's source and target.
type Edge = (u64, u64);

/// Where a thread stands between two steps.
#[derive(Clone, Copy, Default)]
struct Position {
    next: Option<u64>,
    /// Its last branch, unless the flow has been broken since.
    branch: Option<Edge>,
}

impl Position {
    /// Moves past `step`, whose `last` branch is asked for, given the one before, if it has any.
    fn pass(&mut self, step: &Step, last: impl FnOnce(Option<Edge>) -> Option<Edge>) {
        let before = self.branch.filter(|_| self.next == Some(step.start));
        let branch = if step.branches() == 0 { before } else { last(before) };
        *self = Self { next: Some(step.next), branch };
    }
}

fn last_branch(space: Space, step: &Step, code: &mut Reader) -> Option<Edge> {
    code.branches(space, step).last().map(|branch| (branch.from, branch.to))
}

/// A step, and the branch before it.
type StepKey = (Space, [u64; 3], Option<Edge>);

#[derive(Default)]
struct TraceTally {
    /// Each with its last branch, and its count.
    steps: HashMap<StepKey, (Step, Option<Edge>, u64)>,
    traces: HashMap<(Space, Trace), u64>,
}

impl TraceTally {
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
    type Carry = HashMap<usize, Position>;
    /// By stretch.
    type Prelude = Vec<Position>;
    type Tally = TraceTally;

    fn prepare(
        &self,
        threads: &mut Self::Carry,
        batch: &[Stretch],
        code: &mut Reader,
    ) -> Self::Prelude {
        let start = |stretch: &Stretch| {
            let (position, steps) = (threads.entry(stretch.slot).or_default(), stretch.steps());
            let before = if stretch.after_gap { Position::default() } else { *position };
            *position = before;
            for step in &steps[steps.iter().rposition(|step| step.branches() != 0).unwrap_or(0)..] {
                position.pass(step, |_| last_branch(stretch.space, step, code));
            }
            before
        };
        batch.iter().map(start).collect()
    }

    fn render(
        &self,
        positions: Self::Prelude,
        batch: &[Stretch],
        code: &mut Reader,
        tally: &mut TraceTally,
        _: &mut Vec<u8>,
    ) {
        for (mut position, stretch) in positions.into_iter().zip(batch) {
            for step in stretch.steps() {
                position.pass(step, |before| {
                    let known = tally.steps.entry((stretch.space, step.words(), before));
                    let (_, last, count) =
                        known.or_insert_with(|| (*step, last_branch(stretch.space, step, code), 0));
                    *count += 1;
                    *last
                });
            }
            if tally.steps.len() > MAX_STEPS {
                tally.spell_out(code);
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
    let mut found = HashMap::<*const Image, (Arc<Image>, Table<Trace>)>::default();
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
        entry.or_insert_with(|| (image.clone(), Table::default())).1.push(trace, count);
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

/// `T` records, and `B` and `F` for the branches and ranges that are in none.
///
/// Unless the counts `are_whole`, some came without their traces. Of those, each address's branches
/// and ranges are paired in order, which keeps the count of each.
pub fn bolt(counted: &Counted, are_whole: bool) -> String {
    let by_target = counted.branches.0.iter().map(|&((from, to), count)| ((to, from), count));
    // BOLT needs the returns from other binaries too, to join each call to the code after it.
    let entries = counted.entries.0.iter().map(|&(to, count)| ((to, ELSEWHERE), count));
    let mut branches: BTreeMap<_, _> = by_target.chain(entries).collect();
    let mut ranges: BTreeMap<_, _> = counted.ranges.0.iter().copied().collect();
    let mut traces = BTreeMap::<Trace, u64>::new();
    let mut pair = |trace: Trace, most: u64, branch: &mut u64, range: &mut u64| {
        let count = most.min(*branch).min(*range);
        (*branch, *range) = (*branch - count, *range - count);
        *traces.entry(trace).or_default() += count;
    };
    for &(trace @ [from, to, end], count) in &counted.traces.0 {
        if let (Some(branch), Some(range)) =
            (branches.get_mut(&(to, from)), ranges.get_mut(&(to, end)))
        {
            pair(trace, count, branch, range);
        }
    }
    for (&(to, from), branch) in branches.iter_mut().filter(|_| !are_whole) {
        for (&(_, end), range) in ranges.range_mut((to, 0)..=(to, u64::MAX)) {
            pair([from, to, end], u64::MAX, branch, range);
        }
    }
    let mut text = String::new();
    for ([from, to, end], count) in traces.into_iter().filter(|(_, count)| *count != 0) {
        let from = if from == ELSEWHERE { "X:0".into() } else { format!("{from:x}") };
        writeln!(text, "T {from} {to:x} {end:x} {count}").expect("a string takes any text");
    }
    branches.retain(|_, count| *count != 0);
    let (entries, branches): (Vec<_>, _) = branches.into_iter().partition(|it| it.0.1 == ELSEWHERE);
    let rest = Counted {
        branches: Table(branches.into_iter().map(|((to, from), n)| ((from, to), n)).collect()),
        ranges: Table(ranges.into_iter().filter(|(_, count)| *count != 0).collect()),
        exits: Table(counted.exits.0.clone()),
        entries: Table(entries.into_iter().map(|((to, _), count)| (to, count)).collect()),
        ..Counted::named(counted.identity.clone(), String::new())
    };
    text + &formats::bolt(&rest)
}
