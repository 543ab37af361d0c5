//! The library of the crate `auxtrace`, with all that decoding can do without as default features.
//!
//! | Feature | Adds |
//! |---|---|
//! | `record` | The modules `record`, on Linux, and `event` |
//! | `timeline` | Perfetto timelines |
//! | `flamegraph` | Call stacks as SVG and for pprof |
//! | `gdb` | The server behind `trace gdb`, which has no promised API |
//! | `debuginfod` | Fetching binaries over HTTP |
//!
//! Start from an [`Opener`].

#![cfg_attr(not(feature = "internals"), warn(missing_docs, unnameable_types))]
// Each optional part is the only user of some of what the other modules offer.
#![cfg_attr(
    not(all(
        target_os = "linux",
        feature = "flamegraph",
        feature = "gdb",
        feature = "record",
        feature = "timeline"
    )),
    allow(dead_code, unused_imports)
)]

mod advice;
mod api;
mod capture;
mod error;
#[cfg(feature = "record")]
pub mod event;
mod file;
mod flow;
#[cfg(feature = "gdb")]
mod gdb;
mod image;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod output;
mod parallel;
mod perfdata;
mod pipeline;
mod protocol;
#[cfg(all(feature = "record", target_os = "linux"))]
pub mod record;
mod sideband;
pub mod tracepoint;
#[doc(hidden)]
pub mod unstable;

pub use api::{Archive, Capture, Decoder, Listed, Opener, View};
pub use auxtrace_flow::{
    Branch, Cause, Element, Event, Isa, Kind, Power, Reason, Thread, Transaction,
};
pub use auxtrace_pt::Erratum;
pub use capture::{Info, Sample, Samples};
pub use error::{Error, ErrorKind};
pub use file::printable;
pub use flow::stack::{CallStacks, Frame, FrameChange};
pub use flow::{Batch, Cursor, Finished, Flow, Lookback, Output, Reader, Stretch};
pub use image::{Location, SourceFrame};
pub use output::calls::{CallFilter, Length};
pub use output::samples::Itrace;
pub use output::table::{Column, TableFormat, Values};
#[cfg(feature = "timeline")]
pub use output::timeline::Timeline;
pub use output::views::PacketView;
pub use pipeline::{GapKind, GapRecord, Report};

/// Exact profiles and reports, summed over any number of captures.
///
/// ```
/// use auxtrace::Opener;
/// use auxtrace::profile::{Counts, Format};
///
/// let capture = Opener::new().symfs("testdata/pt").open("testdata/pt/perf.data")?;
/// let mut counts = Counts::default();
/// capture.decoder().count_branches(&mut counts)?;
/// assert!(counts.profile(None, Format::Bolt)?.text.starts_with("B "));
/// # Ok::<(), auxtrace::Error>(())
/// ```
pub mod profile {
    pub use crate::output::calls::{Folded, Latencies};
    pub use crate::output::profile::{Counts, Format, Grouping, Hotspots, Profile};
}

/// How to read bare trace from a probe or a board, for [`Opener::raw`].
pub mod raw {
    pub use crate::capture::{Core, Port, Raw, RawProtocol, Register};
}
