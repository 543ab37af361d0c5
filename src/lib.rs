//! Records hardware instruction trace and decodes it in parallel.

pub mod capture;
pub mod event;
pub mod file;
pub mod image;
pub mod perfdata;
#[cfg(target_os = "linux")]
pub mod record;
pub mod pipeline;
mod sideband;
pub mod tracepoint;
