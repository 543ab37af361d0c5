//! Calls over time, in Perfetto's format.

mod interner;
mod off_cpu;
mod proto;
mod samples;
mod slices;
mod tracks;

use std::io::Write;
use std::sync::Mutex;

use off_cpu::OffCpu;
use proto::{Interned, InternedData, TrackEvent};
use slices::Slices;
use tracks::Tracks;

use super::calls::{Axis, CallFilter, CallSurvey, Length};
use crate::capture::Capture;
use crate::flow::stack::by_slot;
use crate::flow::{Error, Options, Report};
use crate::parallel::lock;

/// The interned name of a slice's count of instructions.
const INSTRUCTIONS_IID: u64 = 1;

const UNPLACED: &str = "the trace is not on their clock; record with timestamps, and without -k";
const UNPLACED_INSTRUMENTATION: &str = "the events of the ITM or STM are left out: to place them, it \
    and the instruction trace need global timestamps; `trace show events` lists them";
const AMONG_CYCLES: &str =
    "the events beside the trace are left out: they have a place in time, but none with --cycles";

/// What [`Decoder::write_timeline`](crate::Decoder::write_timeline) has written.
pub struct Timeline {
    /// The totals and the gaps.
    pub report: Report,
    /// What the horizontal axis measures, for people.
    pub axis: String,
    /// How many of the capture's samples, tracepoints, context switches and ITM or STM events it holds.
    pub samples: u64,
    size: Size,
    /// Makes a length on that axis.
    length: fn(u64) -> Length,
}

/// The number of slices, by the number of decimal digits in their length.
#[derive(Debug, Default)]
struct Size([u64; 21]);

impl Size {
    fn add(&mut self, length: u64) {
        self.0[length.checked_ilog10().map_or(0, |log| log as usize + 1)] += 1;
    }

    fn with_digits(&self, least: u32) -> u64 {
        self.0[least as usize..].iter().sum()
    }
}

impl Timeline {
    /// How many calls it holds.
    pub fn calls(&self) -> u64 {
        self.size.with_digits(0)
    }

    /// The lowest power of ten that, as a minimum length, leaves at most `most` calls; and how many.
    pub fn shortest_for(&self, most: u64) -> Option<(Length, u64)> {
        let leaves = |log| ((self.length)(10u64.pow(log)), self.size.with_digits(log + 1));
        (0..=u64::MAX.ilog10()).map(leaves).find(|&(_, left)| left <= most)
    }
}

/// Decodes `capture`, and writes a slice for each call that `filter` keeps.
pub fn write(
    capture: &Capture,
    options: &Options,
    filter: &CallFilter,
    out: &mut (dyn Write + Send),
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Timeline, Error> {
    let (ref survey, calls) = CallSurvey::new(capture, options, filter, progress)?;
    let axis = survey.axis();
    let (mut tracks, mut head) = (Tracks::new(capture), Vec::new());
    let debug_annotation_names = vec![Interned::new(INSTRUCTIONS_IID, "instructions")];
    InternedData { debug_annotation_names, ..InternedData::default() }.write(true, &mut head);
    let label = format!("Axis: {axis}");
    let track = tracks.named(label.clone(), None, &mut head);
    // The viewer hides a track that is empty.
    TrackEvent::instant(label, vec![]).write(track, survey.start().unwrap_or(0), &mut head);
    let mut rows = Vec::new();
    for end in survey.ends() {
        *by_slot(&mut rows, end.slot) =
            tracks.row(survey.thread(end.slot), end.space, Some(end.source), &mut head);
    }
    out.write_all(&head)?;

    let samples = options.samples(capture);
    let placed = samples.as_ref().ok();
    let placed =
        placed.filter(|it| it.are_placed && matches!(axis, Axis::Nanoseconds(_) | Axis::Ticks));
    let off_cpu = placed.map(OffCpu::of).unwrap_or_default();
    let slices = Slices { capture, survey, filter, rows, off_cpu, tracks: Mutex::new(tracks) };
    let (mut report, state) = survey.show(calls, &slices, out)?;
    let samples = match (placed, &samples) {
        (Some(samples), _) => {
            report.warnings.extend_from_slice(&samples.warnings);
            samples::write(capture, samples, &mut lock(&slices.tracks), out)?
        }
        (_, Ok(samples))
            if samples.iter().next().is_some_and(|it| it.instrumentation().is_some()) =>
        {
            let warning =
                if axis == Axis::Cycles { AMONG_CYCLES } else { UNPLACED_INSTRUMENTATION };
            report.warnings.push(warning.into());
            0
        }
        (_, Ok(samples)) if samples.hits() == 0 => 0,
        (_, Ok(_)) if axis == Axis::Cycles => {
            report.warnings.push(AMONG_CYCLES.into());
            0
        }
        (_, unusable) => {
            let why = unusable.as_ref().map_or_else(|error| error.to_string(), |_| UNPLACED.into());
            report.warnings.push(format!("the capture's samples are left out: {why}"));
            0
        }
    };
    Ok(Timeline {
        report,
        axis: axis.to_string(),
        samples,
        size: state.size,
        length: axis.length(),
    })
}
