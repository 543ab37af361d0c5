//! The owners and modes of output files.

use std::fs::File;
#[cfg(unix)]
use std::fs::Permissions;
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

/// Who may read an output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Readers {
    /// It holds trace or code, which show what a program did with its secrets.
    Owner,
    /// Those who could read the file that it replaces, or else whom the umask allows.
    Usual,
}

#[cfg_attr(not(unix), allow(unused_variables))]
pub fn create(path: &Path, is_private: bool) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    options.mode(if is_private { 0o600 } else { 0o666 });
    options.read(true).write(true).create_new(true).open(path)
}

/// Some file systems have no modes, and another user's file keeps its own.
#[cfg_attr(not(unix), allow(unused_variables))]
pub fn make_private(file: &File) {
    #[cfg(unix)]
    let _ = file.set_permissions(Permissions::from_mode(0o600));
}

/// Gives `new` the owner and mode of `earlier`, and says whether it can then take its name.
#[cfg(unix)]
pub fn stand_in(new: &File, earlier: &File, readers: Readers) -> bool {
    let Some(earlier) = earlier.metadata().ok().filter(|it| it.nlink() == 1) else {
        return false;
    };
    let mode = Permissions::from_mode(earlier.mode() & 0o777);
    // Trace is not handed to whoever owns the name.
    readers == Readers::Owner
        || (new.set_permissions(mode))
            .and_then(|()| fchown(new, Some(earlier.uid()), Some(earlier.gid())))
            .is_ok()
}

#[cfg(not(unix))]
pub fn stand_in(_: &File, _: &File, _: Readers) -> bool {
    true
}
