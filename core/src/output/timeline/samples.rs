//! The capture's own samples, tracepoints and context switches, as marks.

use std::io::{self, Write};

use foldhash::HashMap;

use super::proto::{DebugAnnotation, TrackEvent};
use super::tracks::Tracks;
use crate::capture::{Capture, Sample, Samples};
use crate::file::printable;
use crate::image::Location;

/// Writes a mark for each on the row of its thread, ITM or STM, and gives their number. They must be
/// on the trace's clock. Perfetto sorts a file by time, so they need not come among the calls.
pub fn write(
    capture: &Capture,
    samples: &Samples,
    tracks: &mut Tracks,
    out: &mut dyn Write,
) -> io::Result<u64> {
    let (mut out, mut bytes, mut count) = (io::BufWriter::new(out), Vec::new(), 0);
    let mut sources = HashMap::default();
    for sample in samples.iter() {
        let Some(time) = sample.time else { continue };
        let space = capture.system.space_of(sample.thread, Some(time));
        let source = capture.sources.iter().position(|source| source.cpu == sample.cpu);
        let location = sample.ip().map(|ip| Location::of(&*capture.system, space, ip));
        bytes.clear();
        let track = match sample.instrumentation() {
            Some(event) => *sources.entry(event.trace_id).or_insert_with(|| {
                let id = event.trace_id.map(|id| format!(", trace id {id:#x}"));
                tracks.named(format!("Instrumentation{}", id.unwrap_or_default()), None, &mut bytes)
            }),
            None => tracks.row(sample.thread, space, source, &mut bytes).marks,
        };
        mark(&sample, location).write(track, time, &mut bytes);
        out.write_all(&bytes)?;
        count += 1;
    }
    out.flush().map(|()| count)
}

fn mark(sample: &Sample, location: Option<Location>) -> TrackEvent {
    let fields = sample.fields().into_iter().map(|field| {
        let value = field.label.unwrap_or_else(|| field.value.to_string());
        DebugAnnotation::text(&printable(field.name), printable(&value))
    });
    // A tracepoint's fields can have any plain name.
    let cpu = sample.cpu.map(|cpu| DebugAnnotation::text("sampled_cpu", cpu.to_string()));
    let place =
        location.map(|location| DebugAnnotation::text("sampled_in", location.symbol_text()));
    TrackEvent::instant(printable(sample.name), fields.chain(cpu).chain(place).collect())
}
