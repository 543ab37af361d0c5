//! The order in which chunks are decoded.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use auxtrace_etm::frames::{FRAME, Unpacked};
use auxtrace_flow::Decoder;

use super::chunk::{Chunk, Cursor};
use super::lane;
use super::pool::Pool;
use crate::capture::{Capture, Run};

/// A chunk's time is read this far before it, so that it is a lower bound even for the flow that
/// comes before the chunk's own first sync point.
const LOOK_BACK: usize = 32 << 10;

/// Whether the flow of several sources has to be merged by time.
fn is_merged(capture: &Capture) -> bool {
    let several = capture.streams.len() > 1 || capture.sources.len() > 1;
    several && capture.is_merged_by_time()
}

/// Large enough for seams to cost little, and small enough to hold one from every stream.
pub fn default_chunk_bytes(capture: &Capture) -> usize {
    let held = if is_merged(capture) { capture.streams.len().max(1) } else { 1 };
    ((4 << 20) / held).clamp(32 << 10, 256 << 10)
}

/// The next chunk of one stream.
struct Head<'a> {
    later_runs: std::slice::Iter<'a, Run>,
    run: &'a Run,
    cursor: Cursor<'a>,
    /// Trails the cursor by [`LOOK_BACK`].
    behind: Cursor<'a>,
}

/// Gives each chunk with its *floor*: no flow in later chunks is older than that.
pub struct Schedule<'a> {
    capture: &'a Capture,
    merged: bool,
    chunk_bytes: usize,
    heads: Vec<Option<Head<'a>>>,
    /// Each stream, under the time or the order of its next chunk.
    next: BinaryHeap<Reverse<(u64, usize)>>,
    scratch: Pool<Unpacked>,
}

impl<'a> Schedule<'a> {
    pub fn new(capture: &'a Capture, chunk_bytes: usize) -> Self {
        let mut schedule = Self {
            capture,
            merged: is_merged(capture),
            chunk_bytes: chunk_bytes.max(1).next_multiple_of(FRAME),
            heads: capture.streams.iter().map(|_| None).collect(),
            next: BinaryHeap::new(),
            scratch: Pool::default(),
        };
        for (index, stream) in capture.streams.iter().enumerate() {
            schedule.start_run(index, stream.runs.iter(), 0);
        }
        schedule
    }

    /// Enough chunks to be worth a task, with the floor after the last.
    pub fn next_job(&mut self) -> Option<(Vec<Chunk<'a>>, u64)> {
        /// What a chunk costs besides its bytes.
        const OVERHEAD: usize = 256;
        let (chunk, mut floor) = self.next()?;
        let (mut size, mut chunks) = (chunk.len + OVERHEAD, vec![chunk]);
        while size < self.chunk_bytes / 2
            && let Some((chunk, next_floor)) = self.next()
        {
            (size, floor) = (size + chunk.len + OVERHEAD, next_floor);
            chunks.push(chunk);
        }
        Some((chunks, floor))
    }

    fn start_run(&mut self, stream: usize, mut runs: std::slice::Iter<'a, Run>, floor: u64) {
        let Some(run) = runs.next() else { return };
        let cursor = Cursor::new(stream, run);
        let key = if self.merged { self.probe(&cursor).unwrap_or(0).max(floor) } else { run.order };
        self.heads[stream] = Some(Head { later_runs: runs, run, behind: cursor.clone(), cursor });
        self.next.push(Reverse((key, stream)));
    }

    /// The first time that can be read within [`LOOK_BACK`] of `cursor`.
    fn probe(&self, cursor: &Cursor) -> Option<u64> {
        [LOOK_BACK / 64, LOOK_BACK / 4, LOOK_BACK].into_iter().find_map(|size| {
            let chunk = cursor.clone().take(size);
            let parts = lane::split(&chunk, &mut lane::id_before(&chunk), &self.scratch);
            let times = parts.iter().flat_map(|part| &part.lanes).filter_map(|lane| {
                self.capture.sources[lane.source].unit.decoder().first_time(lane.bytes())
            });
            times.min()
        })
    }

    fn next(&mut self) -> Option<(Chunk<'a>, u64)> {
        let Reverse((mut key, stream)) = self.next.pop()?;
        let mut head = self.heads[stream].take()?;
        let chunk = head.cursor.take(self.chunk_bytes);
        if chunk.is_last {
            self.start_run(stream, head.later_runs, key);
        } else {
            let lag = head.cursor.position() - head.behind.position();
            if self.merged && lag >= LOOK_BACK + LOOK_BACK / 4 {
                head.behind.take(lag - LOOK_BACK);
                key = self.probe(&head.behind).unwrap_or(0).max(key);
            }
            self.next.push(Reverse((if self.merged { key } else { head.run.order }, stream)));
            self.heads[stream] = Some(head);
        }
        let floor = self.next.peek().filter(|_| self.merged).map_or(u64::MAX, |next| next.0.0);
        Some((chunk, floor))
    }
}
