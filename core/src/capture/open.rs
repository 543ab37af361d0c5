//! Opens an input, and hands it to the reader of its kind.

use std::fs::File;
use std::io;
use std::path::Path;

use super::input::{Input, InputKind};
use super::{Capture, Error, Options, Problem, archive, perf, snapshot};
use crate::file::{Bytes, Folder};

impl Input {
    /// `-` is standard input.
    pub fn open(path: &Path, options: &Options) -> Result<Self, Error> {
        if path.is_dir() {
            Self::of_folder(path, Folder::new(path), options)
        } else if snapshot::is_index(path) && path.is_file() {
            Self::open(&path.with_file_name("."), options)
        } else {
            Self::of_bytes(path, read(path).map_err(|error| unreadable(path, &error))?, options)
        }
    }

    /// The contents of a file, which messages call `path`.
    pub fn of_bytes(path: &Path, bytes: Bytes, options: &Options) -> Result<Self, Error> {
        if !archive::is_tar(&bytes) {
            let content = InputKind::of_file(bytes, options.raw.clone());
            return Ok(Self::new(path, content.map_err(|it| Error::new(path, it))?, options));
        }
        let folder = Folder::from_tar(path, &bytes).map_err(|error| {
            Error::description(path, format!("the archive is damaged: {error}; copy it again"))
        })?;
        Self::of_folder(path, folder, options)
    }

    fn of_folder(path: &Path, folder: Folder, options: &Options) -> Result<Self, Error> {
        let fail = |problem: Problem| Error::new(path, problem);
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
        let mut machines = Vec::new();
        for source in &capture.sources {
            for &machine in source.unit.protocol().architecture.elf_machines {
                machines.extend(Some(machine).filter(|it| !machines.contains(it)));
            }
        }
        if !machines.is_empty() {
            images.expect_machines(machines);
        }
        Ok(capture)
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
