//! Takes formatter frames out of what a probe saved from a trace port.
//!
//! A port fills idle time with sync words: FSYNC between frames, HSYNC at any even offset. Neither
//! can be mistaken for trace, as both start with the reserved id 0x7f.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use auxtrace_flow::Reason;
use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::{Framing, Loss, Origin, Run, Span};
use crate::file::Bytes;

const FRAME: usize = 16;
const FSYNC: [u8; 4] = [0xff, 0xff, 0xff, 0x7f];
const HSYNC: [u8; 2] = [0xff, 0x7f];
/// A DSTREAM block, and how much of it came from the port.
const BLOCK: usize = 512;
const BLOCK_TRACE: usize = 504;
/// How much of a dump is looked at to tell how it was saved.
const SAMPLE: usize = 256 * BLOCK;
/// File offsets are remembered this far apart, and counted out in between.
const MARK_SPACING: usize = 1024;

/// What a dump holds besides frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Port {
    /// Nothing: it came from a buffer in memory.
    None,
    /// The port's sync words.
    Syncs,
    /// Sync words, and a DSTREAM probe's 8 bytes at the end of every 512.
    Dstream,
}

impl Port {
    pub(super) fn detect(bytes: &Bytes) -> Self {
        let sample = bytes.slice(0..bytes.len().min(SAMPLE));
        // Linux marks lost trace in memory with a whole frame of FSYNCs.
        let barrier = |at: usize| sample[at / FRAME * FRAME..].starts_with(&FSYNC.repeat(4));
        let fsyncs = memmem::find_iter(&sample, &FSYNC).any(|at| !barrier(at));
        let start = &sample[..sample.len().min(4096)];
        let hsyncs = memmem::find_iter(start, &HSYNC).filter(|&at| at % 2 == 0 && !barrier(at));
        if !fsyncs && hsyncs.count() < 2 {
            return Self::None;
        }
        // The right reading is the one that leaves whole frames between FSYNCs.
        let broken = |wire: &[u8]| frame_groups(wire).filter(|it| !it.whole).count();
        let unblocked: Vec<u8> = blocks(&sample).flatten().copied().collect();
        if broken(&unblocked) * 2 < broken(&sample) && sample.len() >= BLOCK {
            Self::Dstream
        } else {
            Self::Syncs
        }
    }

    /// Whether an FSYNC shows where the frames in `bytes` begin.
    pub(super) fn marks_frames(self, bytes: &[u8]) -> bool {
        self != Self::None && memmem::find(bytes, &FSYNC).is_some()
    }

    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::None => "formatter frames",
            Self::Syncs => "formatter frames with port syncs",
            Self::Dstream => "formatter frames with port syncs, in DSTREAM blocks",
        }
    }

    /// The frames in `bytes`. There is a new run wherever the probe dropped bytes.
    pub(super) fn runs(self, bytes: &Bytes, framing: &Framing) -> io::Result<Vec<Run>> {
        let wire = match self {
            Self::None => return Ok(vec![Run::of(vec![Span::whole(bytes)], framing.clone())]),
            Self::Syncs => bytes.clone(),
            Self::Dstream => {
                Bytes::spool(|out| blocks(bytes).try_for_each(|it| out.write_all(it)))?
            }
        };
        let mut map = OffsetMap { wire: wire.clone(), port: self, marks: Vec::new() };
        // For each run: where it starts among the frames, and where the damage before it is.
        let mut starts = vec![(0, None)];
        let frames = Bytes::spool(|out| {
            let (mut written, mut next_mark) = (0, 0);
            for group in frame_groups(&wire) {
                if !group.whole {
                    if starts.last().is_none_or(|last| last.0 < written || last.1.is_none()) {
                        starts.push((written, Some(map.file_offset(group.range.start))));
                    }
                    next_mark = 0;
                    continue;
                }
                for (at, pair) in halfwords(&wire, group.range) {
                    if at >= next_mark {
                        map.marks.push((written, at));
                        next_mark = at + MARK_SPACING;
                    }
                    out.write_all(pair)?;
                    written += pair.len();
                }
            }
            Ok(())
        })?;
        let map = Arc::new(map);
        let ends = starts.iter().skip(1).map(|it| it.0).chain([frames.len()]);
        let run = |(&(start, damage), end): (&(usize, Option<u64>), usize)| {
            let span =
                Span { bytes: frames.slice(start..end), origin: Origin::Port(map.clone(), start) };
            let cause = Reason::LostData.into();
            Run {
                lost_before: damage.map(|offset| Loss { cause, offset }),
                ..Run::of(vec![span], framing.clone())
            }
        };
        Ok(starts.iter().zip(ends).map(run).collect())
    }
}

fn blocks(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.chunks(BLOCK).map(|block| &block[..block.len().min(BLOCK_TRACE)])
}

/// What lies between two FSYNCs.
struct FrameGroup {
    range: Range<usize>,
    /// If not, bytes were dropped at some unknown point in it, and so no frame of it is certain.
    whole: bool,
}

fn frame_groups(wire: &[u8]) -> impl Iterator<Item = FrameGroup> {
    let mut start = 0;
    let ends = memmem::find_iter(wire, &FSYNC).chain([wire.len()]);
    ends.map(move |end| {
        let mut range = start..end;
        start = end + FSYNC.len();
        if end == wire.len() {
            // The probe stopped where it stopped, perhaps inside a sync word.
            if wire[range.clone()].iter().all(|&byte| byte == 0xff) {
                range.end = range.start;
            }
            return FrameGroup { range, whole: true };
        }
        if range.start == 0 {
            // It also started anywhere, so these frames are counted back from the FSYNC.
            range.start = end % 2;
            let extra = halfwords(wire, range.clone()).count() % (FRAME / 2);
            range.start = halfwords(wire, range.clone()).nth(extra).map_or(end, |it| it.0);
        }
        let whole = range.len() % 2 == 0
            && halfwords(wire, range.clone()).count().is_multiple_of(FRAME / 2);
        FrameGroup { range, whole }
    })
    .filter(|group| !group.range.is_empty())
}

/// The halfwords of frames in a stretch, with their places.
fn halfwords(wire: &[u8], range: Range<usize>) -> impl Iterator<Item = (usize, &[u8])> {
    let pairs = range.clone().step_by(2).zip(wire[range].chunks(2));
    pairs.filter(|(_, pair)| *pair != HSYNC)
}

/// Where in its file each byte of the frames was.
#[derive(Debug)]
pub struct OffsetMap {
    /// What came from the port.
    wire: Bytes,
    port: Port,
    /// An even index into the frames, and its place in `wire`. No damage lies between two marks.
    marks: Vec<(usize, usize)>,
}

impl OffsetMap {
    pub(super) fn offset(&self, index: usize) -> u64 {
        let after = self.marks.partition_point(|mark| mark.0 <= index);
        let (from, start) = self.marks[..after].last().copied().unwrap_or_default();
        let nearby = start..self.wire.len().min(start + MARK_SPACING + 2);
        let in_fsync = |at: usize| self.wire[at..].starts_with(&FSYNC);
        let pairs = halfwords(&self.wire, nearby).filter(|&(at, _)| !in_fsync(at));
        let (count, at) = (pairs.take((index - from) / 2 + 1).enumerate().last())
            .map_or((0, start), |(count, (at, _))| (count, at));
        self.file_offset(at + (index - from - 2 * count))
    }

    fn file_offset(&self, at: usize) -> u64 {
        match self.port {
            Port::Dstream => (at / BLOCK_TRACE * BLOCK + at % BLOCK_TRACE) as u64,
            _ => at as u64,
        }
    }
}
