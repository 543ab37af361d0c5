//! Intel PT, in which a buffer's pieces form one run until trace is lost.

mod overlap;

use auxtrace_flow::Reason;
use auxtrace_pt::Config;

use super::buffer::{ALIGNMENT, AuxBuffer, AuxData, SavedAt};
use super::scan::Scan;
use super::{AuxTrace, loss};
use crate::capture::{Framing, Loss, Run, Source, Span, Stream, Unit};
use crate::perfdata::{Attr, Aux, IntelPtInfo, TimeConv};
use crate::sideband::{BufferId, Interval, PerfClock, RunContext, SourceContext};
use overlap::Overlap;

pub(super) fn trace(info: &IntelPtInfo, config: Config, scan: &Scan) -> AuxTrace {
    let mut trace = AuxTrace::default();
    let mut pieces = scan.buffers.values().flat_map(|buffer| &buffer.pieces);
    // Only samples save any trace then, so the AUX records of a buffer without one tell of no loss.
    let sampled = pieces.any(|it| matches!(it.place, SavedAt::Sample { .. }));
    for (&buffer_id, buffer) in &scan.buffers {
        let (cpu, owner) = match buffer_id {
            BufferId::Cpu(cpu) => (Some(cpu), None),
            BufferId::Thread(tid) => (None, Some(tid)),
        };
        let source = Source { unit: Unit::Pt(config.clone()), trace_id: None, cpu };
        let source = trace.add_source(source, SourceContext { cpu, tid_field: None });
        let mut joiner = Joiner { trace: &mut trace, source, owner, runs: Vec::new(), open: false };
        if info.snapshot || sampled {
            joiner.join_snapshots(&buffer.pieces);
        } else {
            joiner.join_stream(buffer, scan);
        }
        if let Some(piece) = buffer.pieces.last().filter(|piece| piece.cut) {
            joiner.lose(loss(Reason::Truncated, piece.offset(piece.bytes.len())));
        }
        let runs = joiner.runs;
        trace.streams.extend((!runs.is_empty()).then_some(Stream { runs, ..Stream::default() }));
    }
    if trace.sources.is_empty() {
        let source = Source { unit: Unit::Pt(config), trace_id: None, cpu: None };
        trace.add_source(source, SourceContext { cpu: None, tid_field: None });
    }
    trace
}

/// Joins one buffer's pieces into runs.
struct Joiner<'a> {
    trace: &'a mut AuxTrace,
    source: usize,
    owner: Option<u32>,
    runs: Vec<Run>,
    /// Whether more trace carries on the last run.
    open: bool,
}

impl Joiner<'_> {
    /// The run that more trace belongs to.
    fn run(&mut self) -> &mut Run {
        if !std::mem::replace(&mut self.open, true) {
            let interval = Interval { start: 0, end: u64::MAX };
            let context = RunContext { interval, single: false, owner: self.owner, last: None };
            self.runs.push(self.trace.new_run(Framing::Bare(self.source), context));
        }
        self.runs.last_mut().expect("one is open")
    }

    /// The context of that run.
    fn context(&mut self) -> &mut RunContext {
        let id = self.run().id;
        &mut self.trace.run_contexts[id]
    }

    fn add(&mut self, span: Span) {
        if !span.bytes.is_empty() {
            self.run().spans.push(span);
        }
    }

    /// Ends the run with a gap. Losses with no trace between them are one.
    fn lose(&mut self, lost: Loss) {
        if self.runs.is_empty() {
            self.run();
        }
        self.runs.last_mut().expect("there is one").lost_after = Some(lost);
        self.open = false;
    }

    fn join_stream(&mut self, buffer: &AuxBuffer, scan: &Scan) {
        let lossy = buffer.auxes.iter().filter(|it| it.aux.has(Aux::TRUNCATED | Aux::PARTIAL));
        let mut losses: Vec<_> = lossy.map(|it| (it.range().end, it.moment)).collect();
        losses.sort_unstable();
        let mut losses = losses.into_iter().peekable();
        let pieces = buffer.pieces.iter().filter_map(|piece| Some((piece.range()?, piece)));
        let mut pieces = pieces.peekable();
        let mut position = buffer.auxes.iter().map(|it| it.range().start).min();
        let mut since = 0;
        while let Some((mut range, piece)) = pieces.next() {
            let index = |position: u64| (position - range.start) as usize;
            if position.is_some_and(|it| it < range.start || it > range.start && self.open) {
                self.lose(loss(Reason::LostData, piece.file_offset));
            }
            let next = pieces.peek().map(|(next, _)| next.start);
            if let Some(next) = next.filter(|next| range.contains(next))
                && range.end - next < ALIGNMENT as u64
            {
                range.end = next;
            }
            let mut from = range.start;
            while let Some((at, moment)) = losses.next_if(|&(at, _)| at <= range.end) {
                if at > from {
                    self.add(piece.span(index(from)..index(at)));
                    self.context().interval = Interval { start: since, end: moment.max(since) };
                    // Nothing but padding follows the last trace in a piece.
                    let rest = &piece.bytes[index(at)..index(range.end)];
                    let padding = rest.len() < ALIGNMENT && rest.iter().all(|&byte| byte == 0);
                    from = if padding { range.end } else { at };
                }
                self.lose(loss(Reason::LostData, piece.offset(index(at.max(range.start)))));
                since = since.max(moment);
            }
            if from < range.end {
                self.add(piece.span(index(from)..index(range.end)));
                self.context().interval.start = since;
            }
            position = Some(range.end);
        }
        let saved = if buffer.pieces.is_empty() { 0 } else { position.unwrap_or(0) };
        if let Some(aux) = buffer.auxes.iter().find(|it| it.range().end > saved) {
            self.lose(scan.unsaved(aux.file_offset));
        }
    }

    fn join_snapshots(&mut self, pieces: &[AuxData]) {
        let largest = pieces.iter().map(|piece| piece.bytes.len()).max();
        let ring = largest.unwrap_or(0).next_power_of_two() as u64;
        let mut previous: Option<&AuxData> = None;
        for piece in pieces {
            let seam = previous.and_then(|previous| seam(previous, piece, ring));
            previous.inspect(|previous| previous.bytes.release());
            match &seam {
                Some(seam) => self.unpad(seam.padding),
                None if previous.is_some() => self.lose(loss(Reason::LostData, piece.file_offset)),
                None => {}
            }
            let repeated = seam.map_or(0, |seam| seam.repeated);
            self.add(piece.span(repeated..piece.bytes.len()));
            if let SavedAt::Sample { moment, tid } = piece.place {
                let context = self.context();
                (context.interval.end, context.last) = (moment, tid);
                self.run().order = moment;
            }
            previous = Some(piece);
        }
    }

    fn unpad(&mut self, padding: usize) {
        if let Some(span) = self.run().spans.last_mut() {
            span.bytes = span.bytes.slice(0..span.bytes.len().saturating_sub(padding));
        }
    }
}

/// How a snapshot carries on from the one before, in a ring of at least `ring` bytes.
fn seam(old: &AuxData, new: &AuxData, ring: u64) -> Option<Overlap> {
    let distance = old.range().zip(new.range()).map(|(old, new)| old.end.wrapping_sub(new.start));
    if let Some(padding) = distance.filter(|&distance| distance < ALIGNMENT as u64) {
        return Some(Overlap { padding: padding as usize, repeated: 0 });
    }
    // perf adds the size of the ring to the end of a snapshot that wrapped, and not to the next.
    let hint = distance.map(|distance| (distance.wrapping_sub(1) % ring + 1) as usize);
    overlap::find(&old.bytes, &new.bytes, hint).or_else(|| {
        let padding = distance? % ring;
        let partial = (new.bytes.len() as u64) < ring;
        (partial && padding < ALIGNMENT as u64)
            .then_some(Overlap { padding: padding as usize, repeated: 0 })
    })
}

pub(super) fn clock(info: &IntelPtInfo, attr: &Attr, scan: &Scan) -> Option<PerfClock> {
    let clock = PerfClock::new(&TimeConv {
        shift: info.time_shift,
        mult: info.time_mult,
        zero: info.time_zero,
        cap_user_time_zero: info.cap_user_time_zero && attr.config & info.tsc_bit != 0,
        ..TimeConv::default()
    })?;
    // Samples have no reference, but their time gives the TSC as well.
    let first = scan.buffers.values().flat_map(|buffer| &buffer.pieces).next();
    let sampled = match first.map(|piece| piece.place) {
        Some(SavedAt::Sample { moment, .. }) if scan.has_times => clock.reaches(moment, 0),
        _ => 0,
    };
    Some(clock.for_tsc_packets(scan.reference.unwrap_or(sampled)))
}
