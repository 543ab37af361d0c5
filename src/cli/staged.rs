//! Output files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once};

use anyhow::{Context, ensure};
use tempfile::TempPath;

/// What Ctrl-C has to remove.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// An output under a temporary name. Dropping it removes it.
pub struct Staged {
    pub file: File,
    /// As the user named it.
    path: PathBuf,
    /// With links followed.
    target: PathBuf,
    /// None for a device or a pipe, which is written directly.
    temporary: Option<TempPath>,
}

impl Staged {
    /// The file is for its owner alone, like the capture that it comes from.
    pub fn create(path: &Path, inputs: &[PathBuf]) -> anyhow::Result<Self> {
        let staged = Self::open(path).with_context(|| cannot_write(path))?;
        staged.spare(inputs)?;
        Ok(staged)
    }

    fn open(path: &Path) -> io::Result<Self> {
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            let file = File::options().write(true).open(path)?;
            return Ok(Self { file, path: path.into(), target: path.into(), temporary: None });
        }
        let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        static ON_SIGNAL: Once = Once::new();
        ON_SIGNAL.call_once(|| drop(ctrlc::set_handler(remove_unfinished)));
        let mut unfinished = UNFINISHED.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let folder = target.parent().unwrap_or(Path::new("."));
        fs::metadata(folder)?;
        let (file, temporary) =
            tempfile::Builder::new().prefix(".trace-").tempfile_in(folder)?.into_parts();
        unfinished.push(temporary.to_path_buf());
        Ok(Self { file, path: path.into(), target, temporary: Some(temporary) })
    }

    /// Fails if the output would replace one of `inputs`, or a file in one that is a folder.
    fn spare(&self, inputs: &[PathBuf]) -> anyhow::Result<()> {
        let holds = |input: &PathBuf| {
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
        self.temporary.is_some() && self.target == other.target
    }

    /// Fills the file through a buffer.
    pub fn write_with(
        &mut self,
        write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let mut out = BufWriter::new(&self.file);
        write(&mut out).and_then(|()| out.flush()).with_context(|| cannot_write(&self.path))
    }

    /// Gives the file its name. `inputs` may have grown since it was created.
    pub fn commit(self, inputs: &[PathBuf]) -> anyhow::Result<()> {
        self.spare(inputs)?;
        let Some(temporary) = self.temporary else {
            return Ok(());
        };
        temporary
            .persist(&self.target)
            .map_err(io::Error::from)
            .with_context(|| cannot_write(&self.path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn remove_unfinished() {
    // The lock is held to the end, so that no new file is started.
    let unfinished = UNFINISHED.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    unfinished.iter().for_each(|path| drop(fs::remove_file(path)));
    std::process::exit(130);
}
