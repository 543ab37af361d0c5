//! Each kind of input, and how code is found for it.

mod android;
#[cfg(feature = "debuginfod")]
mod debuginfod;
mod firmware;
mod for_perf;
mod frames;
mod interrupted;
mod kernel;
mod limits;
mod machine;
mod names;
mod other_build;
mod port;
mod raw;
mod recorders;
mod search;
mod snapshot;
mod support;
mod time;
mod virtual_machines;

use auxtrace_testing::maker;
