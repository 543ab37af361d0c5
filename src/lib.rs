//! Records hardware instruction trace and decodes it in parallel.

pub mod event;
pub mod perfdata;
pub mod tracepoint;
