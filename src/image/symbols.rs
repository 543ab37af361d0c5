//! Function names by address.

use std::cmp::Reverse;
use std::io::Read;
use std::ops::Range;
use std::sync::OnceLock;

use lzma_rust2::XzReader;
use object::{Architecture, Object, ObjectSection, ObjectSymbol, SectionFlags, SymbolKind};

use super::plt;
use crate::file::printable;

/// A function, or a PLT stub, in its image's own addresses.
#[derive(Debug)]
pub struct Symbol {
    pub start: u64,
    /// Exclusive.
    pub end: u64,
    linkage_name: Box<str>,
    name: OnceLock<Box<str>>,
}

impl Symbol {
    /// Demangled, and safe to print. A PLT stub's ends in `@plt`.
    pub fn name(&self) -> &str {
        self.name.get_or_init(|| {
            let (name, suffix) = match self.linkage_name.strip_suffix("@plt") {
                Some(name) => (name, "@plt"),
                None => (&*self.linkage_name, ""),
            };
            (printable(demangle(name).as_deref().unwrap_or(name)) + suffix).into()
        })
    }
}

fn demangle(name: &str) -> Option<String> {
    if !name.starts_with("_R") && !name.starts_with("_Z") {
        return None;
    }
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return Some(format!("{rust:#}"));
    }
    let options = cpp_demangle::DemangleOptions::new().no_return_type();
    let mut text = Bounded(String::new());
    let symbol = cpp_demangle::Symbol::new(name).ok()?;
    symbol.structured_demangle(&mut text, &options).ok()?;
    Some(text.0)
}

/// Back-references let a short mangled name stand for an exponentially long one.
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        (self.0.len() < 1 << 16).then_some(()).ok_or(std::fmt::Error)
    }
}

/// A name for some code, before overlaps are settled.
pub(super) struct Label {
    /// For a label without a size, this is as far as it can reach.
    pub range: Range<u64>,
    pub sized: bool,
    pub global: bool,
    pub name: Box<str>,
}

impl Label {
    pub fn sized(range: Range<u64>, name: impl Into<Box<str>>) -> Self {
        Self { range, sized: true, global: true, name: name.into() }
    }

    /// `symbol`, if it names code. `bias` is added to its address.
    pub fn of(file: &object::File, symbol: &object::Symbol, bias: u64) -> Option<Self> {
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let name = String::from_utf8_lossy(symbol.name_bytes().ok()?);
        // `$x` and its kin only mark what kind of bytes follow.
        let marker = name.is_empty() || name.starts_with('$') || name.starts_with(".L");
        let kinds = [SymbolKind::Text, SymbolKind::Label, SymbolKind::Unknown];
        if marker || !kinds.contains(&symbol.kind()) || !is_code(&section) {
            return None;
        }
        // Bit 0 marks a T32 function.
        let thumb = u64::from(file.architecture() == Architecture::Arm);
        let start = symbol.address() & !thumb;
        let end = match symbol.size() {
            0 => section.address().saturating_add(section.size()),
            size => start.saturating_add(size),
        };
        let unversioned = name.split('@').next().unwrap_or_default();
        Some(Self {
            range: start.saturating_add(bias)..end.saturating_add(bias),
            sized: symbol.size() != 0,
            global: symbol.is_global(),
            name: unversioned.into(),
        })
    }
}

pub(super) fn is_code(section: &object::Section) -> bool {
    let wanted = u64::from(object::elf::SHF_EXECINSTR | object::elf::SHF_ALLOC);
    matches!(section.flags(), SectionFlags::Elf { sh_flags } if sh_flags & wanted == wanted)
}

/// Sorted, and without overlaps.
#[derive(Default)]
pub(super) struct Symbols(Vec<Symbol>);

impl Symbols {
    pub fn new(mut labels: Vec<Label>) -> Self {
        // Of aliases, the one that a programmer would write comes first: `read`, not `__libc_read`.
        labels.retain(|it| !it.range.is_empty());
        labels.sort_by_key(|it| {
            let underscores = it.name.bytes().take_while(|&byte| byte == b'_').count();
            (it.range.start, Reverse(it.sized), underscores, Reverse(it.global), it.name.len())
        });
        labels.dedup_by_key(|it| it.range.start);

        let mut symbols: Vec<Symbol> = Vec::with_capacity(labels.len());
        let mut function_end = 0;
        for Label { range, sized, name, .. } in labels {
            if range.start < function_end && (!sized || range.end <= function_end) {
                continue;
            }
            if sized {
                function_end = range.end;
            }
            if let Some(last) = symbols.last_mut() {
                last.end = last.end.min(range.start);
            }
            symbols.push(Symbol {
                start: range.start,
                end: range.end,
                linkage_name: name,
                name: OnceLock::new(),
            });
        }
        Self(symbols)
    }

    /// The symbols of an ELF file and of its separate debug file, or else of the one inside it.
    pub fn of_elf(code: &[u8], debug: Option<&[u8]>) -> Self {
        let inside = debug.is_none().then(|| mini_debug_file(code)).flatten();
        let (debug, mut labels) = (debug.or(inside.as_deref()), Vec::new());
        for file in [Some(code), debug].into_iter().flatten().flat_map(object::File::parse) {
            let symbols = file.symbols().chain(file.dynamic_symbols());
            labels.extend(symbols.filter_map(|symbol| Label::of(&file, &symbol, 0)));
        }
        let stubs = plt::stubs(code, &labels);
        labels.extend(stubs);
        Self::new(labels)
    }

    pub fn at(&self, address: u64) -> Option<&Symbol> {
        let after = self.0.partition_point(|it| it.start <= address);
        self.0[..after].last().filter(|it| address < it.end)
    }
}

/// The ELF file in `.gnu_debugdata`, which on Android and Fedora names the functions that a stripped
/// binary does not export.
fn mini_debug_file(elf: &[u8]) -> Option<Vec<u8>> {
    const MAX_SIZE: u32 = 256 << 20;
    let packed = object::File::parse(elf).ok()?.section_by_name(".gnu_debugdata")?.data().ok()?;
    let (reader, mut file) = (XzReader::new_mem_limit(packed, false, MAX_SIZE >> 10), Vec::new());
    reader.take(MAX_SIZE.into()).read_to_end(&mut file).ok()?;
    Some(file)
}

pub(super) fn address_of(elf: &[u8], name: &str) -> Option<u64> {
    let file = object::File::parse(elf).ok()?;
    let mut symbols = file.symbols().chain(file.dynamic_symbols());
    let symbol = symbols.find(|it| !it.is_undefined() && it.name_bytes() == Ok(name.as_bytes()))?;
    Some(symbol.address())
}
