//! The kernel's tracepoints: finding them, storing their formats, and decoding their records.
//!
//! [`Tracefs`] lists the running kernel's, and gives the [`TracingData`] that a recording keeps.
//! A [`Decoder`] needs only that, so it works on any machine.
//!
//! ```
//! use auxtrace::tracepoint::{Decoder, TracingData, Value};
//!
//! let format = r#"name: knock
//! ID: 7
//! format:
//!     field:int door; offset:8; size:4; signed:1;
//!
//! print fmt: "at the %s", __print_symbolic(REC->door, { -1, "back" }, { 1, "front" })"#;
//! let formats = [("house".into(), vec![format.into()])].into();
//! let decoder = Decoder::new(&TracingData { long_size: 8, formats, ..Default::default() });
//!
//! let record = decoder.decode(&[7, 0, 0, 0, 0, 0, 0, 0, 255, 255, 255, 255]).unwrap();
//! let door = record.get("door").unwrap();
//! assert_eq!((door.value, door.label.as_deref()), (Value::Signed(-1), Some("back")));
//! assert_eq!(record.message(|_address| None), "at the back");
//! ```

mod data;
mod decoder;
mod format;
mod integer;
mod print;
#[cfg(test)]
mod tests;
mod tracefs;
mod value;

use std::io;
use std::path::PathBuf;

pub use data::TracingData;
pub use decoder::{Decoder, Record};
pub use format::{Field, Format};
pub use tracefs::{Tracefs, Tracepoint};
pub use value::{FieldValue, Value};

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
    Pattern { pattern: String, problem: &'static str },
    #[error("cannot read the recording's tracepoint formats: {0}")]
    Data(&'static str),
    #[error("cannot read the format of the tracepoint {name}: {problem}")]
    Format { name: String, problem: String },
}
