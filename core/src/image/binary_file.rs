//! A file that may hold a binary's code or its debug information.

use std::io;
use std::path::{Path, PathBuf};

use super::elf::Headers;
use super::path::undeleted;
use super::{Attempt, BuildId, Unusable, apk, jitdump};
use crate::file::{Bytes, Folder};

/// An ELF or jitdump file whose headers have been read.
#[derive(Clone)]
pub(super) struct BinaryFile {
    pub path: PathBuf,
    pub bytes: Bytes,
    pub headers: Headers,
}

impl BinaryFile {
    pub fn read(path: PathBuf, bytes: io::Result<Bytes>) -> Candidate {
        let parsed = bytes.map_err(Unusable::from).and_then(|bytes| {
            if jitdump::is_jitdump(&bytes) {
                return Ok((Headers::flat(bytes.len()), bytes));
            }
            Ok((Headers::parse(&*bytes)?, bytes))
        });
        match parsed {
            Ok((headers, bytes)) => Ok(Self { path, bytes, headers }),
            Err(reason) => Err(Attempt { place: path, reason }),
        }
    }

    pub fn open(folder: &Folder, name: impl AsRef<Path>) -> Candidate {
        let place = folder.locate(&name).unwrap_or_else(|_| name.as_ref().into());
        Self::read(place, apk::open(name.as_ref(), |name| folder.open(name)))
    }

    pub fn at(path: PathBuf) -> Candidate {
        Self::read(path.clone(), apk::open(&path, |path| Bytes::open(path)))
    }

    /// Refuses any build but `id`.
    pub fn check_build(self, id: BuildId) -> Result<Self, Unusable> {
        match self.headers.build_id {
            Some(found) if found == id => Ok(self),
            found => Err(found.map_or(Unusable::NoBuildId, Unusable::OtherBuild)),
        }
    }

    /// Whether `--image` means this file for that mapping.
    pub fn stands_in_for(&self, path: &str, id: Option<BuildId>) -> bool {
        (id.is_some() && self.headers.build_id == id)
            || self.path.file_name() == Path::new(undeleted(path)).file_name()
    }
}

pub(super) type Candidate = Result<BinaryFile, Attempt>;
pub(super) type Candidates<'a> = Box<dyn Iterator<Item = Candidate> + 'a>;
