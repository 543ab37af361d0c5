//! What a recording tells its caller, while it runs and when it ends.

use std::fmt;
use std::process::ExitStatus;

use bytesize::ByteSize;

/// How a recording went.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The size of the file.
    pub file_bytes: u64,
    /// How much of that is trace.
    pub trace_bytes: u64,
    /// How often trace was lost because a buffer was full.
    pub overflows: u64,
    /// How many snapshots were taken.
    pub snapshots: u64,
    /// The samples of all events, and the hits of tracepoints.
    pub samples: u64,
    /// Samples and other records that a ring had no room for, or that the kernel dropped.
    pub lost_records: u64,
    /// How the command ended, unless there was none, or it only set the duration and was cut short.
    pub status: Option<ExitStatus>,
}

/// Something that the user should know, and that does not stop the recording.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// Events are on, and any command has started.
    Started,
    /// A snapshot is in the file.
    #[non_exhaustive]
    Snapshot {
        /// Counted from 1.
        number: u64,
        /// The trace that it saved.
        bytes: u64,
        /// Why it was taken, in words.
        cause: String,
    },
    /// Something was lost or is not as was asked. The text says what to change.
    Warning(String),
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Started => f.write_str("recording"),
            Self::Snapshot { number, bytes, cause } => {
                write!(f, "snapshot {number}: {}, {cause}", ByteSize(*bytes))
            }
            Self::Warning(text) => f.write_str(text),
        }
    }
}
