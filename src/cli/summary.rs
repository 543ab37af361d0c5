//! The closing summary, for people and as JSON.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::time::Duration;

use auxtrace::{Capture, GapRecord, Report};
use bytesize::ByteSize;
use serde::Serialize;

use super::message::count;

#[derive(Default)]
pub struct Summary {
    /// Each capture's name and report.
    reports: Vec<(String, Report)>,
    /// How many were written, if the command writes samples.
    pub samples: Option<u64>,
}

#[derive(Serialize)]
struct Json<'a> {
    trace_bytes: u64,
    decoded_bytes: u64,
    padding_bytes: u64,
    other_source_bytes: u64,
    gap_bytes: u64,
    instructions: u64,
    branches: u64,
    samples: u64,
    gaps: Vec<JsonGap<'a>>,
}

#[derive(Serialize)]
struct JsonGap<'a> {
    reason: &'static str,
    offset: u64,
    bytes: u64,
    count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tid: Option<i32>,
    capture: &'a str,
}

impl Summary {
    pub fn add(&mut self, capture: &Capture, report: Report) {
        self.reports.push((capture.path().to_string_lossy().into(), report));
    }

    pub fn has_gaps(&self) -> bool {
        self.reports.iter().any(|(_, report)| !report.gaps.is_empty())
    }

    fn total(&self, field: fn(&Report) -> u64) -> u64 {
        self.reports.iter().map(|(_, report)| field(report)).sum()
    }

    pub fn text(&self, elapsed: Duration) -> String {
        if self.reports.is_empty() {
            return String::new();
        }
        if let (Some(samples), 0) = (self.samples, self.total(|it| it.trace_bytes)) {
            return format!("{}, and no trace\n", count(samples, "sample", "samples"));
        }
        let (instructions, seconds) = (self.total(|it| it.instructions), elapsed.as_secs_f64());
        let samples = self.samples.map(|it| format!(", {}", count(it, "sample", "samples")));
        let mut text = format!(
            "{}, {}{} from {} of trace in {seconds:.2} s ({:.0} M instructions/s); {}\n",
            count(instructions, "instruction", "instructions"),
            count(self.total(|it| it.branches), "branch", "branches"),
            samples.unwrap_or_default(),
            ByteSize(self.total(|it| it.trace_bytes)),
            instructions as f64 / seconds / 1e6,
            if self.has_gaps() { "with gaps:" } else { "no gaps" },
        );
        for (name, report) in self.reports.iter().filter(|(_, report)| !report.gaps.is_empty()) {
            if self.reports.len() > 1 {
                let _ = writeln!(text, "{}:", auxtrace::printable(name));
            }
            text += &super::gaps::describe(report);
        }
        if let other @ 1.. = self.total(|it| it.other_bytes) {
            let _ = writeln!(text, "{} of STM, ITM or data trace was skipped", ByteSize(other));
        }
        text
    }

    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let gaps = self.reports.iter().flat_map(|(capture, report)| {
            report.gaps.iter().map(|gap: &GapRecord| JsonGap {
                reason: gap.reason.name(),
                offset: gap.offset,
                bytes: gap.bytes,
                count: gap.count,
                address: gap.address,
                file: gap.file(),
                source: gap.trace_id,
                cpu: gap.cpu,
                tid: gap.tid,
                capture,
            })
        });
        let json = Json {
            trace_bytes: self.total(|it| it.trace_bytes),
            decoded_bytes: self.total(|it| it.decoded_bytes),
            padding_bytes: self.total(|it| it.padding_bytes),
            other_source_bytes: self.total(|it| it.other_bytes),
            gap_bytes: self.total(|it| it.gap_bytes),
            instructions: self.total(|it| it.instructions),
            branches: self.total(|it| it.branches),
            samples: self.samples.unwrap_or(0),
            gaps: gaps.collect(),
        };
        super::json::write(&json, out)
    }
}
