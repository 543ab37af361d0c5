//! Function names by address.

use std::cmp::Reverse;
use std::io::Read;
use std::ops::Range;

use lzma_rust2::XzReader;
use object::{Architecture, Object, ObjectSection, ObjectSymbol, SectionFlags, SymbolKind};

use super::Name;
use super::budget::Budget;

/// A function, or a PLT stub, in its image's own addresses.
#[derive(Debug)]
pub struct Symbol {
    pub start: u64,
    /// Exclusive.
    pub end: u64,
    pub name: Name,
}

impl Symbol {
    /// Demangled, and safe to print. A PLT stub's ends in `@plt`.
    pub fn name(&self) -> &str {
        self.name.readable()
    }
}

/// A name for some code as a file lists it: aliases and overlaps are not yet settled.
pub struct SymbolEntry {
    /// For a label without a size, this is as far as it can reach.
    pub range: Range<u64>,
    pub sized: bool,
    pub global: bool,
    pub name: Name,
}

impl SymbolEntry {
    pub fn sized(range: Range<u64>, name: impl Into<Box<str>>) -> Self {
        Self { range, sized: true, global: true, name: Name::new(name) }
    }

    /// `symbol`, if it names code. `bias` is added to its address.
    pub(super) fn of(file: &object::File, symbol: &object::Symbol, bias: u64) -> Option<Self> {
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
            name: Name::new(unversioned),
        })
    }
}

pub(super) fn is_code(section: &object::Section) -> bool {
    let wanted = u64::from(object::elf::SHF_EXECINSTR | object::elf::SHF_ALLOC);
    matches!(section.flags(), SectionFlags::Elf { sh_flags } if sh_flags & wanted == wanted)
}

/// Sorted, and without overlaps.
#[derive(Default)]
pub(super) struct Symbols(pub Vec<Symbol>);

impl Symbols {
    pub fn new(mut entries: Vec<SymbolEntry>) -> Self {
        // Of aliases, the one that a programmer would write comes first: `read`, not `__libc_read`.
        entries.retain(|it| !it.range.is_empty());
        entries.sort_by_cached_key(|it| {
            let name = it.name.linkage();
            let underscores = name.bytes().take_while(|&byte| byte == b'_').count();
            (it.range.start, Reverse(it.sized), underscores, Reverse(it.global), name.len())
        });
        entries.dedup_by_key(|it| it.range.start);

        let mut symbols: Vec<Symbol> = Vec::with_capacity(entries.len());
        let mut function_end = 0;
        for SymbolEntry { range, sized, name, .. } in entries {
            if range.start < function_end && (!sized || range.end <= function_end) {
                continue;
            }
            if sized {
                function_end = range.end;
            }
            if let Some(last) = symbols.last_mut() {
                last.end = last.end.min(range.start);
            }
            symbols.push(Symbol { start: range.start, end: range.end, name });
        }
        Self(symbols)
    }

    pub fn at(&self, address: u64) -> Option<&Symbol> {
        let after = self.0.partition_point(|it| it.start <= address);
        self.0[..after].last().filter(|it| address < it.end)
    }
}

/// The symbols and dynamic symbols of a file of `size` bytes, as far as its budget goes.
pub(super) fn listed<'a, 'f>(
    file: &'f object::File<'a>,
    size: usize,
) -> impl Iterator<Item = object::Symbol<'a, 'f>> {
    let (symbols, mut budget) =
        (file.symbols().chain(file.dynamic_symbols()), Budget::for_size(size));
    // A name with no end is sought through all of its table.
    symbols.take_while(move |it| budget.spend(it.name_bytes().map_or(size, <[u8]>::len)))
}

/// The symbols of an ELF file and of its separate debug file, or else of the one inside it.
pub(super) fn of_elf(code: &[u8], debug: Option<&[u8]>) -> Vec<SymbolEntry> {
    let inside = debug.is_none().then(|| mini_debug_file(code)).flatten();
    let (debug, mut entries) = (debug.or(inside.as_deref()), Vec::new());
    for elf in [Some(code), debug].into_iter().flatten() {
        let Ok(file) = object::File::parse(elf) else { continue };
        entries.extend(
            listed(&file, elf.len()).filter_map(|symbol| SymbolEntry::of(&file, &symbol, 0)),
        );
    }
    entries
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
    let mut symbols = listed(&file, elf.len());
    let symbol = symbols.find(|it| !it.is_undefined() && it.name_bytes() == Ok(name.as_bytes()))?;
    Some(symbol.address())
}
