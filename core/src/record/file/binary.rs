//! A binary that a traced process has mapped.
//!
//! The command may rewrite it at any time, as a build does. So it is read, never mapped: touching
//! a mapping of a file that has shrunk would end the recorder with SIGBUS.

use std::fs::{self, File, Metadata};
use std::io::{self, Seek, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::SystemTime;

use crate::image::BuildId;
use crate::perfdata::Mmap;

/// What changes when a file is rewritten in place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Version(u64, Option<SystemTime>);

impl Version {
    pub fn of(metadata: &Metadata) -> Self {
        Self(metadata.len(), metadata.modified().ok())
    }
}

pub enum BinaryData {
    /// With its metadata when it was opened.
    File(File, Metadata),
    Memory(Vec<u8>),
}

impl BinaryData {
    pub fn open(path: &Path) -> Option<Self> {
        // Opening a device or a pipe could have effects, or never return.
        fs::metadata(path).ok().filter(|it| it.is_file())?;
        let file = (File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)).ok()?;
        let metadata = file.metadata().ok()?;
        Some(Self::File(file, metadata))
    }

    pub fn from_memory(mmap: &Mmap) -> Option<Self> {
        let mut bytes = vec![0; usize::try_from(mmap.len).ok()?];
        let memory = File::open(format!("/proc/{}/mem", mmap.tid)).ok()?;
        memory.read_exact_at(&mut bytes, mmap.start).ok()?;
        Some(Self::Memory(bytes))
    }

    pub fn metadata(&self) -> Option<&Metadata> {
        match self {
            Self::File(_, metadata) => Some(metadata),
            Self::Memory(_) => None,
        }
    }

    pub fn build_id(&self) -> Option<BuildId> {
        match self {
            Self::File(file, _) => BuildId::of_file(file),
            Self::Memory(bytes) => BuildId::of(bytes),
        }
    }

    pub fn is_elf_file(&self) -> bool {
        let mut magic = [0; 4];
        matches!(self, Self::File(file, _) if file.read_exact_at(&mut magic, 0).is_ok())
            && magic == object::elf::ELFMAG
    }

    /// Says whether the copy is of the binary as it was when it was opened.
    pub fn copy_to(&self, copy: &mut File) -> io::Result<bool> {
        match self {
            Self::File(file, opened) => {
                let mut file = file;
                file.rewind()?;
                let is_whole = io::copy(&mut file, copy)? == opened.len();
                Ok(is_whole && Version::of(&file.metadata()?) == Version::of(opened))
            }
            Self::Memory(bytes) => copy.write_all(bytes).map(|()| true),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binary_that_was_rewritten_after_it_was_opened_gives_no_copy() {
        let program = tempfile::NamedTempFile::new().unwrap();
        let size = fs::copy("/bin/sh", &program).unwrap();
        let binary = BinaryData::open(program.path()).unwrap();
        let copies = || binary.copy_to(&mut tempfile::tempfile().unwrap()).unwrap();
        assert!(binary.is_elf_file() && copies());
        for size in [size - 1, 0] {
            program.as_file().set_len(size).unwrap();
            assert!(!copies());
        }
        assert!(binary.build_id().is_none() && !binary.is_elf_file());
    }
}
