//! A32 and T32 under ETMv3, PTM and ETMv4.

mod cortex_m;
mod etm4;
mod generated;
mod partial;
mod written_out;

use auxtrace_etm::{Config, Decoder};
use auxtrace_flow::{
    Code, Decoder as _, Event, Reason, Scope, Space, Tape, Walker, WalkerState, Workspace,
};

/// All that a trace decodes to.
#[derive(Debug, Default, PartialEq)]
struct Flow {
    instructions: Vec<u64>,
    branches: Vec<(u64, u64)>,
    /// Each with the number of instructions before it.
    events: Vec<(usize, Event)>,
    /// Each with its start and end in the trace.
    gaps: Vec<(Reason, usize, usize)>,
}

impl Flow {
    fn reasons(&self) -> Vec<Reason> {
        self.gaps.iter().map(|gap| gap.0).collect()
    }

    fn events(&self) -> Vec<Event> {
        self.events.iter().map(|&(_, event)| event).collect()
    }
}

/// Decodes `bytes` from `start`, with a walker of its own.
fn advance(
    (decoder, track): &mut (Decoder, WalkerState),
    bytes: &[u8],
    start: usize,
    workspace: &mut Workspace,
    tape: &mut Tape,
) -> usize {
    let (scope, rules, so_far) = (Scope::default(), decoder.rules(), std::mem::take(tape));
    let mut walker = Walker::new(track.clone(), rules, start, &scope, workspace, so_far);
    let reached = decoder.decode(bytes, start, &mut walker);
    (*track, *tape) = walker.suspend(reached);
    reached
}

/// Decodes `trace` as it comes, `stride` bytes at a time.
fn decode_by(stride: usize, config: &Config, trace: &[u8], workspace: &mut Workspace) -> Flow {
    let (mut state, mut tape) = ((Decoder::new(config), WalkerState::default()), Tape::default());
    let mut reached = 0;
    for end in (0..trace.len()).step_by(stride).chain([trace.len()]) {
        reached = advance(&mut state, &trace[..end], reached, workspace, &mut tape);
    }
    let ((mut decoder, track), scope, known) = (state, Scope::default(), tape.gaps.len());
    let mut walker = Walker::new(track, decoder.rules(), 0, &scope, workspace, tape);
    walker.end(|walker| decoder.finish(&trace[reached..], walker));
    let (_, tape) = walker.suspend(trace.len() - reached);

    let (mut flow, mut before) = (Flow::default(), vec![0]);
    for step in &tape.steps {
        let reader = &mut workspace.reader;
        for visit in reader.replay(Space(0), step).collect::<Vec<_>>() {
            let instructions = reader.instructions(Space(0), &visit);
            flow.instructions.extend(instructions.map(|(at, _)| at));
        }
        flow.branches.extend(reader.branches(Space(0), step).iter().map(|b| (b.from, b.to)));
        before.push(flow.instructions.len());
    }
    flow.events = tape.events.iter().map(|&(at, e)| (before[at], e)).collect();
    for (index, gap) in tape.gaps.iter().enumerate() {
        let base = if index < known { 0 } else { reached };
        let (start, end) = (base + gap.bytes.start, base + gap.bytes.end);
        match flow.gaps.last_mut() {
            Some(last) if gap.continued => last.2 = end,
            _ => flow.gaps.push((gap.cause.reason, start, end)),
        }
    }
    flow
}

/// Decodes `trace` whole, and checks that a cut at every byte changes nothing.
fn decode(config: &Config, base: u64, code: &[u8], trace: &[u8]) -> Flow {
    let memory = vec![(base, Code::new(code.to_vec()))];
    let mut workspace = Workspace::new(&memory);
    let whole = decode_by(usize::MAX, config, trace, &mut workspace);
    let cut = decode_by(1, config, trace, &mut workspace);
    assert!(whole == cut, "cuts change the flow: {trace:02x?}");
    whole
}
