//! Intel PT, in which a buffer's pieces form one run until trace is lost.

use std::ops::Range;

use auxtrace_flow::Reason;
use auxtrace_pt::{Config, Cpu, Errata};

use super::buffer::{ALIGNMENT, Buffer, Piece, Place};
use super::overlap::{self, Seam};
use super::scan::Scan;
use super::{Trace, loss};
use crate::capture::{Framing, Loss, Run, Source, Span, Stream, Unit};
use crate::perfdata::{Attr, Aux, Features, IntelPtInfo, TimeConv, feature};
use crate::sideband::{Clock, Lane, RunNote, Sideband, SourceNote, Window};

pub(super) fn clock(info: &IntelPtInfo, attr: &Attr, scan: &Scan) -> Option<Clock> {
    let clock = Clock::new(&TimeConv {
        shift: info.time_shift,
        mult: info.time_mult,
        zero: info.time_zero,
        cap_user_time_zero: info.cap_user_time_zero && attr.config & info.tsc_bit != 0,
        ..TimeConv::default()
    })?;
    // Samples have no reference, but their time gives the TSC as well.
    let first = scan
        .buffers
        .values()
        .flat_map(|buffer| &buffer.pieces)
        .next();
    let sampled = match first.map(|piece| piece.place) {
        Some(Place::Sample { moment, .. }) if scan.has_times => clock.reaches(moment, 0),
        _ => 0,
    };
    Some(clock.for_tsc_packets(scan.reference.unwrap_or(sampled)))
}

pub(super) fn config(
    info: &IntelPtInfo,
    attr: &Attr,
    features: &Features,
    sideband: &Sideband,
) -> Config {
    // The kernel sets BranchEn itself, unless it is told to pass the bit through.
    const PASS_THROUGH: u64 = 1;
    const BRANCH_EN: u64 = 1 << 13;
    let on = |mask: u64| attr.config & mask != 0;
    let mtc_period =
        (attr.config & info.mtc_freq_bits).unbounded_shr(info.mtc_freq_bits.trailing_zeros());
    let positive = |value: u64| u32::try_from(value).ok().filter(|&value| value > 0);
    Config {
        more_errata: Errata::default(),
        cpu: features.string(feature::CPUID).and_then(|text| cpu(&text)),
        tsc: on(info.tsc_bit),
        no_branches: on(PASS_THROUGH) && !on(BRANCH_EN),
        no_return_compression: on(info.noretcomp_bit),
        mtc_period: on(info.mtc_bit).then_some(mtc_period as u8 & 0xf),
        tsc_ctc_ratio: positive(info.tsc_ctc_numerator).zip(positive(info.tsc_ctc_denominator)),
        nominal_ratio: positive(info.max_non_turbo_ratio).and_then(|it| it.try_into().ok()),
        filters: filters(&info.filter, sideband).unwrap_or_default(),
    }
}

/// Reads `GenuineIntel,FAMILY,MODEL,STEPPING`.
fn cpu(cpuid: &str) -> Option<Cpu> {
    let mut fields = cpuid.strip_prefix("GenuineIntel,")?.split(',');
    Some(Cpu {
        family: fields.next()?.parse().ok()?,
        model: fields.next()?.parse().ok()?,
        stepping: fields.next()?.parse().ok()?,
    })
}

/// The addresses that the kernel's `filter START/SIZE[@FILE]` selects. With a file, START is an
/// offset in it.
fn filters(text: &str, sideband: &Sideband) -> Option<Vec<Range<u64>>> {
    /// Twice what any processor has.
    const MAX_FILTERS: usize = 8;
    let number = |text: &str| match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    };
    let mut words = text.split([' ', ',', '\n']).filter(|word| !word.is_empty());
    let mut ranges = Vec::new();
    for _ in 0..MAX_FILTERS {
        let (Some(action), Some(range)) = (words.next(), words.next()) else {
            break;
        };
        if action == "filter" {
            let (range, file) = range
                .split_once('@')
                .map_or((range, None), |it| (it.0, Some(it.1)));
            let (start, size) = range.split_once('/')?;
            let (start, size) = (number(start)?, number(size)?);
            let starts = file.map_or(vec![start], |file| sideband.addresses_of(file, start));
            ranges.extend(
                starts
                    .into_iter()
                    .map(|start| start..start.saturating_add(size)),
            );
        }
    }
    Some(ranges)
}

pub(super) fn trace(info: &IntelPtInfo, config: Config, scan: &Scan) -> Trace {
    let mut trace = Trace::default();
    for (&lane, buffer) in &scan.buffers {
        let (cpu, owner) = match lane {
            Lane::Cpu(cpu) => (Some(cpu), None),
            Lane::Thread(tid) => (None, Some(tid)),
        };
        let source = Source {
            unit: Unit::Pt(config.clone()),
            trace_id: None,
            cpu,
        };
        let source = trace.add_source(
            source,
            SourceNote {
                cpu,
                tid_field: None,
            },
        );
        let mut joiner = Joiner {
            trace: &mut trace,
            source,
            owner,
            runs: Vec::new(),
            open: false,
        };
        let sampled = buffer
            .pieces
            .iter()
            .any(|it| matches!(it.place, Place::Sample { .. }));
        if info.snapshot || sampled {
            joiner.join_snapshots(&buffer.pieces);
        } else {
            joiner.join_stream(buffer);
        }
        if let Some(piece) = buffer.pieces.last().filter(|piece| piece.cut) {
            joiner.lose(loss(Reason::Truncated, piece.offset(piece.bytes.len())));
        }
        let runs = joiner.runs;
        trace
            .streams
            .extend((!runs.is_empty()).then_some(Stream { runs }));
    }
    if trace.sources.is_empty() {
        let source = Source {
            unit: Unit::Pt(config),
            trace_id: None,
            cpu: None,
        };
        trace.add_source(
            source,
            SourceNote {
                cpu: None,
                tid_field: None,
            },
        );
    }
    trace
}

/// Joins one buffer's pieces into runs.
struct Joiner<'a> {
    trace: &'a mut Trace,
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
            let window = Window {
                start: 0,
                end: u64::MAX,
            };
            let note = RunNote {
                window,
                single: false,
                owner: self.owner,
                last: None,
            };
            self.runs
                .push(self.trace.new_run(Framing::Bare(self.source), note));
        }
        self.runs.last_mut().expect("one is open")
    }

    /// The note of that run.
    fn note(&mut self) -> &mut RunNote {
        let id = self.run().id;
        &mut self.trace.run_notes[id]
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

    fn join_stream(&mut self, buffer: &Buffer) {
        let lossy = buffer
            .auxes
            .iter()
            .filter(|it| it.aux.has(Aux::TRUNCATED | Aux::PARTIAL));
        let mut losses: Vec<_> = lossy.map(|it| (it.range().end, it.moment)).collect();
        losses.sort_unstable();
        let mut losses = losses.into_iter().peekable();
        let pieces = buffer
            .pieces
            .iter()
            .filter_map(|piece| Some((piece.range()?, piece)));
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
                    self.note().window = Window {
                        start: since,
                        end: moment.max(since),
                    };
                    // Nothing but padding follows the last trace in a piece.
                    let rest = &piece.bytes[index(at)..index(range.end)];
                    let padding = rest.len() < ALIGNMENT && rest.iter().all(|&byte| byte == 0);
                    from = if padding { range.end } else { at };
                }
                self.lose(loss(
                    Reason::LostData,
                    piece.offset(index(at.max(range.start))),
                ));
                since = since.max(moment);
            }
            if from < range.end {
                self.add(piece.span(index(from)..index(range.end)));
                self.note().window.start = since;
            }
            position = Some(range.end);
        }
        let saved = if buffer.pieces.is_empty() {
            0
        } else {
            position.unwrap_or(0)
        };
        if let Some(note) = buffer.auxes.iter().find(|it| it.range().end > saved) {
            self.lose(loss(Reason::LostData, note.file_offset));
        }
    }

    fn join_snapshots(&mut self, pieces: &[Piece]) {
        let largest = pieces.iter().map(|piece| piece.bytes.len()).max();
        let ring = largest.unwrap_or(0).next_power_of_two() as u64;
        let mut previous: Option<&Piece> = None;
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
            if let Place::Sample { moment, tid } = piece.place {
                let note = self.note();
                (note.window.end, note.last) = (moment, tid);
                self.run().order = moment;
            }
            previous = Some(piece);
        }
    }

    fn unpad(&mut self, padding: usize) {
        if let Some(span) = self.run().spans.last_mut() {
            span.bytes = span
                .bytes
                .slice(0..span.bytes.len().saturating_sub(padding));
        }
    }
}

/// How a snapshot carries on from the one before, in a ring of at least `ring` bytes.
fn seam(old: &Piece, new: &Piece, ring: u64) -> Option<Seam> {
    let distance = old
        .range()
        .zip(new.range())
        .map(|(old, new)| old.end.wrapping_sub(new.start));
    if let Some(padding) = distance.filter(|&distance| distance < ALIGNMENT as u64) {
        return Some(Seam {
            padding: padding as usize,
            repeated: 0,
        });
    }
    // perf adds the size of the ring to the end of a snapshot that wrapped, and not to the next.
    let hint = distance.map(|distance| (distance.wrapping_sub(1) % ring + 1) as usize);
    overlap::find(&old.bytes, &new.bytes, hint).or_else(|| {
        let padding = distance? % ring;
        let partial = (new.bytes.len() as u64) < ring;
        (partial && padding < ALIGNMENT as u64).then_some(Seam {
            padding: padding as usize,
            repeated: 0,
        })
    })
}
