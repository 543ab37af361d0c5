//! Adds binaries to a build-id cache, in the layout that perf reads and writes.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use super::BuildId;
use super::path::{PathKind, cache_link};
use crate::file::Folder;

/// Keeps a copy of the ELF file `bytes`, recorded as `path`, in `cache` (usually `~/.debug`).
/// Returns its build id; a file without one cannot be cached.
#[cfg(feature = "internals")]
pub fn add(cache: &Path, path: &str, bytes: &[u8]) -> io::Result<Option<BuildId>> {
    let Some(id) = BuildId::of(bytes) else {
        return Ok(None);
    };
    add_with(cache, path, id, |copy| io::Write::write_all(copy, bytes)).map(|()| Some(id))
}

/// Unless `cache` has `id`, adds the file that `fill` writes, recorded as `path`.
pub fn add_with(
    cache: &Path,
    path: &str,
    id: BuildId,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let name = PathKind::of(path).cache_name();
    let link = cache.join(cache_link(&id.to_string()));
    // perf's entries are hard links to the programs themselves, which may be rewritten at any time.
    let holds = |path: &Path| {
        path.is_file() && File::open(path).is_ok_and(|it| BuildId::of_file(&it) == Some(id))
    };
    if holds(&link.join(name)) || holds(&link) {
        return Ok(());
    }

    // perf may have made the entry already, with other files in it.
    if link.is_dir() {
        return write(&link, name, fill);
    }
    let entry = Folder::new("").locate(format!("{path}/{id}"))?;
    fs::create_dir_all(cache.join(&entry))?;
    write(&cache.join(&entry), name, fill)?;

    let links = link.parent().unwrap_or(cache);
    fs::create_dir_all(links)?;
    let target = Path::new("../..").join(entry);
    let staged = tempfile::Builder::new().make_in(links, |staged| symlink(&target, staged))?;
    staged.persist(&link)?;
    Ok(())
}

/// The file appears only once it is whole, so that two recorders can add it at once.
fn write(
    folder: &Path,
    name: &str,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let mut staged = tempfile::Builder::new()
        .permissions(fs::Permissions::from_mode(0o644))
        .tempfile_in(folder)?;
    fill(staged.as_file_mut())?;
    staged.persist(folder.join(name))?;
    Ok(())
}
