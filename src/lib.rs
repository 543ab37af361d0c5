//! Records hardware instruction trace and decodes it in parallel.

pub mod capture;
pub mod event;
pub mod file;
pub mod image;
pub mod perfdata;
mod sideband;
pub mod tracepoint;
