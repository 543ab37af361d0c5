//! Finds the files and functions that filters and triggers name.

use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use object::{Architecture, Object, ObjectSegment, ObjectSymbol, SegmentFlags, SymbolKind, elf};

use super::procfs::{Maps, paths_to};
use crate::file::Bytes;
use crate::image::BuildId;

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

pub struct Function {
    pub name: String,
    /// File offsets; for the kernel, addresses.
    pub range: Range<u64>,
    pub global: bool,
}

impl Function {
    /// Whether it has this name, mangled or not. C++ parameters and Rust hashes are left out.
    fn is_called(&self, name: &str) -> bool {
        let demangled = || match rustc_demangle::try_demangle(&self.name) {
            Ok(rust) => Some(format!("{rust:#}")),
            Err(_) => {
                let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
                cpp_demangle::Symbol::new(&self.name).ok()?.demangle(&options).ok()
            }
        };
        // Mangling keeps identifiers whole, which spares demangling nearly every symbol.
        let last = name.rsplit("::").next().unwrap_or(name);
        self.name == name
            || self.name.starts_with(['_'])
                && self.name.contains(last)
                && demangled().is_some_and(|demangled| demangled == name)
    }
}

/// Which of several functions with one name is meant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Choice {
    #[default]
    Only,
    Global,
    /// Counted from 1, in the order of their addresses.
    Nth(usize),
}

/// The code of an ELF file, or of the kernel.
pub struct Code {
    /// In the order of their addresses.
    pub functions: Vec<Function>,
    pub segments: Vec<Range<u64>>,
    pub build_id: Option<BuildId>,
}

impl Code {
    pub fn of_file(path: &Path) -> Result<Self, String> {
        let bytes = Bytes::open(path).map_err(|error| format!("{}: {error}", path.display()))?;
        let file = object::File::parse(&*bytes)
            .map_err(|_| format!("{} is not an ELF file", path.display()))?;
        let is_code =
            |flags| matches!(flags, SegmentFlags::Elf { p_flags } if p_flags & elf::PF_X != 0);
        let segments: Vec<(u64, Range<u64>)> = (file.segments())
            .filter(|segment| is_code(segment.flags()))
            .filter_map(|segment| {
                let (offset, size) = segment.file_range();
                Some((segment.address(), offset..offset.checked_add(size)?))
            })
            .filter(|(_, offsets)| !offsets.is_empty())
            .collect();
        let thumb_bit = u64::from(file.architecture() == Architecture::Arm);
        let function = |symbol: object::Symbol| {
            let start = segments.iter().find_map(|(address, offsets)| {
                let within = (symbol.address() & !thumb_bit).checked_sub(*address)?;
                Some(offsets.start.checked_add(within)?).filter(|start| offsets.contains(start))
            })?;
            Some(Function {
                name: symbol.name().ok()?.to_owned(),
                range: start..start.checked_add(symbol.size())?,
                global: symbol.is_global(),
            })
        };
        let mut functions: Vec<Function> = (file.symbols().chain(file.dynamic_symbols()))
            .filter(|symbol| symbol.is_definition() && symbol.kind() != SymbolKind::Data)
            .filter_map(function)
            .collect();
        functions.sort_by_key(|function| function.range.start);
        Ok(Self {
            functions,
            segments: segments.into_iter().map(|(_, offsets)| offsets).collect(),
            build_id: BuildId::of(&bytes),
        })
    }

    /// Every function of this name, one for each address.
    pub fn all_called(&self, name: &str) -> Vec<&Function> {
        let mut found: Vec<&Function> =
            (self.functions.iter().filter(|it| it.is_called(name))).collect();
        found.dedup_by_key(|function| function.range.start);
        found
    }

    pub fn function(&self, name: &str, choice: Choice) -> Result<&Function, String> {
        let mut found = self.all_called(name);
        let count = found.len();
        match choice {
            Choice::Only => {}
            Choice::Global => found.retain(|function| function.global),
            Choice::Nth(n) => found = found.into_iter().skip(n - 1).take(1).collect(),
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
        let likeness = |function: &Function| strsim::jaro_winkler(name, &function.name);
        let nearest = (self.functions.iter().map(|it| (likeness(it), &it.name)))
            .filter(|(likeness, _)| *likeness > 0.9)
            .max_by(|a, b| a.0.total_cmp(&b.0));
        match nearest {
            Some((_, nearest)) => {
                let nearest = crate::file::printable(nearest);
                format!("there is no function `{name}` (did you mean `{nearest}`?)")
            }
            None => {
                format!("there is no function `{name}`; it may be inlined, or the file stripped")
            }
        }
    }
}
