//! Pairs a buffer's AUX records with the trace that was saved.

use std::ops::Range;

use auxtrace_flow::Reason;

use super::units::TraceIds;
use crate::capture::perf::buffer::{ALIGNMENT, AuxBuffer, AuxData, AuxRecord};
use crate::capture::perf::scan::Scan;
use crate::capture::perf::{AuxTrace, loss};
use crate::capture::{Origin, Run, Span};
use crate::perfdata::{Aux, CsEtmInfo};
use crate::sideband::{BufferId, Interval, RunContext};

const FRAME: u64 = 16;

/// Cuts one buffer's stream into runs, front to back, so that no byte is in two.
pub(super) struct Cutter<'a> {
    buffer_id: BufferId,
    buffer: &'a AuxBuffer,
    units: &'a mut TraceIds,
    trace: &'a mut AuxTrace,
    /// The parts of the stream that were saved, in order and without overlap.
    saved: Vec<(Range<u64>, &'a AuxData)>,
    /// The first of them that `position` has not passed.
    next: usize,
    position: u64,
    /// When the last run ended.
    moment: u64,
    /// Where trace went missing after the last run.
    missing: Option<u64>,
    runs: Vec<Run>,
}

impl<'a> Cutter<'a> {
    pub fn new(
        buffer_id: BufferId,
        buffer: &'a AuxBuffer,
        units: &'a mut TraceIds,
        trace: &'a mut AuxTrace,
    ) -> Self {
        let mut saved: Vec<_> =
            buffer.pieces.iter().filter_map(|it| Some((it.range()?, it))).collect();
        saved.sort_by_cached_key(|(range, _)| range.start);
        // Padding runs on into the next piece, and successive snapshots can repeat bytes.
        let mut end = 0;
        for index in 0..saved.len() {
            let next = saved.get(index + 1).map_or(u64::MAX, |(range, _)| range.start);
            let range = &mut saved[index].0;
            if range.end.saturating_sub(next) < ALIGNMENT as u64 {
                range.end = range.end.min(next);
            }
            range.start = range.start.max(end);
            end = end.max(range.end);
        }
        saved.retain(|(range, _)| !range.is_empty());
        let runs = Vec::with_capacity(buffer.auxes.len());
        Self {
            buffer_id,
            buffer,
            units,
            trace,
            saved,
            next: 0,
            position: 0,
            moment: 0,
            missing: None,
            runs,
        }
    }

    pub fn runs(mut self, info: &CsEtmInfo, scan: &Scan) -> Vec<Run> {
        let mut auxes: Vec<_> = self.buffer.auxes.iter().collect();
        auxes.sort_by_cached_key(|record| record.range().start);
        let snapshot = info.snapshot || auxes.iter().any(|record| record.aux.has(Aux::OVERWRITE));
        // Bytes outside every AUX record are filler, unless AUX records are missing.
        let damaged = scan.stop.is_some() || scan.unfinished || scan.lost_records > 0;
        let orphans = damaged || scan.corrupt > 0 || auxes.is_empty();
        let flags = auxes.first().map_or(0, |record| record.aux.flags & Aux::CORESIGHT_RAW);
        for record in auxes {
            if orphans {
                self.cut_orphans(record.range().start, record.moment, flags);
            }
            self.cut(record, snapshot);
        }
        if orphans {
            self.cut_orphans(u64::MAX, u64::MAX, flags);
        }
        let cut = self.buffer.pieces.last().filter(|piece| piece.cut);
        let cut = cut.map(|piece| loss(Reason::Truncated, piece.offset(piece.bytes.len())));
        let missing = self.missing.filter(|_| !snapshot).map(|at| scan.unsaved(at));
        if let Some(lost) = cut.or(missing) {
            if self.runs.is_empty() {
                self.begin_run(None, 0, u64::MAX);
            }
            self.runs.last_mut().expect("there is one").lost_after = Some(lost);
        }
        self.runs
    }

    /// Makes runs of what was saved before `end`, though no AUX record describes it.
    fn cut_orphans(&mut self, end: u64, moment: u64, flags: u64) {
        while let Some((range, piece)) = self.saved.get(self.next).filter(|it| it.0.start < end) {
            let (start, stop) = (range.start.max(self.position), range.end.min(end));
            let (passed, file_offset) = (range.end <= end, piece.file_offset);
            if stop.saturating_sub(start) >= FRAME {
                let (aux, before) = (Aux { offset: start, size: stop - start, flags }, self.moment);
                let first = self.trace.run_contexts.len();
                self.cut(&AuxRecord { aux, moment, cpu: None, file_offset }, false);
                self.trace.run_contexts[first..].iter_mut().for_each(|it| it.single = false);
                self.moment = before;
            } else if passed {
                self.next += 1;
            } else {
                break;
            }
        }
    }

    /// Makes a run of each stretch of an AUX record that was saved.
    fn cut(&mut self, record: &AuxRecord, snapshot: bool) {
        let (range, bare) = (record.range(), record.aux.has(Aux::CORESIGHT_RAW));
        self.position = self.position.max(range.start);
        // When it is full, TRBE stops, and the other sinks overwrite their oldest trace.
        let lost_oldest = record.aux.has(Aux::TRUNCATED) && !bare;
        if lost_oldest {
            self.missing.get_or_insert(record.file_offset);
        }
        while self.position < range.end {
            while self.saved.get(self.next).is_some_and(|it| it.0.end <= self.position) {
                self.next += 1;
            }
            let start = self.saved.get(self.next).map_or(u64::MAX, |it| it.0.start);
            if start > self.position {
                self.missing.get_or_insert(record.file_offset);
                let skipped = start.min(range.end) - range.start;
                let skipped = skipped.checked_next_multiple_of(if bare { 1 } else { FRAME });
                self.position =
                    range.start.saturating_add(skipped.unwrap_or(u64::MAX)).min(range.end);
                continue;
            }
            let spans = self.take_spans(range.end);
            let offset = spans[0].origin.offset(0);
            // A snapshot is meant to lack what came before it.
            let missing = self.missing.take().filter(|_| !snapshot || !self.runs.is_empty());
            let run = self.begin_run(record.cpu, record.aux.flags, record.moment);
            run.spans = if bare { spans } else { whole_frames(spans) };
            run.lost_before = missing.map(|_| loss(Reason::LostData, offset));
        }
        let lost_next = bare || self.buffer.untraced_after.contains(&record.moment);
        if record.aux.has(Aux::COLLISION | Aux::PARTIAL)
            || record.aux.has(Aux::TRUNCATED) && lost_next
        {
            match self.runs.last_mut().filter(|_| self.missing.is_none()) {
                Some(run) => run.lost_after = Some(loss(Reason::LostData, end_of(run))),
                None => self.missing = self.missing.or(Some(record.file_offset)),
            }
        }
        if !range.is_empty() {
            self.moment = record.moment;
        }
    }

    /// The saved bytes from `position` on, up to `end` or the first hole.
    fn take_spans(&mut self, end: u64) -> Vec<Span> {
        let mut spans = Vec::with_capacity(1);
        while self.position < end
            && let Some((range, piece)) = self.saved.get(self.next)
            && let Some(whole) = piece.range().filter(|_| range.start <= self.position)
        {
            let stop = range.end.min(end);
            let index = |position: u64| (position - whole.start) as usize;
            spans.push(piece.span(index(self.position)..index(stop)));
            self.position = stop;
            self.next += usize::from(stop == range.end);
        }
        spans
    }

    fn begin_run(&mut self, cpu: Option<u32>, flags: u64, end: u64) -> &mut Run {
        let (cpu, owner) = match self.buffer_id {
            BufferId::Cpu(cpu) => (Some(cpu), None),
            BufferId::Thread(tid) => (cpu, Some(tid)),
        };
        let framing = self.units.framing(cpu, flags & Aux::CORESIGHT_RAW != 0, self.trace);
        let interval = Interval { start: self.moment.min(end), end };
        let run =
            self.trace.new_run(framing, RunContext { interval, single: true, owner, last: None });
        // A stream's runs keep their order whatever a corrupt time says.
        let order = run.order.max(self.runs.last().map_or(0, |last| last.order));
        self.runs.push(Run { order, ..run });
        self.runs.last_mut().expect("one was just added")
    }
}

fn end_of(run: &Run) -> u64 {
    run.spans.last().map_or(0, |span| span.origin.offset(span.bytes.len()))
}

/// Joins spans if a frame straddles two of them.
fn whole_frames(spans: Vec<Span>) -> Vec<Span> {
    let whole = |span: &Span| (span.bytes.len() as u64).is_multiple_of(FRAME);
    if spans.iter().rev().skip(1).all(whole) {
        return spans;
    }
    let (mut bytes, mut marks) = (Vec::new(), Vec::new());
    for span in spans {
        marks.push((bytes.len(), span.origin.offset(0)));
        bytes.extend_from_slice(&span.bytes);
    }
    vec![Span { bytes: bytes.into(), origin: Origin::Scattered(marks.into()) }]
}
