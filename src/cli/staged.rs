//! Output files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, anyhow, ensure};
use tempfile::TempPath;

use super::message;

/// What Ctrl-C has to remove.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// An output under a temporary name. Dropping it removes it.
pub struct Staged {
    pub file: File,
    /// As the user named it.
    path: PathBuf,
    /// With links followed.
    target: PathBuf,
    /// None for standard output, a device or a pipe, which are written directly.
    temporary: Option<TempPath>,
}

impl Staged {
    /// `-` is standard output. A file is for its owner alone, like the capture that it comes from.
    pub fn create(path: &Path, inputs: &[PathBuf]) -> anyhow::Result<Self> {
        let staged = Self::open(path).map_err(|error| cannot_create(path, &error))?;
        staged.spare(inputs)?;
        Ok(staged)
    }

    fn open(path: &Path) -> io::Result<Self> {
        let direct = |file| Self { file, path: path.into(), target: path.into(), temporary: None };
        if is_standard(path) {
            return standard_output().map(direct);
        }
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return File::options().write(true).open(path).map(direct);
        }
        if path.to_string_lossy().ends_with(std::path::is_separator) {
            return Err(ErrorKind::IsADirectory.into());
        }
        let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        #[cfg(unix)]
        {
            static ON_SIGNAL: std::sync::Once = std::sync::Once::new();
            ON_SIGNAL.call_once(|| drop(super::signals::catch(&[], remove_unfinished)));
        }
        let mut unfinished = UNFINISHED.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let folder = target.parent().unwrap_or(Path::new("."));
        let (file, temporary) =
            tempfile::Builder::new().prefix(".trace-").tempfile_in(folder)?.into_parts();
        unfinished.push(temporary.to_path_buf());
        Ok(Self { file, path: path.into(), target, temporary: Some(temporary) })
    }

    /// Fails if the output would replace one of `inputs`, or a file in one that is a folder.
    pub fn spare(&self, inputs: &[PathBuf]) -> anyhow::Result<()> {
        let holds = |input: &PathBuf| {
            let input = if is_standard(input) { Path::new("/dev/stdin") } else { input };
            input.canonicalize().is_ok_and(|input| self.target.starts_with(input))
        };
        let replaces_input =
            self.temporary.is_some() && self.target.exists() && inputs.iter().any(holds);
        ensure!(
            !replaces_input,
            "{} is an input; choose another name for the output",
            self.path.display()
        );
        Ok(())
    }

    pub fn has_same_target(&self, other: &Self) -> bool {
        (self.temporary.is_some() || is_standard(&self.path)) && self.target == other.target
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

    /// Gives the file its name.
    pub fn commit(self) -> anyhow::Result<()> {
        let Some(temporary) = self.temporary else {
            return Ok(());
        };
        temporary.persist(&self.target).map_err(|it| cannot_create(&self.path, &it.error))
    }
}

/// Whether `path` stands for standard input or output.
pub fn is_standard(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Fails if `what`, which is binary, would be written to a terminal.
pub fn spare_terminal(path: &Path, what: &str) -> anyhow::Result<()> {
    let complaint = format_args!("{what} is not text; name a file with -o, or redirect it");
    ensure!(!is_standard(path) || !io::stdout().is_terminal(), message::usage(complaint));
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

pub fn cannot_create(path: &Path, error: &io::Error) -> anyhow::Error {
    let problem = match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => {
            "its folder does not exist; make it, or choose another".into()
        }
        ErrorKind::IsADirectory => "it is a folder; name a file in it".into(),
        // The error itself would name the temporary file.
        kind => format!("{kind}; choose a place where you can write"),
    };
    anyhow!("{}: {problem}", cannot_write(path))
}

#[cfg(unix)]
fn remove_unfinished(signal: i32) {
    // The lock is held to the end, so that no new file is started.
    let unfinished = UNFINISHED.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    unfinished.iter().for_each(|path| drop(fs::remove_file(path)));
    std::process::exit(128 + signal);
}
