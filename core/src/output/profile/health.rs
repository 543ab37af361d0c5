//! What counts were made from, and what they lack.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use crate::capture::Capture;
use crate::flow::{Options, Report};
use crate::output::summary::{GapTotal, Totals};

/// How far some [`Counts`](super::Counts) can be trusted. It is saved with them, and adds up.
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
    pub(super) gaps: Gaps,
    /// How many times each capture was added.
    #[serde(rename = "repeats", serialize_with = "as_repeats")]
    pub(super) fingerprints: Fingerprints,
}

type Gaps = BTreeMap<(String, Option<String>), (u64, u64)>;
type Fingerprints = BTreeMap<u64, u64>;

impl Health {
    pub(super) fn of(capture: &Capture, options: &Options, report: &Report) -> Self {
        let mut health = Self { totals: Totals::of(report), ..Self::default() };
        if options.is_first_part() {
            health.captures = 1;
            health.fingerprints.insert(fingerprint(capture, options), 1);
        }
        report.gap_kinds.iter().for_each(|kind| health.add_gaps(GapTotal::of(kind)));
        health
    }

    /// That of a `file` of counts that has none.
    pub(super) fn unknown(file: &[u8]) -> Self {
        let fingerprints = [(hash(HASH_START, file), 1)].into();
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

    pub(super) fn add(&mut self, other: Self) {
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

/// Tells one selection of one capture from all others, under any name and in an archive too.
///
/// It reads only evenly spread pieces, so that its cost does not grow with the capture.
pub(crate) fn fingerprint(capture: &Capture, options: &Options) -> u64 {
    const PIECES: usize = 16;
    const PIECE_BYTES: usize = 2048;

    let spans = capture.streams.iter().flat_map(|stream| &stream.runs).flat_map(|run| &run.spans);
    // Two runs of a program can have the same trace, but not the same pids and times.
    let parts: Vec<&[u8]> = match capture.system.perf_data() {
        [] => spans.map(|span| &*span.bytes).collect(),
        files => files.iter().map(|file| &**file).collect(),
    };
    let pieces = parts.iter().step_by(parts.len() / PIECES + 1).flat_map(|part| {
        let last = part.len().saturating_sub(PIECE_BYTES);
        let starts = (0..PIECES).map(move |index| last - last / (PIECES - 1) * index);
        starts.map(|start| &part[start..part.len().min(start + PIECE_BYTES)])
    });
    let cpus = options.cpus.iter().flatten().flat_map(|it| [*it.start(), *it.end()]);
    let numbers = (parts.iter().map(|part| part.len() as u64))
        .chain(options.tid.map(|tid| tid.cast_unsigned().into()))
        .chain(cpus.map(u64::from))
        .chain(options.time.iter().flat_map(|it| [*it.start(), *it.end()]));
    numbers.fold(pieces.fold(HASH_START, hash), |sum, number| hash(sum, &number.to_le_bytes()))
}

const HASH_START: u64 = 0xcbf2_9ce4_8422_2325;

/// FNV-1a, since saved fingerprints must be the same in every release.
fn hash(start: u64, bytes: &[u8]) -> u64 {
    bytes.iter().fold(start, |sum, &byte| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
