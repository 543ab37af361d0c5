//! The one error that opening and decoding give to the library's users.

use std::{error, fmt, io};

/// Why a capture cannot be opened or turned into what was asked for.
///
/// It displays the cause and the remedy, and names options as the `trace` command does.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    cause: Box<dyn error::Error + Send + Sync>,
}

/// What an [`Error`] is due to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is wrong in itself, whatever the input holds.
    Setting,
    /// An input is absent, damaged or of the wrong kind.
    Input,
    /// The input lacks what the request needs, such as timestamps or a binary's branches.
    Unavailable,
    /// The operating system refused to write the output, or to start threads.
    System,
}

impl Error {
    pub(crate) fn new(
        kind: ErrorKind,
        cause: impl Into<Box<dyn error::Error + Send + Sync>>,
    ) -> Self {
        Self { kind, cause: cause.into() }
    }

    pub(crate) fn setting(cause: impl Into<Box<dyn error::Error + Send + Sync>>) -> Self {
        Self::new(ErrorKind::Setting, cause)
    }

    pub(crate) fn input(cause: impl Into<Box<dyn error::Error + Send + Sync>>) -> Self {
        Self::new(ErrorKind::Input, cause)
    }

    pub(crate) fn write(cause: io::Error) -> Self {
        Self::new(ErrorKind::System, Unwritable(cause))
    }

    /// What it is due to.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot write the output")]
struct Unwritable(#[source] io::Error);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl error::Error for Error {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        self.cause.source()
    }
}
