//! `trace profile`'s exact counts, against those of the true flow and in the optimisers' hands.

mod batches;
mod exact;
mod kernel;
mod many;
mod optimisers;
mod refusals;
mod sampled;
mod saved;
mod source;
mod support;

use auxtrace_testing::{maker, qemu};
