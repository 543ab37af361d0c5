//! Call stacks, and all that is made from them: call trees, chains, folded stacks and timelines.

mod cursor;
mod folded;
mod inlined;
mod interruptions;
mod kernel;
mod parallel;
mod perfetto;
mod programs;
mod questions;
mod samples;
mod scene;
mod stacks;
mod tasks;
mod timeline;
mod trace_processor;

use auxtrace_testing::{maker, qemu};
