//! The binaries of some counts, one at a time.

use serde::Serialize;

use super::counted::{Counted, Identity};
use super::{Counts, Format, Profile};
use crate::Error;
use crate::image::file_name;

/// So that a file's name stays well within the usual 255 bytes.
const MAX_NAME: usize = 100;
const MAX_ID: usize = 64;

/// One build of a program or library, in some [`Counts`].
#[derive(Serialize)]
#[non_exhaustive]
pub struct CountedBinary<'a> {
    /// As recorded. Pass it through [`printable`](crate::printable) to show it.
    pub path: &'a str,
    /// In hex.
    pub build_id: Option<String>,
    /// How many its code took.
    pub branches: u64,
    /// Whether it was some capture's traced program.
    pub is_program: bool,
    /// Whether some capture had no build id to show that this is the build that ran.
    pub is_unverified: bool,
    #[serde(skip)]
    counts: &'a Counts,
    #[serde(skip)]
    counted: &'a Counted,
}

impl Counts {
    /// The binaries that took a branch, the busiest first.
    #[doc(hidden)]
    pub fn binaries(&self) -> Vec<CountedBinary<'_>> {
        let mut all = Vec::from_iter(self.ran().map(|counted| CountedBinary {
            path: &counted.path,
            build_id: match &counted.identity {
                Identity::BuildId(id) => Some(hex::encode(id)),
                Identity::Checksum(_) => None,
            },
            branches: counted.taken(),
            is_program: counted.is_program,
            is_unverified: counted.is_unverified,
            counts: self,
            counted,
        }));
        all.sort_by_cached_key(|binary| std::cmp::Reverse(binary.branches));
        all
    }
}

impl CountedBinary<'_> {
    /// The profile of this build alone.
    pub fn profile(&self, format: Format) -> Result<Profile, Error> {
        let chosen = [(self.counted, self.counted.image.clone())];
        self.counts.profile_of(&chosen, format).map_err(|it| self.counts.refuse(it))
    }

    /// `NAME-ID`, a name for a file that is this build's own and is safe on any system. ID is the
    /// build id, or else a checksum of the code.
    pub fn file_stem(&self) -> String {
        let (Identity::BuildId(id) | Identity::Checksum(id)) = &self.counted.identity;
        let safe = |(index, it): (usize, char)| match it {
            'a'..='z' | 'A'..='Z' | '0'..='9' => it,
            '.' | '+' | '-' if index != 0 => it,
            _ => '_',
        };
        let name: String =
            file_name(self.path).chars().take(MAX_NAME).enumerate().map(safe).collect();
        let name = if name.is_empty() { "_" } else { &name };
        format!("{name}-{}", hex::encode(&id[..id.len().min(MAX_ID)]))
    }
}
