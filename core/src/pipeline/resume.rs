//! Where decoding can start, other than at the beginning, and in what state.
//!
//! That state is never a guess. It is one that stitching has proved before, that of a run's start,
//! or one of which the protocol says that the trace just before renews all of it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::index::Index;
use super::merge::Merge;
use super::speculate::Workers;
use super::stitch::{Stitcher, StreamState};
use crate::capture::Framing;
use crate::parallel::lock;

/// About the most states that are kept, however long the trace.
const MAX_PROVED: usize = 1 << 12;
/// The bytes in which two sync points are sought.
const LEAD_INS: [usize; 3] = [16 << 10, 128 << 10, 1 << 20];

/// The states that stitching has proved, by stream and the chunk that they come before.
#[derive(Default)]
pub struct Proved(Mutex<BTreeMap<(usize, usize), StreamState>>);

impl Proved {
    /// Keeps the state before a chunk, if that is one of those that have one.
    pub fn offer(&self, index: &Index, chunk: (usize, usize), state: &StreamState) {
        // Flow that waits for its time would keep a whole tape in memory.
        if chunk.1.is_multiple_of(index.count().div_ceil(MAX_PROVED)) && state.is_dated() {
            lock(&self.0).entry(chunk).or_insert_with(|| state.clone());
        }
    }

    fn latest(&self, stream: usize, number: usize) -> Option<(usize, StreamState)> {
        let states = lock(&self.0);
        let (&(_, at), state) = states.range((stream, 0)..=(stream, number)).next_back()?;
        Some((at, state.clone()))
    }
}

/// The latest chunk, up to the one with this `number`, before which the state is certain.
pub fn start(
    workers: &Workers,
    index: &Index,
    proved: Option<&Proved>,
    (stream, mut number): (usize, usize),
) -> (usize, StreamState) {
    let (capture, wanted) = (workers.capture, number);
    loop {
        let run_start = index.run_start(stream, number);
        let known = proved.and_then(|it| it.latest(stream, number)).filter(|it| it.0 >= run_start);
        let lead_in =
            || LEAD_INS.iter().find_map(|&it| lead_in(workers, index, (stream, number), it));
        let found = match known {
            Some((at, _)) if at + 1 >= number => known,
            _ if number == run_start => None,
            _ => lead_in().map(|state| (number, state)).or(known),
        };
        // A loss at the start of a run has the time at which the run before ended.
        let run = index.position(stream, run_start).map(|position| position.run(capture));
        let needs_time = run.is_some_and(|it| it.lost_before.is_some()) && capture.has_timestamps();
        match found {
            Some(found) => return found,
            None if needs_time && number == wanted && run_start != 0 => number = run_start - 1,
            None => return (run_start, StreamState::new(stream)),
        }
    }
}

/// The state before a chunk, from so many `bytes` before it. Their first half must renew all that
/// a decoder knows, and a second decoder, from a sync point in the other half, must agree.
fn lead_in(
    workers: &Workers,
    index: &Index,
    chunk: (usize, usize),
    bytes: usize,
) -> Option<StreamState> {
    let (capture, stream) = (workers.capture, chunk.0);
    let mut position = index.before(capture, chunk, bytes)?;
    let Framing::Bare(source) = position.run(capture).framing else { return None };
    let [first, second] = [(); 2].map(|()| position.take(capture, bytes / 2));
    let trace = first.ranges.iter().map(|range| range.bytes()).collect::<Vec<_>>().concat();
    // Threads that are told by counting their switches depend on all that came before.
    if !capture.sources[source].unit.renews_all(&trace) || capture.system.thread_switch().is_some()
    {
        return None;
    }
    let mut stitcher = Stitcher::new(workers, Merge::new(capture.is_merged_by_time()));
    workers.with_workspace(|workspace| {
        stitcher.stitch(workers.decode(first, workspace), workspace);
        let unproved = stitcher.reporting.report.serial_bytes;
        stitcher.streams[stream].is_settled().then_some(())?;
        stitcher.stitch(workers.decode(second, workspace), workspace);
        let agrees = stitcher.reporting.report.serial_bytes == unproved;
        Some(stitcher.streams.swap_remove(stream)).filter(|state| agrees && state.is_dated())
    })
}
