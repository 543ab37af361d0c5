//! Decodes Arm CoreSight instruction trace.
//!
//! [`frames::split`] takes apart a buffer that several sources share. A [`Decoder`] follows one
//! source's bytes, and a [`Lister`] only prints its packets.
//!
//! ```
//! use auxtrace_etm::{Config, Decoder, Protocol};
//! use auxtrace_flow::{Code, Element, follow};
//!
//! // At 0x1000: nop; b.ne 0x1000
//! let code = [0xd503_201f_u32, 0x54ff_ffe1].map(u32::to_le_bytes).concat();
//! let memory = vec![(0x1000, Code::new(code))];
//! let trace = [
//!     &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80][..], // A-Sync
//!     &[0x01, 0x00],                                // Trace Info
//!     &[0x82, 0x00, 0x08, 0x00, 0x00, 0x30],        // Address 0x1000, with an AArch64 context
//!     &[0xfb],                                      // taken, taken, not taken
//! ]
//! .concat();
//!
//! let (decoder, mut branches) = (Decoder::new(&Config::new(Protocol::Etm4)), Vec::new());
//! let gaps = follow(decoder, &trace, &memory, |element| {
//!     if let Element::Branch(branch) = element {
//!         branches.push((branch.from, branch.to));
//!     }
//! });
//! assert_eq!((branches, gaps), (vec![(0x1004, 0x1000); 2], vec![]));
//! ```

#![warn(missing_docs)]

mod any;
mod config;
mod cut;
mod exceptions;
pub mod frames;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod instrumentation;
mod older;
mod ptm;
mod v3;
mod v4;

pub use any::{Decoder, Lister};
pub use config::{Config, Profile, Protocol};
