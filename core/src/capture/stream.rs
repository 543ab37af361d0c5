//! Streams of trace: their runs, and where in a file the bytes of each are.

use std::sync::Arc;

use auxtrace_etm::frames::{FRAME, Unpacked, is_padding, offset_in_piece};
use auxtrace_flow::Cause;

use super::wire::OffsetMap;
use crate::file::Bytes;

/// How many bytes of trace are unpacked or searched at a time.
pub(super) const BATCH: usize = 1 << 16;

/// What was written to one buffer.
#[derive(Clone, Default)]
pub struct Stream {
    pub runs: Vec<Run>,
    /// Whether the runs are separate buffers, to be taken in turn whatever their times.
    pub unrelated_runs: bool,
}

impl Stream {
    /// Runs that are decoded one after another.
    pub(super) fn in_order(mut runs: Vec<Run>) -> Self {
        for (order, run) in (0..).zip(&mut runs) {
            run.order = order;
        }
        Self { runs, unrelated_runs: false }
    }
}

/// Trace with no break in it. Every decoder, and the formatter, starts afresh with each run.
#[derive(Clone)]
pub struct Run {
    /// Together, the trace. With frames, each but the last holds whole frames. There can be none.
    pub spans: Vec<Span>,
    pub framing: Framing,
    /// Trace that is missing just before the run, and just after it.
    pub lost_before: Option<Loss>,
    pub lost_after: Option<Loss>,
    /// Where the run goes among those of all streams, if the trace has no time.
    pub order: u64,
    /// The system's own note of which run this is.
    pub id: usize,
}

impl Run {
    /// A run with nothing missing around it.
    pub(super) fn of(spans: Vec<Span>, framing: Framing) -> Self {
        Self { spans, framing, lost_before: None, lost_after: None, order: 0, id: 0 }
    }

    pub fn is_framed(&self) -> bool {
        matches!(self.framing, Framing::Frames(_))
    }

    /// Calls `each` with the data in its frames, piece by piece: its trace id, its bytes, and their
    /// offsets in the file. A barrier, where trace was lost, has no id.
    pub(super) fn deformat(
        &self,
        mut each: impl FnMut(Option<usize>, &[u8], &dyn Fn(usize) -> u64),
    ) {
        let (mut unpacked, mut id) = (Unpacked::default(), None);
        for span in &self.spans {
            let mut rest = &span.bytes[..];
            while rest.len() >= FRAME {
                unpacked.clear();
                let done = unpacked.unpack(&rest[..rest.len().min(BATCH)], 0, &mut id);
                for (piece, data) in unpacked.pieces() {
                    if let Some(id) = piece.id.filter(|&id| !is_padding(id)) {
                        let start = span.bytes.len() - rest.len() + piece.offset;
                        each(Some(id.into()), data, &|at| {
                            span.origin.offset(offset_in_piece(start, at))
                        });
                    }
                }
                if done == 0 {
                    id = None;
                    each(None, &[], &|_| 0);
                }
                rest = &rest[done.max(FRAME)..];
            }
            span.bytes.release();
        }
    }
}

/// Bytes of trace that lie together in a file.
#[derive(Clone)]
pub struct Span {
    pub bytes: Bytes,
    pub origin: Origin,
}

impl Span {
    pub(super) fn whole(file: &Bytes) -> Self {
        Self { bytes: file.clone(), origin: Origin::At(0) }
    }
}

/// Where in its file a span is, for saying where a gap is.
#[derive(Clone, Debug)]
pub enum Origin {
    /// The span starts at this offset.
    At(u64),
    /// The span was gathered from a file that holds more than trace. Each pair, in order, is an
    /// index into the span and its offset in the file; the bytes after it follow on from there.
    Scattered(Arc<[(usize, u64)]>),
    /// The span starts at this index in the frames that were taken from a trace-port dump.
    Port(Arc<OffsetMap>, usize),
}

impl Origin {
    /// The file offset of the span's byte at `index`.
    pub fn offset(&self, index: usize) -> u64 {
        let (from, offset) = match self {
            Origin::At(offset) => (0, *offset),
            Origin::Port(map, start) => return map.offset(start + index),
            Origin::Scattered(marks) => {
                let before = &marks[..marks.partition_point(|mark| mark.0 <= index)];
                before.last().copied().unwrap_or_default()
            }
        };
        offset + (index - from) as u64
    }
}

/// Trace that the file does not hold.
#[derive(Clone, Copy, Debug)]
pub struct Loss {
    pub cause: Cause,
    /// Where in the file it would have been.
    pub offset: u64,
}

/// How a run's bytes divide among sources.
#[derive(Clone)]
pub enum Framing {
    /// They all come from this source, an index into the capture's sources.
    Bare(usize),
    /// CoreSight formatter frames, with no port syncs; and who has each trace id.
    Frames(Arc<[Owner; 128]>),
}

/// Who writes under a trace id. Id 0 is padding whatever this says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Owner {
    #[default]
    Nobody,
    /// An index into the capture's sources.
    Source(usize),
    /// A known source of another kind: STM, ITM or data trace.
    Other,
}
