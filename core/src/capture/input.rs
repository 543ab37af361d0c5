//! Tells the kinds of input apart.

use std::path::PathBuf;

use super::{Problem, Raw, snapshot};
use crate::file::{Bytes, Folder};
use crate::image::Images;

/// How the files of `trace profile --format counts` begin.
pub(crate) const SAVED_COUNTS: &[u8] = b"TRCOUNTS";

/// How many folders down a capture is looked for. A link could lead on for ever.
const MAX_NESTING: usize = 32;

/// An input whose kind is known, but which has not been read yet.
pub struct Input {
    pub(super) path: PathBuf,
    pub(super) content: InputKind,
    pub(super) images: Images,
}

pub(super) enum InputKind {
    Perf(Bytes),
    /// What `perf record` writes with `--kcore` or `--threads`.
    PerfFolder(Folder),
    Snapshot(Folder),
    Raw(Bytes, Raw),
}

impl InputKind {
    pub fn of_file(bytes: Bytes, raw: Option<Raw>) -> Result<Self, Problem> {
        let perf = [b"PERFILE2", b"2ELIFREP", b"PERFFILE"];
        let perf = perf.iter().any(|magic| bytes.starts_with(*magic));
        let what = match (&*bytes, raw) {
            ([], _) => return Err(Problem::Empty),
            (_, None) if perf => return Ok(Self::Perf(bytes)),
            (_, Some(_)) if perf => "a perf.data file, not bare trace; leave out --raw",
            ([0x7f, b'E', b'L', b'F', ..], _) => {
                "a program, not a capture; programs are given with --image or --symfs"
            }
            (bytes, _) if bytes.starts_with(SAVED_COUNTS) => {
                "a file of saved counts, which only `profile`, `report`, `annotate` and `info` read, \
                 and not from a pipe"
            }
            (_, Some(raw)) => return Ok(Self::Raw(bytes, raw)),
            (
                [0x1f, 0x8b, ..]
                | [0xfd, b'7', b'z', b'X', b'Z', ..]
                | [0x28, 0xb5, 0x2f, 0xfd, ..]
                | [b'B', b'Z', b'h', ..]
                | [b'P', b'K', 3, 4, ..],
                None,
            ) => "a compressed file; unpack it first, or pipe it in and name the capture `-`",
            _ => {
                "neither a perf.data file nor an archive; if it is bare trace, say so with --raw, \
                 and if it is part of a snapshot, name the folder"
            }
        };
        Err(Problem::NotACapture(what))
    }

    pub fn of_folder(folder: Folder) -> Result<Self, Problem> {
        // `tar -c` puts a directory's files as far down as the path that it was given.
        let mut next = Some(folder);
        for _ in 0..MAX_NESTING {
            let Some(folder) = next else { break };
            if snapshot::is_snapshot(&folder) {
                return Ok(Self::Snapshot(folder));
            } else if folder.open("data").is_ok() {
                return Ok(Self::PerfFolder(folder));
            }
            next = folder.only_folder()?;
        }
        Err(Problem::NotACapture(
            "no capture: it holds neither a snapshot's snapshot.ini nor perf's `data` file; \
             to read a file in it, such as perf.data, name that file",
        ))
    }
}
