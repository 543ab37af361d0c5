//! Makes programs, flows and their trace, for tests and benchmarks.
