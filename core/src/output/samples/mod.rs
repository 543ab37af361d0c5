//! Writes samples as a perf.data file, in the form that perf, BOLT and AutoFDO all read.

mod announce;
mod events;
mod exact;
mod itrace;
mod layout;
mod lead_up;
mod others;
mod sampler;
mod threads;
mod trail;

use std::io::{self, Seek, Write};

pub use exact::Exact;
pub use itrace::{Itrace, Period};
pub(super) use lead_up::LeadUps;
pub use sampler::Sampler;

use crate::capture::Capture;
use crate::flow::{self, Error, Options, Output, Report};
use crate::perfdata::{PerfWriter, RawRecord, feature, kind};
use announce::Announcer;
use layout::SampleLayout;
use others::Others;
use threads::Trails;

/// About how much one batch should render to.
const BATCH_BYTES: u64 = 1 << 20;

/// A perf.data file's header is written last.
pub trait Seekable: Write + Seek + Send {}

impl<W: Write + Seek + Send> Seekable for W {}

/// Decodes `capture` into `out`, which must be empty.
pub fn write(
    capture: &Capture,
    options: &Options,
    itrace: &Itrace,
    out: &mut dyn Seekable,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Report, Error> {
    match itrace.period {
        Some(Period::Instructions(_)) | None => {}
        _ if !capture.has_timestamps() => return Err(Error::Untimed),
        Some(Period::Nanoseconds(_)) if capture.system.clock().is_none() => {
            return Err(Error::NoClock);
        }
        Some(_) => {}
    }
    if itrace.adds_to_others() {
        return write_with_others(capture, options, itrace, out, progress);
    }
    let sampler = Sampler::new(capture, itrace);
    SampleFile::new(&sampler.layout, itrace.skip, out)?.fill(options, &sampler, progress, |_, _| 0)
}

/// Likewise, with branch stacks of this `depth` that together hold every branch exactly once.
pub fn write_exact(
    capture: &Capture,
    options: &Options,
    depth: usize,
    out: &mut dyn Seekable,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Report, Error> {
    let exact = Exact::new(capture, depth.clamp(2, Itrace::MAX_DEPTH));
    let file = SampleFile::new(&exact.layout, 0, out)?;
    file.fill(options, &exact, progress, |threads, out| exact.finish(threads, out))
}

/// Writes the samples that `itrace` makes, if any, and then the capture's own with their stacks.
fn write_with_others(
    capture: &Capture,
    options: &Options,
    itrace: &Itrace,
    out: &mut dyn Seekable,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Report, Error> {
    let mut samples = options.samples(capture)?;
    let (lead_ups, mut report) = LeadUps::find(capture, options, itrace, &mut samples, progress)?;
    let others = Others { samples, lead_ups };
    let mut sampler = Sampler::new(capture, itrace);
    others.add_events(&mut sampler.layout, itrace);

    let mut file = SampleFile::new(&sampler.layout, itrace.skip, out)?;
    let (mut count, mut features) = (0, sampler.layout.features(true));
    if itrace.makes_samples() {
        let finished = flow::run(capture, options, &sampler, &mut file, progress)?;
        finished.carry.announcer.add_build_ids(&mut features);
        (report, count) = (finished.report, finished.tallies.iter().sum());
    }
    // These samples start again from the beginning of time, and so must the mappings.
    let mut announcer = Announcer::default();
    count += others.write(&sampler.layout, &mut announcer, &mut file)?;
    announcer.add_build_ids(&mut features);
    if let Some(formats) = others.samples.tracing_data {
        features.set(feature::TRACING_DATA, formats);
    }
    file.writer.finish(features)?;
    report.warnings.extend(others.samples.warnings);
    Ok(Report { samples: count.saturating_sub(itrace.skip), ..report })
}

/// The output file. Each write to it holds whole records.
struct SampleFile<'a> {
    layout: &'a SampleLayout<'a>,
    writer: PerfWriter<&'a mut dyn Seekable>,
    /// How many more samples to leave out.
    skip: u64,
}

impl<'a> SampleFile<'a> {
    fn new(layout: &'a SampleLayout, skip: u64, out: &'a mut dyn Seekable) -> io::Result<Self> {
        Ok(Self { layout, writer: PerfWriter::new(out, layout.events.clone())?, skip })
    }

    fn fill(
        mut self,
        options: &Options,
        output: &impl Output<Carry = Trails, Tally = u64>,
        progress: &(dyn Fn(u64) + Sync),
        finish: impl FnOnce(&Trails, &mut Vec<u8>) -> u64,
    ) -> Result<Report, Error> {
        let (skip, mut last) = (self.skip, Vec::new());
        let finished = flow::run(self.layout.capture, options, output, &mut self, progress)?;
        let samples = finished.tallies.iter().sum::<u64>() + finish(&finished.carry, &mut last);
        self.write_all(&last)?;
        let mut features = self.layout.features(finished.carry.ran_64_bit);
        finished.carry.announcer.add_build_ids(&mut features);
        self.writer.finish(features)?;
        Ok(Report { samples: samples.saturating_sub(skip), ..finished.report })
    }
}

impl Write for SampleFile<'_> {
    fn write(&mut self, records: &[u8]) -> io::Result<usize> {
        let first = RawRecord::new(records, self.layout.attr()).filter(|_| self.skip != 0);
        let size = first.map_or(records.len(), |record| record.header.size.into());
        if first.is_some_and(|record| record.header.kind == kind::SAMPLE) {
            self.skip -= 1;
        } else {
            self.writer.write_raw(&records[..size])?;
        }
        Ok(size)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
