//! Decodes Intel Processor Trace.
//!
//! A [`Decoder`] follows one stream's bytes, and a [`Lister`] only prints its packets.
//!
//! ```
//! use auxtrace_flow::{Code, Element, follow};
//! use auxtrace_pt::{Config, Decoder};
//!
//! // At 0x1000: nop; jne 0x1000
//! let memory = vec![(0x1000, Code::new(vec![0x90, 0x75, 0xfd]))];
//! let trace = [
//!     &[0x02, 0x82].repeat(8)[..],     // PSB
//!     &[0x99, 0x01],                   // MODE.Exec: 64 bits
//!     &[0x02, 0x23],                   // PSBEND
//!     &[0x51, 0x00, 0x10, 0x00, 0x00], // TIP.PGE 0x1000
//!     &[0b0001_1100],                  // taken, taken, not taken
//! ]
//! .concat();
//!
//! let mut branches = Vec::new();
//! let gaps = follow(Decoder::new(&Config::default()), &trace, &memory, |element| {
//!     if let Element::Branch(branch) = element {
//!         branches.push((branch.from, branch.to));
//!     }
//! });
//! assert_eq!((branches, gaps), (vec![(0x1001, 0x1000); 2], vec![]));
//! ```

// There are three layers. A `Parser` turns bytes into `Packet`s, a `Clock` turns timing packets into
// TSC ticks, and the decoder follows the packets through the code. Only the last is promised.

#![warn(missing_docs)]

#[doc(hidden)]
mod clock;
mod config;
mod errata;
mod flow;
mod lister;
#[doc(hidden)]
mod packet;

#[doc(hidden)]
pub use clock::Clock;
pub use config::Config;
pub use errata::{Cpu, Errata, Erratum};
pub use flow::Decoder;
#[doc(hidden)]
pub use flow::{gives_mode, is_within_guest};
pub use lister::Lister;
#[doc(hidden)]
pub use packet::{Ip, Malformed, Packet, Parser, find_psb};
