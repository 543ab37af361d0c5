//! Writes rows in a layout's format.

use super::cells::Cells;
use super::fields::Definition;
use super::{Field, Handover, Labels, Layout, Origin, Row};
use crate::capture::Capture;
use crate::output::table::{Cell, Column, RowWriter, TableFormat, Type};

/// Appends rows to a buffer, which has all of them once this is dropped.
pub struct Rows<'a> {
    layout: &'a Layout,
    cells: Cells<'a>,
    sink: RowSink<'a>,
}

enum RowSink<'a> {
    Lines(Lines<'a>),
    Table(RowWriter<'a>),
    Columns(Columns<'a>),
}

struct Columns<'a> {
    columns: Vec<Column>,
    handover: &'a Handover,
    out: &'a mut Vec<u8>,
}

impl Drop for Columns<'_> {
    fn drop(&mut self) {
        if self.columns.iter().any(|column| column.rows() != 0) {
            self.handover.leave(std::mem::take(&mut self.columns), self.out);
        }
    }
}

/// Plain text, which is written by the hundred million lines.
struct Lines<'a> {
    columns: Vec<TextColumn>,
    out: &'a mut Vec<u8>,
}

struct TextColumn {
    definition: Definition,
    /// What to pad it to.
    width: usize,
    /// Its text, if that depends only on the origin.
    shared: Vec<u8>,
}

impl<'a> Rows<'a> {
    pub fn new(
        capture: &'a Capture,
        layout: &'a Layout,
        labels: &'a mut Labels,
        out: &'a mut Vec<u8>,
    ) -> Self {
        let mut cells = Cells::new(capture, layout, labels);
        let sink = match (&layout.handover, layout.format) {
            (Some(handover), _) => {
                RowSink::Columns(Columns { columns: layout.columns(), handover, out })
            }
            (_, TableFormat::Text) => RowSink::Lines(Lines::new(layout, &mut cells, out)),
            (_, format) => RowSink::Table(RowWriter::new(format, &layout.names, out)),
        };
        Self { layout, cells, sink }
    }

    /// Makes room for so many rows.
    pub fn reserve(&mut self, rows: usize) {
        if let RowSink::Columns(sink) = &mut self.sink {
            sink.columns.iter_mut().for_each(|column| column.reserve(rows));
        }
    }

    /// It is quickest with some hundred rows at a time.
    pub fn write(&mut self, origin: &Origin, rows: &[impl Row]) {
        let has_moved = self.cells.move_to(origin);
        match &mut self.sink {
            RowSink::Lines(lines) => {
                if has_moved {
                    lines.share(&mut self.cells);
                }
                rows.iter().for_each(|row| lines.write(&mut self.cells, row));
            }
            RowSink::Table(table) => rows.iter().for_each(|row| {
                for definition in &self.layout.fields {
                    table.cell(self.cells.get(definition.field, row));
                }
                table.end_row();
            }),
            RowSink::Columns(sink) => {
                for (definition, column) in self.layout.fields.iter().zip(&mut sink.columns) {
                    match definition.field {
                        Field::Origin(shared) => column.push(self.cells.shared(shared), rows.len()),
                        Field::Address(end) => {
                            column.push_addresses(rows.iter().map(|row| row.address(end)))
                        }
                        field => {
                            rows.iter().for_each(|row| column.push(self.cells.get(field, row), 1))
                        }
                    }
                }
            }
        }
    }

    /// Where to write the lines that only people get, if the layout is for them.
    pub fn for_people(&mut self) -> Option<&mut Vec<u8>> {
        match &mut self.sink {
            RowSink::Lines(lines) if self.layout.is_for_people() => Some(lines.out),
            _ => None,
        }
    }
}

impl<'a> Lines<'a> {
    fn new(layout: &Layout, cells: &mut Cells, out: &'a mut Vec<u8>) -> Self {
        let column = |(definition, width)| TextColumn { definition, width, shared: Vec::new() };
        let columns = match layout.kind.aligned_fields().filter(|_| layout.is_for_people()) {
            Some(fields) => fields.map(column).collect(),
            None => layout.fields.iter().map(|definition| column((*definition, 0))).collect(),
        };
        let mut lines = Self { columns, out };
        lines.share(cells);
        lines
    }

    fn share(&mut self, cells: &mut Cells) {
        for TextColumn { definition, shared, .. } in &mut self.columns {
            if let Field::Origin(field) = definition.field {
                shared.clear();
                plain(definition, cells.shared(field), shared);
            }
        }
    }

    #[inline]
    fn write(&mut self, cells: &mut Cells, row: &impl Row) {
        let out = &mut *self.out;
        for TextColumn { definition, width, shared } in &self.columns {
            let start = out.len();
            match definition.field {
                Field::Origin(_) => out.extend_from_slice(shared),
                field => plain(definition, cells.get(field, row), out),
            }
            if *width != 0 {
                pad(definition.kind, start, *width, out);
            }
            out.push(b' ');
        }
        out.pop();
        out.push(b'\n');
    }
}

#[inline(always)]
fn plain(definition: &Definition, cell: Cell, out: &mut Vec<u8>) {
    match cell {
        Cell::Unknown => out.extend_from_slice(definition.unknown.as_bytes()),
        cell => cell.write_plain(out),
    }
}

/// Words go to the left of their column, and numbers to the right.
fn pad(kind: Type, start: usize, width: usize, out: &mut Vec<u8>) {
    let padding = (start + width).saturating_sub(out.len());
    out.resize(out.len() + padding, b' ');
    if kind != Type::Text {
        out[start..].rotate_right(padding);
    }
}
