//! Which files this process has read, and whether they are still as they were.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::SystemTime;

use foldhash::HashMap;

use super::printable;
use crate::parallel::lock;
use crate::{Error, ErrorKind};

static INPUTS: OnceLock<Inputs> = OnceLock::new();

/// The files that this process has read as captures, code or debug information.
///
/// They are found while decoding goes on, and stay mapped into memory.
pub struct Inputs {
    read: Mutex<HashMap<FileId, FileState>>,
    on_shortage: fn(Error),
}

/// What tells a file from all others, whatever its names.
#[cfg(unix)]
type FileId = (u64, u64);
#[cfg(not(unix))]
type FileId = PathBuf;

struct FileState {
    path: PathBuf,
    len: u64,
    modified: Option<SystemTime>,
}

impl Inputs {
    /// Starts to take note of them, for the rest of the process's life. Only the first call counts.
    ///
    /// `on_shortage` is called, on any thread, when a file cannot be opened for want of
    /// descriptors, mappings or memory. If it returns, the file counts as one that was not found.
    pub fn watch(on_shortage: fn(Error)) -> &'static Self {
        INPUTS.get_or_init(|| Self { read: Mutex::default(), on_shortage })
    }

    /// Adds a file that the caller reads, or will. Anything but a regular file is ignored.
    pub fn add(&self, path: &Path) {
        if let Ok(metadata) = fs::metadata(path) {
            self.note(path, &metadata);
        }
    }

    /// Whether `path` leads to one of them.
    pub fn contains(&self, path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|it| self.read().contains_key(&identity(path, &it)))
    }

    /// Fails if one has been cut or rewritten in place, so that what was made of it may be wrong.
    /// Otherwise it gives those that have grown, as a recording does.
    pub fn check(&self) -> Result<Vec<PathBuf>, Error> {
        let (mut grown, mut spoiled) = (Vec::new(), Vec::new());
        for (was, seen) in &*self.read() {
            // A file that has lost its name stays as it was for those who have it mapped.
            match fs::metadata(&seen.path).ok().filter(|now| identity(&seen.path, now) == *was) {
                Some(now) if now.len() > seen.len => grown.push(seen.path.clone()),
                Some(now) if now.len() < seen.len => spoiled.push((seen.path.clone(), "shrank")),
                Some(now) if now.modified().ok() != seen.modified => {
                    spoiled.push((seen.path.clone(), "changed"));
                }
                _ => {}
            }
        }
        grown.sort();
        spoiled.into_iter().min().map_or(Ok(grown), |(path, how)| {
            Err(Error::input(format!(
                "{}: it {how} while it was being read; run again when nothing is writing to it",
                printable(&path.to_string_lossy())
            )))
        })
    }

    fn note(&self, path: &Path, metadata: &Metadata) {
        if metadata.is_file() {
            let (len, modified) = (metadata.len(), metadata.modified().ok());
            let seen = || FileState { path: path.into(), len, modified };
            self.read().entry(identity(path, metadata)).or_insert_with(seen);
        }
    }

    fn read(&self) -> MutexGuard<'_, HashMap<FileId, FileState>> {
        lock(&self.read)
    }
}

#[cfg(unix)]
fn identity(_: &Path, metadata: &Metadata) -> FileId {
    use std::os::unix::fs::MetadataExt;
    (metadata.dev(), metadata.ino())
}

#[cfg(not(unix))]
fn identity(path: &Path, _: &Metadata) -> FileId {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

pub(super) fn note_read(path: &Path, metadata: &Metadata) {
    if let Some(inputs) = INPUTS.get() {
        inputs.note(path, metadata);
    }
}

/// Tells the watcher if `error` is no fault of the file's, but of what this process may have.
pub fn note_failure(path: &Path, error: &io::Error) {
    if let (Some(inputs), Some(remedy)) = (INPUTS.get(), shortage(error)) {
        let path = printable(&path.to_string_lossy());
        (inputs.on_shortage)(Error::new(ErrorKind::System, format!("{path}: {error}{remedy}")));
    }
}

fn shortage(error: &io::Error) -> Option<&'static str> {
    match (error.kind(), error.raw_os_error()) {
        #[cfg(unix)]
        (_, Some(libc::EMFILE)) => Some("; raise the limit with `ulimit -n`"),
        #[cfg(unix)]
        (_, Some(libc::ENFILE)) => Some("; raise it with `sysctl fs.file-max`"),
        (io::ErrorKind::OutOfMemory, Some(_)) => {
            Some("; inputs are mapped whole, so raise `ulimit -v` or `sysctl vm.max_map_count`")
        }
        // The limit on mappings, which says its own remedy.
        (io::ErrorKind::OutOfMemory, None) => Some(""),
        _ => None,
    }
}
