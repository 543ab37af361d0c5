//! What a trace says besides the path.

use crate::Cause;

/// Something that happened between two steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A reading of the trace's clock.
    Time(u64),
    /// Core cycles since the last such event.
    Cycles(u64),
    /// Tracing starts, or starts again, at this address.
    TraceOn(u64),
    /// Tracing stops. Only Intel PT says so.
    TraceOff,
    /// A system call; the program goes on at this address afterwards.
    SystemCall(u64),
    /// An interrupt, fault or trap came before the instruction at `address` retired.
    Exception {
        /// The protocol's own number for it.
        number: Option<u16>,
        address: u64,
    },
    ExceptionReturn,
    Transaction(Transaction),
    /// A value that the program wrote to the trace, by `PTWRITE` or `TRCIT`.
    Value(u64),
    /// A mask of the trace unit's own programmable events.
    Trigger(u8),
    /// A gap begins.
    Gap(Cause),
}

/// The life of a hardware transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transaction {
    Start,
    Commit,
    Abort,
}
