//! What counts were made from, and what they lack.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::fingerprint;
use super::totals::{GapTotal, Totals};
use crate::capture::Capture;
use crate::flow::{Options, Report};

/// How far some [`Counts`](crate::profile::Counts) can be trusted. It is saved with them, and adds up.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Health {
    /// How many were added, with those that were added again.
    pub captures: u64,
    /// Those captures' sums, for all binaries.
    #[serde(flatten)]
    pub totals: Totals,
    /// How many files in version 1 of the format were added. Their captures are in no total.
    pub files_without_health: u64,
    /// The number of gaps and their bytes, by reason and the binary to blame.
    #[serde(serialize_with = "as_list")]
    pub(crate) gaps: Gaps,
    /// How many times each capture was added.
    #[serde(rename = "repeats", serialize_with = "as_repeats")]
    pub(crate) fingerprints: Fingerprints,
}

type Gaps = BTreeMap<(String, Option<String>), (u64, u64)>;
type Fingerprints = BTreeMap<u64, u64>;

impl Health {
    pub(crate) fn of(capture: &Capture, options: &Options, report: &Report) -> Self {
        let mut health = Self { totals: Totals::of(report), ..Self::default() };
        if options.is_first_part() {
            health.captures = 1;
            health.fingerprints.insert(fingerprint::of_capture(capture, options), 1);
        }
        report.gap_kinds.iter().for_each(|kind| health.add_gaps(GapTotal::of(kind)));
        health
    }

    /// That of a `file` of counts that has none.
    pub(crate) fn unknown(file: &[u8]) -> Self {
        let fingerprints = [(fingerprint::of_file(file), 1)].into();
        Self { files_without_health: 1, fingerprints, ..Self::default() }
    }

    /// The gaps of each kind, by their reasons' names.
    pub fn gaps(&self) -> impl Iterator<Item = GapTotal> {
        list(&self.gaps)
    }

    /// How many times a capture was added that was in the counts already.
    pub fn repeats(&self) -> u64 {
        repeats(&self.fingerprints)
    }

    /// What its totals and gaps do not show.
    pub fn warnings(&self) -> Vec<String> {
        let warnings = [
            (self.repeats() != 0).then_some("a capture was counted more than once"),
            (self.files_without_health != 0).then_some(
                "some counts were saved in version 1, which keeps neither totals nor gaps",
            ),
        ];
        warnings.into_iter().flatten().map(String::from).collect()
    }

    pub(crate) fn fingerprints(&self) -> impl Iterator<Item = u64> {
        self.fingerprints.keys().copied()
    }

    pub(crate) fn add(&mut self, other: Self) {
        add(&mut self.captures, other.captures);
        add(&mut self.files_without_health, other.files_without_health);
        self.totals.add(other.totals);
        other.gaps().for_each(|gaps| self.add_gaps(gaps));
        for (fingerprint, times) in other.fingerprints {
            add(self.fingerprints.entry(fingerprint).or_default(), times);
        }
    }

    fn add_gaps(&mut self, gaps: GapTotal) {
        let (count, bytes) = self.gaps.entry((gaps.reason, gaps.file)).or_default();
        add(count, gaps.count);
        add(bytes, gaps.bytes);
    }
}

fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

fn list(gaps: &Gaps) -> impl Iterator<Item = GapTotal> {
    gaps.iter().map(|((reason, file), &(count, bytes))| GapTotal {
        reason: reason.clone(),
        file: file.clone(),
        count,
        bytes,
    })
}

fn repeats(fingerprints: &Fingerprints) -> u64 {
    fingerprints.values().map(|times| times.saturating_sub(1)).fold(0, u64::saturating_add)
}

fn as_list<S: Serializer>(gaps: &Gaps, out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(list(gaps))
}

fn as_repeats<S: Serializer>(fingerprints: &Fingerprints, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_u64(repeats(fingerprints))
}
