//! Puts the output in place, and an earlier one aside.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, IsTerminal, Seek};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::file::Destination;

const DATA: &str = "data";
const KCORE_DIR: &str = "kcore_dir";

/// A new output. Unless it is [kept](Self::keep), dropping it puts everything back as it was.
#[derive(Default)]
pub struct OutputFile {
    path: PathBuf,
    created: bool,
    /// Whether an earlier output became `.old`.
    rotated: bool,
    /// Holds the `.old` that that one replaced.
    aside: Option<TempDir>,
    spool: Option<Spool>,
}

/// A nameless file that stands in for a stream, since the header is written last.
pub struct Spool {
    file: File,
    stream: File,
}

impl Spool {
    pub fn deliver(mut self) -> io::Result<()> {
        self.file.rewind()?;
        io::copy(&mut self.file, &mut self.stream).map(drop)
    }
}

fn refuse<T>(problem: &str) -> io::Result<T> {
    Err(io::Error::other(problem))
}

impl OutputFile {
    /// Makes a file, or for `with_kcore` a directory, and gives the file to write records to.
    /// None of `inputs` is replaced.
    pub fn create(path: &Path, with_kcore: bool, inputs: &[PathBuf]) -> io::Result<(Self, File)> {
        let identity = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
        let is_input = |path: &Path| {
            identity(path).is_some_and(|it| inputs.iter().any(|input| identity(input) == Some(it)))
        };
        if path == Path::new("-") {
            return refuse(
                "a recording needs a file, not a pipe; /dev/stdout gets it once it has ended",
            );
        } else if is_input(path) {
            return refuse("it is an input of this recording");
        }
        match Destination::of(path)? {
            Destination::Stream(_) if with_kcore => refuse("--kcore makes a directory"),
            Destination::Stream(stream) => Self::for_stream(stream),
            Destination::Path(path) if path.exists() && is_input(&old_name(&path)) => {
                refuse("it exists, and its `.old` name is an input of this recording")
            }
            // Without a last slash, the `.old` name is beside a directory and not in it.
            Destination::Path(path) if path.is_dir() => Self::at(path.canonicalize()?, with_kcore),
            Destination::Path(path) => Self::at(path, with_kcore),
        }
    }

    fn for_stream(stream: File) -> io::Result<(Self, File)> {
        let mut output = Self::default();
        if stream.is_terminal() {
            return refuse("it is a terminal, and a recording is not text");
        } else if stream.metadata()?.file_type().is_char_device() {
            return Ok((output, stream));
        }
        let file = tempfile::tempfile().map_err(|error| {
            io::Error::other(format!("it needs a temporary file (TMPDIR says where): {error}"))
        })?;
        output.spool = Some(Spool { file: file.try_clone()?, stream });
        Ok((output, file))
    }

    fn at(path: PathBuf, with_kcore: bool) -> io::Result<(Self, File)> {
        let mut output = Self::default();
        output.path = path;
        let (path, old) = (&output.path, old_name(&output.path));
        match fs::metadata(path) {
            Ok(_) if !is_recording(path) => {
                return refuse("it exists, and is neither a file nor the directory of a recording");
            }
            // An empty file is no reason to lose the recording before it.
            Ok(it) if it.is_file() && it.len() == 0 => match fs::remove_file(path) {
                // It is mounted there, as into a container, or its folder is another user's.
                Err(_) if !with_kcore => {
                    let file = File::options().write(true).open(path)?;
                    file.set_permissions(Permissions::from_mode(0o600))?;
                    return Ok((output, file));
                }
                removed => removed?,
            },
            Ok(_) => {
                if old.exists() && !is_recording(&old) {
                    return refuse("it exists, and its `.old` name is taken by something else");
                } else if old.exists() {
                    let aside = TempDir::new_in(path.parent().unwrap_or(path))?;
                    fs::rename(&old, aside.path().join(DATA))?;
                    output.aside = Some(aside);
                }
                fs::rename(path, old)?;
                output.rotated = true;
            }
            Err(_) => {}
        }
        let file = if with_kcore {
            DirBuilder::new().mode(0o700).create(path)?;
            output.created = true;
            create_private(&path.join(DATA))?
        } else {
            create_private(path)?
        };
        output.created = true;
        Ok((output, file))
    }

    /// Where the copy of the kernel belongs.
    pub fn kcore_dir(&self) -> PathBuf {
        self.path.join(KCORE_DIR)
    }

    /// Gives what is still to be delivered when the recording has ended.
    pub fn keep(mut self) -> Option<Spool> {
        (self.created, self.rotated, self.aside) = (false, false, None);
        self.spool.take()
    }
}

impl Drop for OutputFile {
    fn drop(&mut self) {
        // The error that led here is the one to report.
        let (path, old) = (&self.path, old_name(&self.path));
        if self.created {
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
        }
        if self.rotated && fs::rename(&old, path).is_err() {
            return;
        }
        if let Some(aside) = &self.aside {
            let _ = fs::rename(aside.path().join(DATA), old);
        }
    }
}

/// Trace shows what a program did with its secrets, so only the owner may read it.
pub fn create_private(path: &Path) -> io::Result<File> {
    (File::options().read(true).write(true).create_new(true).mode(0o600)).open(path)
}

fn old_name(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(".old");
    name.into()
}

/// A file, or a directory that holds a recording and nothing else.
fn is_recording(path: &Path) -> bool {
    let belongs = |entry: io::Result<fs::DirEntry>| {
        entry.is_ok_and(|entry| {
            let name = entry.file_name();
            let name = name.to_string_lossy();
            let numbered = name.strip_prefix("data.").is_some_and(|n| n.parse::<u32>().is_ok());
            name == DATA || name == KCORE_DIR || numbered
        })
    };
    path.is_file()
        || path.join(DATA).is_file() && fs::read_dir(path).is_ok_and(|mut it| it.all(belongs))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn contents(folder: &Path) -> Vec<(String, String)> {
        let entries = fs::read_dir(folder).unwrap().map(|entry| {
            let (name, path) = entry.map(|it| (it.file_name(), it.path())).unwrap();
            let text = fs::read_to_string(&path).or(fs::read_to_string(path.join(DATA)));
            (name.into_string().unwrap(), text.unwrap_or_default())
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort();
        entries
    }

    #[test]
    fn the_earlier_output_becomes_old_only_if_the_new_one_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("p");
        let mut previous = None;
        for (n, with_kcore) in [false, true, false, true, true, false].into_iter().enumerate() {
            let before = contents(folder.path());
            drop(OutputFile::create(&path, with_kcore, &[]).unwrap());
            assert_eq!(contents(folder.path()), before);

            let (output, mut file) = OutputFile::create(&path, with_kcore, &[]).unwrap();
            write!(file, "{n}").unwrap();
            output.keep();
            let mut expected = vec![("p".to_owned(), n.to_string())];
            expected.extend(previous.replace(n).map(|n| ("p.old".into(), n.to_string())));
            assert_eq!(contents(folder.path()), expected);
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
        }
    }

    #[test]
    fn a_directory_of_other_things_is_left_alone() {
        for taken in ["p", "p.old"] {
            let folder = tempfile::tempdir().unwrap();
            fs::create_dir(folder.path().join(taken)).unwrap();
            for name in [DATA, "thesis"] {
                fs::write(folder.path().join(taken).join(name), "text").unwrap();
            }
            let _ = fs::write(folder.path().join("p"), "earlier");
            let before = contents(folder.path());
            assert!(OutputFile::create(&folder.path().join("p"), false, &[]).is_err());
            assert_eq!(contents(folder.path()), before);
        }
    }
}
