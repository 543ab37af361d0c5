//! The views of `trace show`: rows of fields, in any format.
//!
//! A view turns the flow into [`Row`]s and gives them to [`Rows`], which asks each for the fields of
//! the [`Layout`] and writes them.

mod cells;
mod fields;
mod handover;
mod packets;
mod rows;
mod steps;

pub use cells::{Labels, Origin, Row, keep, seconds};
pub use fields::{End, Field, Label, Shared, ViewKind};
pub use handover::Handover;
pub use packets::{PacketView, write_packets};
pub use rows::Rows;
pub use steps::{Disassembler, Steps, branch_name, count_cycles};

use std::io::{self, Write};
use std::sync::Arc;

use super::table::{self, Column, TableFormat, UnknownField, choose};
use fields::Definition;

/// What to write of a view's rows, and how.
#[derive(Clone, Debug)]
pub struct Layout {
    kind: ViewKind,
    fields: Vec<Definition>,
    names: Vec<&'static str>,
    is_chosen: bool,
    pub format: TableFormat,
    /// Whether inlined functions count as functions.
    pub inline: bool,
    /// Only so many of each thread's last rows.
    pub last: Option<u64>,
    /// Where the rows go as typed columns, in place of any format.
    handover: Option<Arc<Handover>>,
}

impl Layout {
    /// The fields with these names or, if there are none, the view's usual ones.
    pub fn new(kind: ViewKind, names: &[String]) -> Result<Self, UnknownField> {
        let offered = kind.fields().map(|field| (field.name, field));
        let fields = match names {
            [] => choose(offered, &Vec::from_iter(kind.usual_fields().split(',')))?,
            _ => choose(offered, names)?,
        };
        Ok(Self {
            kind,
            names: fields.iter().map(|field| field.name).collect(),
            fields,
            is_chosen: !names.is_empty(),
            format: TableFormat::Text,
            inline: false,
            last: None,
            handover: None,
        })
    }

    /// The same fields, as columns.
    pub fn handed_over(self, handover: Arc<Handover>) -> Self {
        Self { is_chosen: true, format: TableFormat::Text, handover: Some(handover), ..self }
    }

    /// An empty column for each field.
    pub fn columns(&self) -> Vec<Column> {
        self.fields.iter().map(|field| Column::new(field.name, field.kind)).collect()
    }

    /// Whether the view is free to look as it likes, and to have lines that are no rows.
    pub fn is_for_people(&self) -> bool {
        !self.is_chosen && self.format == TableFormat::Text
    }

    pub fn has(&self, field: Field) -> bool {
        self.fields.iter().any(|it| it.field == field)
    }

    /// Writes what the format has before the first row.
    pub fn write_header(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&table::for_programs(self.format, &self.names, &[]))
    }
}
