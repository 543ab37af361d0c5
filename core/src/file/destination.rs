//! Where an output's name leads.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// What the shell's `>` would write to.
#[derive(Debug)]
#[non_exhaustive]
pub enum Destination {
    /// A regular file or a folder, or a name that is free. Its last part is no link, so it can be
    /// replaced by renaming.
    Path(PathBuf),
    /// A device, a pipe, or a descriptor such as `/dev/stdout`, open for writing. What it holds
    /// already is not this process's to replace.
    Stream(File),
}

impl Destination {
    /// Follows links, also to a file that does not exist yet. It changes nothing.
    pub fn of(path: &Path) -> io::Result<Self> {
        let mut path = path.to_owned();
        for _ in 0..=MAX_LINKS {
            #[cfg(target_os = "linux")]
            if let Some(file) = descriptor(&path) {
                return file.map(Self::Stream);
            }
            match fs::symlink_metadata(&path) {
                Ok(it) if it.is_symlink() => path = folder_of(&path).join(fs::read_link(&path)?),
                Ok(it) if !it.is_file() && !it.is_dir() => {
                    return File::options().write(true).open(path).map(Self::Stream);
                }
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => return std::path::absolute(path).map(Self::Path),
            }
        }
        Err(io::Error::other("its links go round in a loop"))
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The open file that `path` stands for, if it is in `/proc/PID/fd`. Such a link's text is only
/// the name that the file once had.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn descriptor(path: &Path) -> Option<io::Result<File>> {
    let number: i32 = path.file_name()?.to_str()?.parse().ok()?;
    let folder = folder_of(path).canonicalize().ok()?;
    if !(folder.starts_with("/proc") && folder.ends_with("fd")) {
        return None;
    }
    if !folder.starts_with(Path::new("/proc/self").canonicalize().ok()?) {
        return Some(File::options().append(true).open(path));
    }
    // SAFETY: this only asks for flags, and fails if there is no such descriptor.
    let flags = unsafe { libc::fcntl(number, libc::F_GETFD) };
    // All that this process opens itself is closed on exec, and what it inherited is not.
    if flags < 0 || flags & libc::FD_CLOEXEC != 0 {
        return Some(Err(io::Error::from_raw_os_error(libc::EBADF)));
    }
    // SAFETY: it is open, and nothing closes an inherited descriptor.
    let inherited = unsafe { std::os::fd::BorrowedFd::borrow_raw(number) };
    // A copy shares the position, so what the shell writes next comes after the output.
    Some(inherited.try_clone_to_owned().map(File::from))
}
