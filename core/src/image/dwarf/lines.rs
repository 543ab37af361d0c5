//! One unit's line table.

use std::ops::Range;

use super::range_map::RangeMap;
use super::{Slice, UnitRef};
use crate::file::printable;
use crate::image::budget::Budget;

/// A place in the source. Line 0 is none.
#[derive(Clone, Copy, Default)]
pub struct LineRow {
    pub file: u32,
    pub line: u32,
    pub discriminator: u32,
}

pub struct LineTable {
    files: Vec<Option<Box<str>>>,
    rows: Vec<(u64, LineRow)>,
    /// The indices of each sequence's rows.
    sequences: Vec<Range<usize>>,
    by_address: RangeMap,
}

impl LineTable {
    /// Leaves out the sequences that start below `lowest`, which the linker has discarded.
    pub fn read(unit: UnitRef, lowest: u64, budget: &mut Budget) -> Option<Self> {
        let program =
            unit.line_program.clone().filter(|it| budget.spend(it.header().unit_length()));
        let mut program = program?.rows();
        let (mut rows, mut sequences, mut ranges, mut first) =
            (Vec::new(), Vec::new(), Vec::new(), 0);
        while let Ok(Some((_, row))) = program.next_row() {
            if !row.end_sequence() {
                let (file, discriminator) = (row.file_index() as u32, row.discriminator() as u32);
                let line = row.line().map_or(0, |line| line.get() as u32);
                // Of several rows at one address, the last describes the instruction.
                if rows[first..].last().is_some_and(|&(address, _)| address == row.address()) {
                    rows.pop();
                }
                rows.push((row.address(), LineRow { file, line, discriminator }));
            } else if let Some(&(start, _)) = rows.get(first).filter(|it| it.0 >= lowest) {
                ranges.push((start..row.address(), sequences.len() as u32));
                sequences.push(first..rows.len());
                first = rows.len();
            } else {
                rows.truncate(first);
            }
        }
        let header = program.header();
        // Before DWARF 5, files are counted from 1.
        let indices = 0..header.file_names().len() as u64 + u64::from(header.version() < 5);
        let paths = indices.map(|index| path(unit, header, index));
        let files =
            paths.take_while(|it| budget.spend(it.as_deref().map_or(0, str::len))).collect();
        Some(Self { files, rows, sequences, by_address: RangeMap::new(ranges) })
    }

    pub fn at(&self, address: u64) -> Option<LineRow> {
        let rows = &self.rows[self.sequences[self.by_address.get(address)? as usize].clone()];
        Some(rows[..rows.partition_point(|(start, _)| *start <= address)].last()?.1)
    }

    pub fn file(&self, row: LineRow) -> Option<&str> {
        self.files.get(row.file as usize)?.as_deref()
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.by_address.ranges()
    }
}

fn path<'a>(
    unit: UnitRef<'_, 'a>,
    header: &gimli::LineProgramHeader<Slice<'a>>,
    index: u64,
) -> Option<Box<str>> {
    let file = header.file(index)?;
    // Folder 0 is that of the compilation.
    let folder = file.directory(header).filter(|_| file.directory_index() != 0);
    let folder = folder.and_then(|folder| unit.attr_string(folder).ok());
    let name = unit.attr_string(file.path_name()).ok()?;
    Some(printable(&join([unit.comp_dir, folder, Some(name)].into_iter().flatten())).into())
}

/// Joins the parts of a path as the machine that compiled would, which may have run Windows.
pub fn join<'a>(parts: impl Iterator<Item = Slice<'a>>) -> String {
    let is_windows = |path: &str| path.starts_with('\\') || path.get(1..3) == Some(":\\");
    parts.fold(String::new(), |path, part| {
        let part = part.to_string_lossy();
        let is_absolute =
            part.starts_with('/') || part.get(1..3) == Some(":/") || is_windows(&part);
        let separator = if is_windows(&path) { '\\' } else { '/' };
        match is_absolute || path.is_empty() {
            true => part.into(),
            false => format!("{}{separator}{part}", path.trim_end_matches(separator)),
        }
    })
}
