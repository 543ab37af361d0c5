//! Call stacks, and all that is made from them: call trees, chains, folded stacks and timelines.

#[path = "../common/maker/mod.rs"]
mod maker;
#[path = "../common/qemu.rs"]
mod qemu;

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
