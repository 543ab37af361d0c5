//! Why a binary was not found, or cannot be used.

use std::path::PathBuf;
use std::{fmt, io};

use super::BuildId;
use super::path::PathKind;
use crate::file::printable;

/// A file or folder that the user named cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}: {reason}{}", path.display(), reason.remedy())]
pub struct Error {
    pub path: PathBuf,
    pub reason: Unusable,
}

/// Why a file does not supply the code.
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("no such file")]
    Absent,
    #[error("no such folder")]
    NoFolder,
    #[error("{0}")]
    Io(io::Error),
    #[error("not an ELF file")]
    NotElf,
    #[error("it is empty; export or copy it again")]
    Empty,
    #[error("a damaged Intel HEX or S-record file ({0}); export or copy it again")]
    BadHex(String),
    #[error("not an ELF file; give a flat dump its address, as in FILE@0x8000")]
    NoAddress,
    #[error("a damaged ELF file ({0})")]
    Damaged(object::Error),
    #[error("cut short: its code is not all there")]
    CutShort,
    #[error("an ELF file that is cut short or damaged; if it is a memory dump, use --flat-image")]
    PartOfElf,
    #[error("another build, with id {0}")]
    OtherBuild(BuildId),
    #[error("another build, with no id")]
    NoBuildId,
    #[error("code for another kind of processor")]
    OtherMachine,
    #[error("it holds no code, only debug information or data")]
    NoCode,
    #[error("no addresses of kernel functions are in it")]
    NoKallsyms,
    #[error("{0}")]
    Unsupported(&'static str),
    #[error("no file here has that build id")]
    NotInTree,
    #[error(
        "that build id is not among the first {0} files; give a smaller folder, or lay it out by build id"
    )]
    TreeTooLarge(usize),
    #[error("the server does not have it")]
    NotOnServer,
    #[error("no server had it a short while ago; remove this file to ask again")]
    RecentMiss,
    #[error("{0}")]
    Download(String),
}

impl Unusable {
    /// The next step, for a file that the user named.
    fn remedy(&self) -> &'static str {
        match self {
            Self::Absent => "; check its name",
            Self::NoFolder => "; --symfs takes a folder of binaries, and --image a single one",
            Self::Io(error) if error.kind() == io::ErrorKind::IsADirectory => {
                "; name a file in it, or give a folder of binaries with --symfs"
            }
            Self::NotElf => "; give the ELF file that the build made, uncompressed",
            Self::Damaged(_) | Self::CutShort => "; copy or build it again",
            Self::NoCode => "; give the binary that ran",
            Self::NoKallsyms => "; as root, on the traced machine: cat /proc/kallsyms > FILE",
            _ => "",
        }
    }
}

impl From<io::Error> for Unusable {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::Absent,
            _ => Self::Io(error),
        }
    }
}

impl From<object::Error> for Unusable {
    fn from(error: object::Error) -> Self {
        Self::Damaged(error)
    }
}

/// One place that was searched in vain.
#[derive(Debug)]
pub struct Attempt {
    pub place: PathBuf,
    pub reason: Unusable,
}

impl From<Attempt> for Error {
    fn from(Attempt { place, reason }: Attempt) -> Self {
        Self { path: place, reason }
    }
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let place = printable(&self.place.to_string_lossy());
        write!(f, "{place}: {}", self.reason)
    }
}

/// A binary that was not found. It displays as several lines: what, where it was sought, the remedy.
#[derive(Debug)]
pub struct Missing {
    /// As recorded.
    pub path: String,
    pub build_id: Option<BuildId>,
    pub tried: Vec<Attempt>,
    pub(super) kind: PathKind,
}

impl Missing {
    /// What the user can do about it.
    pub fn remedy(&self) -> &'static str {
        match self.kind {
            PathKind::Dump => {
                "put the file back in the snapshot, or give it with --image FILE@ADDR"
            }
            PathKind::File => {
                "give the build that ran with --image FILE, or a tree that holds it with --symfs DIR"
            }
            PathKind::Vdso => {
                "the vDSO belongs to the recording kernel: run `trace archive` on that machine, \
                 or give a copy with --image FILE"
            }
            PathKind::Kernel => "record with --kcore, or give --vmlinux FILE",
            PathKind::Anonymous => {
                "no file backs this memory: have the JIT write a jitdump file, \
                 or give a dump with --image FILE@ADDR"
            }
        }
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", printable(&self.path))?;
        if let Some(id) = self.build_id {
            write!(f, " (build id {id})")?;
        }
        writeln!(f, " was not found")?;
        for attempt in &self.tried {
            writeln!(f, "  tried {attempt}")?;
        }
        write!(f, "  {}", self.remedy())
    }
}

impl std::error::Error for Missing {}
