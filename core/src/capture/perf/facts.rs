//! What `trace info` says about a perf.data file.

use super::scan::Scan;
use crate::file::printable;
use crate::perfdata::{AuxtraceInfo, PerfReader, feature, sample_type};

pub(super) fn of(
    reader: &PerfReader,
    info: Option<&AuxtraceInfo>,
    scan: &Scan,
    threads: usize,
) -> Vec<(&'static str, String)> {
    let (features, events) = (reader.features(), reader.events());
    let simpleperf = features.get(feature::SIMPLEPERF_META_INFO).map(|_| "simpleperf".into());
    let names = events.iter().map(|event| event.name.as_str()).filter(|name| !name.is_empty());
    let snapshot = info.is_some_and(AuxtraceInfo::is_snapshot);
    let sampled = events.iter().any(|event| event.attr.samples(sample_type::AUX));
    let mode = [
        (!scan.buffers.is_empty()).then_some(if scan.is_per_cpu() {
            "per CPU"
        } else {
            "per thread"
        }),
        snapshot.then_some("snapshots"),
        sampled.then_some("AUX samples"),
    ];
    let facts = [
        ("format", Some("perf.data".into())),
        ("recorder", simpleperf.or_else(|| features.string(feature::VERSION))),
        ("host", features.string(feature::HOSTNAME)),
        ("kernel", features.string(feature::OSRELEASE)),
        ("arch", features.string(feature::ARCH)),
        ("processor", features.string(feature::CPUDESC)),
        ("command", features.command_line().map(|words| words.join(" "))),
        ("events", Some(names.collect::<Vec<_>>().join(", "))),
        ("mode", Some(mode.into_iter().flatten().collect::<Vec<_>>().join(", "))),
        ("samples", (scan.samples > 0).then(|| scan.samples.to_string())),
        ("threads", Some(threads.to_string())),
    ];
    let known = facts.into_iter().filter_map(|(name, text)| Some((name, printable(&text?))));
    known.filter(|(_, text)| !text.is_empty()).collect()
}
