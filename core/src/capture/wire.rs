//! What a trace port sends, and where the frames in it are.
//!
//! A port fills idle time with sync words: FSYNC between frames, HSYNC at any even offset. Neither
//! can be mistaken for trace, as both start with the reserved id 0x7f.

use std::ops::Range;

use auxtrace_etm::frames::FRAME;
use memchr::memmem;

use crate::file::Bytes;

pub(super) const FSYNC: [u8; 4] = [0xff, 0xff, 0xff, 0x7f];
pub(super) const HSYNC: [u8; 2] = [0xff, 0x7f];
/// A DSTREAM block, and how much of it came from the port.
pub(super) const BLOCK: usize = 512;
const BLOCK_TRACE: usize = 504;
/// File offsets are remembered this far apart, and counted out in between.
pub(super) const MARK_SPACING: usize = 1024;

pub(super) fn blocks(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.chunks(BLOCK).map(|block| &block[..block.len().min(BLOCK_TRACE)])
}

/// What lies between two FSYNCs.
pub(super) struct FrameGroup {
    pub range: Range<usize>,
    /// If not, bytes were dropped at some unknown point in it, and so no frame of it is certain.
    pub whole: bool,
}

pub(super) fn frame_groups(wire: &[u8]) -> impl Iterator<Item = FrameGroup> {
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

/// The halfwords of frames in `range`, with their places.
pub(super) fn halfwords(wire: &[u8], range: Range<usize>) -> impl Iterator<Item = (usize, &[u8])> {
    let pairs = range.clone().step_by(2).zip(wire[range].chunks(2));
    pairs.filter(|(_, pair)| *pair != HSYNC)
}

/// Where in its file each byte of the frames was.
#[derive(Debug)]
pub struct OffsetMap {
    /// What came from the port.
    pub(super) wire: Bytes,
    /// Whether the file has it in DSTREAM blocks.
    pub(super) in_blocks: bool,
    /// An even index into the frames, and its place in `wire`. No damage lies between two marks.
    pub(super) marks: Vec<(usize, usize)>,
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

    pub(super) fn file_offset(&self, at: usize) -> u64 {
        match self.in_blocks {
            true => (at / BLOCK_TRACE * BLOCK + at % BLOCK_TRACE) as u64,
            false => at as u64,
        }
    }
}
