//! Takes formatter frames out of what a probe saved from a trace port.

use std::io::{self, Write};
use std::sync::Arc;

use auxtrace_etm::frames::FRAME;
use auxtrace_flow::Reason;
use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::wire::{BLOCK, FSYNC, HSYNC, MARK_SPACING, OffsetMap, blocks, frame_groups, halfwords};
use super::{Framing, Loss, Origin, Run, Span};
use crate::file::Bytes;

/// How much of a dump is looked at to tell how it was saved.
const SAMPLE: usize = 256 * BLOCK;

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
        let in_blocks = self == Self::Dstream;
        let mut map = OffsetMap { wire: wire.clone(), in_blocks, marks: Vec::new() };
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
