//! Encodes A64 flows as ETMv4 or ETE trace.
//!
//! The [`Encoder`] turns steps into [`Element`]s, speculation adds wrong paths and their repairs,
//! [`Packets`] compresses the elements into bytes, and the [`Formatter`] puts several sources'
//! bytes into frames.
//!
//! ```
//! use auxtrace_synth::etm::{self, Options};
//! use auxtrace_synth::{Arch, Odds, Program, Runner};
//!
//! let programs = [Program::random(Arch::A64, 0x40_0000, 20, 1)];
//! let flow = Runner::new(&programs, Odds::BUSY, 1).flow(1000);
//! let trace = etm::encode(&flow, Options::default(), 1);
//! assert!(trace.starts_with(&etm::A_SYNC));
//! ```

mod element;
mod encoder;
mod formatter;
mod options;
mod packets;
mod snapshot;
mod speculation;

pub use element::{Context, Element};
pub use encoder::{Encoder, encode};
pub use formatter::{Formatter, frames};
pub use options::{CycleCounts, Options, Registers, ThreadId};
pub use packets::{A_SYNC, Packets};
pub use snapshot::{Buffer, write_snapshot};
