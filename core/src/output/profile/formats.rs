//! Makes a binary's profile, in the format that is asked for.

use std::path::Path;

use super::choice::{Chosen, Refusal};
use super::source::{self, Builds};
use super::{Counts, addresses};
use crate::Error;
use crate::image::Image;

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
    /// Newer BOLT's `perf2bolt --pa`: each branch with the range after it. Which range that was is
    /// known from [`Decoder::count_traces`](crate::Decoder::count_traces), and otherwise is assumed.
    BoltTraces,
    /// `clang -fprofile-sample-use` and rustc. This and the next two add up the builds of a program.
    LlvmSample,
    /// `gcc -fauto-profile`, from GCC 12 on. It is not text: see [`Profile::into_bytes`].
    Gcc,
    /// genhtml and other readers of lcov's tracefiles.
    Lcov,
}

/// One binary's profile. It is never empty.
#[non_exhaustive]
pub struct Profile {
    /// The contents of the file, if it is text.
    pub text: String,
    bytes: Option<Vec<u8>>,
    /// The binary's recorded path and build id, for people.
    pub binary: String,
    /// How many branches its code took.
    pub branches: u64,
    /// The binary that took the most branches, if that is another, and how many.
    pub busiest: Option<(String, u64)>,
    /// What it lacks, or why no tool can use it, each with the remedy.
    pub warnings: Vec<String>,
}

impl Profile {
    /// The contents of the file, in any format.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes.unwrap_or(self.text.into())
    }
}

impl Counts {
    /// The profile of `binary`, or else of the traced program. If there is no such file, `binary`
    /// is taken as a recorded path, or the end of one.
    pub fn profile(&self, binary: Option<&Path>, format: Format) -> Result<Profile, Error> {
        let chosen = match format {
            Format::LlvmSample | Format::Gcc | Format::Lcov => self.choose_builds(binary),
            _ => self.choose(binary).map(|one| vec![one]),
        };
        chosen.and_then(|chosen| self.profile_of(&chosen, format)).map_err(|it| self.refuse(it))
    }

    pub(super) fn profile_of(&self, chosen: &[Chosen], format: Format) -> Result<Profile, Refusal> {
        let (counted, image) = &chosen[0];
        let autofdo = |number| {
            let text = image.as_ref().and_then(|image| addresses::autofdo(counted, image, number));
            text.ok_or_else(|| Refusal::NeedsLayout(counted.to_string()))
        };
        let mut bytes = None;
        let text = match format {
            Format::Bolt => addresses::bolt(counted),
            Format::Llvm => addresses::llvm(counted),
            Format::Autofdo => autofdo(Image::offset)?,
            Format::Autofdo019 => autofdo(|image, address| address.checked_sub(image.base()))?,
            Format::BoltTraces => addresses::bolt_traces(counted, !self.lacks_traces),
            Format::LlvmSample => Builds::new(chosen)?.llvm_sample()?,
            Format::Lcov => Builds::new(chosen)?.lcov()?,
            Format::Gcc => {
                bytes = Some(Builds::new(chosen)?.gcc()?);
                String::new()
            }
        };
        let branches = chosen.iter().map(|(it, _)| it.taken()).fold(0, u64::saturating_add);
        let busiest = self.binaries.values().max_by_key(|other| other.taken());
        let busiest = busiest.map(|other| (other.to_string(), other.taken()));
        let busiest = busiest.filter(|&(_, taken)| taken > branches);
        let split =
            chosen.iter().filter_map(|(it, image)| source::lacks_split_file(it, image.as_ref()?));
        let kcore = Path::new(&counted.path).ends_with("kcore_dir/kcore").then_some(
            "the profile has the addresses at which the kernel and its modules happened to run, \
             which no tool can use; for the kernel's own, give --vmlinux FILE --binary FILE",
        );
        let warnings = split.chain(kcore.map(String::from)).collect();
        let binary = Vec::from_iter(chosen.iter().map(|(it, _)| it.to_string())).join(" and ");
        Ok(Profile { text, bytes, binary, branches, busiest, warnings })
    }
}
