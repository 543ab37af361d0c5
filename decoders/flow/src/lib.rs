//! Follows instruction trace through code, for any trace protocol.
//!
//! A protocol's [`Decoder`] reads packets and tells a [`Walker`] what they mean: these branches
//! were taken, the target was this address, an exception came here. The walker follows that
//! through the [`Code`] that a [`Memory`] supplies, and writes a [`Tape`] of [`Step`]s and
//! [`Event`]s. A step only says how far the flow went; [`CodeReader::replay`] spells it out, for
//! the consumers that need more than counts.

mod block;
mod code;
mod decoder;
mod event;
mod gap;
mod memo;
mod outcomes;
mod plan;
mod reader;
mod replay;
mod returns;
mod scope;
mod step;
mod tape;
mod walker;

pub use auxtrace_isa::{Isa, Kind};
pub use block::Block;
pub use code::{Absent, Code, Memory, Region, Space};
pub use decoder::{Decoder, Lister};
pub use event::{Event, Power, Transaction};
pub use gap::{Cause, Gap, Reason};
pub use memo::{Ask, Slot};
pub use outcomes::Outcomes;
pub use plan::{Plan, Rules};
pub use reader::CodeReader;
pub use replay::{Branch, Visit};
pub use scope::{Context, Scheduler, Scope, Security, Thread, Time};
pub use step::{Ending, Step};
pub use tape::{Opening, Segment, Tape};
pub use walker::{Track, Walker, Workspace};
