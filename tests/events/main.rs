//! Event syntax, `trace list`, and samples beside the trace.
#![cfg(all(target_os = "linux", feature = "cli"))]

mod command;
mod encoding;
mod lead_ups;
mod like_perf;
mod list;
mod machine;
mod refusals;
mod shown;
mod vendor;

use auxtrace_testing::maker;
