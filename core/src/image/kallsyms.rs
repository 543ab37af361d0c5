//! `/proc/kallsyms`, or a copy of it.

use std::path::Path;
use std::{fs, io};

use super::Name;
use super::symbols::{SymbolEntry, Symbols};
use crate::file::Bytes;

/// `ADDRESS TYPE NAME [MODULE]`.
pub struct KallsymsLine<'a> {
    pub address: u64,
    kind: &'a str,
    pub name: &'a str,
    pub module: Option<&'a str>,
}

impl<'a> KallsymsLine<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut words = line.split_ascii_whitespace();
        // An unprivileged reader is shown every address as zero.
        let address = u64::from_str_radix(words.next()?, 16).ok().filter(|&it| it != 0)?;
        let (kind, name) = (words.next()?, words.next()?);
        Some(Self {
            address,
            kind,
            name,
            module: words.next().map(|it| it.trim_matches(['[', ']'])),
        })
    }

    /// If it names code. There are no sizes, so each runs up to the next.
    pub fn entry(&self) -> Option<SymbolEntry> {
        let code = matches!(self.kind, "t" | "T" | "w" | "W") && !self.name.starts_with('$');
        code.then(|| SymbolEntry {
            range: self.address..u64::MAX,
            sized: false,
            global: matches!(self.kind, "T" | "W"),
            name: Name::new(self.name),
        })
    }
}

/// The kernel's own file claims to be empty, and cannot be mapped.
pub(super) fn open(path: &Path) -> io::Result<Bytes> {
    let mapped = Bytes::open(path)?;
    if mapped.is_empty() { fs::read(path).map(Bytes::from) } else { Ok(mapped) }
}

pub fn lines(kallsyms: &str) -> impl Iterator<Item = KallsymsLine<'_>> {
    kallsyms.lines().filter_map(KallsymsLine::parse)
}

pub(super) fn symbols(kallsyms: &[u8]) -> Symbols {
    Symbols::new(lines(&String::from_utf8_lossy(kallsyms)).filter_map(|it| it.entry()).collect())
}

/// The address of one of the kernel's own symbols, without the cost of reading them all.
pub fn address_of(kallsyms: &[u8], name: &str) -> Option<u64> {
    let mut rest = kallsyms;
    loop {
        let at = memchr::memmem::find(rest, name.as_bytes())?;
        let start = memchr::memrchr(b'\n', &rest[..at]).map_or(0, |newline| newline + 1);
        let end = memchr::memchr(b'\n', &rest[at..]).map_or(rest.len(), |newline| at + newline);
        let line = str::from_utf8(&rest[start..end]).ok().and_then(KallsymsLine::parse);
        if let Some(line) = line.filter(|it| it.name == name && it.module.is_none()) {
            return Some(line.address);
        }
        rest = rest.get(end + 1..)?;
    }
}
