//! Calls over time, in Perfetto's format.

mod length;
mod proto;
mod samples;
mod slices;
mod tracks;

use std::io::Write;

use foldhash::HashMap;
pub use length::Length;
use proto::{INCREMENTAL_STATE_CLEARED, Interned, InternedData, TracePacket, TrackEvent};
use slices::Slices;
use tracks::Tracks;

use super::calls::{Axis, FunctionId, Survey, by_slot};
use crate::capture::Capture;
use crate::flow::{self, Options, Report};

/// The interned name of a slice's count of instructions.
const INSTRUCTIONS_IID: u64 = 1;

const UNPLACED: &str = "the trace is not on their clock; record with timestamps, and without -k";

/// Interned names count from 1.
fn name_iid(function: FunctionId) -> u64 {
    u64::from(function.0) + 1
}

/// What [`Decoder::write_timeline`](crate::Decoder::write_timeline) has written.
pub struct Timeline {
    /// The totals and the gaps.
    pub report: Report,
    /// What the horizontal axis measures, for people.
    pub axis: String,
    /// How many of the capture's samples, tracepoints and context switches it holds.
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

/// Why no timeline was written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Decode(#[from] flow::Error),
    #[error("this timeline's axis is {axis}; give the minimum duration as in {example}")]
    Unit { axis: String, example: Length },
}

/// Decodes `capture`, twice over, and writes a slice for each call that lasts at least `shortest`.
pub fn write(
    capture: &Capture,
    options: &Options,
    shortest: Option<Length>,
    out: &mut (dyn Write + Send),
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Timeline, Error> {
    let survey = Survey::new(capture, options, progress)?;
    let axis = survey.axis();
    let length = match axis {
        Axis::Nanoseconds(_) => Length::Nanoseconds,
        Axis::Ticks => Length::Ticks,
        Axis::Instructions => Length::Instructions,
    };
    // With no flow at all, the report has the better explanation.
    if let Some(given @ (Length::Nanoseconds(count) | Length::Ticks(count))) = shortest
        && given != length(count)
        && survey.ends().next().is_some()
    {
        return Err(Error::Unit { axis: axis.to_string(), example: length(1000) });
    }

    let (mut tracks, mut head) = (Tracks::new(capture), Vec::new());
    let categories = intern_names(&survey, &mut head);
    let label = format!("Axis: {axis}");
    let track = tracks.named(label.clone(), None, &mut head);
    // The viewer hides a track that is empty.
    TrackEvent::instant(label, vec![]).write(track, survey.start().unwrap_or(0), &mut head);
    let mut rows = Vec::new();
    for end in survey.ends() {
        *by_slot(&mut rows, end.slot) =
            tracks.row(survey.thread(end.slot), end.space, Some(end.source), &mut head);
    }
    out.write_all(&head).map_err(flow::Error::from)?;

    let (mut report, state) =
        survey.show(&Slices { axis, shortest, rows, categories }, out, progress)?;
    let samples = match options.samples(capture) {
        Ok(samples) if samples.are_placed && matches!(axis, Axis::Nanoseconds(_)) => {
            report.warnings.extend_from_slice(&samples.warnings);
            samples::write(capture, &samples, &mut tracks, out).map_err(flow::Error::from)?
        }
        Ok(samples) if samples.hits() == 0 => 0,
        unusable => {
            let why = unusable.map_or_else(|error| error.to_string(), |_| UNPLACED.into());
            report.warnings.push(format!("the capture's samples are left out: {why}"));
            0
        }
    };
    Ok(Timeline { report, axis: axis.to_string(), samples, size: state.size, length })
}

/// Writes the first packet, with each function's name and binary. Gives each function's category.
fn intern_names(survey: &Survey, out: &mut Vec<u8>) -> Vec<u64> {
    let (mut data, mut binaries) = (InternedData::default(), HashMap::default());
    let mut categories = Vec::new();
    for (id, function) in survey.functions() {
        data.event_names.push(Interned::new(name_iid(id), &function.name));
        categories.push(*binaries.entry(&function.binary).or_insert_with(|| {
            let iid = data.event_categories.len() as u64 + 1;
            data.event_categories.push(Interned::new(iid, &function.binary));
            iid
        }));
    }
    data.debug_annotation_names.push(Interned::new(INSTRUCTIONS_IID, "instructions"));
    let sequence_flags = Some(INCREMENTAL_STATE_CLEARED);
    TracePacket { interned_data: Some(data), sequence_flags, ..TracePacket::default() }.write(out);
    categories
}
