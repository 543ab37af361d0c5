//! A capture and its code, about to be written as one file.

use std::io::{self, Write};

use super::Capture;
use crate::Error;
use crate::capture::archive::Members;
use crate::profile::Counts;

/// A capture and its code, for one tar file that opens as any capture does.
#[non_exhaustive]
pub struct Archive {
    members: Members,
    /// How many of the capture's binaries were found.
    pub found: usize,
    /// For each of the others, where it was sought and the remedy.
    pub lacking: Vec<String>,
}

impl Archive {
    pub(super) fn gather(capture: &Capture) -> Result<Self, Error> {
        let members = Members::gather(&capture.input, &capture.model).map_err(Error::input)?;
        let binaries = capture.model.system.binaries();
        let lacking: Vec<_> =
            binaries.iter().filter_map(|it| Some(it.image().err()?.to_string())).collect();
        Ok(Self { members, found: binaries.len() - lacking.len(), lacking })
    }

    /// The bytes in its members.
    pub fn size(&self) -> u64 {
        self.members.size()
    }

    /// Writes the tar file. The same members always give the same bytes.
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        self.members.write(&mut out)
    }
}

impl Capture {
    /// Gives saved `counts` the files of its binaries, which for an archive may be nowhere else.
    pub fn find_binaries(&self, counts: &mut Counts) {
        counts.find_files_in(&self.model);
    }
}
