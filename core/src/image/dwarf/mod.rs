//! Source lines and inlined calls, from DWARF 2 to 5.
//!
//! A unit is read into flat tables when an address in it is first asked about. Threads read different
//! units side by side, and look-ups take no lock. The `addr2line` crate offers neither that, nor the
//! discriminators and first lines that compilers' profiles are keyed by.

mod lines;
mod range_map;
mod scopes;
mod units;

use std::ops::Range;
use std::sync::OnceLock;

use object::{Object, ObjectSection};

use super::budget::Budget;
use super::symbols::is_code;
use super::{BuildId, SourceFrame};
use crate::file::Bytes;
use lines::{LineRow, LineTable};
use range_map::RangeMap;
use scopes::Scopes;
use units::{DwarfSections, Units};

type Slice<'a> = gimli::EndianSlice<'a, gimli::RunTimeEndian>;
type UnitRef<'u, 'a> = gimli::UnitRef<'u, Slice<'a>>;

/// What a range of addresses takes from a [`Budget`].
const RANGE_SIZE: usize = size_of::<Range<u64>>();

/// Gives the files that may be the one which debug information refers to by this path.
pub(super) type FindFiles<'a> = &'a dyn Fn(&str) -> Vec<Bytes>;

struct Files {
    main: DwarfSections,
    supplementary: Option<DwarfSections>,
    /// `.dwp` files, which hold the split units.
    packages: Vec<DwarfSections>,
}

self_cell::self_cell! {
    struct Loaded {
        owner: Files,
        #[not_covariant]
        dependent: Units,
    }
}

#[derive(Default)]
struct UnitTables {
    lines: OnceLock<Option<LineTable>>,
    scopes: OnceLock<Option<Scopes>>,
    /// The `.dwo` file that should hold the scopes, if it was not found.
    missing: OnceLock<String>,
}

pub(super) struct DebugInfo {
    loaded: Loaded,
    /// The lowest address of code. Linkers point what they have discarded at 0 or 1.
    lowest: u64,
    /// Each table gets all of it, so that none depends on which were read before.
    budget: Budget,
    /// Indices are inverted, so that the first unit that claims an address counts.
    units: RangeMap,
    tables: Vec<UnitTables>,
}

impl DebugInfo {
    /// `packages` are the files that may be its `.dwp`.
    pub fn new(elf: &Bytes, packages: Vec<Bytes>, find: FindFiles) -> Option<Self> {
        let file = object::File::parse(&**elf).ok()?;
        let lowest = file.sections().filter(is_code).map(|it| it.address()).min().unwrap_or(0);
        let supplementary = file.gnu_debugaltlink().ok().flatten().and_then(|(path, id)| {
            let mut files = find(str::from_utf8(path).ok()?).into_iter();
            DwarfSections::read(&files.find(|it| BuildId::of(it) == BuildId::new(id))?, false)
        });
        let packages = packages.iter().filter_map(|it| DwarfSections::read(it, true)).collect();
        let files = Files { main: DwarfSections::read(elf, false)?, supplementary, packages };
        let shared = files.supplementary.as_ref().map_or(0, DwarfSections::size);
        let budget = Budget::for_size(files.main.size() + shared);
        let loaded = Loaded::try_new(files, |files| {
            let supplementary = files.supplementary.as_ref().and_then(DwarfSections::dwarf);
            let supplementary = supplementary.map(|it| Units::new(it, None));
            files.main.dwarf().map(|dwarf| Units::new(dwarf, supplementary)).ok_or(())
        });
        let loaded = loaded.ok()?;
        let (units, count) =
            loaded.with_dependent(|_, it| (unit_ranges(it, lowest, budget), it.len()));
        let tables = (0..count).map(|_| UnitTables::default()).collect();
        Some(Self { loaded, lowest, budget, units, tables })
    }

    /// The file and line of the instruction at `address`.
    pub fn line(&self, address: u64) -> Option<(&str, u32)> {
        let lines = self.lines(self.unit_at(address)?)?;
        let row = lines.at(address).filter(|row| row.line != 0)?;
        Some((lines.file(row)?, row.line))
    }

    /// Innermost first. There are none where no unit has the address.
    pub fn frames(
        &self,
        address: u64,
        find: FindFiles,
    ) -> impl Iterator<Item = SourceFrame<'_>> + use<'_> {
        let unit = self.unit_at(address);
        let lines = unit.and_then(|unit| self.lines(unit));
        let scopes = unit.and_then(|unit| self.scopes(unit, find));
        let scope = scopes.and_then(|scopes| scopes.at(address));
        let mut next = unit.map(|_| (scope, lines.and_then(|lines| lines.at(address))));
        std::iter::from_fn(move || {
            let (scope, row) = next.take()?;
            let (scope, declaration) = scope.zip(scopes).map(|(it, all)| all.get(it)).unzip();
            next = scope.and_then(|it| it.caller).map(|(caller, call)| (Some(caller), Some(call)));
            let LineRow { line, discriminator, .. } = row.unwrap_or_default();
            Some(SourceFrame {
                symbol: None,
                declared: declaration.and_then(|it| it.name.as_ref()),
                file: lines.zip(row).and_then(|(lines, row)| lines.file(row)),
                line,
                discriminator,
                first_line: declaration.map_or(0, |it| it.line),
                is_inlined: next.is_some(),
            })
        })
    }

    /// A `.dwo` file that was needed so far, and not found.
    pub fn missing(&self) -> Option<&str> {
        self.tables.iter().find_map(|it| it.missing.get()).map(String::as_str)
    }

    fn unit_at(&self, address: u64) -> Option<usize> {
        self.units.get(address).map(|inverted| !inverted as usize)
    }

    fn lines(&self, unit: usize) -> Option<&LineTable> {
        let mut budget = self.budget;
        let read = || {
            self.loaded
                .with_dependent(|_, it| LineTable::read(it.get(unit)?, self.lowest, &mut budget))
        };
        self.tables[unit].lines.get_or_init(read).as_ref()
    }

    fn scopes(&self, index: usize, find: FindFiles) -> Option<&Scopes> {
        let read = || {
            self.loaded.with_dependent(|files, units| {
                let unit = units.get(index)?;
                let split = unit.dwo_id.and_then(|_| self.split_scopes(files, unit, index, find));
                // A skeleton can have the inlined calls too.
                Some(split.unwrap_or_else(|| Scopes::read(units, unit, self.lowest, self.budget)))
            })
        };
        self.tables[index].scopes.get_or_init(read).as_ref()
    }

    /// The scopes of a skeleton unit, from a package or else from its own `.dwo` file.
    fn split_scopes(
        &self,
        files: &Files,
        skeleton: UnitRef,
        index: usize,
        find: FindFiles,
    ) -> Option<Scopes> {
        let read = |sections: &DwarfSections| {
            // The skeleton's sections are borrowed anew, since they outlive the split file's.
            let parent = files.main.dwarf()?;
            let empty = sections.get(gimli::SectionId::DebugFrame).ok()?;
            let dwarf = if sections.get(gimli::SectionId::DebugCuIndex).ok()?.is_empty() {
                let mut dwarf = sections.dwarf()?;
                dwarf.make_dwo(&parent);
                dwarf
            } else {
                let package = gimli::DwarfPackage::load(|id| sections.get(id), empty).ok()?;
                package.find_cu(skeleton.dwo_id?, &parent).ok()??
            };
            let units = Units::new(dwarf, None);
            let mut all = (0..units.len()).filter_map(|index| units.get(index));
            let header = all.find(|it| it.dwo_id == skeleton.dwo_id)?.header;
            let mut unit = units.dwarf.unit(header).ok()?;
            (unit.low_pc, unit.addr_base) = (skeleton.low_pc, skeleton.addr_base);
            if header.version() < 5 {
                unit.rnglists_base = skeleton.rnglists_base;
            }
            let budget = Budget::for_size(files.main.size() + sections.size());
            Some(Scopes::read(&units, unit.unit_ref(&units.dwarf), self.lowest, budget))
        };
        files.packages.iter().find_map(read).or_else(|| {
            let name = skeleton.attr_string(skeleton.dwo_name().ok()??).ok();
            let path = lines::join([skeleton.comp_dir, name].into_iter().flatten());
            let found = find(&path).iter().find_map(|file| read(&DwarfSections::read(file, true)?));
            if found.is_none() {
                self.tables[index].missing.get_or_init(|| path);
            }
            found
        })
    }
}

/// From `.debug_aranges`, which spares reading the units. clang leaves that out, and assemblers may
/// give only a line table.
fn unit_ranges(units: &Units, lowest: u64, mut budget: Budget) -> RangeMap {
    let mut by_unit = vec![Vec::new(); units.len()];
    let mut headers = units.dwarf.debug_aranges.headers();
    while let Ok(Some(header)) = headers.next() {
        let (Some(index), mut entries) =
            (units.index_of(header.debug_info_offset()), header.entries())
        else {
            continue;
        };
        while let Some(entry) = entries.next().transpose() {
            by_unit[index].extend(entry.map(|it| it.range().begin..it.range().end));
        }
    }
    let mut all = Vec::new();
    for (index, mut own) in by_unit.into_iter().enumerate() {
        if let Some(unit) =
            (own.is_empty() && !budget.is_spent()).then(|| units.get(index)).flatten()
        {
            let mut listed = unit.unit_ranges().ok();
            let listed = std::iter::from_fn(|| listed.as_mut()?.next().ok()?);
            own.extend(listed.map(|it| it.begin..it.end).take_while(|_| budget.spend(RANGE_SIZE)));
            if own.is_empty() && is_compiled(unit) {
                let lines = LineTable::read(unit, lowest, &mut budget);
                own.extend(
                    lines
                        .iter()
                        .flat_map(LineTable::ranges)
                        .take_while(|_| budget.spend(RANGE_SIZE)),
                );
            }
        }
        all.extend(own.into_iter().filter(|it| it.start >= lowest).map(|it| (it, !index as u32)));
    }
    RangeMap::new(all)
}

/// Other units only borrow a line table. Before DWARF 5, the header does not tell them apart.
fn is_compiled(unit: UnitRef) -> bool {
    let root = unit.entries_raw(None).and_then(|mut entries| entries.read_abbreviation());
    root.ok().flatten().is_some_and(|root| root.tag() == gimli::DW_TAG_compile_unit)
}

/// The ranges of a list, before it ends or fails. Entries that give none are paid for too.
fn ranges(
    mut list: Option<gimli::RngListIter<Slice>>,
    budget: &mut Budget,
) -> impl Iterator<Item = Range<u64>> {
    let next = move || {
        let list = list.as_mut()?;
        let entry = list.next_raw().ok()?.filter(|_| budget.spend(RANGE_SIZE))?;
        list.convert_raw(entry).ok()
    };
    std::iter::from_fn(next).flatten().map(|range| range.begin..range.end)
}
