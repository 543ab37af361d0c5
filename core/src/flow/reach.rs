//! Finds how far back decoding must start to give some rows of every thread, by trying.

use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};

use super::rows::{RowCounter, RowKind};
use super::selection::{SMALL_CHUNK, tids};
use super::{Error, Lookback, Options, Part};
use crate::capture::Capture;
use crate::pipeline::Index;

/// Each try goes so many times further than the one before.
const GROWTH: u64 = 8;

/// Gives a part a lead-in that has each thread's last branch before it.
pub fn with_last_branches(capture: &Capture, options: &Options) -> Result<Options, Error> {
    let Some(part) =
        options.part.clone().filter(|it| it.shares.start != 0 && options.time.is_none())
    else {
        return Ok(options.clone());
    };
    let counter = RowCounter { kind: RowKind::Branch, lookback: Lookback::Gaps };
    let before = Part::new(0..part.shares.start, part.whole);
    let lead_in = last_shares(capture, options, &before, 1, &counter)?.unwrap_or(part.shares.start);
    Ok(Options { part: Some(Part { lead_in, ..part }), ..options.clone() })
}

/// Narrows `options` to an end that still has each thread's last `rows`.
pub fn for_last(
    capture: &Capture,
    options: &Options,
    rows: u64,
    counter: &RowCounter,
) -> Result<Options, Error> {
    if counter.lookback == Lookback::Everything {
        return Ok(options.clone());
    }
    if let Some(time) = &options.time {
        return Ok(later_start(capture, options, time, rows, counter)?.unwrap_or(options.clone()));
    }
    let mut narrow = options.clone();
    // Otherwise the size of chunks decides how sources take turns.
    let is_free = capture.is_merged_by_time() || capture.sources.len() == 1;
    if is_free && options.part.is_none() && rows <= SMALL_CHUNK as u64 {
        narrow.chunk_bytes.get_or_insert(SMALL_CHUNK);
    }
    let mut part = options.part.clone().unwrap_or(Part::nth(0, 1));
    part.reports_overlap = true;
    match last_shares(capture, &narrow, &part, rows, counter)? {
        Some(shares) => part.shares.start = part.shares.end - shares,
        None => narrow.chunk_bytes = options.chunk_bytes,
    }
    Ok(Options { part: Some(part), ..narrow })
}

/// A time is not narrowed to a part, which could begin after the timestamp that its end is cut by.
fn later_start(
    capture: &Capture,
    options: &Options,
    time: &RangeInclusive<u64>,
    rows: u64,
    counter: &RowCounter,
) -> Result<Option<Options>, Error> {
    let times = || Index::new(capture, options.chunk_bytes(capture)).times(capture);
    let Some(times) = capture.is_merged_by_time().then(times).flatten() else { return Ok(None) };
    let [first, last] = times.map(|ticks| capture.system.nanoseconds(ticks));
    let end = last.min(*time.end());
    let lengths = (end.saturating_sub(first.max(*time.start())), last.saturating_sub(first));
    let ending = |back| Options { time: Some(end - back..=*time.end()), ..options.clone() };
    // The start can cut a thread's first row short.
    Ok(reach_back(capture, options, lengths, &ending, rows.saturating_add(1), counter)?.map(ending))
}

/// How many of the last shares of `part` have the rows.
fn last_shares(
    capture: &Capture,
    options: &Options,
    part: &Part,
    rows: u64,
    counter: &RowCounter,
) -> Result<Option<u64>, Error> {
    let (start, end) = (part.shares.start, part.shares.end);
    let ending = |back| {
        let part = Some(Part { shares: end - back..end, ..part.clone() });
        Options { part, ..options.clone() }
    };
    reach_back(capture, options, (end - start, part.whole), &ending, rows, counter)
}

/// A length whose `ending` has so many `rows` of every thread, if that is much less than the `most`
/// that there is. Lengths are in any unit, in which the capture is `whole`. Unless it names its
/// threads, there is none.
fn reach_back(
    capture: &Capture,
    options: &Options,
    (most, whole): (u64, u64),
    ending: &dyn Fn(u64) -> Options,
    rows: u64,
    counter: &RowCounter,
) -> Result<Option<u64>, Error> {
    let all = || tids(capture, options, capture.streams.iter().flat_map(|stream| &stream.runs));
    let wanted = options.tid.map(|tid| HashSet::from_iter([tid])).or_else(all);
    // Idle and unknown threads are many, under one id.
    let Some(wanted) = wanted.filter(|tids| tids.iter().all(|&tid| tid > 0)) else {
        return Ok(None);
    };
    let chunks = capture.trace_bytes().div_ceil(options.chunk_bytes(capture) as u64);
    let mut back = whole.div_ceil(chunks.max(1)).max(1);
    while back.saturating_mul(GROWTH / 2) <= most {
        let mut found = HashMap::<i32, u64>::default();
        for it in counter.count(capture, &ending(back), &|_| {})? {
            *found.entry(it.tid).or_default() += it.rows;
        }
        if wanted.iter().all(|tid| found.get(tid).is_some_and(|&found| found >= rows)) {
            return Ok(Some(back));
        }
        back = back.saturating_mul(GROWTH);
    }
    Ok(None)
}
