//! Finds the settings that a raw dump was probably made with, by trying the common ones.

use std::io;

use auxtrace_flow::Reason;

use crate::capture::Capture;
use crate::flow::{self, Report};
use crate::protocol::Unit;

/// How much of the dump each trial decodes.
const SAMPLE: usize = 256 << 10;

/// Options with which the raw dump `capture` would lose far less than `report` says.
pub fn better_settings(capture: &Capture, report: &Report) -> Option<String> {
    let given = &capture.sources.first().filter(|_| faults(report) != 0)?.unit;
    let singles = Some(given.alternatives()).filter(|it| !it.is_empty())?;
    let (mut capture, mut left) = (capture.clone(), SAMPLE);
    let runs = capture.streams.iter_mut().flat_map(|stream| &mut stream.runs);
    for span in runs.flat_map(|run| &mut run.spans) {
        span.bytes = span.bytes.slice(0..span.bytes.len().min(left));
        left -= span.bytes.len();
    }
    let mut trial = |unit: &Unit| {
        capture.sources.iter_mut().for_each(|source| source.unit = unit.clone());
        let options = flow::Options { jobs: Some(1), ..Default::default() };
        let report = flow::run(&capture, &options, &(), &mut io::sink(), &|_| {}).ok()?.report;
        Some((faults(&report), report.instructions))
    };

    // One change may show nothing until another is made too, so pairs are tried.
    let pairs = (1..).zip(&singles).flat_map(|(next, it)| it.alternatives().split_off(next));
    let pairs = pairs.collect();
    let ((mut fewest_faults, decoded), mut best) = (trial(given)?, None);
    for units in [singles, pairs] {
        for unit in units {
            let (faults, instructions) = trial(&unit)?;
            if faults * 10 < fewest_faults && instructions > decoded {
                (fewest_faults, best) = (faults, Some(unit));
            }
        }
        if fewest_faults == 0 {
            break;
        }
    }
    let (known, mut options) = (given.options(), best?.options());
    options.retain(|option| !known.contains(option));
    Some(options.join(" "))
}

/// The bytes lost to gaps that wrong settings can cause.
fn faults(report: &Report) -> u64 {
    use Reason::*;
    let kinds = report.gap_kinds.iter();
    let faults = kinds
        .filter(|it| matches!(it.first.reason, BadPacket | Mismatch | EndlessLoop | NoMapping));
    faults.map(|it| it.bytes + it.count).sum()
}
