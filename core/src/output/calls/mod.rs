//! What call stacks are turned into.
//!
//! | Module | Does |
//! |---|---|
//! | `folded` | Counts instructions by stack. |
//! | `sampled` | Reads the stacks that a capture's own samples have. |
//! | `chains`, `backtrace` | Give the stack at one instruction: for perf, and for people. |
//! | `survey`, `kept` | Decode a capture for a [`CallSink`], which takes each call in order. |
//! | `late`, `pace`, `inlined`, `filter` | Give those calls their callers, their times and their inlined frames, and choose among them. |
//! | `tree`, `latency` | Are views, as is the timeline. |

mod backtrace;
mod chains;
mod filter;
mod folded;
mod inlined;
mod kept;
mod late;
mod latency;
mod length;
mod pace;
pub mod sampled;
mod survey;
mod tree;

pub use backtrace::write_stacks;
pub(crate) use chains::{Chains, Journal, is_context_marker, with_contexts};
pub use filter::CallFilter;
pub use folded::Folded;
pub use latency::{Latencies, LatencyView};
pub use length::Length;
pub(crate) use survey::{Axis, CallSink, CallSurvey};
pub use tree::write_tree;

/// Keeps what a batch's calls are written as to a few megabytes.
pub(crate) const BATCH_INSTRUCTIONS: u64 = 1 << 18;
