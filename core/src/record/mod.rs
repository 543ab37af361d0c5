//! Records trace, samples and tracepoints through `perf_event_open`, into a perf.data file.
//!
//! ```no_run
//! use std::process::Command;
//!
//! use auxtrace::event::Catalog;
//! use auxtrace::record::Recorder;
//!
//! let report = Recorder::new(Catalog::system())?
//!     .event("cs_etm/timestamp/u")?
//!     .filter("filter main @ /usr/bin/demo")?
//!     .command(Command::new("/usr/bin/demo"))
//!     .record("perf.data", |notice| eprintln!("{notice}"))?;
//! println!("{} bytes of trace", report.trace_bytes);
//! # Ok::<(), auxtrace::record::Error>(())
//! ```

// `setup` leads a recording through its steps: `plan` turns the options into attrs, `buffers`
// opens and maps them, `session` runs until the target ends, and `file` takes what the rings
// hold. `perf` and `system` are what the kernel offers to all of them.
mod buffers;
mod command;
mod error;
mod file;
mod mode;
mod perf;
mod plan;
mod recorder;
mod remote;
mod report;
mod session;
mod setup;
mod system;
mod target;
mod trigger;
mod warning;

use error::RecordFailure;
pub use error::{Error, ErrorKind};
pub use mode::{Mode, Snapshots, Trigger};
pub use recorder::Recorder;
pub use remote::Remote;
pub use report::{Notice, Report};
pub use target::Target;
use warning::Warning;
