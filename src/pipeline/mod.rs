//! Decodes a capture on all cores, with the same result as on one.
//!
//! | Stage | Runs | Does |
//! |---|---|---|
//! | `schedule` | in order | Cuts the runs into chunks, oldest first. |
//! | `lane`, `ahead` | in parallel | Takes a chunk apart by source, and decodes each from its first sync point. |
//! | `stitch` | in order | Decodes up to those points from the chunk before, and checks the seams. |
//! | `merge`, `batch` | in order | Orders the flow by time, follows the threads, and counts. |
//! | [`Output::prepare`] | in order | Notes what a batch needs from those before it. |
//! | [`Output::render`] | in parallel | Turns the batch into bytes, or into counts. |

mod ahead;
mod backlog;
mod batch;
mod chunk;
mod driver;
mod lane;
mod merge;
mod onset;
mod packets;
mod passage;
mod pool;
mod protocol;
mod queue;
mod report;
mod schedule;
mod spent;
mod stitch;

use std::io;
use std::ops::RangeInclusive;

use auxtrace_flow::CodeReader;

use crate::capture::{Capture, Samples};

pub use driver::run;
pub use packets::{ListedPacket, list_packets};
pub use passage::Passage;
pub use report::{GapKind, GapRecord, Report};

/// For timing the stages one by one.
#[cfg(feature = "internals")]
pub mod stages {
    pub use super::ahead::{Decoded, Shared};
    pub use super::merge::Merge;
    pub use super::schedule::{Schedule, default_chunk_bytes};
    pub use super::stitch::Stitcher;
}

/// How to decode, and which part of the flow to keep.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Worker threads; by default one for each core.
    pub jobs: Option<usize>,
    /// The trace in one unit of parallel work. The result does not depend on it, except for how
    /// sources that share a buffer and have no timestamps are interleaved.
    pub chunk_bytes: Option<usize>,
    /// Only this thread.
    pub tid: Option<i32>,
    /// Only these CPUs.
    pub cpus: Option<Vec<RangeInclusive<u32>>>,
    /// Only this time, in nanoseconds.
    pub time: Option<RangeInclusive<u64>>,
    /// Whether the flow before that time is kept too, marked as [early](Passage::is_early).
    pub keeps_early: bool,
}

impl Options {
    pub(crate) fn pool(&self) -> Result<rayon::ThreadPool, Error> {
        Ok(rayon::ThreadPoolBuilder::new().num_threads(self.jobs.unwrap_or(0)).build()?)
    }

    /// The capture's samples that are of the thread, the CPUs and the time that are asked for.
    pub(crate) fn samples(&self, capture: &Capture) -> Result<Samples, Error> {
        let mut samples = Samples::read(capture)?;
        if self.tid.is_some() || self.cpus.is_some() || self.time.is_some() {
            samples.retain(|sample| {
                let in_time = |range: &RangeInclusive<u64>| {
                    sample.time.is_some_and(|time| range.contains(&time))
                };
                self.tid.is_none_or(|tid| tid == sample.thread.tid)
                    && self.has_cpu(sample.cpu)
                    && self.time.as_ref().is_none_or(in_time)
            });
        }
        Ok(samples)
    }

    pub(crate) fn has_cpu(&self, cpu: Option<u32>) -> bool {
        let holds = |range: &RangeInclusive<u32>| cpu.is_some_and(|cpu| range.contains(&cpu));
        self.cpus.as_ref().is_none_or(|ranges| ranges.iter().any(holds))
    }
}

/// Consumes decoded flow, a batch of passages at a time.
///
/// Batches are cut anywhere between two steps, so nothing that is written may depend on where.
pub trait Output: Sync {
    /// What passes from batch to batch.
    type Carry: Default + Send;
    /// What one batch needs to know of those before it.
    type Prelude: Send;
    /// What one worker adds up over the batches that it happens to get.
    type Tally: Default + Send;

    /// How many instructions a batch may hold, so that it renders to about a megabyte.
    fn batch_instructions(&self) -> u64 {
        u64::MAX
    }

    /// Called for each batch in order. It holds up all the workers, so it should do little.
    fn prepare(
        &self,
        carry: &mut Self::Carry,
        batch: &[Passage],
        code: &mut CodeReader,
    ) -> Self::Prelude;

    /// Called on any worker. What it appends to `out` is written in the order of the batches.
    fn render(
        &self,
        prelude: Self::Prelude,
        batch: &[Passage],
        code: &mut CodeReader,
        tally: &mut Self::Tally,
        out: &mut Vec<u8>,
    );
}

/// No output: only the report is wanted.
impl Output for () {
    type Carry = ();
    type Prelude = ();
    type Tally = ();

    fn prepare(&self, (): &mut (), _: &[Passage], _: &mut CodeReader) {}

    fn render(&self, (): (), _: &[Passage], _: &mut CodeReader, (): &mut (), _: &mut Vec<u8>) {}
}

/// What is left when all the flow has been through an [`Output`].
pub struct Finished<O: Output> {
    pub report: Report,
    pub carry: O::Carry,
    pub tallies: Vec<O::Tally>,
}

/// Why decoding stopped. Bad trace never does that: it becomes a gap in the [`Report`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot write the output")]
    Write(#[from] io::Error),
    #[error("cannot start the worker threads; ask for fewer with -j")]
    Threads(#[from] rayon::ThreadPoolBuildError),
    #[error(
        "the trace has no timestamps; record it with them, or leave out --time and give periods in instructions, as in i10000i"
    )]
    Untimed,
    #[error(
        "the capture does not say how fast the trace's clock runs; give the period in ticks or instructions, as in i1000t or i10000i"
    )]
    NoClock,
    #[error(
        "the trace is not on the samples' clock, so `L` and `G` cannot place them in it; record without -k, and with timestamps (tsc for Intel PT; timestamp for CoreSight, where the trace units must use the CPU's counter)"
    )]
    Unplaced,
    #[error(
        "`L` and `G` add to the samples of other events, and there are none; record some with -e, or use `l` and `g` for samples made from the trace"
    )]
    NoSamples,
    #[error(transparent)]
    Samples(#[from] crate::perfdata::Error),
}
