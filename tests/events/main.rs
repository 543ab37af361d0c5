//! Event syntax, `trace list`, and samples beside the trace.
#![cfg(target_os = "linux")]

mod encoding;
mod list;
mod machine;
mod refusals;
mod vendor;
