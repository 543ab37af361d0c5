//! The order in which chunks are decoded.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::chunk::Chunk;
use super::index::{Index, SYNC_REACH, is_merged};
use crate::capture::Capture;

/// Gives each chunk with its *floor*: no flow in later chunks is older than that.
pub struct Schedule<'a> {
    capture: &'a Capture,
    index: &'a Index,
    merged: bool,
    /// For each stream, the chunks that are left.
    left: Vec<Range<usize>>,
    /// Each stream, under the time or the order of its next chunk.
    next: BinaryHeap<Reverse<(u64, usize)>>,
}

impl<'a> Schedule<'a> {
    pub fn new(capture: &'a Capture, index: &'a Index, chunks: Vec<Range<usize>>) -> Self {
        let (merged, next) = (is_merged(capture), BinaryHeap::new());
        let mut schedule = Self { capture, index, merged, left: chunks, next };
        (0..capture.streams.len()).for_each(|stream| schedule.enqueue(stream, 0));
        schedule
    }

    /// Enough chunks to be worth a task, with the floor after the last.
    pub fn next_job(&mut self) -> Option<(Vec<Chunk<'a>>, u64)> {
        /// What a chunk costs besides its bytes.
        const OVERHEAD: usize = 256;
        let (chunk, mut floor) = self.next()?;
        let (mut size, mut chunks) = (chunk.len + OVERHEAD, vec![chunk]);
        while size < self.index.chunk_bytes / 2
            && let Some((chunk, next_floor)) = self.next()
        {
            (size, floor) = (size + chunk.len + OVERHEAD, next_floor);
            chunks.push(chunk);
        }
        Some((chunks, floor))
    }

    /// No more of this stream is wanted.
    pub fn stop(&mut self, stream: usize) {
        self.next.retain(|next| next.0.1 != stream);
    }

    fn enqueue(&mut self, stream: usize, floor: u64) {
        let Self { capture, index, .. } = *self;
        let number = self.left[stream].clone().next();
        let Some((number, position)) =
            number.and_then(|it| Some(it).zip(index.position(stream, it)))
        else {
            return;
        };
        // A chunk's time is read some way before it, so that it is a lower bound even for the flow
        // that comes before the chunk's own first sync point.
        let time = || match position.offset {
            0 => index.probe(capture, position),
            offset if offset % (SYNC_REACH / 4) >= index.chunk_bytes => None,
            _ => index.probe(capture, index.before(capture, (stream, number), SYNC_REACH)?),
        };
        let key =
            if self.merged { time().unwrap_or(0).max(floor) } else { position.run(capture).order };
        self.next.push(Reverse((key, stream)));
    }

    fn next(&mut self) -> Option<(Chunk<'a>, u64)> {
        let Reverse((key, stream)) = self.next.pop()?;
        let chunk = self.index.chunk(self.capture, stream, self.left[stream].next()?);
        self.enqueue(stream, key);
        let floor = self.next.peek().filter(|_| self.merged).map_or(u64::MAX, |next| next.0.0);
        Some((chunk, floor))
    }
}
