//! What came of each capture of a run: its totals and gaps, or why it was left out.

mod fingerprint;
mod health;
mod remedy;
mod totals;

use std::path::Path;

use auxtrace_flow::Reason;
use foldhash::HashMap;
use serde::{Serialize, Serializer};

use crate::GapKind;
use crate::capture::Capture;
use crate::flow::{Options, Report};
use crate::image::BuildId;
pub use health::Health;
pub use totals::{GapTotal, Totals};

/// The account of a run over any number of captures. It serializes as `--report` writes it.
///
/// Unlike a [`Report`], it keeps none of a capture's files open.
#[derive(Default)]
pub struct Summary {
    /// How many were written or counted, if the run deals in samples.
    pub samples: Option<u64>,
    totals: Totals,
    captures: Vec<Outcome>,
    gaps: Vec<ListedGap>,
    groups: Vec<GapGroup>,
    /// Indices of `groups`, each with the last capture that added to it.
    group_of: HashMap<GroupKey, (usize, usize)>,
    /// The first capture with each fingerprint.
    seen: HashMap<u64, usize>,
}

/// What came of one capture, or file of saved counts.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// As it was given.
    pub path: String,
    /// All are 0 if it was left out.
    #[serde(flatten)]
    pub totals: Totals,
    /// How many it has.
    pub gaps: u64,
    /// Whether it is a file of saved counts.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_saved: bool,
    /// An earlier one that is, or holds, the same capture.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub same_as: Option<String>,
    /// Why it was left out, with the remedy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// One kind of gap over all the captures, with what to do about it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GapGroup {
    /// What they are, and how many.
    #[serde(flatten)]
    pub total: GapTotal,
    /// How many captures have them.
    pub captures: u64,
    /// The first of those.
    pub capture: String,
    /// Where the first gap is in it. Saved counts do not keep that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    /// Where the flow was then, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<u64>,
    /// As [`GapRecord::remedy`](crate::GapRecord::remedy) gives it.
    pub remedy: String,
    /// As [`GapRecord::hides_returns`](crate::GapRecord::hides_returns) says.
    pub hides_returns: bool,
}

#[derive(PartialEq, Eq, Hash)]
struct GroupKey {
    reason: String,
    file: Option<String>,
    build_id: Option<BuildId>,
    stray_id: Option<u8>,
    is_saved: bool,
}

#[derive(Default, Serialize)]
struct ListedGap {
    reason: String,
    offset: u64,
    bytes: u64,
    count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tid: Option<i32>,
    capture: String,
}

impl Summary {
    pub(crate) fn add(
        &mut self,
        capture: &Capture,
        options: &Options,
        report: &Report,
    ) -> &Outcome {
        let path = capture.path.to_string_lossy().into_owned();
        self.gaps.extend(report.gaps.iter().map(|gap| ListedGap {
            reason: gap.reason.name().into(),
            offset: gap.offset,
            bytes: gap.bytes,
            count: gap.count,
            address: gap.address,
            file: gap.file().map(String::from),
            source: gap.trace_id,
            cpu: gap.cpu,
            tid: gap.tid,
            capture: path.clone(),
        }));
        for kind @ GapKind { first, .. } in &report.gap_kinds {
            let group = GapGroup {
                total: GapTotal::of(kind),
                captures: 1,
                capture: path.clone(),
                offset: Some(first.offset),
                address: first.address,
                remedy: first.remedy(),
                hides_returns: first.hides_returns(),
            };
            let blamed = first.binary.as_ref().filter(|_| group.total.file.is_some());
            let stray_id = first.trace_id.filter(|_| first.reason == Reason::UnknownSource);
            self.add_group(group, blamed.and_then(|binary| binary.build_id()), stray_id);
        }
        let gaps = report.gap_kinds.iter().map(|kind| kind.count).sum();
        let outcome = Outcome { path, totals: Totals::of(report), gaps, ..Outcome::default() };
        self.push(
            outcome,
            options.is_first_part().then(|| fingerprint::of_capture(capture, options)),
        )
    }

    /// Adds the `health` of counts that were read from `path`.
    pub fn add_saved(&mut self, path: &Path, health: &Health) -> &Outcome {
        let path = path.to_string_lossy().into_owned();
        for total in health.gaps() {
            let (GapTotal { reason, file, count, bytes }, capture) = (total.clone(), path.clone());
            self.gaps.push(ListedGap { reason, file, count, bytes, capture, ..Default::default() });
            let group = GapGroup {
                remedy: remedy::of_saved(&total),
                total,
                captures: 1,
                capture: path.clone(),
                offset: None,
                address: None,
                hides_returns: false,
            };
            self.add_group(group, None, None);
        }
        let gaps = health.gaps().map(|it| it.count).fold(0, u64::saturating_add);
        let outcome =
            Outcome { path, totals: health.totals, gaps, is_saved: true, ..Outcome::default() };
        self.push(outcome, health.fingerprints())
    }

    /// Notes that the capture at `path` could not be used.
    pub fn leave_out(&mut self, path: &Path, error: String) {
        let path = path.to_string_lossy().into_owned();
        self.push(Outcome { path, error: Some(error), ..Outcome::default() }, []);
    }

    /// The sums over all the captures.
    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// In the order in which they were added.
    pub fn captures(&self) -> &[Outcome] {
        &self.captures
    }

    /// A number for each distinct capture, in no order, that is the same in any other summary.
    pub fn fingerprints(&self) -> impl Iterator<Item = u64> {
        self.seen.keys().copied()
    }

    /// Whether any capture has a gap.
    pub fn has_gaps(&self) -> bool {
        !self.groups.is_empty()
    }

    /// Each kind of gap, the largest first.
    pub fn gap_groups(&self) -> Vec<&GapGroup> {
        let mut groups = Vec::from_iter(&self.groups);
        groups.sort_by_cached_key(|group| std::cmp::Reverse(group.total.bytes));
        groups
    }

    fn add_group(&mut self, more: GapGroup, build_id: Option<BuildId>, stray_id: Option<u8>) {
        let GapTotal { reason, file, count, bytes } = more.total.clone();
        let key = GroupKey { reason, file, build_id, stray_id, is_saved: more.offset.is_none() };
        let capture = self.captures.len();
        let (index, last) = self.group_of.entry(key).or_insert((self.groups.len(), capture));
        let Some(group) = self.groups.get_mut(*index) else {
            return self.groups.push(more);
        };
        group.total.count = group.total.count.saturating_add(count);
        group.total.bytes = group.total.bytes.saturating_add(bytes);
        group.captures += u64::from(std::mem::replace(last, capture) != capture);
        group.hides_returns |= more.hides_returns;
    }

    fn push(&mut self, mut outcome: Outcome, held: impl IntoIterator<Item = u64>) -> &Outcome {
        let index = self.captures.len();
        let first = held.into_iter().map(|it| *self.seen.entry(it).or_insert(index)).min();
        outcome.same_as = first.and_then(|first| Some(self.captures.get(first)?.path.clone()));
        self.totals.add(outcome.totals);
        self.captures.push(outcome);
        &self.captures[index]
    }
}

impl Serialize for Summary {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Fields<'a> {
            #[serde(flatten)]
            totals: Totals,
            samples: u64,
            gaps: &'a [ListedGap],
            gap_kinds: Vec<&'a GapGroup>,
            captures: &'a [Outcome],
        }
        let Self { totals, samples, gaps, captures, .. } = self;
        let (samples, gap_kinds) = (samples.unwrap_or(0), self.gap_groups());
        Fields { totals: *totals, samples, gaps, gap_kinds, captures }.serialize(out)
    }
}
