//! Decodes one source's trace from start to end, for those who have it in memory.

use std::ops::Range;

use crate::{
    Branch, Cause, Decoder, Event, Gap, Memory, Scope, Tape, Visit, Walker, WalkerState, Workspace,
};

/// How much trace goes on the tape before that is read and emptied.
const SLICE: usize = 64 << 10;

/// A part of the flow.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Element {
    /// The instructions at these addresses ran. A range ends at the latest with a branch, whether
    /// or not that is taken.
    Range(Range<u64>),
    /// The last instruction of the range before was a taken branch.
    Branch(Branch),
    /// The flow is lost here, until the next range.
    Gap(Cause),
    /// Something besides the path. [`follow`] leaves these out.
    Event(Event),
}

#[doc(hidden)]
impl Element {
    #[inline]
    pub fn of_visit(visit: Visit) -> impl Iterator<Item = Self> {
        [Self::Range(visit.start..visit.end)].into_iter().chain(visit.branch().map(Self::Branch))
    }

    pub fn of_event(event: Event) -> Self {
        if let Event::Gap(cause) = event { Self::Gap(cause) } else { Self::Event(event) }
    }
}

/// Decodes the whole of one source's `trace`, and calls `each` for its elements in order.
///
/// Bad trace is never an error. The result says which of its bytes were not decoded, and why.
pub fn follow(
    mut decoder: impl Decoder,
    trace: &[u8],
    memory: &dyn Memory,
    mut each: impl FnMut(Element),
) -> Vec<Gap> {
    let (scope, rules, mut workspace) = (Scope::default(), decoder.rules(), Workspace::new(memory));
    let (mut track, mut tape) = (WalkerState::new(&scope), Tape::default());
    let (mut gaps, mut reached) = (Vec::new(), 0);
    for end in (SLICE..trace.len()).step_by(SLICE).chain([trace.len()]) {
        let mut walker = Walker::new(track, rules, reached, &scope, &mut workspace, tape);
        reached = decoder.decode(&trace[..end], reached, &mut walker);
        (track, tape) = walker.suspend(reached);
        play(&tape, &mut workspace, &mut each);
        gather(&tape, 0, &mut gaps);
        tape.clear();
    }
    let mut walker = Walker::new(track, rules, 0, &scope, &mut workspace, tape);
    walker.end(|walker| decoder.finish(&trace[reached..], walker));
    let (_, tape) = walker.suspend(trace.len() - reached);
    play(&tape, &mut workspace, &mut each);
    gather(&tape, reached, &mut gaps);
    gaps
}

fn play(tape: &Tape, workspace: &mut Workspace, each: &mut impl FnMut(Element)) {
    let mut events = tape.events.iter().peekable();
    // Events can come after the last step too.
    for (index, step) in tape.steps.iter().map(Some).chain([None]).enumerate() {
        while let Some((_, event)) = events.next_if(|(before, _)| *before <= index) {
            if let Event::Gap(cause) = event {
                each(Element::Gap(*cause));
            }
        }
        let Some(step) = step else { break };
        let visits = workspace.reader.replay(Scope::default().space, step);
        visits.flat_map(Element::of_visit).for_each(&mut *each);
    }
}

/// Joins the tape's gaps, whose positions count from `base`, to those before.
fn gather(tape: &Tape, base: usize, gaps: &mut Vec<Gap>) {
    for gap in &tape.gaps {
        let bytes = base + gap.bytes.start..base + gap.bytes.end;
        match gaps.last_mut() {
            Some(open) if gap.continued => open.bytes.end = bytes.end,
            _ => gaps.push(Gap { bytes, ..gap.clone() }),
        }
    }
}
