//! Which part of the flow is wanted.

use std::ops::{Range, RangeInclusive};

use super::Error;
use crate::capture::{Capture, Samples};
use crate::pipeline::default_chunk_bytes;

/// How to decode, and which part of the flow to keep.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Worker threads; by default one for each core.
    pub jobs: Option<usize>,
    /// The trace in one unit of parallel work. The result does not depend on it, except for how
    /// sources that share a buffer and have no timestamps are interleaved, and for the pace that
    /// tells whether slow flow that paused just before `time` may have run into it.
    pub chunk_bytes: Option<usize>,
    /// Only this thread.
    pub tid: Option<i32>,
    /// Only these CPUs.
    pub cpus: Option<Vec<RangeInclusive<u32>>>,
    /// Only this time, in nanoseconds.
    pub time: Option<RangeInclusive<u64>>,
    /// Whether the flow before that time is kept too, marked as early.
    pub keeps_early: bool,
    /// Only this part.
    pub part: Option<Part>,
}

/// These of a number of equal shares of the trace.
#[derive(Clone, Debug)]
pub struct Part {
    pub shares: Range<u64>,
    pub whole: u64,
    /// So many shares before them come first, marked as early and not counted.
    pub lead_in: u64,
    /// Whether the report also covers the chunks that the part shares with the one before.
    pub reports_overlap: bool,
}

impl Part {
    pub fn new(shares: Range<u64>, whole: u64) -> Self {
        Self { shares, whole, lead_in: 0, reports_overlap: false }
    }

    /// The shares are far finer than the parts, so that a part can be lengthened by a little.
    pub fn nth(index: u32, count: u32) -> Self {
        let [index, count] = [index, count].map(|it| u64::from(it) << 24);
        Self::new(index..index + (1 << 24), count)
    }
}

impl Options {
    /// The start of the time, if that leaves anything out.
    pub(super) fn start(&self) -> Option<u64> {
        self.time.as_ref().map(|time| *time.start()).filter(|&start| start != 0)
    }

    pub(super) fn chunk_bytes(&self, capture: &Capture) -> usize {
        self.chunk_bytes.unwrap_or_else(|| default_chunk_bytes(capture))
    }

    /// Whether no part comes before.
    pub(crate) fn is_first_part(&self) -> bool {
        self.part.as_ref().is_none_or(|it| it.shares.start == 0)
    }

    /// Whether no later part follows.
    pub(crate) fn is_last_part(&self) -> bool {
        self.time.is_some() || self.part.as_ref().is_none_or(|it| it.shares.end == it.whole)
    }

    pub(crate) fn pool(&self) -> Result<rayon::ThreadPool, Error> {
        Ok(rayon::ThreadPoolBuilder::new().num_threads(self.jobs.unwrap_or(0)).build()?)
    }

    /// The capture's samples that are of the thread, the CPUs and the time that are asked for.
    /// They are all the first part's.
    pub(crate) fn samples(&self, capture: &Capture) -> Result<Samples, Error> {
        let mut samples = Samples::read(capture)?;
        if !self.is_first_part() {
            samples.retain(|_| false);
        } else if self.tid.is_some() || self.cpus.is_some() || self.time.is_some() {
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
