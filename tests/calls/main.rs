//! Call stacks, and all that is made from them: call trees, chains, folded stacks and timelines.

#[path = "../common/maker/mod.rs"]
mod maker;

mod folded;
mod perfetto;
mod samples;
mod scene;
mod stacks;
mod timeline;
