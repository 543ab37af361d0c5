//! perf.data, from `trace`, perf or simpleperf, as a [`Capture`].

mod buffer;
mod etm;
mod facts;
mod pt;
mod scan;

use std::io;
use std::path::Path;
use std::sync::Arc;

use auxtrace_flow::Reason;

use super::{Capture, Framing, Loss, Run, Source, Stream};
use crate::file::{Bytes, Folder};
use crate::image::{self, Images};
use crate::perfdata::{self, Attr, AuxtraceInfo, PerfReader, Stop, attr_flag};
use crate::protocol;
use crate::sideband::{Interval, Recording, RunContext, SourceContext, TooMany};
use scan::Scan;

/// The most AUX buffers that a capture can have: one for each CPU, or for each thread.
pub const MAX_BUFFERS: u32 = 1 << 16;

/// Why a perf.data file gives no capture.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Format(#[from] perfdata::Error),
    #[error(transparent)]
    TooMany(#[from] TooMany),
    #[error(transparent)]
    Kcore(#[from] image::Error),
    #[error("{0}: {1}")]
    Part(String, io::Error),
    #[error("it is cut short or corrupt before any trace; copy or record it again")]
    EndsEarly,
}

/// The trace of a file, as one protocol lays it out.
#[derive(Default)]
struct AuxTrace {
    sources: Vec<Source>,
    source_contexts: Vec<SourceContext>,
    streams: Vec<Stream>,
    run_contexts: Vec<RunContext>,
}

impl AuxTrace {
    fn add_source(&mut self, source: Source, context: SourceContext) -> usize {
        self.sources.push(source);
        self.source_contexts.push(context);
        self.sources.len() - 1
    }

    /// A run with no trace yet. It goes among the others by the moment at which it ended.
    fn new_run(&mut self, framing: Framing, context: RunContext) -> Run {
        let (id, order) = (self.run_contexts.len(), context.interval.end);
        self.run_contexts.push(context);
        Run { order, id, ..Run::of(Vec::new(), framing) }
    }

    /// Ends the capture with a gap, since records of any buffer may be missing from `offset` on.
    fn add_cut(&mut self, offset: u64) {
        let runs = || self.streams.iter().flat_map(|stream| &stream.runs);
        let mut losses = runs().filter_map(|run| run.lost_after);
        if self.sources.is_empty() || losses.any(|loss| loss.cause.reason == Reason::Truncated) {
            return;
        }
        let interval = Interval { start: u64::MAX, end: u64::MAX };
        let context = RunContext { interval, single: false, owner: None, last: None };
        let run = self.new_run(Framing::Bare(0), context);
        let lost_after = Some(loss(Reason::Truncated, offset));
        if self.streams.is_empty() {
            self.streams.push(Stream::default());
        }
        self.streams[0].runs.push(Run { lost_after, ..run });
    }
}

fn loss(reason: Reason, offset: u64) -> Loss {
    Loss { cause: reason.into(), offset }
}

/// Reads `data`, which is a whole perf.data file, or the file `data` in the directory `folder`.
/// A file of ordinary samples gives a capture with no sources.
pub(super) fn open(
    path: &Path,
    data: Bytes,
    folder: Option<&Folder>,
    images: &Images,
) -> Result<Capture, Error> {
    let reader = PerfReader::new(&data)?;
    let mut files = vec![data.clone()];
    files.extend(folder.map(parts).transpose()?.into_iter().flatten());
    let mut scan = Scan::of(&reader, &files)?;
    let info = scan.info.take();
    if info.is_none() && scan.stop.is_some() && scan.samples == 0 {
        return Err(Error::EndsEarly);
    }
    let attr = trace_attr(&reader, info.as_ref());
    let kcore = folder.map(|it| it.join("kcore_dir")).filter(|it| it.has("kcore"));
    let recording = Recording {
        images,
        kcore: kcore.map(|folder| images.kcore(&folder)).transpose()?,
        clock: info.as_ref().and_then(|info| match info {
            AuxtraceInfo::CsEtm(info) => etm::clock(info, &scan),
            AuxtraceInfo::IntelPt(info) => pt::clock(info, attr, &scan),
        }),
        has_times: scan.has_times,
        own_clock: attr.has_flag(attr_flag::USE_CLOCKID),
        traces_kernel: !attr.has_flag(attr_flag::EXCLUDE_KERNEL),
        has_samples: scan.samples > 0,
        starts_at_exec: attr.has_flag(attr_flag::ENABLE_ON_EXEC),
        target: scan.target,
    };
    let mut warnings = warnings(&reader, &scan);
    let follows_threads =
        scan.log.has_switches && recording.clock.is_some() && !recording.own_clock;
    let mut sideband = std::mem::take(&mut scan.log).replay(&recording, &mut warnings)?;
    let mut trace = match &info {
        None => AuxTrace::default(),
        Some(AuxtraceInfo::CsEtm(info)) => etm::trace(info, &scan),
        Some(AuxtraceInfo::IntelPt(info)) => {
            let addresses_of = |path: &str, offset| sideband.addresses_of(path, offset);
            pt::trace(
                info,
                protocol::pt::from_perf(info, attr, reader.features(), &addresses_of),
                &scan,
            )
        }
    };
    if let Some((_, offset, _)) = scan.stop {
        trace.add_cut(offset);
    }
    let anonymous = trace.source_contexts.iter().any(|source| source.tid_field.is_none());
    if scan.is_per_cpu() && anonymous && !follows_threads && sideband.thread_count() > 2 {
        warnings.push(
            "this per-CPU trace does not say which thread ran when, so code is only found where a \
             CPU ran one process; record with --per-thread, or with context ids (ETM) or \
             timestamps and switch records (PT)"
                .into(),
        );
    }
    let facts = facts::of(&reader, info.as_ref(), &scan, sideband.thread_count());
    (sideband.runs, sideband.sources, sideband.files) =
        (trace.run_contexts, trace.source_contexts, files);
    Ok(Capture {
        path: path.to_owned(),
        sources: trace.sources,
        streams: trace.streams,
        instrumentation: Default::default(),
        system: Arc::new(sideband),
        warnings,
        facts,
    })
}

/// The files `data.N` that `perf record --threads` writes, one for each of its threads.
fn parts(folder: &Folder) -> Result<Vec<Bytes>, Error> {
    let names = folder.names().map_err(|error| Error::Part(".".into(), error))?;
    let is_part =
        |name: &String| name.strip_prefix("data.").is_some_and(|n| n.parse::<u32>().is_ok());
    let open = |name: String| folder.open(&name).map_err(|error| Error::Part(name, error));
    names.into_iter().filter(is_part).map(open).collect()
}

/// The attr of the event that traced, or else of the first.
fn trace_attr<'a>(reader: &'a PerfReader, info: Option<&AuxtraceInfo>) -> &'a Attr {
    let (events, pmu_type) = (reader.events(), info.map(AuxtraceInfo::pmu_type));
    &events.iter().find(|event| Some(event.attr.kind) == pmu_type).unwrap_or(&events[0]).attr
}

fn warnings(reader: &PerfReader, scan: &Scan) -> Vec<String> {
    const UNCHECKED: &str = "so make sure that the binaries are the ones that ran";
    let mut warnings = Vec::new();
    match scan.stop {
        Some((Stop::Cut, offset, _)) if !reader.is_unfinished() => warnings.push(format!(
            "the file is cut short after {offset} bytes; copy it again for the rest of the trace"
        )),
        Some((Stop::Corrupt, offset, bytes)) => warnings.push(format!(
            "the records are corrupt at offset {offset}, and the {bytes} bytes after it cannot be \
             read; copy the file again"
        )),
        _ => {}
    }
    if reader.is_unfinished() {
        warnings.push(format!("the recorder was killed before it listed build ids, {UNCHECKED}"));
    } else if reader.has_lost_features() {
        warnings.push(format!("the end of the file, with its build ids, is damaged, {UNCHECKED}"));
    }
    if scan.lost_records > 0 {
        warnings.push(format!(
            "the kernel dropped {} records, so mappings and threads may be missing; record with \
             a larger first number in -m",
            scan.lost_records
        ));
    }
    if let count @ 1.. = scan.lost_samples.saturating_sub(scan.lost_records) {
        warnings.push(format!(
            "{count} samples or other records were lost; sample less often, or record with a \
             larger first number in -m"
        ));
    }
    if scan.corrupt > 0 {
        warnings.push(format!(
            "{} bytes of corrupt records were skipped, so mappings and threads may be missing; \
             copy the file again",
            scan.corrupt
        ));
    }
    warnings
}
