//! What every kind of input is turned into: streams of trace, and the system that it ran on.

use std::path::PathBuf;
use std::sync::Arc;

use auxtrace_flow::Space;

use super::{Instrumentation, Stream};
use crate::protocol::Unit;
use crate::sideband::{KernelSpace, System};

/// Trace, with all that is needed to decode it.
#[derive(Clone)]
pub struct Capture {
    /// What the user named.
    pub path: PathBuf,
    pub sources: Vec<Source>,
    /// If every source has timestamps, streams are merged by those, and the trace within each must
    /// be oldest first. Otherwise their runs are decoded by their `order`.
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
