//! How large the rings are, and how they shrink when they cannot be had.

use bytesize::ByteSize;
use rustix::io::Errno;
use rustix::param::page_size;

use crate::record::perf::refusal::Unmapped;
use crate::record::{Mode, RecordFailure};

const DEFAULT: Sizes = Sizes { records: 512 << 10, trace: 4 << 20 };
/// A default size shrinks no further.
const SMALLEST: usize = 16 << 10;
const LARGEST: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    pub records: usize,
    pub trace: usize,
}

impl Sizes {
    pub fn bell() -> Self {
        Self { records: SMALLEST.max(page_size()), trace: 0 }
    }

    /// The sizes to try first, and the least that they may shrink to. `least_trace` is the trace
    /// unit's own limit, if there is a unit.
    pub fn first_and_least(
        mode: &Mode,
        least_trace: Option<usize>,
        [records, trace]: [Option<u64>; 2],
    ) -> Result<(Self, Self), RecordFailure> {
        let rounded = |size: u64, least: usize| match size {
            ..=LARGEST => Ok((size as usize).next_power_of_two().max(least)),
            _ => Err(RecordFailure::Options(format!(
                "a buffer can have at most {}",
                ByteSize(LARGEST)
            ))),
        };
        let needed = match mode {
            Mode::Snapshots(snapshots) => snapshots.size,
            Mode::Samples { size } => Some(u64::from(*size)),
            _ => None,
        };
        let (has_unit, least_trace) = (least_trace.is_some(), least_trace.unwrap_or(0));
        let records = records.map(|size| rounded(size, page_size())).transpose()?;
        let trace = trace.or(needed).map(|size| rounded(size, least_trace)).transpose()?;
        if let Some((needed, trace)) = needed.zip(trace)
            && needed > trace as u64
        {
            return Err(RecordFailure::Options(format!(
                "{} of trace do not fit a buffer of {}: choose a larger one with `-m ,SIZE`",
                ByteSize(needed),
                ByteSize(trace as u64)
            )));
        }
        let trace = if has_unit { trace } else { Some(0) };
        let least = Self { trace: SMALLEST.max(least_trace), ..Self::bell() };
        let or = |default: Self| Self {
            records: records.unwrap_or(default.records),
            trace: trace.unwrap_or(default.trace),
        };
        Ok((or(DEFAULT), or(least)))
    }

    /// Halves the larger of the sizes that may shrink, and whose shrinking can help.
    pub fn shrink(mut self, least: Self, unmapped: &Unmapped) -> Option<Self> {
        let (records, trace) = match Errno::from_io_error(&unmapped.error)? {
            Errno::PERM => (true, true),
            Errno::NOMEM => (!unmapped.is_aux, unmapped.is_aux),
            _ => return None,
        };
        match (records && self.records > least.records, trace && self.trace > least.trace) {
            (false, false) => return None,
            (true, trace) if !trace || self.records >= self.trace => self.records /= 2,
            _ => self.trace /= 2,
        }
        Some(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each pair of sizes that is tried, in KiB, while mapping trace fails with `errno`.
    fn tried(chosen: [Option<u64>; 2], errno: Errno) -> Vec<(usize, usize)> {
        let (first, least) = Sizes::first_and_least(&Mode::Continuous, Some(8192), chosen).unwrap();
        let unmapped = Unmapped {
            error: errno.into(),
            is_aux: true,
            size: 0,
            mapped: 0,
            rings: 1,
            sink: None,
        };
        let all = std::iter::successors(Some(first), |sizes| sizes.shrink(least, &unmapped));
        all.map(|sizes| (sizes.records >> 10, sizes.trace >> 10)).collect()
    }

    #[test]
    fn a_sink_that_cannot_allocate_shrinks_only_a_default_trace_ring() {
        let all = tried([None, None], Errno::NOMEM);
        assert_eq!(all[..3], [(512, 4096), (512, 2048), (512, 1024)]);
        assert!(all.iter().all(|&(records, _)| records == 512));
        assert_eq!(tried([None, Some(3 << 20)], Errno::NOMEM), [(512, 4096)]);
        assert_eq!(tried([None, None], Errno::INVAL), [(512, 4096)]);
    }

    #[test]
    fn a_ring_of_snapshots_has_two_pages_even_of_64_kib() {
        let least = 2 * (64 << 10);
        let snapshots =
            |size| Mode::Snapshots(crate::record::Snapshots { size, ..Default::default() });
        for (size, chosen) in [(Some(64 << 10), None), (None, Some(4096)), (None, None)] {
            let (first, floor) =
                Sizes::first_and_least(&snapshots(size), Some(least), [None, chosen]).unwrap();
            assert!(first.trace >= least && floor.trace == least);
        }
    }

    #[test]
    fn a_lack_of_locked_memory_shrinks_the_larger_default() {
        assert_eq!(tried([None, None], Errno::PERM)[3..6], [(512, 512), (256, 512), (256, 256)]);
        assert_eq!(tried([None, Some(1 << 20)], Errno::PERM)[..2], [(512, 1024), (256, 1024)]);
        assert_eq!(tried([Some(1 << 20); 2], Errno::PERM), [(1024, 1024)]);
    }
}
