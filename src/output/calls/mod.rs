//! Call stacks, rebuilt from the flow. Trace holds no stack pointer, so they are inferred.
//!
//! | Module | Does |
//! |---|---|
//! | `functions`, `moves` | Say what each step calls, returns from or jumps into. |
//! | `stack`, `stacks` | Turn that into changes to each thread's stack, in order. |
//! | `exits` | Says when a thread's stack is no longer needed. |
//! | `follow`, `survey` | Decode a capture for a view of those changes. |
//! | `pace` | Gives each change a time between two timestamps. |
//! | `tree`, `folded`, `chains` | Are views, as is the timeline. |
//! | `callers` | Gives one stack as it stands, for the samples of other events. |

mod callers;
mod chains;
mod exits;
mod folded;
mod follow;
mod functions;
mod moves;
mod pace;
mod stack;
mod stacks;
mod survey;
mod tree;

use auxtrace_flow::{Cause, Space};

pub(crate) use callers::{Callers, Knowledge};
pub(crate) use chains::{Chains, Journal, with_contexts};
pub use folded::Folded;
pub(crate) use follow::{View, by_slot};
pub(crate) use functions::FunctionId;
pub(crate) use survey::{Axis, Survey};
pub use tree::write_tree;

/// The most frames in a stack. Of a deeper one, the outer frames and the innermost are kept.
const MAX_DEPTH: usize = 1024;

/// Keeps a batch's changes to a few megabytes.
pub(crate) const BATCH_INSTRUCTIONS: u64 = 1 << 18;

/// Where a thread has got to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moment {
    /// As in [`Stretch`](crate::flow::Stretch).
    pub slot: usize,
    pub source: usize,
    pub space: Space,
    /// Of the latest timestamp, on the capture's clock. It never falls within a thread.
    pub time: u64,
    /// How many instructions the thread has run.
    pub position: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Change {
    Enter {
        function: FunctionId,
        /// Unknown for a call that came before the trace.
        return_to: Option<u64>,
    },
    /// The innermost frame ends.
    Leave,
    /// The stack has emptied, and the frame that is entered next called all that was on it.
    Surface,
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
}

type Log = Vec<(Moment, Change)>;
