//! Makes programs, flows and their trace, for tests and benchmarks.
//!
//! A [`Program`] is real machine code. A flow is the [`Step`]s that a thread truly took through
//! it, drawn by a [`Runner`] or written as a [`Script`]. An encoder turns a flow into trace, and
//! [`Expected`] says what a decoder must make of that.
//!
//! ```
//! use auxtrace_synth::{Arch, Expected, Odds, Program, Runner};
//!
//! let programs = [Program::random(Arch::A64, 0x40_0000, 20, 1)];
//! let flow = Runner::new(&programs, Odds::BUSY, 1).flow(1000);
//! assert_eq!(Expected::of(&flow).instructions.len(), 1000);
//! ```

pub mod aarch32;
mod assembler;
mod elf;
pub mod etm;
mod flow;
pub mod oracle;
mod program;
pub mod pt;
mod random;
mod runner;
mod script;
mod walker;

pub use assembler::Assembler;
pub use flow::Step;
pub use program::{Arch, Instruction, Op, Program, Symbol};
pub use runner::{Odds, Runner};
pub use script::Script;
pub use walker::{Branch, Expected, Sample};
