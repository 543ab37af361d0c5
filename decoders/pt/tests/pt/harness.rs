//! Decodes trace, and spells out the tape.

use std::ops::Range;

use auxtrace_flow::{
    Cause, Code, CodeReader, Decoder as _, Event, Scope, Space, Step, Tape, Walker, WalkerState,
    Workspace,
};
use auxtrace_pt::{Config, Decoder};
use auxtrace_synth::pt::{self, Options, Timing};
use auxtrace_synth::{Branch, Program};

pub type Memory = Vec<(u64, Code)>;

pub fn memory(programs: &[Program]) -> Memory {
    let load = |program: &Program| (program.base, Code::new(program.code.clone()));
    programs.iter().map(load).collect()
}

/// What a recorder would say of an encoder with these options.
pub fn config(options: &Options) -> Config {
    let mut config = Config::default();
    config.tsc = options.timing >= Timing::Tsc;
    config.no_return_compression = !options.return_compression;
    config.no_tnt = !options.tnt;
    config.mtc_period = (options.timing >= Timing::Mtc).then_some(pt::MTC_PERIOD);
    config.tsc_ctc_ratio = Some((pt::TSC_PER_CTC, 1));
    config.nominal_ratio = Some(pt::CORE_RATIO);
    config.filters = options.filter.iter().cloned().collect();
    config
}

#[derive(Debug, Default, PartialEq)]
pub struct Decoded {
    /// Where the flow is unbroken. Its steps are not kept, as they end wherever the trace is cut.
    stretches: Vec<Stretch>,
    pub instructions: Vec<u64>,
    pub branches: Vec<Branch>,
    /// Each with the number of instructions before it.
    pub events: Vec<(usize, Event)>,
    pub gaps: Vec<(Cause, Range<usize>)>,
}

#[derive(Debug, PartialEq)]
struct Stretch {
    instructions_before: usize,
    start: u64,
    next: u64,
}

impl Decoded {
    pub fn causes(&self) -> Vec<Cause> {
        self.gaps.iter().map(|gap| gap.0).collect()
    }

    /// Adds a tape whose positions count from `origin`.
    fn add(&mut self, tape: Tape, origin: usize, reader: &mut CodeReader) {
        let mut counts = vec![self.instructions.len()];
        for step @ &Step { start, next, .. } in &tape.steps {
            let instructions_before = self.instructions.len();
            match self.stretches.last_mut() {
                Some(last) if last.next == start => last.next = next,
                _ => self.stretches.push(Stretch { instructions_before, start, next }),
            }
            for visit in reader.replay(Space::default(), step).collect::<Vec<_>>() {
                let instructions = reader.instructions(Space::default(), &visit);
                self.instructions.extend(instructions.map(|it| it.0));
                let from = visit.last;
                self.branches.extend(visit.target.map(|to| Branch { from, to }));
            }
            counts.push(self.instructions.len());
        }
        let events = tape.events.into_iter();
        self.events.extend(events.map(|(step, event)| (counts[step], event)));
        for gap in tape.gaps {
            let bytes = origin + gap.bytes.start..origin + gap.bytes.end;
            match self.gaps.last_mut() {
                Some((_, open)) if gap.continued => open.end = bytes.end,
                _ => self.gaps.push((gap.cause, bytes)),
            }
        }
    }
}

/// A decoder part of the way through a stream.
#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub decoder: Decoder,
    pub track: WalkerState,
    pub position: usize,
}

impl State {
    pub fn new(decoder: Decoder, position: usize) -> Self {
        let track = WalkerState::default();
        Self { decoder, track, position }
    }

    /// Goes on through `bytes`, which are the stream from its start, or finishes with them.
    pub fn feed(&mut self, bytes: &[u8], finish: bool, workspace: &mut Workspace) -> Tape {
        let (track, scope) = (self.track.clone(), Scope::default());
        let mut walker =
            Walker::new(track, self.decoder.rules(), 0, &scope, workspace, Tape::default());
        let mut used = bytes.len() - self.position;
        if finish {
            walker.end(|walker| self.decoder.finish(&bytes[self.position..], walker));
        } else {
            used = self.decoder.decode(&bytes[self.position..], 0, &mut walker);
        }
        let (track, tape) = walker.suspend(used);
        (self.track, self.position) = (track, self.position + used);
        tape
    }
}

pub fn decode_cut(
    config: &Config,
    trace: &[u8],
    cuts: impl IntoIterator<Item = usize>,
    workspace: &mut Workspace,
) -> Decoded {
    let (mut state, mut decoded) = (State::new(Decoder::new(config), 0), Decoded::default());
    let cuts = cuts.into_iter().map(|cut| (cut, false));
    for (end, finish) in cuts.chain([(trace.len(), false), (trace.len(), true)]) {
        let origin = state.position;
        let tape = state.feed(&trace[..end], finish, workspace);
        decoded.add(tape, origin, &mut workspace.reader);
    }
    decoded
}

/// Decodes the trace whole and a byte at a time, which must give the same. Padding after it moves
/// its last packets within reach of the tight loop, which must give the same flow.
pub fn decode(config: &Config, trace: &[u8], memory: &Memory) -> Decoded {
    let workspace = &mut Workspace::new(memory);
    let whole = decode_cut(config, trace, [], workspace);
    let bytewise = decode_cut(config, trace, 0..trace.len(), workspace);
    assert!(whole == bytewise, "the cuts matter");
    if whole.causes().iter().all(|it| it.reason != auxtrace_flow::Reason::Truncated) {
        let padded = decode_cut(config, &[trace, &[0; 64]].concat(), [], workspace);
        assert!(padded.branches == whole.branches && padded.events == whole.events);
        assert!(padded.instructions == whole.instructions);
    }
    whole
}

/// Like `assert_eq`, but shows only where two long lists first differ.
#[track_caller]
pub fn assert_same<T: PartialEq + std::fmt::Debug>(got: &[T], wanted: &[T]) {
    let same = got.iter().zip(wanted).take_while(|(a, b)| a == b).count();
    let near = |all: &[T]| format!("{:x?}", &all[same.saturating_sub(2)..all.len().min(same + 3)]);
    assert!(got == wanted, "at {same}: {} for {}", near(got), near(wanted));
}
