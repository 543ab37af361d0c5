//! Adds binaries to a build-id cache, in the layout that perf reads and writes.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use super::BuildId;
use super::places::{Kind, cache_link};
use crate::file::{Bytes, Folder};

/// Keeps a copy of the ELF file `bytes`, recorded as `path`, in `cache` (usually `~/.debug`).
/// Returns its build id; a file without one cannot be cached.
pub fn add(cache: &Path, path: &str, bytes: &[u8]) -> io::Result<Option<BuildId>> {
    let Some(id) = BuildId::of(bytes) else {
        return Ok(None);
    };
    let name = Kind::of(path).cache_name();
    let link = cache.join(cache_link(&id.to_string()));
    let holds = |path: &Path| Bytes::open(path).is_ok_and(|it| BuildId::of(&it) == Some(id));
    if holds(&link.join(name)) || holds(&link) {
        return Ok(Some(id));
    }

    // perf may have made the entry already, with other files in it.
    if link.is_dir() {
        return write(&link, name, bytes).map(|()| Some(id));
    }
    let entry = Folder::new("").locate(format!("{path}/{id}"))?;
    fs::create_dir_all(cache.join(&entry))?;
    write(&cache.join(&entry), name, bytes)?;

    let links = link.parent().unwrap_or(cache);
    fs::create_dir_all(links)?;
    let target = Path::new("../..").join(entry);
    let staged = tempfile::Builder::new().make_in(links, |staged| symlink(&target, staged))?;
    staged.persist(&link)?;
    Ok(Some(id))
}

/// The file appears only once it is whole, so that two recorders can add it at once.
fn write(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    let mut staged = tempfile::Builder::new()
        .permissions(fs::Permissions::from_mode(0o644))
        .tempfile_in(folder)?;
    staged.write_all(bytes)?;
    staged.persist(folder.join(name))?;
    Ok(())
}
