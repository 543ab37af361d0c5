//! Which of a capture's trace a selection needs.

use std::io;
use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::{Error, Lookback, Options, Output, Part, Reader, Stretch, run};
use crate::capture::{Capture, Framing, Owner, Run};
use crate::pipeline::{Extent, Index, default_chunk_bytes};

/// The size of chunks where only a few are decoded.
const SMALL_CHUNK: usize = 32 << 10;
/// Each try at reaching back far enough goes so many times further.
const GROWTH: u64 = 8;

pub struct Plan {
    pub index: Index,
    pub extent: Extent,
}

impl Plan {
    pub fn new(capture: &Capture, options: &Options, lookback: Lookback) -> Result<Self, Error> {
        if options.time.is_some() && !capture.has_timestamps() {
            return Err(Error::Untimed);
        }
        let mut index = Index::new(capture, chunk_bytes(capture, options));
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
        let Part { shares, whole } = match options.part.clone() {
            Some(part) if is_divisible => part,
            Some(part) if part.shares.start != 0 => Part { shares: 1..1, whole: 1 },
            _ => Part { shares: 0..1, whole: 1 },
        };
        let cut = |share| index.cut(capture, share, whole);
        let own = start
            .filter(|_| shares.start == 0)
            .map_or_else(|| cut(shares.start), |it| before(&index, it));
        let from = match lookback {
            Lookback::LastBranch if shares.start != 0 && is_divisible => {
                let counter =
                    Rows(Lookback::Gaps, |stretch: &Stretch, _: &mut Reader| stretch.branches);
                cut(reach_back(
                    capture,
                    options,
                    Part { shares: 0..shares.start, whole },
                    1,
                    &counter,
                )?)
            }
            _ => own.clone(),
        };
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
        let (to, reports_overlap) = (cut(shares.end), options.reports_overlap);
        Ok(Self { extent: Extent { from, own, reports_overlap, to, until, skipped }, index })
    }
}

fn chunk_bytes(capture: &Capture, options: &Options) -> usize {
    options.chunk_bytes.unwrap_or_else(|| default_chunk_bytes(capture))
}

fn sources(run: &Run) -> impl Iterator<Item = usize> {
    let (bare, owners) = match &run.framing {
        Framing::Bare(source) => (Some(*source), &[][..]),
        Framing::Frames(owners) => (None, &owners[..]),
    };
    let source = |owner: &Owner| if let Owner::Source(it) = *owner { Some(it) } else { None };
    bare.into_iter().chain(owners.iter().filter_map(source))
}

/// All the threads that these runs can hold on the chosen CPUs, if the capture's records say.
fn tids<'r>(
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

/// Counts each thread's rows.
pub struct Rows<F>(pub Lookback, pub F);

/// So many of a thread's rows, from the instruction with this number.
pub struct Counted {
    pub slot: usize,
    pub tid: i32,
    pub instruction: u64,
    pub rows: u64,
}

impl<F: Fn(&Stretch, &mut Reader) -> u64 + Sync> Output for Rows<F> {
    type Carry = ();
    type Prelude = ();
    /// One for each thread in each batch.
    type Tally = Vec<Counted>;

    fn lookback(&self) -> Lookback {
        self.0
    }

    fn prepare(&self, (): &mut (), _: &[Stretch], _: &mut Reader) {}

    fn render(
        &self,
        (): (),
        batch: &[Stretch],
        code: &mut Reader,
        all: &mut Vec<Counted>,
        _: &mut Vec<u8>,
    ) {
        let mut threads = HashMap::default();
        for stretch in batch {
            let (slot, tid, instruction) =
                (stretch.slot, stretch.thread.tid, stretch.instructions_before);
            let counted =
                threads.entry(slot).or_insert(Counted { slot, tid, instruction, rows: 0 });
            counted.rows += self.1(stretch, code);
        }
        all.extend(threads.into_values());
    }
}

/// A late share of `part`, from which on it has so many `rows` of every thread that ran before.
/// Unless the capture names those threads, it is the start.
fn reach_back<F: Fn(&Stretch, &mut Reader) -> u64 + Sync>(
    capture: &Capture,
    options: &Options,
    Part { shares: Range { start, end }, whole }: Part,
    rows: u64,
    counter: &Rows<F>,
) -> Result<u64, Error> {
    let all = || tids(capture, options, capture.streams.iter().flat_map(|stream| &stream.runs));
    let wanted = options.tid.map(|tid| HashSet::from_iter([tid])).or_else(all);
    // Idle and unknown threads are many, under one id.
    let Some(wanted) = wanted.filter(|tids| tids.iter().all(|&tid| tid > 0)) else {
        return Ok(start);
    };
    let chunks = capture.trace_bytes().div_ceil(chunk_bytes(capture, options) as u64);
    let mut back = whole.div_ceil(chunks.max(1));
    while back.saturating_mul(GROWTH / 2) <= end - start {
        let part = Some(Part { shares: end - back..end, whole });
        let options = Options { part, ..options.clone() };
        let mut found = HashMap::<i32, u64>::default();
        for it in
            run(capture, &options, counter, &mut io::sink(), &|_| {})?.tallies.iter().flatten()
        {
            *found.entry(it.tid).or_default() += it.rows;
        }
        if wanted.iter().all(|tid| found.get(tid).is_some_and(|&found| found >= rows)) {
            return Ok(end - back);
        }
        back = back.saturating_mul(GROWTH);
    }
    Ok(start)
}

/// Narrows `options` to a part that still has each thread's last `rows`.
pub fn for_last<F: Fn(&Stretch, &mut Reader) -> u64 + Sync>(
    capture: &Capture,
    options: &Options,
    rows: u64,
    counter: &Rows<F>,
) -> Result<Options, Error> {
    let mut options = options.clone();
    if options.time.is_none() && counter.0 != Lookback::Everything {
        let part = options.part.clone().unwrap_or(Part::nth(0, 1));
        options.reports_overlap = true;
        let usual = options.chunk_bytes;
        // Otherwise the size of chunks decides how sources take turns.
        let is_free = capture.is_merged_by_time() || capture.sources.len() == 1;
        if is_free && options.part.is_none() && rows <= SMALL_CHUNK as u64 {
            options.chunk_bytes.get_or_insert(SMALL_CHUNK);
        }
        match reach_back(capture, &options, part.clone(), rows, counter)? {
            start if start == part.shares.start => options.chunk_bytes = usual,
            start => options.part = Some(Part { shares: start..part.shares.end, ..part }),
        }
    }
    Ok(options)
}
