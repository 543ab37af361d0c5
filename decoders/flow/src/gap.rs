//! Trace that was lost or could not be followed.

use std::ops::Range;

use crate::Scope;

/// The kinds of gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Reason {
    /// Trace before the first sync point, or between it and the first address.
    NoSync,
    /// Trace under an id that no source claims.
    UnknownSource,
    /// The trace unit's own buffer overflowed.
    Overflow,
    /// The sink or the recorder lost trace.
    LostData,
    /// The trace stops in the middle of a packet, or the file in the middle of the trace.
    Truncated,
    /// Bytes that are no packet, or packets in an order that the protocol does not allow.
    BadPacket,
    /// Nothing is known to be mapped at the address.
    NoMapping,
    /// The file that is mapped at the address was not found.
    MissingCode,
    /// The address held two different codes, and the trace does not say which ran.
    AmbiguousCode,
    /// The trace contradicts the code.
    Mismatch,
    /// The code loops for ever where the trace goes on.
    EndlessLoop,
    /// The trace leaves out the path, as a Q element does.
    UnknownPath,
    /// An instruction set or a mode of tracing that is not decoded.
    Unsupported,
    /// A virtual machine ran, or may have, and its code at the address was not given.
    Guest,
}

impl Reason {
    /// As reports give it.
    pub fn name(self) -> &'static str {
        match self {
            Reason::NoSync => "no-sync",
            Reason::UnknownSource => "unknown-source",
            Reason::Overflow => "overflow",
            Reason::LostData => "lost-data",
            Reason::Truncated => "truncated",
            Reason::BadPacket => "bad-packet",
            Reason::NoMapping => "no-mapping",
            Reason::MissingCode => "missing-code",
            Reason::AmbiguousCode => "ambiguous-code",
            Reason::Mismatch => "mismatch",
            Reason::EndlessLoop => "endless-loop",
            Reason::UnknownPath => "unknown-path",
            Reason::Unsupported => "unsupported",
            Reason::Guest => "guest",
        }
    }

    /// A gap of this kind that starts at a known address.
    #[doc(hidden)]
    pub fn at(self, address: u64) -> Cause {
        Cause { reason: self, address: Some(address) }
    }

    /// Whether packets were skipped or lost, so that any thread may have run unseen.
    #[doc(hidden)]
    pub fn hides_threads(self) -> bool {
        use Reason::*;
        matches!(self, NoSync | Overflow | LostData | Truncated | BadPacket)
    }
}

/// Why a gap began, and where in the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cause {
    /// What went wrong.
    pub reason: Reason,
    /// Where the flow was, if that is known.
    pub address: Option<u64>,
}

impl From<Reason> for Cause {
    fn from(reason: Reason) -> Self {
        Self { reason, address: None }
    }
}

/// Bytes of trace that could not be followed.
// On a tape, it is the part of a gap that lies in the bytes given to one walker.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// Why it began.
    pub cause: Cause,
    #[doc(hidden)]
    pub scope: Scope,
    /// Positions in the trace.
    pub bytes: Range<usize>,
    /// Whether the gap began in earlier bytes.
    #[doc(hidden)]
    pub continued: bool,
}
