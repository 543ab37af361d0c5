//! Which of a capture's trace a selection needs.

use foldhash::{HashMap, HashSet};

use super::{Error, Lookback, Options, Part};
use crate::capture::{Capture, Run};
use crate::pipeline::{Extent, Index, sources};

/// The size of chunks where only a few are decoded.
pub const SMALL_CHUNK: usize = 32 << 10;

pub struct Selection {
    pub index: Index,
    pub extent: Extent,
}

impl Selection {
    pub fn new(capture: &Capture, options: &Options, lookback: Lookback) -> Result<Self, Error> {
        if options.time.is_some() && !capture.has_timestamps() {
            return Err(Error::Untimed);
        }
        let mut index = Index::new(capture, options.chunk_bytes(capture));
        let time = options.time.as_ref().filter(|_| capture.is_merged_by_time());
        let before = |index: &Index, time| {
            index.cut_before(capture, |ticks| capture.system.nanoseconds(ticks) >= time)
        };
        let start = options.start().filter(|_| time.is_some() && !options.keeps_early);
        if let (Some(start), Some(time), None) = (start, time, options.chunk_bytes) {
            let [first, last] = [start, *time.end()].map(|time| before(&index, time));
            if first.chunks.iter().zip(&last.chunks).all(|(first, last)| last.end <= first.end + 2)
            {
                index = Index::new(capture, SMALL_CHUNK);
            }
        }
        // What cannot be done in parts is all the first part's.
        let is_divisible = lookback != Lookback::Everything && options.time.is_none();
        let Part { shares, whole, lead_in, reports_overlap } = match options.part.clone() {
            Some(part) if is_divisible => part,
            _ if options.is_first_part() => Part::new(0..1, 1),
            _ => Part::new(1..1, 1),
        };
        let cut = |share| index.cut(capture, share, whole);
        let own = start
            .filter(|_| shares.start == 0)
            .map_or_else(|| cut(shares.start), |it| before(&index, it));
        let from = if lead_in == 0 { own.clone() } else { cut(shares.start - lead_in) };
        let is_skipped = |runs: &[Run]| {
            let lacks_tid = |tid| tids(capture, options, runs).is_some_and(|it| !it.contains(&tid));
            let is_on_cpu = |source: usize| options.has_cpu(capture.sources[source].cpu);
            options.tid.is_some_and(lacks_tid)
                || options.cpus.is_some() && !runs.iter().flat_map(sources).any(is_on_cpu)
        };
        let streams = capture.streams.iter();
        let skipped =
            streams.map(|it| lookback == Lookback::Nothing && is_skipped(&it.runs)).collect();
        let until = time.map(|time| *time.end()).filter(|&end| end != u64::MAX);
        let to = cut(shares.end);
        Ok(Self { extent: Extent { from, own, reports_overlap, to, until, skipped }, index })
    }
}

/// All the threads that these runs can hold on the chosen CPUs, if the capture's records say.
pub fn tids<'r>(
    capture: &Capture,
    options: &Options,
    runs: impl IntoIterator<Item = &'r Run>,
) -> Option<HashSet<i32>> {
    let mut by_source = HashMap::<usize, Vec<usize>>::default();
    for run in runs {
        let chosen = sources(run).filter(|&source| options.has_cpu(capture.sources[source].cpu));
        chosen.for_each(|source| by_source.entry(source).or_default().push(run.id));
    }
    by_source.iter().try_fold(HashSet::default(), |mut all, (&source, runs)| {
        all.extend(capture.system.tids(source, runs)?);
        Some(all)
    })
}
