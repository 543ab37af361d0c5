//! What can be said of a capture without decoding it.

mod text;

use rayon::prelude::*;
use serde::Serialize;

use super::{Capture, Source, SourceTotals};
use crate::image::Binary;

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
    trace_id: u8,
    bytes: u64,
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
        let ids = |ids: &[(u8, u64)]| {
            ids.iter().map(|&(trace_id, bytes)| IdInfo { trace_id, bytes }).collect()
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
            binaries: capture.system.binaries().par_iter().map(|it| BinaryInfo::of(it)).collect(),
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
