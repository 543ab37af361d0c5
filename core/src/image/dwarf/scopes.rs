//! One unit's functions, and the calls that were inlined into them.

use std::ops::Range;

use foldhash::HashMap;
use gimli::{AttributeValue, UnitOffset};

use super::lines::LineRow;
use super::range_map::RangeMap;
use super::units::Units;
use super::{Slice, UnitRef};
use crate::image::Name;
use crate::image::budget::Budget;

/// The most links from a copy of a function to its declaration. Compilers make three at most.
const MAX_LINKS: usize = 16;
/// Calls that are inlined deeper than this count as their caller's code.
const MAX_DEPTH: usize = 1024;
/// The discriminator of an inlined call.
const DW_AT_GNU_DISCRIMINATOR: gimli::DwAt = gimli::DwAt(0x2136);

pub struct Declaration {
    pub name: Option<Name>,
    pub line: u32,
}

/// A function's code, or a copy of it in another.
pub struct FunctionScope {
    declaration: u32,
    /// The scope that it was inlined into, and where.
    pub caller: Option<(u32, LineRow)>,
}

pub struct Scopes {
    declarations: Vec<Declaration>,
    /// Each comes after its caller.
    scopes: Vec<FunctionScope>,
    innermost: RangeMap,
}

impl Scopes {
    /// Keeps what comes before any damage, or the budget's end. Code below `lowest` was discarded
    /// by the linker.
    pub fn read<'a>(units: &Units<'a>, unit: UnitRef<'_, 'a>, lowest: u64, budget: Budget) -> Self {
        let mut reader = ScopeReader { lowest, budget, ..ScopeReader::default() };
        let _ = reader.read(units, unit);
        let ScopeReader { declarations, scopes, ranges, .. } = reader;
        Self { declarations, scopes, innermost: RangeMap::new(ranges) }
    }

    pub fn at(&self, address: u64) -> Option<u32> {
        self.innermost.get(address)
    }

    pub fn get(&self, index: u32) -> (&FunctionScope, &Declaration) {
        let scope = &self.scopes[index as usize];
        (scope, &self.declarations[scope.declaration as usize])
    }
}

#[derive(Default)]
struct ScopeReader {
    lowest: u64,
    budget: Budget,
    declarations: Vec<Declaration>,
    /// Indices into `declarations`, by the kind of reference and its offset.
    known: HashMap<(u8, usize), u32>,
    scopes: Vec<FunctionScope>,
    ranges: Vec<(Range<u64>, u32)>,
}

impl ScopeReader {
    fn read<'a>(&mut self, units: &Units<'a>, unit: UnitRef<'_, 'a>) -> gimli::Result<()> {
        let mut entries = unit.entries_raw(None)?;
        // The functions and calls around the entry, with their depths. Some have no code.
        let mut open: Vec<(isize, Option<u32>)> = Vec::new();
        while !entries.is_empty() && !self.budget.is_spent() {
            let (offset, depth) = (entries.next_offset(), entries.next_depth());
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            while open.pop_if(|(outer, _)| *outer >= depth).is_some() {}
            let caller = open.last().and_then(|&(_, scope)| scope);
            let caller = match abbreviation.tag() {
                gimli::DW_TAG_subprogram => None,
                gimli::DW_TAG_inlined_subroutine if caller.is_some() && open.len() < MAX_DEPTH => {
                    caller
                }
                _ => {
                    entries.skip_attributes(abbreviation.attributes())?;
                    continue;
                }
            };
            let (mut call, mut origin) = (LineRow::default(), AttributeValue::UnitRef(offset));
            let (mut start, mut end, mut list) = (None, None, None);
            for &specification in abbreviation.attributes() {
                let attribute = entries.read_attribute(specification)?;
                let number = || attribute.udata_value().unwrap_or(0) as u32;
                match attribute.name() {
                    gimli::DW_AT_low_pc => start = unit.attr_address(attribute.value())?,
                    gimli::DW_AT_high_pc => end = Some(attribute.value()),
                    gimli::DW_AT_ranges => list = unit.attr_ranges(attribute.value())?,
                    gimli::DW_AT_abstract_origin if caller.is_some() => origin = attribute.value(),
                    gimli::DW_AT_call_file => call.file = number(),
                    gimli::DW_AT_call_line => call.line = number(),
                    DW_AT_GNU_DISCRIMINATOR => call.discriminator = number(),
                    _ => {}
                }
            }
            let whole = start.zip(end).and_then(|(start, end)| match end {
                AttributeValue::Udata(size) => Some(start..start.checked_add(size)?),
                end => Some(start..unit.attr_address(end).ok()??),
            });
            let (index, before) = (self.scopes.len() as u32, self.ranges.len());
            let listed = super::ranges(list, &mut self.budget);
            let ranges = whole.into_iter().chain(listed);
            let kept = ranges.filter(|range| range.start >= self.lowest && !range.is_empty());
            self.ranges.extend(kept.map(|range| (range, index)));
            // An inlined call may have no code but that of the calls in it.
            let has_code = self.ranges.len() > before || caller.is_some();
            open.push((depth, has_code.then_some(index)));
            if has_code {
                let declaration = self.declaration(units, unit, origin);
                self.scopes
                    .push(FunctionScope { declaration, caller: caller.map(|it| (it, call)) });
            }
        }
        Ok(())
    }

    fn declaration<'a>(
        &mut self,
        units: &Units<'a>,
        unit: UnitRef<'_, 'a>,
        origin: AttributeValue<Slice<'a>>,
    ) -> u32 {
        let key = match origin {
            AttributeValue::UnitRef(UnitOffset(offset)) => (0, offset),
            AttributeValue::DebugInfoRef(offset) => (1, offset.0),
            AttributeValue::DebugInfoRefSup(offset) => (2, offset.0),
            _ => (3, 0),
        };
        *self.known.entry(key).or_insert_with(|| {
            self.declarations.push(Declaration::read(units, unit, origin, &mut self.budget));
            self.declarations.len() as u32 - 1
        })
    }
}

impl Declaration {
    /// Takes each fact from the first entry that has it, on the way from `origin` to the declaration.
    fn read<'u, 'a>(
        mut units: &'u Units<'a>,
        mut unit: UnitRef<'u, 'a>,
        origin: AttributeValue<Slice<'a>>,
        budget: &mut Budget,
    ) -> Self {
        let (mut linkage_name, mut name, mut line, mut next) = (None, None, None, Some(origin));
        let mut step = || {
            let offset;
            (units, unit, offset) = units.follow(unit, next.take()?)?;
            let mut entries = unit.entries_raw(Some(offset)).ok()?;
            for &specification in entries.read_abbreviation().ok()??.attributes() {
                let attribute = entries.read_attribute(specification).ok()?;
                let text =
                    || unit.attr_string(attribute.value()).ok().filter(|it| budget.spend(it.len()));
                match attribute.name() {
                    gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => {
                        linkage_name = linkage_name.or_else(text);
                    }
                    gimli::DW_AT_name => name = name.or_else(text),
                    gimli::DW_AT_decl_line => line = line.or(attribute.udata_value()),
                    gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => {
                        next = Some(attribute.value());
                    }
                    _ => {}
                }
            }
            (linkage_name.is_none() || line.is_none()).then_some(())
        };
        (0..MAX_LINKS).try_for_each(|_| step());
        let name = linkage_name.or(name).map(|name| Name::new(name.to_string_lossy()));
        Self { name, line: line.unwrap_or(0) as u32 }
    }
}
