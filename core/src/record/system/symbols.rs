//! Finds the files and functions that filters and triggers name.

use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::procfs::{Maps, paths_to};
use crate::image::{BuildId, Image, Name, SymbolEntry};

/// Each file that `processes` run code from: its name there, and a path that reaches it from here.
pub fn mapped_files(processes: &[u32]) -> Vec<(PathBuf, PathBuf)> {
    let mut files: Vec<(PathBuf, PathBuf)> = Vec::new();
    for maps in processes.iter().filter_map(|&pid| Maps::of(pid)) {
        for mmap in maps.code() {
            let name = Path::new(OsStr::from_bytes(mmap.path));
            let reached = paths_to(&mmap).find(|path| File::open(path).is_ok());
            if let Some(reached) = reached.filter(|_| files.iter().all(|(seen, _)| seen != name)) {
                files.push((name.to_owned(), reached));
            }
        }
    }
    files
}

/// The file that a user means by `name`: one that `processes` have mapped, a path, or a program.
/// It gives the name in records of its mappings, and a path that reaches it from here.
pub fn locate(name: &Path, processes: &[u32]) -> Result<(PathBuf, PathBuf), String> {
    let mut mapped = mapped_files(processes).into_iter();
    if let Some(found) = mapped.find(|(mapped, _)| mapped.ends_with(name)) {
        return Ok(found);
    }
    let found = Some(name.to_owned()).filter(|name| name.is_file());
    let found = found.or_else(|| program(name)).and_then(|path| fs::canonicalize(path).ok());
    let found = found.map(|path| (path.clone(), path));
    found.ok_or_else(|| format!("there is no file `{}`", name.display()))
}

/// The file that running `name` would run.
pub fn program(name: &Path) -> Option<PathBuf> {
    if name.as_os_str().as_bytes().contains(&b'/') {
        return Some(name.to_owned());
    }
    let folders = env::var_os("PATH")?;
    let mut candidates = env::split_paths(&folders).map(|folder| folder.join(name));
    candidates.find(|path| path.is_file())
}

/// Which of several functions with one name is meant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SymbolChoice {
    #[default]
    Only,
    Global,
    /// Counted from 1, in the order of their addresses.
    Nth(usize),
}

/// The functions of an ELF file by their file offsets, or of the kernel by their addresses.
pub struct FunctionTable {
    /// In order. One whose size is unknown has an empty range.
    pub functions: Vec<SymbolEntry>,
    pub segments: Vec<Range<u64>>,
    pub build_id: Option<BuildId>,
}

impl FunctionTable {
    pub fn of_file(path: &Path) -> Result<Self, String> {
        let image = Image::open(path).map_err(|error| error.to_string())?;
        let in_file = |entry: SymbolEntry| {
            let start = image.offset(entry.range.start)?;
            let size = if entry.sized { entry.range.end - entry.range.start } else { 0 };
            Some(SymbolEntry { range: start..start.checked_add(size)?, ..entry })
        };
        let mut functions: Vec<_> =
            image.symbol_entries().into_iter().filter_map(in_file).collect();
        functions.sort_by_cached_key(|function| function.range.start);
        Ok(Self { functions, segments: image.executable().into(), build_id: image.build_id() })
    }

    /// Every function of this name, one for each address.
    pub fn all_called(&self, name: &str) -> Vec<&SymbolEntry> {
        let mut found: Vec<_> = self.functions.iter().filter(|it| it.name.matches(name)).collect();
        found.dedup_by_key(|function| function.range.start);
        found
    }

    pub fn function(&self, name: &str, choice: SymbolChoice) -> Result<&SymbolEntry, String> {
        let mut found = self.all_called(name);
        let count = found.len();
        match choice {
            SymbolChoice::Only => {}
            SymbolChoice::Global => found.retain(|function| function.global),
            SymbolChoice::Nth(n) => found = found.into_iter().skip(n - 1).take(1).collect(),
        }
        match found[..] {
            [function] => Ok(function),
            _ if count == 0 => Err(self.lacks(name)),
            _ => Err(format!(
                "{count} functions are called `{name}`: choose one with `{name} #N`, N from 1 to \
                 {count} in the order of their addresses, or a global one with `{name} #g`"
            )),
        }
    }

    pub fn lacks(&self, name: &str) -> String {
        match Name::nearest(self.functions.iter().map(|it| &it.name), name) {
            Some(nearest) => format!("there is no function `{name}` (did you mean `{nearest}`?)"),
            None => {
                format!("there is no function `{name}`; it may be inlined, or the file stripped")
            }
        }
    }
}
