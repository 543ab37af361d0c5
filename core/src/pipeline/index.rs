//! A capture's chunks by number, and the places at which its flow can be cut without decoding it.

use std::ops::Range;
use std::sync::OnceLock;

use auxtrace_etm::frames::{FRAME, Unpacked};
use auxtrace_flow::Decoder;

use super::chunk::{Chunk, RunPosition};
use super::demux;
use super::merge::MergeKey;
use super::pool::Pool;
use crate::capture::Capture;

/// A sync point and a timestamp are expected within this much trace.
pub const SYNC_REACH: usize = 32 << 10;

/// Whether the flow of several sources has to be merged by time.
pub fn is_merged(capture: &Capture) -> bool {
    let several = capture.streams.len() > 1 || capture.sources.len() > 1;
    several && capture.is_merged_by_time()
}

/// Large enough for seams to cost little, and small enough to hold one from every stream.
pub fn default_chunk_bytes(capture: &Capture) -> usize {
    let held = if is_merged(capture) { capture.streams.len().max(1) } else { 1 };
    ((4 << 20) / held).clamp(32 << 10, 256 << 10)
}

/// A place between two segments. Each is on one side of it, whatever the timestamps are worth; if
/// they are right, those before it also come first in the order.
#[derive(Clone)]
pub struct Cut {
    /// For each stream, the chunks whose segments are on either side, by their time.
    pub chunks: Vec<Range<usize>>,
    time: u64,
}

impl Cut {
    #[inline]
    pub fn precedes(&self, key: MergeKey) -> bool {
        let chunks = &self.chunks[key.stream];
        key.chunk >= chunks.end || key.chunk >= chunks.start && key.time >= self.time
    }

    pub fn is_start(&self) -> bool {
        self.chunks.iter().all(|chunks| chunks.end == 0)
    }

    /// The later of the two, in each stream.
    pub fn max(&self, other: &Self) -> Self {
        let later = |(a, b): (&Range<usize>, &Range<usize>)| a.start.max(b.start)..a.end.max(b.end);
        let chunks = self.chunks.iter().zip(&other.chunks).map(later).collect();
        Self { chunks, time: self.time.max(other.time) }
    }

    fn before(numbers: impl Iterator<Item = usize>) -> Self {
        Self { chunks: numbers.map(|number| number..number).collect(), time: 0 }
    }
}

struct ChunkStart {
    position: RunPosition,
    len: usize,
    /// The first that can be read from there, once that has been asked.
    time: OnceLock<Option<u64>>,
}

/// A chunk in the order of decoding.
struct Ranked {
    /// Its time, or else its run's order.
    key: u64,
    stream: usize,
    number: usize,
    bytes_before: u64,
}

pub struct Index {
    pub chunk_bytes: usize,
    streams: Vec<Vec<ChunkStart>>,
    ranking: OnceLock<Vec<Ranked>>,
    scratch: Pool<Unpacked>,
}

impl Index {
    pub fn new(capture: &Capture, chunk_bytes: usize) -> Self {
        let chunk_bytes = chunk_bytes.max(1).next_multiple_of(FRAME);
        let chunks = |stream: usize| {
            let mut chunks = Vec::new();
            for run in 0..capture.streams[stream].runs.len() {
                let (mut next, mut is_last) = (RunPosition::start_of(stream, run), false);
                while !is_last {
                    let (position, chunk) = (next, next.take(capture, chunk_bytes));
                    chunks.push(ChunkStart { position, len: chunk.len, time: OnceLock::new() });
                    is_last = chunk.is_last;
                }
            }
            chunks
        };
        let streams = (0..capture.streams.len()).map(chunks).collect();
        Self { chunk_bytes, streams, ranking: OnceLock::new(), scratch: Pool::default() }
    }

    /// The chunks of all streams.
    pub fn count(&self) -> usize {
        self.streams.iter().map(Vec::len).sum()
    }

    pub fn position(&self, stream: usize, number: usize) -> Option<RunPosition> {
        self.streams[stream].get(number).map(|chunk| chunk.position)
    }

    pub fn chunk<'a>(&self, capture: &'a Capture, stream: usize, number: usize) -> Chunk<'a> {
        let mut position = self.streams[stream][number].position;
        Chunk { number, ..position.take(capture, self.chunk_bytes) }
    }

    /// So many bytes before a chunk, if that is within its run and not at the start.
    pub fn before(
        &self,
        capture: &Capture,
        chunk: (usize, usize),
        bytes: usize,
    ) -> Option<RunPosition> {
        let (chunks, number) = (&self.streams[chunk.0], chunk.1);
        let offset = chunks[number].position.offset.checked_sub(bytes).filter(|&it| it != 0)?;
        let mut position = chunks[number - bytes.div_ceil(self.chunk_bytes)].position;
        position.take(capture, offset - position.offset);
        Some(position)
    }

    /// The first chunk of a chunk's run.
    pub fn run_start(&self, stream: usize, number: usize) -> usize {
        number - self.position(stream, number).map_or(0, |it| it.offset / self.chunk_bytes)
    }

    /// The first time that can be read within [`SYNC_REACH`] of `position`.
    pub fn probe(&self, capture: &Capture, position: RunPosition) -> Option<u64> {
        [SYNC_REACH / 64, SYNC_REACH / 4, SYNC_REACH].into_iter().find_map(|size| {
            let chunk = { position }.take(capture, size);
            let demuxed = demux::split(&chunk, &mut demux::id_before(&chunk), &self.scratch);
            let sources = demuxed.iter().flat_map(|contents| &contents.sources);
            let times = sources.filter_map(|trace| {
                capture.sources[trace.source].unit.decoder().first_time(trace.bytes())
            });
            times.min()
        })
    }

    /// The times of the first and the last chunk that have one.
    pub fn times(&self, capture: &Capture) -> Option<[u64; 2]> {
        let time = |chunk| self.time(capture, chunk);
        let first = self.streams.iter().filter_map(|it| it.iter().find_map(time)).min()?;
        Some([first, self.streams.iter().filter_map(|it| it.iter().rev().find_map(time)).max()?])
    }

    pub fn start(&self) -> Cut {
        Cut::before(self.streams.iter().map(|_| 0))
    }

    pub fn end(&self) -> Cut {
        Cut::before(self.streams.iter().map(Vec::len))
    }

    /// The cut that has about `share / whole` of the trace before it. It depends only on the
    /// capture and the size of chunks, and never moves back as `share` grows.
    pub fn cut(&self, capture: &Capture, share: u64, whole: u64) -> Cut {
        if share == 0 || share >= whole {
            return if share == 0 { self.start() } else { self.end() };
        }
        let ranking = self.ranking.get_or_init(|| self.rank(capture));
        let total = ranking.last().map_or(0, |it| it.bytes_before + self.len(it));
        let bytes = (u128::from(total) * u128::from(share) / u128::from(whole)) as u64;
        let rank = ranking.partition_point(|chunk| chunk.bytes_before + self.len(chunk) <= bytes);
        let Some(next) = ranking.get(rank) else { return self.end() };
        let streams = self.streams.iter().enumerate();
        if !is_merged(capture) {
            let mut numbers = vec![0; streams.len()];
            ranking[..rank].iter().for_each(|chunk| numbers[chunk.stream] = chunk.number + 1);
            return Cut::before(numbers.into_iter());
        }
        // Sources that share a stream are only roughly in order, and a time holds until a sync point.
        let margin = SYNC_REACH.div_ceil(self.chunk_bytes);
        let around = |(stream, chunks): (usize, &Vec<ChunkStart>)| {
            let first = self.first_at(capture, stream, |time| time >= next.key);
            let dated = self.next_time(capture, stream, first).0;
            first.saturating_sub(1 + margin)..chunks.len().min(dated + 1 + margin)
        };
        Cut { chunks: streams.map(around).collect(), time: next.key }
    }

    /// A cut that has in each stream, between it and the times that are `wanted`, a timestamp of
    /// every source that is then running.
    pub fn cut_before(&self, capture: &Capture, wanted: impl Fn(u64) -> bool) -> Cut {
        Cut::before((0..self.streams.len()).map(|stream| {
            let number = self.first_at(capture, stream, &wanted).saturating_sub(1);
            let is_shared =
                self.position(stream, number).is_some_and(|it| it.run(capture).is_framed());
            if is_shared { self.run_start(stream, number) } else { number }
        }))
    }

    /// The first chunk from which the next timestamp is `wanted`.
    fn first_at(&self, capture: &Capture, stream: usize, wanted: impl Fn(u64) -> bool) -> usize {
        let (mut low, mut high) = (0, self.streams[stream].len());
        while low < high {
            let middle = low.midpoint(high);
            // With a second reading, one corrupt timestamp does not lead the search too far.
            let is_wanted = |number| self.next_time(capture, stream, number).1.is_none_or(&wanted);
            match is_wanted(middle) || is_wanted(middle.saturating_sub(1)) {
                true => high = middle,
                false => low = middle + 1,
            }
        }
        low
    }

    /// The first chunk from `number` on that has a time, and that time.
    fn next_time(&self, capture: &Capture, stream: usize, number: usize) -> (usize, Option<u64>) {
        let chunks = &self.streams[stream];
        let mut times = (number..chunks.len()).map(|it| (it, self.time(capture, &chunks[it])));
        times.find(|(_, time)| time.is_some()).unwrap_or((chunks.len(), None))
    }

    fn time(&self, capture: &Capture, chunk: &ChunkStart) -> Option<u64> {
        *chunk.time.get_or_init(|| self.probe(capture, chunk.position))
    }

    fn len(&self, chunk: &Ranked) -> u64 {
        self.streams[chunk.stream][chunk.number].len as u64
    }

    fn rank(&self, capture: &Capture) -> Vec<Ranked> {
        let (mut ranking, merged) = (Vec::new(), is_merged(capture));
        for (stream, chunks) in self.streams.iter().enumerate() {
            let mut key = 0;
            for (number, chunk) in chunks.iter().enumerate() {
                key = match merged {
                    true => self.time(capture, chunk).unwrap_or(key),
                    false => chunk.position.run(capture).order.max(key),
                };
                ranking.push(Ranked { key, stream, number, bytes_before: 0 });
            }
        }
        ranking.sort_by_key(|chunk| chunk.key);
        let mut bytes = 0;
        for chunk in &mut ranking {
            chunk.bytes_before = bytes;
            bytes += self.len(chunk);
        }
        ranking
    }
}
