//! What can be said of a capture without decoding it.

mod text;

use rayon::prelude::*;
use serde::Serialize;

use super::{Capture, Source, Tally, Unit};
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
    other_sources: Vec<Id>,
    unclaimed_ids: Vec<Id>,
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
struct Id {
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
        let source = |(source, tally): (&Source, &Tally)| SourceInfo {
            protocol: protocol(&source.unit),
            cpu: source.cpu,
            trace_id: source.trace_id,
            bytes: tally.bytes,
            sync_points: tally.syncs,
            settings: settings(&source.unit),
        };
        let ids = |ids: &[(u8, u64)]| {
            ids.iter().map(|&(trace_id, bytes)| Id { trace_id, bytes }).collect()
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

fn protocol(unit: &Unit) -> &'static str {
    match unit {
        Unit::Pt(_) => "Intel PT",
        Unit::Etm(config) => config.protocol.name(),
    }
}

/// An ETM's are spelled as `--reg` takes them.
fn settings(unit: &Unit) -> String {
    let mut words = Vec::new();
    match unit.clone() {
        Unit::Etm(mut config) => {
            for name in unit.registers() {
                words.extend(config.register(name).map(|value| format!("{name}={value:#x}")));
            }
            words.extend(match config.profile {
                auxtrace_etm::Profile::M7 => Some("Armv7-M".into()),
                auxtrace_etm::Profile::M8 => Some("Armv8-M".into()),
                _ => None,
            });
        }
        Unit::Pt(config) => {
            let flags = [
                ("branch", !config.no_branches),
                ("tsc", config.tsc),
                ("noretcomp", config.no_return_compression),
            ];
            words.extend(flags.map(|(name, set)| format!("{name}={}", u8::from(set))));
            words.extend(config.no_tnt.then(|| "notnt=1".into()));
            words.extend(config.mtc_period.map(|period| format!("mtc_period={period}")));
            words.extend(
                config.cpu.map(|it| format!("cpu={}/{:#x}/{}", it.family, it.model, it.stepping)),
            );
            words.extend(
                config.filters.iter().map(|it| format!("filter={:#x}-{:#x}", it.start, it.end)),
            );
        }
    }
    words.join(" ")
}
