//! A capture and its code, about to be written as one file.

use std::io::{self, Write};

use crate::Error;
use crate::capture::archive::Members;
use crate::capture::{Capture, Input};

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
    pub(super) fn gather(input: &Input, capture: &Capture) -> Result<Self, Error> {
        let members = Members::gather(input, capture).map_err(Error::input)?;
        let binaries = capture.system.binaries();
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
