//! Encodes x86-64 flows as Intel PT.
//!
//! The [`Encoder`] decides which packets a flow makes, and [`Packets`] writes them. Tests use the
//! latter alone for trace that the encoder would not make.
//!
//! ```
//! use auxtrace_synth::pt::{self, Options};
//! use auxtrace_synth::{Arch, Odds, Program, Runner};
//!
//! let programs = [Program::random(Arch::X86_64, 0x40_0000, 20, 1)];
//! let flow = Runner::new(&programs, Odds::BUSY, 1).flow(1000);
//! let trace = pt::encode(&flow, Options::default(), 1);
//! assert!(trace.starts_with(&[0x02, 0x82]));
//! ```

mod encoder;
mod options;
mod packets;
mod timer;

pub use encoder::{Encoder, encode};
pub use options::{Options, Timing};
pub use packets::Packets;
pub use timer::{CORE_RATIO, MTC_PERIOD, TSC_PER_CTC};
