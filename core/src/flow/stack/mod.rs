//! Call stacks, rebuilt from the flow. Trace holds no stack pointer, so they are inferred.
//!
//! | Module | Runs | Does |
//! |---|---|---|
//! | `functions`, `sites` | anywhere | Say which function an address is in. |
//! | `effects` | anywhere | Says what each distinct step calls, returns from or jumps into. |
//! | `settle` | in parallel | Follows runs of plain calls and returns, over a base that it does not know. |
//! | `machine` | in order | Holds one thread's stack. It adopts those runs, and follows the steps between them. |
//! | `threads`, `piece`, `exits` | in order | Feed each thread's machine, for as long as the thread lives. |
//! | `follow` | | Decodes a capture for a reader of those stacks. |
//! | `changes` | anywhere | Holds what a batch does to the stacks. |
//! | `frames`, `checkpoints` | | Give the library's users calls and returns, and a cursor's backtraces. |

mod callers;
mod changes;
mod checkpoints;
mod effects;
mod exits;
mod follow;
mod frames;
mod functions;
mod machine;
mod piece;
mod settle;
mod sites;
mod threads;

use auxtrace_flow::{Cause, Space};

pub use callers::Callers;
pub use changes::{Backtraces, Changes};
pub(super) use checkpoints::Checkpoints;
pub use effects::Effects;
pub use frames::{CallStacks, Frame, FrameChange};
pub use functions::{Detail, Function, FunctionId, Names, ScopeId};
pub use threads::Stacks;

/// The most frames in a stack. Of a deeper one, the outer frames and the innermost are kept.
pub const MAX_DEPTH: usize = 1024;

/// Where a thread has got to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    /// As in [`Stretch`](super::Stretch).
    pub slot: usize,
    pub source: usize,
    pub space: Space,
    /// Of the latest timestamp, on the capture's clock. It never falls within a thread.
    pub time: u64,
    /// How many instructions the thread has run.
    pub position: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Enter {
        function: FunctionId,
        /// Unknown for a call that came before the trace.
        return_to: Option<u64>,
        entry: Entry,
        /// What it is the handler of, if the trace says.
        trap: Option<Trap>,
    },
    /// The innermost frame ends.
    Leave {
        /// Whether it was jumped out of, or its flow was lost or ended.
        is_abandoned: bool,
    },
    /// The innermost frame has moved to another part of its source.
    Scope(ScopeId),
    /// This many changes, all within calls that are too short to be wanted, are left out here.
    /// Each stretch ends with one.
    Skipped(u64),
    /// The stack has emptied, and this function, which is entered next, called all that was on it.
    Surface(FunctionId),
    /// The stack is empty, and the next one may have nothing to do with the last.
    Restart,
    /// The thread has ended, with an empty stack. Should it run again, it does so as a new one.
    End,
    /// Flow is missing. The cause is unknown if the gap began in another thread.
    Gap(Option<Cause>),
    /// The time has moved on.
    Tick {
        /// The last position since the tick before at which the thread may have waited, or run code
        /// that was not traced.
        waited_at: Option<u64>,
    },
    /// The program wrote this to the trace.
    Value(u64),
    /// The thread takes an exception, or leaves the traced code or its CPU.
    Pause,
    /// It runs again, and nothing was traced of it since that pause.
    Resume(Option<Trap>),
    /// The stack is empty, and the next is that of this task. A thread starts as task 0.
    Task(usize),
}

/// What took the flow away from the code that was running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trap {
    SystemCall,
    /// An interrupt or a fault, with the protocol's own number for it.
    Exception(Option<u16>),
}

/// How the flow came into a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Call,
    /// From code that is untraced or missing, as a signal's handler does in a trace of user space.
    Callback,
    Exception,
}

/// A frame of a stack as it stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenFrame {
    pub function: FunctionId,
    pub return_to: Option<u64>,
    pub entry: Entry,
    pub scope: ScopeId,
}

pub type Log = Vec<(Moment, Change)>;

/// A thread's entry in a table by slot.
pub fn by_slot<T: Default>(table: &mut Vec<T>, slot: usize) -> &mut T {
    if table.len() <= slot {
        table.resize_with(slot + 1, T::default);
    }
    &mut table[slot]
}
