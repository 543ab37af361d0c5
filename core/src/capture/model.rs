//! What every kind of input is turned into: streams of trace, and the system that it ran on.

use std::path::PathBuf;
use std::sync::Arc;

use auxtrace_flow::{Cause, Space};

use super::{Instrumentation, port};
use crate::file::Bytes;
use crate::protocol::Unit;
use crate::sideband::{KernelSpace, System};

/// Trace, with all that is needed to decode it.
#[derive(Clone)]
pub struct Capture {
    /// What the user named.
    pub path: PathBuf,
    pub sources: Vec<Source>,
    /// If every source has timestamps, streams are merged by those, and the trace within each must
    /// be oldest first. Otherwise their runs are decoded by [`Run::order`].
    pub streams: Vec<Stream>,
    pub instrumentation: Instrumentation,
    pub system: Arc<dyn System>,
    /// What the user should know about this capture, each with its remedy.
    pub warnings: Vec<String>,
    /// What else it says of itself, for people: the kind of file, the recorder, the machine.
    pub facts: Vec<(&'static str, String)>,
}

impl Capture {
    /// The size of all its trace.
    pub fn trace_bytes(&self) -> u64 {
        let spans = self.streams.iter().flat_map(|stream| &stream.runs).flat_map(|run| &run.spans);
        spans.map(|span| span.bytes.len() as u64).sum()
    }

    /// As `uname -m` gives it, if there is any trace to tell by.
    pub fn architecture(&self, is_64_bit: bool) -> Option<&'static str> {
        let names = self.sources.iter().map(|source| source.unit.protocol().architecture.uname);
        // A system can have cores that run only in 32 bits beside others.
        names.max_by_key(|[narrow, wide]| narrow != wide).map(|names| names[usize::from(is_64_bit)])
    }

    /// Where the kernel is, by its mappings or else by what is usual on the traced cores.
    pub fn kernel_space(&self) -> KernelSpace {
        let mappings = self.system.mappings_since(None, Space::default());
        let recorded = mappings.iter().filter(|it| it.kernel).map(|it| it.addresses.start).min();
        let usual = || self.sources.iter().find_map(|source| source.unit.low_kernel_start());
        recorded.or_else(usual).map_or(KernelSpace::UPPER_HALF, KernelSpace::starting_at)
    }

    /// Whether every source's trace says what time it is.
    pub fn has_timestamps(&self) -> bool {
        self.sources.iter().all(|source| source.unit.has_timestamps())
    }

    /// Whether the flow of its sources is to be put in order of time.
    pub fn is_merged_by_time(&self) -> bool {
        self.has_timestamps() && !self.streams.iter().any(|stream| stream.unrelated_runs)
    }
}

/// One trace unit.
#[derive(Clone, Debug)]
pub struct Source {
    pub unit: Unit,
    /// The CoreSight trace id; without frames, TRCTRACEIDR.
    pub trace_id: Option<u8>,
    pub cpu: Option<u32>,
}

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
    /// The [`System`]'s own note of which run this is.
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
    Port(Arc<port::OffsetMap>, usize),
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
    /// They all come from this source, an index into [`Capture::sources`].
    Bare(usize),
    /// CoreSight formatter frames, with no port syncs; and who has each trace id.
    Frames(Arc<[Owner; 128]>),
}

/// Who writes under a trace id. Id 0 is padding whatever this says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Owner {
    #[default]
    Nobody,
    /// An index into [`Capture::sources`].
    Source(usize),
    /// A known source of another kind: STM, ITM or data trace.
    Other,
}
