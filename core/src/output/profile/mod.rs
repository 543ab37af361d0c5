//! Every branch and range, counted by binary, and the profiles and reports that are made of that.

mod addresses;
mod choice;
mod contradicted;
mod counted;
mod counter;
mod formats;
mod listing;
mod offsets;
mod pieces;
mod position;
mod sampled;
mod saved;
mod shared_steps;
mod source;
mod tally;
mod traces;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashSet;

use super::summary::Health;
use crate::capture::{Capture, SAVED_COUNTS};
use crate::flow::{self, Report};
use crate::image::{Binary, Images};
use crate::{Error, ErrorKind};
use choice::Refusal;
use counted::{Counted, Identity};
pub use formats::{Format, Profile};
pub use listing::CountedBinary;
use sampled::SampleCounts;
pub use source::{Annotation, Grouping, HotspotView, Hotspots};

/// The branches and ranges of any number of captures. The order of adding makes no difference.
#[derive(Default)]
pub struct Counts {
    binaries: BTreeMap<Identity, Counted>,
    /// Those that ran but were not found, and whether each was a traced program.
    lacking: Vec<(Arc<Binary>, bool)>,
    /// The latest counts that were left out, as being of another build.
    left_out: Option<String>,
    health: Health,
    /// Only reports use them. They are not saved.
    pub(crate) samples: SampleCounts,
    /// Whether some counts came without their traces.
    lacks_traces: bool,
}

impl Counts {
    /// Decodes a capture and adds its counts. `progress` is told how many bytes are done.
    pub(crate) fn add(
        &mut self,
        capture: &Capture,
        options: &flow::Options,
        with_traces: bool,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Report, flow::Error> {
        let options = &flow::with_last_branches(capture, options)?;
        let (mut report, mut binaries) = counter::count(capture, options, progress)?;
        let warnings = contradicted::leave_out(&mut binaries, &report);
        self.left_out = warnings.first().cloned().or(self.left_out.take());
        report.warnings.extend(warnings);
        let named = capture.system.binaries();
        let program = named.first();
        let code = program.and_then(|program| program.loaded());
        let recorded = named.iter().filter(|binary| binary.is_searched_for());
        let recorded: HashSet<_> = recorded.filter_map(|binary| binary.build_id()).collect();
        for mut counted in binaries {
            counted.is_unverified = counted.build_id().is_none_or(|id| !recorded.contains(&id));
            counted.is_program = code.zip(counted.image.as_ref()).is_some_and(|(code, image)| {
                Arc::ptr_eq(code, image) || image.is_dump_of(code.path())
            });
            self.add_counted(counted);
        }
        let blamed = report.gap_kinds.iter().filter_map(|kind| kind.first.binary.as_ref());
        for binary in blamed.filter(|binary| binary.image().is_err()) {
            let is_program = program.is_some_and(|program| Arc::ptr_eq(program, binary));
            self.add_lacking(binary.clone(), is_program);
        }
        match with_traces {
            true => traces::count(capture, options, &mut self.binaries)?,
            false => self.lacks_traces = true,
        }
        self.health.add(Health::of(capture, options, &report));
        Ok(report)
    }

    /// Adds other counts.
    pub fn merge(&mut self, other: Self) {
        let Self { binaries, lacking, left_out, health, samples, lacks_traces } = other;
        self.samples.merge(samples);
        binaries.into_values().for_each(|counted| self.add_counted(counted));
        lacking.into_iter().for_each(|(binary, is_program)| self.add_lacking(binary, is_program));
        self.left_out = left_out.or(self.left_out.take());
        self.health.add(health);
        self.lacks_traces |= lacks_traces;
    }

    /// What they were made from, and what they lack.
    #[doc(hidden)]
    pub fn health(&self) -> &Health {
        &self.health
    }

    /// Looks for the files of the binaries that only saved counts have named.
    pub(crate) fn find_files(&mut self, images: &Images) {
        for counted in self.binaries.values_mut().filter(|counted| counted.image.is_none()) {
            let binary = images.binary(&counted.path, counted.build_id());
            let mut files =
                binary.image().into_iter().chain(images.fixed().iter().map(|it| &it.image));
            counted.image = files.find(|image| Identity::of(image) == counted.identity).cloned();
        }
    }

    /// Likewise among a capture's own, which an archive holds.
    pub(crate) fn find_files_in(&mut self, capture: &Capture) {
        let binaries = capture.system.binaries();
        for counted in self.binaries.values_mut().filter(|counted| counted.image.is_none()) {
            let may_be =
                |it: &&Arc<Binary>| it.build_id().is_none_or(|id| Some(id) == counted.build_id());
            let mut files = binaries.iter().filter(may_be).filter_map(|it| it.image().ok());
            counted.image = files.find(|image| Identity::of(image) == counted.identity).cloned();
        }
    }

    /// Whether a file that begins with `start` is one that [`save`](Self::save) made.
    pub fn is_saved(start: &[u8]) -> bool {
        start.starts_with(SAVED_COUNTS)
    }

    /// Adds counts that were saved, by this release or an earlier one.
    pub fn add_saved(&mut self, file: &[u8]) -> Result<(), Error> {
        self.merge(saved::read(file).map_err(Error::input)?);
        Ok(())
    }

    /// The counts of `binary`, or else of all binaries, as a file. Its health is of all.
    pub fn save(&self, binary: Option<&Path>) -> Result<Vec<u8>, Error> {
        if binary.is_some() {
            let (counted, _) = self.choose(binary).map_err(|it| self.refuse(it))?;
            return Ok(saved::write(self, &[counted]));
        }
        let any = self.binaries.values().any(|counted| !counted.is_empty());
        any.then(|| self.to_bytes()).ok_or_else(|| self.refuse(Refusal::NoBranches))
    }

    /// The same for all binaries, even if none took a branch, as may be so in a part of a sum.
    pub fn to_bytes(&self) -> Vec<u8> {
        saved::write(self, &Vec::from_iter(self.binaries.values()))
    }

    /// How many branches were taken in all binaries.
    pub fn branches(&self) -> u64 {
        self.binaries.values().map(Counted::taken).fold(0, u64::saturating_add)
    }

    fn refuse(&self, refusal: Refusal) -> Error {
        match (&refusal, &self.left_out) {
            (Refusal::NoBranches | Refusal::NeverRan { .. }, Some(why)) => {
                Error::new(ErrorKind::Unavailable, format!("there are no counts, since {why}"))
            }
            _ => refusal.error(),
        }
    }

    /// One of each is kept, since a binary holds on to its capture's archive.
    fn add_lacking(&mut self, binary: Arc<Binary>, is_program: bool) {
        let is_same =
            |it: &Binary| (it.path(), it.build_id()) == (binary.path(), binary.build_id());
        match self.lacking.iter_mut().find(|(it, _)| is_same(it)) {
            Some((_, was_program)) => *was_program |= is_program,
            None => self.lacking.push((binary, is_program)),
        }
    }

    fn add_counted(&mut self, counted: Counted) {
        match self.binaries.entry(counted.identity.clone()) {
            Entry::Occupied(entry) => entry.into_mut().add(counted),
            Entry::Vacant(entry) => _ = entry.insert(counted),
        }
    }
}
