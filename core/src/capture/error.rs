//! Why an input is unusable.

use std::io;
use std::path::PathBuf;

use crate::file::printable;
use crate::image;

/// An input is unusable.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", printable(&path.to_string_lossy()))]
pub struct Error {
    /// The file at fault, which may be one of several that make up the capture.
    pub path: PathBuf,
    pub problem: Problem,
}

/// What is wrong with an input, and what to do about it.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("{0}; make sure that the whole capture was copied, and that you can read it")]
    Io(#[from] io::Error),
    #[error("it is empty; record or copy it again")]
    Empty,
    #[error("this is {0}")]
    NotACapture(&'static str),
    /// A snapshot's description, an archive's manifest or the options for a raw dump.
    #[error("{0}")]
    Description(String),
    #[error("{0}")]
    NoSync(String),
    #[error(transparent)]
    Image(#[from] image::Unusable),
    #[error(transparent)]
    Perf(#[from] super::perf::Error),
}

impl Error {
    pub(super) fn new(path: impl Into<PathBuf>, problem: impl Into<Problem>) -> Self {
        Self { path: path.into(), problem: problem.into() }
    }

    pub(super) fn description(path: impl Into<PathBuf>, complaint: impl AsRef<str>) -> Self {
        Self::new(path, Problem::Description(printable(complaint.as_ref())))
    }
}

impl From<image::Error> for Error {
    fn from(error: image::Error) -> Self {
        Self::new(error.path, error.reason)
    }
}
