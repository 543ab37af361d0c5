//! Which of the trace is saved, and when.

use std::path::PathBuf;
use std::time::Duration;

/// Which of the trace is saved.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// All of it.
    #[default]
    Continuous,
    /// One window in each period, at a random point of it.
    Duty {
        /// The length of a window.
        on: Duration,
        /// The length of a period, which is the longer.
        period: Duration,
    },
    /// The newest, at chosen moments.
    Snapshots(Snapshots),
    /// What leads up to each sample of the other events, in the sample.
    Samples {
        /// The bytes for each sample: at most 60 KiB.
        size: u32,
    },
}

impl Mode {
    /// Whether new trace replaces the oldest, rather than waiting to be read.
    pub(super) fn overwrites(&self) -> bool {
        matches!(self, Self::Snapshots(_) | Self::Samples { .. })
    }
}

/// When snapshots are taken, besides on [`Remote::snapshot`](super::Remote::snapshot).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Snapshots {
    /// The most to save of each buffer; by default all of it.
    pub size: Option<u64>,
    /// Whether to take one at the end. If no other saved anything, there is one anyway.
    pub at_exit: bool,
    /// A function whose calls take them too.
    pub trigger: Option<Trigger>,
}

/// A function whose call takes a snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trigger {
    /// Its name, mangled or not.
    pub function: String,
    /// By default the command's program, or any file that a running target has mapped.
    pub file: Option<PathBuf>,
    /// How many snapshots it takes. Without a command, the recording ends after the last.
    pub count: u64,
}

impl Trigger {
    /// One snapshot, at the first call of `function`.
    pub fn new(function: impl Into<String>) -> Self {
        Self { function: function.into(), file: None, count: 1 }
    }
}
