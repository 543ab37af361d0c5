//! The sums of a report, which add up over captures.

use serde::Serialize;

use crate::GapKind;
use crate::flow::Report;

/// The sums of a [`Report`]'s fields of the same names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Totals {
    pub trace_bytes: u64,
    pub decoded_bytes: u64,
    pub padding_bytes: u64,
    #[serde(rename = "other_source_bytes")]
    pub other_bytes: u64,
    pub gap_bytes: u64,
    pub instructions: u64,
    pub branches: u64,
}

/// All the gaps with one reason, and with one binary where that is to blame.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct GapTotal {
    /// As [`Reason::name`](crate::Reason::name) gives it. Saved counts may have one that a later release added.
    pub reason: String,
    /// The binary's path, as recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// How many there are.
    pub count: u64,
    /// Their bytes together.
    pub bytes: u64,
}

impl Totals {
    pub(crate) fn of(report: &Report) -> Self {
        Self {
            trace_bytes: report.trace_bytes,
            decoded_bytes: report.decoded_bytes,
            padding_bytes: report.padding_bytes,
            other_bytes: report.other_bytes,
            gap_bytes: report.gap_bytes,
            instructions: report.instructions,
            branches: report.branches,
        }
    }

    /// In the order in which saved counts have them.
    pub(crate) fn fields(&mut self) -> [&mut u64; 7] {
        [
            &mut self.trace_bytes,
            &mut self.decoded_bytes,
            &mut self.padding_bytes,
            &mut self.other_bytes,
            &mut self.gap_bytes,
            &mut self.instructions,
            &mut self.branches,
        ]
    }

    pub(crate) fn add(&mut self, mut other: Self) {
        for (sum, more) in self.fields().into_iter().zip(other.fields()) {
            *sum = sum.saturating_add(*more);
        }
    }
}

impl GapTotal {
    pub(crate) fn of(GapKind { first, count, bytes, .. }: &GapKind) -> Self {
        let file = first
            .file()
            .filter(|file| !file.is_empty() && !first.reason.hides_threads())
            .map(String::from);
        Self { reason: first.reason.name().into(), file, count: *count, bytes: *bytes }
    }
}
