//! Why a recording failed, and what to do about it.

use std::io;
use std::path::PathBuf;

use bytesize::ByteSize;

use crate::{event, tracepoint};

/// Why a recording failed. Its message gives the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(#[from] RecordFailure);

/// The kinds of [`Error`] that a program may treat differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// This machine has no usable trace unit, or not the one that was named.
    NoTraceUnit,
    /// The recording did not begin: no command ran, and there is no new file.
    SetUp,
    /// The recording broke off, as on a full disk. What the file holds still decodes.
    CutShort,
    /// The file is whole, but the trace unit gave nothing.
    NoTrace,
}

impl Error {
    /// How far the recording came.
    pub fn kind(&self) -> ErrorKind {
        match self.0 {
            RecordFailure::NoTraceUnit(_) => ErrorKind::NoTraceUnit,
            RecordFailure::Write { .. } | RecordFailure::Wait(_) => ErrorKind::CutShort,
            RecordFailure::NoTrace { .. } => ErrorKind::NoTrace,
            _ => ErrorKind::SetUp,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum RecordFailure {
    #[error(transparent)]
    Event(#[from] event::Error),
    #[error(transparent)]
    Tracepoint(#[from] tracepoint::Error),
    #[error("{0}")]
    NoTraceUnit(String),
    /// The options contradict each other, or ask what the hardware cannot do.
    #[error("{0}")]
    Options(String),
    #[error("cannot use the filter `{filter}`: {problem}")]
    Filter { filter: String, problem: String },
    #[error("cannot take snapshots on `{function}`: {problem}")]
    Trigger { function: String, problem: String },
    #[error("there is no {what} {id}: `ps -eL` lists those that run")]
    NoSuchTarget { what: &'static str, id: u32 },
    #[error("cannot open the event `{event}`: {problem}")]
    Open { event: String, problem: String },
    #[error("cannot map {size} for {what}: {problem}")]
    Map { what: &'static str, size: ByteSize, problem: String },
    #[error(
        "cannot run `{program}`: {cause}. Name a program in PATH, or an executable file as ./NAME"
    )]
    Command { program: String, cause: io::Error },
    #[error("cannot create {}: {cause}. Choose another file with -o", path.display())]
    Create { path: PathBuf, cause: io::Error },
    #[error("cannot write to {}: {cause}. What it holds so far still decodes", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("cannot wait for the command, which may still run: {0}")]
    Wait(io::Error),
    #[error("cannot copy the kernel's code: {0}. Without --kcore, decode with --vmlinux")]
    Kcore(String),
    #[error("the trace unit gave no trace. Likely causes:\n  - {}", causes.join("\n  - "))]
    NoTrace { causes: Vec<String> },
    #[error("stopped before the recording began")]
    Interrupted,
    #[error("a system call failed: {0}")]
    System(io::Error),
}

impl From<io::Error> for RecordFailure {
    fn from(error: io::Error) -> Self {
        Self::System(error)
    }
}
