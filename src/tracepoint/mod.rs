//! The kernel's tracepoints: finding them, storing their formats, and decoding their records.

mod data;
mod tracefs;

use std::io;
use std::path::PathBuf;

pub use data::TracingData;
pub use tracefs::{Tracefs, Tracepoint};

/// Why tracepoints could not be found or understood.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(
        "tracepoints need tracefs, which is not mounted, and mounting it failed: {0}; \
         as root, run `mount -t tracefs nodev /sys/kernel/tracing`"
    )]
    NotMounted(io::Error),
    #[error(
        "no permission to read {}; run as root, or let a group in with \
         `mount -o remount,gid=GROUP,mode=750 /sys/kernel/tracing`", .0.display()
    )]
    Denied(PathBuf),
    #[error("cannot read {}: {error}", path.display())]
    Read { path: PathBuf, error: io::Error },
    #[error("`{pattern}` is not a valid pattern: {problem}")]
    Pattern {
        pattern: String,
        problem: &'static str,
    },
    #[error("cannot read the recording's tracepoint formats: {0}")]
    Data(&'static str),
}
