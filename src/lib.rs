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
//! To leave out the recorder or the heavy outputs too, depend on `auxtrace-core`.

// The command names this crate as any other user does.
#[cfg(feature = "embedded-cli")]
extern crate self as auxtrace;

#[cfg(feature = "embedded-cli")]
#[doc(hidden)]
pub mod cli;

pub use auxtrace_core::*;
