//! Decodes Intel Processor Trace.
//!
//! There are three layers, each usable alone. A [`Parser`] turns bytes into [`Packet`]s, a
//! [`Clock`] turns timing packets into TSC ticks, and a [`Decoder`] follows the packets through the
//! code with an [`auxtrace_flow::Walker`]. [`Errata`] say where a processor departs from the manual.
//!
//! ```
//! use auxtrace_pt::{Config, Parser};
//!
//! let mut parser = Parser::new(Config::default().errata());
//! let (packet, size) = parser.parse(&[0b0001_1010]).unwrap();
//! assert_eq!((packet.to_string().as_str(), size), ("TNT TNT", 1));
//! ```

mod clock;
mod config;
mod errata;
mod flow;
mod lister;
mod packet;

pub use clock::Clock;
pub use config::{Config, Cpu};
pub use errata::{Errata, Erratum};
pub use flow::Decoder;
pub use lister::Lister;
pub use packet::{Ip, Malformed, Packet, Parser, find_psb};
