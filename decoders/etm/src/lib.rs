//! Decodes Arm CoreSight instruction trace.
//!
//! [`frames`] takes apart a buffer that several sources share. A [`Decoder`] follows one source's
//! bytes, and a [`Lister`] only prints its packets.
//!
//! ```
//! use auxtrace_etm::{Config, Decoder, Protocol};
//! use auxtrace_flow::{Code, Decoder as _, Scope, Walker, Workspace};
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
//! let mut decoder = Decoder::new(&Config::new(Protocol::Etm4));
//! let (scope, mut workspace) = (Scope::default(), Workspace::new(&memory));
//! let (track, tape) = Default::default();
//! let mut walker = Walker::new(track, decoder.rules(), 0, &scope, &mut workspace, tape);
//! let reached = decoder.decode(&trace, 0, &mut walker);
//! let (_, tape) = walker.suspend(reached);
//! assert_eq!(tape.steps.iter().map(|step| step.instructions).sum::<u16>(), 6);
//! ```

mod any;
mod config;
pub mod frames;
mod older;
mod ptm;
mod v3;
mod v4;

pub use any::{Decoder, Lister};
pub use config::{Config, Profile, Protocol};
