//! A folder on disk or inside a tar file.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::Bytes;

/// A directory, on disk or inside an archive. No name given to it leads outside it.
#[derive(Clone, Debug)]
pub struct Folder {
    path: PathBuf,
    /// An archive's files, each under the archive's own path joined with its name.
    members: Option<Arc<BTreeMap<PathBuf, Bytes>>>,
}

impl Folder {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), members: None }
    }

    /// The files of the tar archive `bytes`, in place. `path` names the archive in messages.
    /// Symbolic links, and members whose names lead outside it, are left out.
    pub fn from_tar(path: impl Into<PathBuf>, bytes: &Bytes) -> io::Result<Self> {
        let mut folder = Self::new(path);
        let mut members = BTreeMap::new();
        for entry in tar::Archive::new(io::Cursor::new(&**bytes)).entries_with_seek()? {
            let entry = entry?;
            let name = entry.path()?;
            let content = bytes
                .get_slice(entry.raw_file_position(), entry.size())
                .ok_or_else(|| io::Error::other(format!("it is cut short in {name:?}")))?;
            let content = match entry.header().entry_type() {
                tar::EntryType::Regular => Some(content),
                // tar stores a file with several names once.
                tar::EntryType::Link => (entry.link_name()?)
                    .and_then(|first| members.get(&folder.locate(first).ok()?).cloned()),
                _ => None,
            };
            members.extend(folder.locate(name).ok().zip(content));
        }
        folder.members = Some(Arc::new(members));
        Ok(folder)
    }

    /// Where the folder is, for messages.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder `name` inside this one, whether or not it exists. `name` is the program's own.
    pub fn join(&self, name: &str) -> Self {
        Self { path: self.path.join(name), members: self.members.clone() }
    }

    /// The path of `name`, in which a leading `/` stands for this folder.
    pub fn locate(&self, name: impl AsRef<Path>) -> io::Result<PathBuf> {
        let mut inside = PathBuf::new();
        for component in name.as_ref().components() {
            match component {
                Component::Normal(part) => inside.push(part),
                Component::ParentDir if inside.pop() => {}
                Component::CurDir | Component::RootDir => {}
                _ => return Err(io::Error::other("the name leads outside its folder")),
            }
        }
        Ok(self.path.join(inside))
    }

    /// Maps the regular file `name`.
    pub fn open(&self, name: impl AsRef<Path>) -> io::Result<Bytes> {
        let path = self.locate(name)?;
        match &self.members {
            Some(members) => members.get(&path).cloned().ok_or(io::ErrorKind::NotFound.into()),
            None => Bytes::open(path),
        }
    }

    /// Whether there is a file called `name`.
    pub fn has(&self, name: &str) -> bool {
        self.locate(name).is_ok_and(|path| match &self.members {
            Some(members) => members.contains_key(&path),
            None => path.exists(),
        })
    }

    /// The one folder inside, if there is nothing else. An archive may have notes beside it.
    pub fn only_folder(&self) -> io::Result<Option<Self>> {
        let mut names = self.names()?;
        if self.members.is_some() {
            names.retain(|name| !self.has(name));
        }
        let only = names.pop().filter(|_| names.is_empty()).map(|name| self.join(&name));
        Ok(only.filter(|it| it.members.is_some() || it.path.is_dir()))
    }

    /// The names of the files and folders directly inside, sorted, but for what desktops add.
    pub fn names(&self) -> io::Result<Vec<String>> {
        let mut names: Vec<String> = match &self.members {
            Some(members) => members
                .range(self.path.clone()..)
                .map_while(|(path, _)| path.strip_prefix(&self.path).ok())
                .filter_map(|inside| inside.iter().next())
                .map(|name| name.to_string_lossy().into_owned())
                .collect(),
            None => fs::read_dir(&self.path)
                .inspect_err(|error| super::note_failure(&self.path, error))?
                .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
                .collect::<io::Result<_>>()?,
        };
        let litter = [".DS_Store", "__MACOSX", "Thumbs.db", "desktop.ini"];
        names.retain(|name| !name.starts_with("._") && !litter.contains(&name.as_str()));
        names.sort();
        names.dedup();
        Ok(names)
    }
}
