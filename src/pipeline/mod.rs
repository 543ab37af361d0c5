//! Decodes a capture on all cores, with the same result as on one.
//!
//! | Stage | Runs | Does |
//! |---|---|---|
//! | `schedule` | in order | Cuts the runs into chunks, oldest first. |
//! | `lane`, `ahead` | in parallel | Takes a chunk apart by source, and decodes each from its first sync point. |
//! | `stitch` | in order | Decodes up to those points from the chunk before, and checks the seams. |
//! | `merge` | in order | Orders the flow by time. |

mod ahead;
mod backlog;
mod chunk;
mod lane;
mod merge;
mod packets;
mod pool;
mod protocol;
mod queue;
mod report;
mod schedule;
mod spent;
mod stitch;

#[cfg(feature = "internals")]
pub use ahead::Decoded;
pub use ahead::Shared;
pub use merge::{Entry, Merge};
pub use packets::{ListedPacket, list_packets};
pub use pool::{Pool, Pooled, lock};
pub use queue::Queue;
pub use report::{GapKind, GapRecord, Report};
pub use schedule::{Schedule, default_chunk_bytes};
pub use spent::Spent;
pub use stitch::Stitcher;

#[allow(unused_imports)]
pub use crate::flow::{Error, Finished, Options, Output, Stretch as Passage, run};
