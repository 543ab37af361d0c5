//! The walker: follows what a decoder reports through the code, and writes the tape.

mod fast_path;
mod path;
mod setting;
mod switch;

use auxtrace_isa::Isa;

use crate::memo::Memo;
use crate::repeats::Repeats;
use crate::returns::ReturnStack;
use crate::{
    Cause, CodeReader, Context, Gap, Memory, Opening, Rules, Scheduler, Scope, Step, Tape, Time,
};

/// Where the flow is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum ProgramCounter {
    #[default]
    Unknown,
    /// The next instruction to run is here.
    At(u64),
    /// This step ran, and goes on the tape once its target is known.
    Branching(Step),
}

/// Whether every thread switch has been seen.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum SwitchCertainty {
    #[default]
    Clear,
    /// Some may have been lost with packets.
    Lost,
    /// Reading ahead did not tell how many, so the next timestamp must.
    Guessed,
}

/// What one walker leaves for the next on the same stream.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WalkerState {
    place: ProgramCounter,
    isa: Isa,
    returns: ReturnStack,
    context: Context,
    time: Time,
    scope: Scope,
    /// Whether the scope has changed while a step was waiting for its target.
    overdue: bool,
    sight: SwitchCertainty,
    /// The gap that the flow is in.
    lost: Option<Cause>,
}

impl WalkerState {
    /// At the start of a stream, before the trace has said anything.
    pub fn new(scheduler: &dyn Scheduler) -> Self {
        Self { scope: scheduler.scope(&Context::default(), Time::Unknown), ..Self::default() }
    }

    /// Whether the flow is in a gap.
    pub fn is_lost(&self) -> bool {
        self.lost.is_some()
    }
}

/// One thread's caches. Reuse it: it gets faster as it fills.
pub struct Workspace<'a> {
    pub reader: CodeReader<'a>,
    memo: Memo,
    repeats: Repeats,
    /// No plan from here is in the memo, so tight loops stop here with no test of their own.
    thread_switch: Option<u64>,
}

impl<'a> Workspace<'a> {
    pub fn new(memory: &'a dyn Memory) -> Self {
        let thread_switch = memory.thread_switch();
        Self {
            reader: CodeReader::new(memory),
            memo: Memo::new(),
            repeats: Repeats::new(),
            thread_switch,
        }
    }
}

/// Follows one source's flow for the length of one slice of trace.
///
/// A *position* is an index into that slice.
pub struct Walker<'w, 'a> {
    track: WalkerState,
    rules: Rules,
    scheduler: &'w dyn Scheduler,
    workspace: &'w mut Workspace<'a>,
    tape: Tape,
}

impl<'w, 'a> Walker<'w, 'a> {
    /// Takes up `track` at `position`, appending to `tape`.
    pub fn new(
        track: WalkerState,
        rules: Rules,
        position: usize,
        scheduler: &'w dyn Scheduler,
        workspace: &'w mut Workspace<'a>,
        tape: Tape,
    ) -> Self {
        workspace.repeats.clear();
        let mut walker = Self { track, rules, scheduler, workspace, tape };
        walker.open_segment(Opening::Continued);
        if let Some(cause) = walker.track.lost {
            let (scope, bytes) = (walker.track.scope, position..position);
            walker.tape.gaps.push(Gap { cause, scope, bytes, continued: true });
        }
        walker
    }

    pub fn track(&self) -> &WalkerState {
        &self.track
    }

    /// Stops at `position`, giving what the next walker needs, and the tape.
    pub fn suspend(mut self, position: usize) -> (WalkerState, Tape) {
        // They are places on this tape, and the workspace may go back to an outer walker.
        self.workspace.repeats.clear();
        self.extend_gap(position);
        self.close_segment();
        (self.track, self.tape)
    }
}
