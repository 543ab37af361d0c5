//! Address filters: from perf's syntax, with its symbols, to the kernel's, with offsets.

mod running;
mod syntax;

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub use self::running::for_process;
use self::syntax::{Clause, Operand, parse};
use crate::record::system::kernel;
use crate::record::system::symbols::{FunctionTable, locate};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Filter,
    Start,
    /// With a size, it is `tracestop`.
    Stop,
}

/// A filter as the kernel takes it.
#[derive(Clone, Debug)]
pub struct Filter {
    pub action: Action,
    /// An offset in `file`, or else an address.
    pub start: u64,
    pub size: Option<u64>,
    pub file: Option<Rc<FilterFile>>,
}

/// A file, under a name that the kernel's parser takes.
#[derive(Debug)]
pub struct FilterFile {
    name: String,
    /// Its name in records of its mappings, if a filter can hold that.
    mapped_name: Option<String>,
    /// Its device and inode.
    identity: (u64, u64),
    /// Kept open if it has to be named by its descriptor.
    _open: Option<File>,
}

impl FilterFile {
    pub fn path(&self) -> &Path {
        Path::new(&self.name)
    }

    fn new((mapped, path): &(PathBuf, PathBuf)) -> Result<Rc<Self>, String> {
        let word = |path: &Path| {
            path.to_str().filter(|name| !name.contains([' ', ',', '\n'])).map(String::from)
        };
        let identity = identity(path).ok_or_else(|| format!("{} has gone", mapped.display()))?;
        let (name, _open) = match word(path) {
            Some(name) => (name, None),
            None => {
                let file = File::open(path).map_err(|error| error.to_string())?;
                (format!("/proc/self/fd/{}", file.as_raw_fd()), Some(file))
            }
        };
        Ok(Rc::new(Self { name, mapped_name: word(mapped), identity, _open }))
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|it| (it.dev(), it.ino()))
}

/// As SET_FILTER takes them.
pub fn for_kernel(filters: &[Filter]) -> String {
    spell(filters, |file| &file.name)
}

/// As the file keeps them. A decoder finds each range by the name of a mapping.
pub fn for_decoder(filters: &[Filter]) -> String {
    spell(filters, |file| file.mapped_name.as_ref().unwrap_or(&file.name))
}

fn spell(filters: &[Filter], name: fn(&FilterFile) -> &String) -> String {
    let one = |filter: &Filter| {
        let action = match filter.action {
            Action::Filter => "filter",
            Action::Start => "start",
            Action::Stop => "stop",
        };
        let size = filter.size.map(|size| format!("/{size:#x}")).unwrap_or_default();
        let file = filter.file.as_ref().map(|file| format!("@{}", name(file))).unwrap_or_default();
        format!("{action} {:#x}{size}{file}", filter.start)
    };
    Vec::from_iter(filters.iter().map(one)).join(",")
}

/// The filters that `text` stands for. Files are looked for first among those of `processes`.
pub fn resolve(text: &str, processes: &[u32]) -> Result<Vec<Filter>, String> {
    let mut filters = Vec::new();
    for clause in parse(text)? {
        filters.extend(clause.resolve(processes)?);
    }
    Ok(filters)
}

impl Clause<'_> {
    fn resolve(&self, processes: &[u32]) -> Result<Vec<Filter>, String> {
        let located = (self.file.map(|name| locate(Path::new(name), processes))).transpose()?;
        let file = located.as_ref().map(FilterFile::new).transpose()?;
        let path = located.map(|(_, path)| path);
        let code = || path.as_deref().map_or_else(kernel::functions, FunctionTable::of_file);
        let function = |name, choice| match code()?.function(name, choice) {
            Ok(function) => Ok(function.range.clone()),
            Err(problem) if path.is_none() => {
                Err(format!("in the kernel, {problem}. For a program's function, add `@ FILE`"))
            }
            Err(problem) => Err(problem),
        };
        let (action, needs_size) = match self.action {
            "filter" => (Action::Filter, true),
            "start" => (Action::Start, false),
            action => (Action::Stop, action == "tracestop"),
        };
        let filter = |start, size| Filter { action, start, size, file: file.clone() };

        let (start, own_size) = match (self.start, self.size) {
            (Operand::All, None) if needs_size => {
                let segments = code()?.segments.into_iter();
                let filters: Vec<_> =
                    (segments.map(|it| filter(it.start, Some(it.end - it.start)))).collect();
                return match filters.is_empty() {
                    true => Err("the file has no executable segment".into()),
                    false => Ok(filters),
                };
            }
            (Operand::All, _) | (_, Some(Operand::All)) => {
                return Err("`*` goes with `filter` or `tracestop`, and takes no size".into());
            }
            (Operand::Number(start), _) => (start, 0),
            (Operand::Symbol(name, choice), _) => {
                let range = function(name, choice)?;
                (range.start, range.end - range.start)
            }
        };
        let size = match self.size {
            Some(Operand::Number(size)) => Some(size),
            Some(Operand::Symbol(name, choice)) => {
                let size = function(name, choice)?.end.checked_sub(start);
                Some(size.ok_or_else(|| format!("`{name}` comes before the start of the range"))?)
            }
            _ => needs_size.then_some(own_size),
        };
        match size {
            Some(0) => Err("the range has no size: give one, as in `filter START / SIZE`".into()),
            Some(size) if start.checked_add(size).is_none() => Err("the range is too large".into()),
            _ => Ok(vec![filter(start, size)]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::system::symbols::SymbolChoice;

    fn resolved(text: &str) -> Result<String, String> {
        Ok(for_kernel(&resolve(text, &[])?))
    }

    #[test]
    fn numbers_pass_through_in_any_spacing() {
        let expected = "filter 0x1000/0x20,stop 0x2000/0x8,start 0x30";
        for text in [
            "filter 0x1000/32,tracestop 0x2000/8,start 48",
            " filter 4096 / 0x20  tracestop 0X2000 /8 , start 0x30 ",
        ] {
            assert_eq!(resolved(text).unwrap(), expected);
        }
    }

    #[test]
    fn symbols_take_a_choice_and_a_file() {
        let clause = Clause {
            action: "filter",
            start: Operand::Symbol("a::b", SymbolChoice::Nth(2)),
            size: Some(Operand::Symbol("c", SymbolChoice::Global)),
            file: Some("/x/y@z"),
        };
        assert_eq!(parse("filter a::b #2 / c#g @ /x/y@z").unwrap(), [clause]);
        let whole = parse("filter * @ /x/y").unwrap();
        for text in ["/x/y", "filter /x/y", "filter@/x/y"] {
            assert_eq!(parse(text).unwrap(), whole, "{text}");
        }
    }

    #[test]
    fn a_function_is_found_by_its_demangled_name() {
        let own = std::env::current_exe().unwrap();
        let offset = |name| {
            let text = format!("filter {}::{name} @ {}", module_path!(), own.display());
            resolve(&text, &[]).unwrap()[0].start
        };
        let distance =
            (resolved as *const ()).addr().wrapping_sub((mistakes_are_named as *const ()).addr());
        assert_eq!(offset("resolved").wrapping_sub(offset("mistakes_are_named")), distance as u64);
    }

    #[test]
    fn mistakes_are_named() {
        for (text, problem) in [
            ("", "write `filter"),
            ("filtre main @ /bin/sh", "write `filter"),
            ("filter", "is missing"),
            ("filter 0x10", "no size"),
            ("filter 0xzz/1", "not a number"),
            ("filter 0xffffffffffffffff/2", "too large"),
            ("filter 1/2 bogus", "not an action"),
            ("filter f #00 @ /bin/sh", "neither a number"),
            ("start * @ /bin/sh", "goes with"),
            ("filter no_such_function @ /bin/sh", "no function"),
            ("/no/such/file", "no file"),
            ("/etc/passwd", "not an ELF file"),
        ] {
            let message = resolved(text).unwrap_err();
            assert!(message.contains(problem), "{text}: {message}");
        }
    }
}
