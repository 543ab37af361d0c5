//! Makes whole captures of known flows, for tests and benchmarks.

pub mod maker;
pub mod qemu;
pub mod server;
