//! Records hardware instruction trace, Arm CoreSight ETM and Intel PT, and decodes it in parallel.
//!
//! This counts a capture's calls on all cores. It is the same for every protocol and kind of input.
//!
//! ```
//! use auxtrace::Opener;
//!
//! let capture = Opener::new().symfs("testdata/etm").open("testdata/etm/perf.data")?;
//! let (calls, report) = capture.decoder().fold(|calls: &mut usize, flow| {
//!     *calls += flow.branches().filter(|branch| branch.kind.is_call()).count();
//! })?;
//! println!("{} calls in {} instructions", calls.iter().sum::<usize>(), report.instructions);
//! for gap in &report.gaps {
//!     println!("{} bytes at offset {}: {}", gap.bytes, gap.offset, gap.reason.name());
//! }
//! # assert!(calls.iter().sum::<usize>() > 1000 && report.gaps.is_empty());
//! # Ok::<(), auxtrace::Error>(())
//! ```
//!
//! An [`Opener`] says where the code is, and opens a [`Capture`]. Its [`Decoder`] hands the
//! [`Flow`] to a closure or an [`Output`], makes a [`Cursor`] that seeks and pulls, or writes
//! samples, text, a timeline or a [`profile`]. Bad trace is never
//! an [`Error`]: the [`Report`] accounts for every byte that was not decoded. On Linux, the `record`
//! module makes captures.
//!
//! The default feature `cli` builds the `trace` command. Switch it off to use the library alone.

#![cfg_attr(not(feature = "internals"), warn(missing_docs, unnameable_types))]
// The recorder is the only user of some of what the other modules offer.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

// The command names this crate as any other user does.
#[cfg(feature = "embedded-cli")]
extern crate self as auxtrace;

mod advice;
mod api;
mod capture;
#[cfg(feature = "embedded-cli")]
#[doc(hidden)]
#[allow(unreachable_patterns, reason = "it is written for outside this crate")]
pub mod cli;
mod error;
pub mod event;
mod file;
mod flow;
mod gdb;
mod image;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod output;
mod perfdata;
mod pipeline;
mod protocol;
#[cfg(target_os = "linux")]
pub mod record;
mod sideband;
pub mod tracepoint;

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
pub use gdb::GdbServer;
pub use image::{Location, SourceFrame};
pub use output::calls::{CallFilter, Length};
pub use output::samples::Itrace;
pub use output::table::{Column, TableFormat, Values};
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
    pub use crate::output::calls::{Folded, Latencies, LatencyView};
    pub use crate::output::profile::{
        Annotation, CountedBinary, Counts, Format, Grouping, Health, HotspotView, Hotspots, Profile,
    };
}

/// The account of a run over any number of captures, as `--report` writes it.
pub mod summary {
    pub use crate::output::summary::{GapGroup, GapTotal, Outcome, Summary, Totals};
}

/// For a program that writes its results to files, and must lose none that it reads.
pub mod files {
    pub use crate::file::{Destination, Inputs};
}

/// How to read bare trace from a probe or a board, for [`Opener::raw`].
pub mod raw {
    pub use crate::capture::{Core, Port, Raw, RawProtocol, Register};
}
