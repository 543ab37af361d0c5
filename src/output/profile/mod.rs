//! Exact profiles for BOLT, LLVM and AutoFDO: every branch and range, counted by binary.

mod choice;
mod contradicted;
mod counted;
mod counter;
mod formats;
mod pieces;
mod places;
mod saved;
mod tally;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;
use std::sync::Arc;

use crate::capture::{Capture, SAVED_COUNTS};
use crate::image::{Binary, Image};
use crate::pipeline::{self, Report};
use crate::{Error, ErrorKind};
use choice::Refusal;
use counted::{Counted, Identity};

/// The branches and ranges of any number of captures. The order of adding makes no difference.
#[derive(Default)]
pub struct Counts {
    binaries: BTreeMap<Identity, Counted>,
    /// Those that ran but were not found, and whether each was a traced program.
    lacking: Vec<(Arc<Binary>, bool)>,
    /// The latest counts that were left out, as being of another build.
    left_out: Option<String>,
}

/// Who is to read a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// `perf2bolt --pa`.
    Bolt,
    /// `llvm-profgen --unsymbolized-profile --use-offset=0`.
    Llvm,
    /// AutoFDO's `--profiler=text`, which takes file offsets.
    Autofdo,
    /// The same for AutoFDO 0.19, which counts from the address of the first segment.
    Autofdo019,
}

/// One binary's profile. It is never empty.
#[non_exhaustive]
pub struct Profile {
    /// The contents of the file.
    pub text: String,
    /// The binary's recorded path and build id, for people.
    pub binary: String,
    /// How many branches its code took.
    pub branches: u64,
    /// The binary that took the most branches, if that is another, and how many.
    pub busiest: Option<(String, u64)>,
    /// Why no tool can use it, if that is so, with the remedy.
    pub warning: Option<&'static str>,
}

impl Counts {
    /// Decodes a capture and adds its counts. `progress` is told how many bytes are done.
    pub(crate) fn add(
        &mut self,
        capture: &Capture,
        options: &pipeline::Options,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Report, pipeline::Error> {
        let (mut report, mut binaries) = counter::count(capture, options, progress)?;
        let warnings = contradicted::leave_out(&mut binaries, &report);
        self.left_out = warnings.first().cloned().or(self.left_out.take());
        report.warnings.extend(warnings);
        let program = capture.system.binaries().into_iter().next();
        let code = program.as_ref().and_then(|program| program.loaded());
        for mut counted in binaries {
            counted.is_program = code.zip(counted.image.as_ref()).is_some_and(|(code, image)| {
                Arc::ptr_eq(code, image) || image.is_dump_of(code.path())
            });
            self.add_counted(counted);
        }
        let blamed = report.gap_kinds.iter().filter_map(|kind| kind.first.binary.as_ref());
        for binary in blamed.filter(|binary| binary.image().is_err()) {
            let is_program = program.as_ref().is_some_and(|program| Arc::ptr_eq(program, binary));
            self.lacking.push((binary.clone(), is_program));
        }
        Ok(report)
    }

    /// Whether a file that begins with `start` is one that [`save`](Self::save) made.
    pub fn is_saved(start: &[u8]) -> bool {
        start.starts_with(SAVED_COUNTS)
    }

    /// Adds counts that were saved, by this release or an earlier one.
    pub fn add_saved(&mut self, file: &[u8]) -> Result<(), Error> {
        let binaries = saved::read(file).map_err(Error::input)?;
        binaries.into_iter().for_each(|counted| self.add_counted(counted));
        Ok(())
    }

    /// The counts of `binary`, or else of all binaries, as a file.
    pub fn save(&self, binary: Option<&Path>) -> Result<Vec<u8>, Error> {
        if binary.is_some() {
            return Ok(saved::write(
                [self.choose(binary).map_err(|it| self.refuse(it))?.0].into_iter(),
            ));
        }
        let any = self.binaries.values().any(|counted| !counted.is_empty());
        any.then(|| saved::write(self.binaries.values()))
            .ok_or_else(|| self.refuse(Refusal::NoBranches))
    }

    /// The profile of `binary`, or else of the traced program. If there is no such file, `binary`
    /// is taken as a recorded path, or the end of one.
    pub fn profile(&self, binary: Option<&Path>, format: Format) -> Result<Profile, Error> {
        let (counted, image) = self.choose(binary).map_err(|it| self.refuse(it))?;
        let autofdo = |number| {
            let text = image.as_ref().and_then(|image| formats::autofdo(counted, image, number));
            text.ok_or_else(|| Refusal::NeedsFile(counted.to_string()).error())
        };
        let text = match format {
            Format::Bolt => formats::bolt(counted),
            Format::Llvm => formats::llvm(counted),
            Format::Autofdo => autofdo(Image::offset)?,
            Format::Autofdo019 => autofdo(|image, address| address.checked_sub(image.base()))?,
        };
        let branches = counted.taken();
        let busiest = self.binaries.values().max_by_key(|other| other.taken());
        let busiest = busiest.map(|other| (other.to_string(), other.taken()));
        let busiest = busiest.filter(|&(_, taken)| taken > branches);
        let warning = Path::new(&counted.path).ends_with("kcore_dir/kcore").then_some(
            "the profile has the addresses at which the kernel and its modules happened to run, \
             which no tool can use; for the kernel's own, give --vmlinux FILE --binary FILE",
        );
        Ok(Profile { text, binary: counted.to_string(), branches, busiest, warning })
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

    fn add_counted(&mut self, counted: Counted) {
        match self.binaries.entry(counted.identity.clone()) {
            Entry::Occupied(entry) => entry.into_mut().add(counted),
            Entry::Vacant(entry) => _ = entry.insert(counted),
        }
    }
}
