//! What holds for any trace and any code, in every protocol.

use std::ops::Range;

use auxtrace_flow::{
    Cause, Code, Decoder, Event, Lister, Scope, Space, Tape, Visit, Walker, WalkerState, Workspace,
};

#[derive(Debug, Default, PartialEq)]
struct Flow {
    /// Runs of instructions, each ending in a branch or a break.
    runs: Vec<(Range<u64>, u64, Option<u64>)>,
    /// Each with the number of instructions before it.
    events: Vec<(u64, Event)>,
    gaps: Vec<(Cause, Range<usize>)>,
}

/// The flow is the same if the trace comes `stride` bytes at a time, and its steps add up.
pub fn decode(decoder: impl Decoder, base: u64, code: &[u8], trace: &[u8], stride: u8) {
    let memory = vec![(base, Code::new(code.to_vec()))];
    let mut workspace = Workspace::new(&memory);
    let whole = follow(decoder.clone(), trace, usize::MAX, &mut workspace);
    let cut = follow(decoder.clone(), trace, usize::from(stride) + 1, &mut workspace);
    assert_eq!(whole, cut, "cuts change the flow");

    let half = &trace[trace.len() / 2..];
    decoder.first_time(half);
    if let Some(sync) = decoder.find_sync(half) {
        follow(decoder.guess(), &half[sync..], usize::MAX, &mut workspace);
    }
}

/// The packets follow one another, and can be printed.
pub fn list(mut lister: impl Lister, trace: &[u8]) {
    let mut next = 0;
    let reached = lister.list(trace, &mut |bytes, text| {
        assert_eq!(std::mem::replace(&mut next, bytes.end), bytes.start);
        assert!(!text.to_string().is_empty());
    });
    assert!(reached == next && next <= trace.len());
}

fn follow(
    mut decoder: impl Decoder,
    trace: &[u8],
    stride: usize,
    workspace: &mut Workspace,
) -> Flow {
    let (scope, rules) = (Scope::default(), decoder.rules());
    let (mut track, mut tape, mut reached) = (WalkerState::default(), Tape::default(), 0);
    for end in (0..trace.len()).step_by(stride).chain([trace.len()]) {
        let mut walker = Walker::new(track, rules, reached, &scope, workspace, tape);
        reached = decoder.decode(&trace[..end], reached, &mut walker);
        (track, tape) = walker.suspend(reached);
    }
    let before_end = tape.gaps.len();
    let mut walker = Walker::new(track, rules, 0, &scope, workspace, tape);
    decoder.finish(&trace[reached..], &mut walker);
    let (_, tape) = walker.suspend(trace.len() - reached);

    let (mut flow, mut before) = (Flow::default(), vec![0]);
    for step in &tape.steps {
        let (mut instructions, mut branches) = (0, 0);
        for visit in workspace.reader.replay(Space::default(), step) {
            instructions += visit.instructions;
            branches += u8::from(visit.target.is_some());
            flow.add(visit);
        }
        assert_eq!((instructions, branches), (step.instructions(), step.branches()), "{step:x?}");
        before.push(before[before.len() - 1] + u64::from(instructions));
    }
    flow.events = tape.events.iter().map(|&(at, event)| (before[at], event)).collect();
    for (index, gap) in tape.gaps.iter().enumerate() {
        let base = if index < before_end { 0 } else { reached };
        let bytes = base + gap.bytes.start..base + gap.bytes.end;
        match flow.gaps.last_mut() {
            Some((_, open)) if gap.continued => open.end = bytes.end,
            last => {
                assert!(last.is_none_or(|(_, last)| last.end <= bytes.start), "gaps overlap");
                flow.gaps.push((gap.cause, bytes));
            }
        }
    }
    flow
}

impl Flow {
    fn add(&mut self, visit: Visit) {
        let count = u64::from(visit.instructions);
        match self.runs.last_mut() {
            Some((run, so_far, target @ None)) if run.end == visit.start => {
                (run.end, *so_far, *target) = (visit.end, *so_far + count, visit.target);
            }
            _ => self.runs.push((visit.start..visit.end, count, visit.target)),
        }
    }
}
