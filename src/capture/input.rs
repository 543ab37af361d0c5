//! Tells the kinds of input apart.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::{Capture, Error, Options, Problem, Raw, archive, perf, snapshot};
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

impl Input {
    /// `-` is standard input.
    pub fn open(path: &Path, options: &Options) -> Result<Self, Error> {
        let fail = |problem: Problem| Error::new(path, problem);
        let folder = if path.is_dir() {
            Folder::new(path)
        } else if snapshot::is_index(path) && path.is_file() {
            return Self::open(&path.with_file_name("."), options);
        } else {
            let bytes = read(path).map_err(|error| unreadable(path, &error))?;
            if !archive::is_tar(&bytes) {
                let content = InputKind::of_file(bytes, options.raw.clone()).map_err(fail)?;
                return Ok(Self::new(path, content, options));
            }
            Folder::from_tar(path, &bytes).map_err(|error| {
                Error::description(path, format!("the archive is damaged: {error}; copy it again"))
            })?
        };
        if archive::is_bundle(&folder) {
            return archive::open(path, &folder, options);
        }
        if options.raw.is_some() {
            let what = "a directory or an archive, but --raw takes one file of bare trace";
            return Err(fail(Problem::NotACapture(what)));
        }
        let content = InputKind::of_folder(folder).map_err(fail)?;
        Ok(Self::new(path, content, options))
    }

    fn new(path: &Path, content: InputKind, options: &Options) -> Self {
        Self { path: path.into(), content, images: options.images.for_capture(None) }
    }

    pub fn is_raw(&self) -> bool {
        matches!(self.content, InputKind::Raw(..))
    }

    pub fn read(&self) -> Result<Capture, Error> {
        let (path, images) = (&self.path, &self.images);
        let capture = match &self.content {
            InputKind::Perf(data) => {
                perf::open(path, data.clone(), None, images).map_err(|it| Error::new(path, it))
            }
            InputKind::PerfFolder(folder) => {
                let data = folder.open("data").map_err(|it| Error::new(path, it))?;
                perf::open(path, data, Some(folder), images).map_err(|it| Error::new(path, it))
            }
            InputKind::Snapshot(folder) => snapshot::open(path, folder, images),
            InputKind::Raw(bytes, raw) => raw.open(path, bytes, images),
        }?;
        let mut machines: Vec<_> = capture
            .sources
            .iter()
            .flat_map(|it| it.unit.protocol().architecture.elf_machines)
            .copied()
            .collect();
        if !machines.is_empty() {
            machines.sort_unstable();
            machines.dedup();
            images.expect_machines(machines);
        }
        Ok(capture)
    }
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
                "a file of saved counts, which only `trace profile` reads, and not from a pipe"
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

fn unreadable(path: &Path, error: &io::Error) -> Error {
    let remedy = match error.kind() {
        io::ErrorKind::InvalidInput => "; to read from a pipe or device, redirect it and name `-`",
        // The fault lies with the temporary copy, as the error says.
        _ if error.raw_os_error().is_none() => "",
        io::ErrorKind::NotFound => "; name a capture, or make one with `trace record`",
        io::ErrorKind::PermissionDenied => {
            "; a recording is for its owner alone, so chown it or run as that user"
        }
        _ => "",
    };
    Error::description(path, format!("{error}{remedy}"))
}

/// A pipe is first copied to a temporary file, since the whole capture is needed to decode any of it.
fn read(path: &Path) -> io::Result<Bytes> {
    if path == Path::new("-") {
        if io::IsTerminal::is_terminal(&io::stdin()) {
            return Err(io::Error::other(
                "standard input is a terminal, not a capture; pipe one in",
            ));
        }
        return Bytes::spool(|out| io::copy(&mut io::stdin().lock(), out).map(drop));
    }
    // A shell's `<(command)` always has a writer. Any other FIFO could block for ever.
    if ["/dev/fd", "/proc/self/fd", "/dev/stdin"].iter().any(|it| path.starts_with(it)) {
        return Bytes::spool(|out| io::copy(&mut File::open(path)?, out).map(drop));
    }
    Bytes::open(path)
}
