//! Output files that appear whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use auxtrace::unstable::Destination;
use tempfile::TempPath;

use super::access::{self, Readers};
use super::{ending, message};

/// An output that is not in its place yet. Dropping it removes it.
pub struct Staged {
    pub file: File,
    /// As the user named it.
    path: PathBuf,
    /// With links followed; none for a stream.
    target: Option<PathBuf>,
    readers: Readers,
    route: Delivery,
}

/// How the content gets to its place.
enum Delivery {
    /// It is written there: to standard output, a device or a pipe.
    Direct,
    Rename(TempPath),
    /// Into a file that a new one cannot stand in for, such as one with hard links.
    Copy(File),
}

impl Staged {
    /// `-` is standard output.
    pub fn create(path: &Path, readers: Readers) -> anyhow::Result<Self> {
        let open = || {
            let destination = match is_standard(path) {
                true => Destination::Stream(standard_output()?),
                false => Destination::of(path)?,
            };
            let ((file, route), target) = match destination {
                Destination::Stream(file) => ((file, Delivery::Direct), None),
                Destination::Path(target) => (stage(&target, readers)?, Some(target)),
                _ => return Err(ErrorKind::Unsupported.into()),
            };
            Ok(Self { file, path: path.into(), target, readers, route })
        };
        spare_inputs(path)?;
        open().map_err(|error| cannot_create(path, error))
    }

    /// Lets the writer go back to its start, unless it is for a pipe or a terminal.
    pub fn make_seekable(&mut self) -> anyhow::Result<bool> {
        // The shell's descriptor may append, or be past what others have written.
        if matches!(self.route, Delivery::Direct) && self.file.metadata()?.is_file() {
            let spool = spool().map_err(|error| cannot_create(&self.path, error))?;
            self.route = Delivery::Copy(std::mem::replace(&mut self.file, spool));
        }
        Ok(self.file.stream_position().is_ok())
    }

    /// Fails if the output would replace a file that has been read by now.
    pub fn spare_inputs(&self) -> anyhow::Result<()> {
        spare_inputs(&self.path)
    }

    /// Whether one of the two would replace the other. Streams can be shared, as by `2>&1`.
    pub fn has_same_target(&self, other: &Self) -> bool {
        let real = |it: &Self| {
            let path = it.target.as_deref().unwrap_or(resolvable(&it.path));
            let in_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
            path.canonicalize().ok().or_else(in_folder)
        };
        match (&self.target, &other.target) {
            (None, None) => is_standard(&self.path) && is_standard(&other.path),
            _ => real(self) == real(other),
        }
    }

    /// Fills the file through a buffer. A reader that leaves early does not stop the other outputs.
    pub fn write_with(
        &mut self,
        write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let mut out = BufWriter::new(&self.file);
        match write(&mut out).and_then(|()| out.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            result => result.with_context(|| cannot_write(&self.path)),
        }
    }

    /// Puts the content in its place, unless it was made from an input that has changed.
    pub fn commit(mut self) -> anyhow::Result<()> {
        ending::inputs().check()?;
        self.spare_inputs()?;
        let mut leftovers = ending::leftovers();
        let done = match (std::mem::replace(&mut self.route, Delivery::Direct), self.target.clone())
        {
            (Delivery::Copy(place), _) => self.copy_to(place),
            (Delivery::Rename(name), Some(target)) => match name.persist(&target) {
                // It is a mount point, as a file that is shared with a container is.
                Err(failed) if failed.error.kind() == ErrorKind::ResourceBusy => {
                    File::options().write(true).open(target).and_then(|it| self.copy_to(it))
                }
                renamed => renamed.map_err(|failed| failed.error),
            },
            _ => Ok(()),
        };
        done.with_context(|| cannot_write(&self.path))?;
        leftovers.report.take_if(|report| Some(&*report) == self.target.as_ref());
        Ok(())
    }

    fn copy_to(&mut self, mut place: File) -> io::Result<()> {
        if self.target.is_some() {
            if self.readers == Readers::Owner {
                access::make_private(&place);
            }
            place.set_len(0)?;
        }
        self.file.rewind()?;
        let copied = io::copy(&mut self.file, &mut place);
        if copied.is_err() && self.target.is_some() {
            // A part could pass for the whole.
            let _ = place.set_len(0);
        }
        copied.map(drop)
    }
}

/// A file to write in, and its route to `target`.
fn stage(target: &Path, readers: Readers) -> io::Result<(File, Delivery)> {
    if target.to_string_lossy().ends_with(std::path::is_separator) {
        return Err(ErrorKind::IsADirectory.into());
    }
    // Like the shell, this refuses a file that is read-only, which renaming would not.
    let earlier = match File::options().write(true).open(target) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        opened => Some(opened?),
    };
    let mut leftovers = ending::leftovers();
    let is_private = readers == Readers::Owner || earlier.is_some();
    let create = |path: &Path| access::create(path, is_private);
    let folder = target.parent().unwrap_or(target);
    let beside = tempfile::Builder::new().prefix(".trace-").make_in(folder, create);
    match (beside.map(|it| it.into_parts()), earlier) {
        (Ok((file, _)), Some(earlier)) if !access::stand_in(&file, &earlier, readers) => {
            Ok((file, Delivery::Copy(earlier)))
        }
        (Ok((file, name)), _) => {
            leftovers.temporary.push(name.to_path_buf());
            Ok((file, Delivery::Rename(name)))
        }
        (Err(error), Some(earlier)) if is_forbidden(&error) => {
            Ok((spool()?, Delivery::Copy(earlier)))
        }
        (Err(error), _) => Err(error),
    }
}

fn is_forbidden(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
}

fn spool() -> io::Result<File> {
    let explain = |error| format!("it needs a temporary file (TMPDIR says where): {error}");
    tempfile::tempfile().map_err(|error| io::Error::other(explain(error)))
}

fn spare_inputs(path: &Path) -> anyhow::Result<()> {
    let path = resolvable(path);
    ensure!(
        !ending::inputs().contains(path),
        "{} is an input; choose another name for the output",
        path.display()
    );
    Ok(())
}

/// A name that the system knows, for an output.
fn resolvable(path: &Path) -> &Path {
    if is_standard(path) { Path::new("/dev/stdout") } else { path }
}

/// Has an earlier run's report removed if this run fails.
pub fn supersede_report(path: &Path) {
    // Anything but JSON may be an input that the run has not come to yet.
    let is_json = |path: &PathBuf| {
        let mut first = [0];
        File::open(path).and_then(|mut it| it.read(&mut first)).is_ok() && first == *b"{"
    };
    if !is_standard(path)
        && path.is_file()
        && let Ok(Destination::Path(target)) = Destination::of(path)
    {
        ending::leftovers().report = Some(target).filter(is_json);
    }
}

/// Keeps outputs off a file that the command is going to read.
pub fn protect(path: &Path) {
    ending::inputs().add(if is_standard(path) { Path::new("/dev/stdin") } else { path });
}

/// Whether `path` stands for standard input or output.
pub fn is_standard(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Fails if `what`, which is binary, would be written to a terminal.
pub fn spare_terminal(path: &Path, what: &str) -> anyhow::Result<()> {
    let complaint = format_args!("{what} is not text; name a file with -o, or redirect it");
    let is_stdout = is_standard(path) || path == Path::new("/dev/stdout");
    ensure!(!is_stdout || !io::stdout().is_terminal(), message::usage(complaint));
    Ok(())
}

fn standard_output() -> io::Result<File> {
    #[cfg(unix)]
    return Ok(std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?.into());
    #[cfg(windows)]
    return Ok(std::os::windows::io::AsHandle::as_handle(&io::stdout())
        .try_clone_to_owned()?
        .into());
}

fn cannot_write(path: &Path) -> String {
    match is_standard(path) {
        true => "cannot write to standard output".into(),
        false => format!("cannot write {}", path.display()),
    }
}

pub fn cannot_create(path: &Path, error: io::Error) -> anyhow::Error {
    let problem = match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => {
            "its folder does not exist; make it, or choose another".into()
        }
        ErrorKind::IsADirectory => "it is a folder; name a file in it".into(),
        kind if is_forbidden(&error) => format!("{kind}; choose a place where you can write"),
        _ => return anyhow::Error::new(error).context(cannot_write(path)),
    };
    anyhow!("{}: {problem}", cannot_write(path))
}
