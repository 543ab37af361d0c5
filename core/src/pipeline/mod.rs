//! Decodes a capture, or any part of it, on all cores, with the same result as on one.
//!
//! | Stage | Runs | Does |
//! |---|---|---|
//! | `index`, `resume` | first | Finds the chunks that are wanted, and a certain state to start from. |
//! | `schedule` | in order | Hands the chunks out, oldest first. |
//! | `demux`, `speculate` | in parallel | Takes a chunk apart by source, and decodes each from its first sync point. |
//! | `stitch` | in order | Decodes up to those points from the chunk before, and checks the seams. |
//! | `merge` | in order | Orders the segments by time. |
//!
//! A [`Feed`] drives them.

mod backlog;
mod chunk;
mod demux;
mod feed;
mod index;
mod merge;
mod packets;
mod pages;
mod pool;
mod queue;
mod report;
mod resume;
mod schedule;
mod speculate;
mod state;
mod stitch;

pub use demux::sources;
pub use feed::{Extent, Feed};
pub use index::{Cut, Index, default_chunk_bytes};
pub use merge::{Merged, SharedTape};
pub use packets::{ListedPacket, list_packets};
pub use pool::{PerThread, Pool, Pooled};
pub use queue::Queue;
pub use report::{GapKind, GapRecord, Report};
pub use resume::Proved;
pub use speculate::Workers;
#[cfg(feature = "internals")]
pub use {merge::Merge, speculate::DecodedChunk, stitch::Stitcher};
