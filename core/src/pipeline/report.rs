//! What was decoded, and every byte that was not.

use std::sync::Arc;

use auxtrace_flow::{Cause, Reason, Scope};
use foldhash::HashMap;

use crate::capture::{Capture, Unit};
use crate::image::Binary;

/// The most gaps that are listed one by one, so that memory does not grow with the capture.
const MAX_LISTED: usize = 100_000;

/// The totals of a decoding, and its gaps.
///
/// `decoded_bytes`, `padding_bytes` and `gap_bytes` add up to `trace_bytes`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The trace that was read. It is all of the capture's, unless a selection needed only some.
    pub trace_bytes: u64,
    /// The rest, of whose flow and gaps the report says nothing.
    pub skipped_bytes: u64,
    /// The part that was followed.
    pub decoded_bytes: u64,
    /// The formatter's ids, flags and filling, and the data of sources of another kind.
    pub padding_bytes: u64,
    /// The part of the padding that is STM, ITM or data trace.
    pub other_bytes: u64,
    /// The part that is in gaps.
    pub gap_bytes: u64,
    /// Trace that could not be decoded in parallel, for want of sync points.
    #[doc(hidden)]
    pub serial_bytes: u64,
    /// The instructions that ran, of those asked for.
    pub instructions: u64,
    /// The taken branches among them.
    pub branches: u64,
    /// Those that were decoded, but are not of the thread, CPUs or time asked for.
    pub unselected_instructions: u64,
    /// The samples that were written as perf.data, or listed among the events.
    pub samples: u64,
    /// By offset. Past 100,000 gaps, one record stands for all the rest of each kind.
    pub gaps: Vec<GapRecord>,
    /// The largest first.
    pub gap_kinds: Vec<GapKind>,
    /// What the user should know about the output.
    pub warnings: Vec<String>,
    /// For the benchmarks, and not promised. On one thread, it is the part that more could share.
    #[doc(hidden)]
    pub task_time: std::time::Duration,
}

/// Trace that was lost, or could not be followed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GapRecord {
    /// Why it began.
    pub reason: Reason,
    /// Where it starts in the file that holds the trace.
    pub offset: u64,
    /// Its source's bytes in it; 0 for trace that the file does not hold.
    pub bytes: u64,
    /// How many gaps this record stands for.
    pub count: u64,
    /// Where the flow was, if that is known.
    pub address: Option<u64>,
    /// What is mapped at that address.
    pub(crate) binary: Option<Arc<Binary>>,
    /// The CoreSight trace id, if the gap is one source's.
    pub trace_id: Option<u8>,
    /// That source's CPU.
    pub cpu: Option<u32>,
    /// The thread that was running, if that is known.
    pub tid: Option<i32>,
    /// Whether its source is Intel PT with return compression.
    compresses_returns: bool,
}

impl GapRecord {
    /// The recorded path of the binary that is mapped at its address. Pass it through
    /// [`printable`](crate::printable) to show it.
    pub fn file(&self) -> Option<&str> {
        Some(self.binary.as_ref()?.path())
    }

    /// Whether it is in code that is lacking, whose returns the trace may leave without an address.
    /// Intel PT does, unless it is recorded with `noretcomp`.
    #[doc(hidden)]
    pub fn hides_returns(&self) -> bool {
        self.compresses_returns && matches!(self.reason, Reason::MissingCode | Reason::NoMapping)
    }

    /// If that binary was not found, where it was sought and the remedy, in several lines.
    pub fn why_file_is_missing(&self) -> Option<String> {
        Some(self.binary.as_ref()?.image().err()?.to_string())
    }
}

/// All the gaps with one reason, and with one binary where that is to blame.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GapKind {
    /// How many there are.
    pub count: u64,
    /// Their bytes together.
    pub bytes: u64,
    /// The one that was met first.
    pub first: GapRecord,
    /// The record of the gaps that are not listed.
    rest: Option<usize>,
}

/// A gap that can still grow.
#[derive(Clone, Copy)]
pub struct GapId {
    record: usize,
    kind: usize,
}

/// A report in the making.
pub struct ReportBuilder<'a> {
    capture: &'a Capture,
    /// Until the end, `decoded_bytes` includes the gaps.
    pub report: Report,
    kinds: HashMap<(Reason, Option<usize>, Option<u8>), usize>,
}

impl<'a> ReportBuilder<'a> {
    pub fn new(capture: &'a Capture) -> Self {
        Self { capture, report: Report::default(), kinds: HashMap::default() }
    }

    /// A gap in a source's trace, or else in data under `unclaimed_id`, begins.
    pub fn open(
        &mut self,
        Cause { reason, address }: Cause,
        offset: u64,
        site: Option<(usize, Scope)>,
        unclaimed_id: Option<u8>,
    ) -> GapId {
        let source = site.map(|(source, _)| &self.capture.sources[source]);
        let scope = site.map(|(_, scope)| scope);
        let mapping =
            scope.zip(address).and_then(|(scope, at)| self.capture.system.mapping(scope.space, at));
        let gap = GapRecord {
            reason,
            offset,
            bytes: 0,
            count: 0,
            address,
            binary: mapping.map(|mapping| mapping.binary),
            // A buffer loses the trace of all its sources alike.
            trace_id: source
                .filter(|_| reason != Reason::LostData)
                .and_then(|s| s.trace_id)
                .or(unclaimed_id),
            cpu: source.filter(|_| reason != Reason::LostData).and_then(|source| source.cpu),
            tid: scope.map(|scope| scope.thread.tid).filter(|&tid| tid >= 0),
            compresses_returns: source.is_some_and(
                |it| matches!(&it.unit, Unit::Pt(config) if !config.no_return_compression),
            ),
        };
        let blamed = gap.binary.as_ref().filter(|_| !reason.hides_threads());
        let key = (reason, blamed.map(|binary| Arc::as_ptr(binary).addr()), unclaimed_id);
        let Report { gaps, gap_kinds, .. } = &mut self.report;
        let kind = *self.kinds.entry(key).or_insert_with(|| {
            gap_kinds.push(GapKind { count: 0, bytes: 0, first: gap.clone(), rest: None });
            gap_kinds.len() - 1
        });
        let record = gap_kinds[kind].rest.unwrap_or_else(|| {
            gaps.push(gap);
            gaps.len() - 1
        });
        gap_kinds[kind].rest = (record >= MAX_LISTED).then_some(record);
        gap_kinds[kind].count += 1;
        gaps[record].count += 1;
        GapId { record, kind }
    }

    pub fn extend(&mut self, gap: GapId, bytes: usize) {
        self.report.gaps[gap.record].bytes += bytes as u64;
        self.report.gap_kinds[gap.kind].bytes += bytes as u64;
        self.report.gap_bytes += bytes as u64;
    }

    pub fn finish(self) -> Report {
        let mut report = self.report;
        report.skipped_bytes = self.capture.trace_bytes() - report.trace_bytes;
        report.padding_bytes = report.trace_bytes - report.decoded_bytes;
        report.decoded_bytes -= report.gap_bytes;
        report.gaps.sort_by_cached_key(|gap| gap.offset);
        report.gap_kinds.sort_by_key(|kind| (std::cmp::Reverse(kind.bytes), kind.first.offset));
        report
    }
}
