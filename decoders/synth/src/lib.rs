//! Makes programs, flows and their trace, for tests and benchmarks.

pub mod oracle;
