//! What trace says, before it is compressed into packets.

/// Always AArch64 and non-secure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Context {
    pub exception_level: u8,
    /// In the field that the options name. `None`: as before.
    pub thread: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// A-Sync and Trace Info.
    Sync {
        uncommitted: u32,
        in_transaction: bool,
    },
    TraceOn,
    /// E, or else N.
    Atom(bool),
    Address(u64),
    AddressWithContext(u64, Context),
    /// `None`: the same as before.
    Context(Option<Context>),
    Exception {
        number: u8,
        /// The preferred return address.
        address: u64,
        /// Whether that is also the target of the branch before.
        is_target: bool,
    },
    ExceptionReturn,
    Q {
        instructions: u32,
        next: u64,
    },
    SourceAddress(u64),
    TransactionStart,
    TransactionCommit,
    TransactionFailure,
    Timestamp(u64),
    TimestampMarker,
    CycleCount {
        /// Above the threshold. `None`: unknown.
        cycles: Option<u32>,
        commit: u32,
    },
    Commit(u32),
    /// Takes back the newest elements, and then perhaps flips the newest atom that is left.
    Cancel {
        count: u32,
        mispredict: bool,
    },
    Discard,
    Overflow,
    /// A mask of four events, not 0.
    Event(u8),
    Instrumentation(u64),
    Ignore,
}

impl Element {
    /// A sync point with nothing outstanding.
    pub const SYNC: Element = Element::Sync { uncommitted: 0, in_transaction: false };
}
