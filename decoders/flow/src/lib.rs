//! Follows instruction trace through code, for any trace protocol.
//!
//! [`follow`] takes a protocol's [`Decoder`], from `auxtrace-etm` or `auxtrace-pt`, and gives the
//! flow through the [`Code`] in a [`Memory`]. It does no I/O and starts no threads.
//!
//! What this documentation does not show is the interface between the `auxtrace` crates. It is not
//! promised, and changes in any release.

// Within that interface, a decoder reads packets and tells a `Walker` what they mean: these branches
// were taken, the target was this address, an exception came here. The walker follows that through
// the code, and writes a `Tape` of `Step`s and `Event`s. A step only says how far the flow went;
// `CodeReader::replay` spells it out, for the consumers that need more than counts.

mod block;
mod branches;
mod code;
mod decoder;
mod event;
mod exception;
mod follow;
mod gap;
mod memo;
mod outcomes;
mod plan;
mod reader;
mod regions;
mod repeats;
mod replay;
mod returns;
mod routine;
mod scope;
mod step;
mod tape;
mod visit;
mod walker;

pub use auxtrace_isa::{Isa, Kind};
pub use code::{Code, Memory};
pub use decoder::{Decoder, Lister};
pub use event::{Event, Power, Transaction};
pub use follow::{Element, follow};
pub use gap::{Cause, Gap, Reason};
pub use scope::Thread;
pub use visit::Branch;

#[doc(hidden)]
pub use {
    block::Block,
    code::{Absent, Region},
    exception::ExceptionName,
    outcomes::Outcomes,
    plan::{Plan, Rules},
    reader::CodeReader,
    routine::{Burst, History, Lookahead, Routine, word_at},
    scope::{Context, HostOrGuest, Scheduler, Scope, Security, SliceId, Space, SwitchHint, Time},
    step::{Ending, Path, Step},
    tape::{Opening, Segment, Tape, Totals},
    visit::Visit,
    walker::{Walker, WalkerState, Workspace},
};

/// Multiplying by it scatters a key into the top bits, which index each of the caches.
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
