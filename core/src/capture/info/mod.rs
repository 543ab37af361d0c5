//! What a capture holds, in brief.

mod text;

use serde::Serialize;

use super::{Capture, Source, SourceTotals};
use crate::image::Binary;
use crate::parallel::par_map;

/// What a capture holds, and which binaries it needs and lacks. It displays as text for people,
/// and serializes as the fields of `trace info --json`.
#[derive(Serialize)]
pub struct Info {
    capture: String,
    facts: Vec<Fact>,
    clock: Option<String>,
    trace_bytes: u64,
    runs: usize,
    /// The places where the capture itself says that trace was lost.
    losses: usize,
    sources: Vec<SourceInfo>,
    other_sources: Vec<IdInfo>,
    unclaimed_ids: Vec<IdInfo>,
    /// If the trace was decoded to find them.
    pub(crate) threads: Option<Vec<ThreadInfo>>,
    binaries: Vec<BinaryInfo>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Fact {
    name: &'static str,
    value: String,
}

#[derive(Serialize)]
struct SourceInfo {
    protocol: &'static str,
    cpu: Option<u32>,
    trace_id: Option<u8>,
    bytes: u64,
    sync_points: u64,
    settings: String,
}

#[derive(Serialize)]
struct IdInfo {
    /// If it is an ITM or an STM.
    #[serde(skip_serializing_if = "Option::is_none")]
    protocol: Option<&'static str>,
    trace_id: u8,
    bytes: u64,
}

/// A thread that ran in the trace.
#[derive(Serialize)]
pub struct ThreadInfo {
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub name: Option<String>,
    /// Those of its source, if it is unknown or the idle thread.
    pub cpu: Option<u32>,
    pub trace_id: Option<u8>,
    pub instructions: u64,
    pub first_time: Option<u64>,
    pub last_time: Option<u64>,
    /// Whether the recording saw it exit.
    pub exited: bool,
    pub ending: ThreadEnding,
    /// The exception's name, or the gap's reason.
    pub cause: Option<String>,
    /// Where it was then.
    pub address: Option<String>,
    pub function: Option<String>,
}

/// The last thing that a thread did; for a program, the last outside the kernel.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ThreadEnding {
    Running,
    Syscall,
    Exception,
    Gap,
}

#[derive(Serialize)]
struct BinaryInfo {
    path: String,
    build_id: Option<String>,
    /// Where it was found.
    found: Option<String>,
    tried: Vec<Tried>,
    remedy: Option<&'static str>,
}

#[derive(Serialize)]
struct Tried {
    place: String,
    reason: String,
}

impl Info {
    /// Reads all the trace once and looks for every binary, but decodes nothing.
    pub(crate) fn of(capture: &Capture) -> Self {
        let survey = capture.survey();
        let runs = || capture.streams.iter().flat_map(|stream| &stream.runs);
        let source = |(source, tally): (&Source, &SourceTotals)| SourceInfo {
            protocol: source.unit.protocol().name,
            cpu: source.cpu,
            trace_id: source.trace_id,
            bytes: tally.bytes,
            sync_points: tally.syncs,
            settings: source.unit.describe().join(" "),
        };
        let protocol = |id| {
            let mut sources = capture.instrumentation.sources.iter();
            sources.find(|it| it.trace_id == Some(id)).map(|it| it.protocol.name)
        };
        let ids = |ids: &[(u8, u64)]| {
            ids.iter()
                .map(|&(trace_id, bytes)| IdInfo { protocol: protocol(trace_id), trace_id, bytes })
                .collect()
        };
        let fact = |(name, value): &(&'static str, String)| Fact { name, value: value.clone() };
        let mut warnings = capture.warnings.clone();
        warnings.extend(survey.diagnosis());
        Self {
            capture: capture.path.to_string_lossy().into_owned(),
            facts: capture.facts.iter().map(fact).collect(),
            clock: capture.system.clock().map(str::to_owned),
            trace_bytes: capture.trace_bytes(),
            runs: runs().filter(|run| !run.spans.is_empty()).count(),
            losses: runs().flat_map(|run| [run.lost_before, run.lost_after]).flatten().count(),
            sources: capture.sources.iter().zip(&survey.sources).map(source).collect(),
            other_sources: ids(&survey.other),
            unclaimed_ids: ids(&survey.unclaimed),
            binaries: par_map(&capture.system.binaries(), |it| BinaryInfo::of(it)),
            threads: None,
            warnings,
        }
    }
}

impl BinaryInfo {
    fn of(binary: &Binary) -> Self {
        let (image, missing) = (binary.image().ok(), binary.image().err());
        let tried = missing.iter().flat_map(|it| &it.tried).map(|attempt| Tried {
            place: attempt.place.to_string_lossy().into_owned(),
            reason: attempt.reason.to_string(),
        });
        Self {
            path: binary.path().to_owned(),
            build_id: binary.build_id().map(|id| id.to_string()),
            found: image.map(|it| it.path().to_string_lossy().into_owned()),
            tried: tried.collect(),
            remedy: missing.map(|it| it.remedy()),
        }
    }
}
