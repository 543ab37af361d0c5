//! Records hardware instruction trace and decodes it in parallel.

pub mod capture;
pub mod event;
pub mod file;
pub mod image;
pub mod output;
pub mod perfdata;
pub mod pipeline;
#[cfg(target_os = "linux")]
pub mod record;
mod sideband;
pub mod tracepoint;

pub use auxtrace_flow::{Isa, Reason};
