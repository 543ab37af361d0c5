//! Rows of fields: aligned for people, or as plain text, CSV, JSON Lines or columns for programs.

mod columns;
mod digits;

pub use columns::{Column, Values};

use crate::image::UNKNOWN;

/// How a table is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TableFormat {
    /// Fields that were chosen by name have one space between them. The default ones are aligned.
    #[default]
    Text,
    /// With a header row. A name that a spreadsheet would run as a formula gets a `'` before it.
    Csv,
    /// A JSON object for each row.
    Jsonl,
}

/// Which kind of [`Cell`] a field's known values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Number,
    Id,
    Difference,
    Percent,
    Address,
    Text,
}

/// A field's value in one row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Unknown,
    /// The row has no such thing. Only plain text tells that from what is unknown.
    Absent,
    Number(u64),
    /// A process's or a thread's.
    Id(i32),
    /// People see its sign even if that is `+`.
    Difference(i128),
    Percent(f64),
    Address(u64),
    /// It must be [`printable`](crate::printable).
    Text(&'a str),
    /// A number with its unit, for people.
    Measure(&'a str),
}

/// A name that is no field of the view.
#[derive(Debug, thiserror::Error)]
#[error("`{name}` is not a field of this view; its fields are {}", valid.join(", "))]
pub struct UnknownField {
    name: String,
    valid: Vec<&'static str>,
}

/// Looks each name up among a view's fields, in any letter case.
pub fn choose<T: Copy>(
    fields: impl Iterator<Item = (&'static str, T)> + Clone,
    names: &[impl AsRef<str>],
) -> Result<Vec<T>, UnknownField> {
    let find = |name: &str| {
        let found = fields.clone().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
        let valid = || fields.clone().map(|(name, _)| name).collect();
        found.map(|it| it.1).ok_or_else(|| UnknownField { name: name.into(), valid: valid() })
    };
    names.iter().map(|name| find(name.as_ref())).collect()
}

/// Appends rows for programs to a buffer, which has all of them once this is dropped.
pub struct RowWriter<'a> {
    names: &'a [&'a str],
    sink: Sink<'a>,
    /// The next cell's.
    column: usize,
}

enum Sink<'a> {
    Text(&'a mut Vec<u8>),
    /// With room for one cell's text.
    Csv(Box<csv::Writer<&'a mut Vec<u8>>>, Vec<u8>),
    Jsonl(&'a mut Vec<u8>),
}

const FITS: &str = "a vector takes any bytes, and each row has a cell for each name";

impl<'a> RowWriter<'a> {
    pub fn new(format: TableFormat, names: &'a [&'a str], out: &'a mut Vec<u8>) -> Self {
        let sink = match format {
            TableFormat::Text => Sink::Text(out),
            TableFormat::Csv => Sink::Csv(Box::new(csv::Writer::from_writer(out)), Vec::new()),
            TableFormat::Jsonl => Sink::Jsonl(out),
        };
        Self { names, sink, column: 0 }
    }

    /// Writes a row's next cell.
    pub fn cell(&mut self, cell: Cell) {
        let (name, is_first) = (self.names[self.column], self.column == 0);
        self.column += 1;
        match &mut self.sink {
            Sink::Text(out) => {
                out.extend((!is_first).then_some(b' '));
                cell.write_plain(out);
            }
            Sink::Csv(out, text) => {
                text.clear();
                cell.write_csv(text);
                out.write_field(text).expect(FITS);
            }
            Sink::Jsonl(out) => {
                let key = [if is_first { "{\"" } else { ",\"" }, name, "\":"];
                key.iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
                cell.write_json(out);
            }
        }
    }

    pub fn end_row(&mut self) {
        self.column = 0;
        match &mut self.sink {
            Sink::Text(out) => out.push(b'\n'),
            Sink::Csv(out, _) => out.write_record(None::<&[u8]>).expect(FITS),
            Sink::Jsonl(out) => out.extend_from_slice(b"}\n"),
        }
    }
}

/// A whole table for programs: what the format has before the first row, and the `rows`.
pub fn for_programs(format: TableFormat, names: &[&str], rows: &[Vec<Cell>]) -> Vec<u8> {
    let header = (format == TableFormat::Csv).then(|| header(names));
    let mut text = Vec::new();
    let mut writer = RowWriter::new(format, names, &mut text);
    for row in header.iter().chain(rows) {
        row.iter().for_each(|&cell| writer.cell(cell));
        writer.end_row();
    }
    drop(writer);
    text
}

fn header<'a>(names: &[&'a str]) -> Vec<Cell<'a>> {
    names.iter().map(|name| Cell::Text(name)).collect()
}

impl Cell<'_> {
    #[inline(always)]
    pub fn write_plain(self, out: &mut Vec<u8>) {
        match self {
            Self::Unknown => out.extend_from_slice(UNKNOWN.as_bytes()),
            Self::Absent => out.push(b'-'),
            Self::Number(number) => digits::decimal(number, out),
            Self::Id(id) => digits::decimal(id, out),
            Self::Difference(number) => digits::decimal(number, out),
            Self::Percent(share) => out.extend_from_slice(format!("{share:.2}").as_bytes()),
            Self::Address(address) => digits::hex(address, out),
            Self::Text(text) | Self::Measure(text) => out.extend_from_slice(text.as_bytes()),
        }
    }

    fn write_csv(self, out: &mut Vec<u8>) {
        match self {
            Self::Unknown | Self::Absent => return,
            Self::Address(_) => out.extend_from_slice(b"0x"),
            Self::Text(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
                out.push(b'\'')
            }
            _ => {}
        }
        self.write_plain(out);
    }

    fn write_json(self, out: &mut Vec<u8>) {
        match self {
            Self::Unknown | Self::Absent => out.extend_from_slice(b"null"),
            Self::Address(address) => {
                out.extend_from_slice(b"\"0x");
                digits::hex(address, out);
                out.push(b'"');
            }
            Self::Text(text) | Self::Measure(text) => serde_json::to_writer(out, text).expect(FITS),
            _ => self.write_plain(out),
        }
    }

    pub fn for_people(self) -> String {
        match self {
            Self::Unknown => UNKNOWN.into(),
            Self::Absent => "-".into(),
            Self::Id(id) => id.to_string(),
            Self::Number(number) => with_commas(number.into()),
            Self::Difference(0) => "0".into(),
            Self::Difference(number) => {
                String::from(if number < 0 { '-' } else { '+' })
                    + &with_commas(number.unsigned_abs())
            }
            Self::Percent(share) => format!("{share:.2}%"),
            Self::Address(address) => format!("{address:x}"),
            Self::Text(text) | Self::Measure(text) => text.into(),
        }
    }
}

fn with_commas(number: u128) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", with_commas(thousands), number % 1000),
    }
}

/// A whole table for people, under its `names`: words to the left of their column, and numbers to
/// the right. A very long word pushes only its own row out of line.
pub fn for_people(names: &[&str], rows: &[Vec<Cell>]) -> Vec<u8> {
    const MAX_WIDTH: usize = 40;
    let layout = |(index, name): (usize, &&str)| {
        let cells = || rows.iter().map(|row| row[index]);
        let widths = cells().map(|cell| cell.for_people().chars().count());
        let width = widths.filter(|&width| width <= MAX_WIDTH).fold(name.len(), usize::max);
        (width, cells().all(|cell| matches!(cell, Cell::Text(_) | Cell::Unknown)))
    };
    let columns: Vec<_> = names.iter().enumerate().map(layout).collect();
    let mut text = String::new();
    for row in [&header(names)].into_iter().chain(rows) {
        let pad = |(cell, &(width, is_words)): (&Cell, &(usize, bool))| match is_words {
            true => format!("{:<width$}  ", cell.for_people()),
            false => format!("{:>width$}  ", cell.for_people()),
        };
        text.extend([row.iter().zip(&columns).map(pad).collect::<String>().trim_end(), "\n"]);
    }
    text.into()
}

#[cfg(test)]
mod tests {
    use super::Cell::*;
    use super::*;

    const NAMES: [&str; 3] = ["n", "ip", "name"];

    fn rows() -> Vec<Vec<Cell<'static>>> {
        vec![
            vec![Number(1_002_003), Address(0xab), Text("f(int, \"a\")")],
            vec![Difference(-5), Unknown, Text("=1+1")],
        ]
    }

    #[test]
    fn each_format_keeps_names_as_text() {
        for (format, expected) in [
            (TableFormat::Text, "1002003 ab f(int, \"a\")\n-5 [unknown] =1+1\n"),
            (TableFormat::Csv, "n,ip,name\n1002003,0xab,\"f(int, \"\"a\"\")\"\n-5,,'=1+1\n"),
            (
                TableFormat::Jsonl,
                "{\"n\":1002003,\"ip\":\"0xab\",\"name\":\"f(int, \\\"a\\\")\"}\n\
                 {\"n\":-5,\"ip\":null,\"name\":\"=1+1\"}\n",
            ),
        ] {
            let out = for_programs(format, &NAMES, &rows());
            assert_eq!(String::from_utf8(out).unwrap(), expected);
        }
    }

    #[test]
    fn columns_line_up() {
        let out = for_people(&NAMES, &rows());
        let expected = [
            "        n         ip  name",
            "1,002,003         ab  f(int, \"a\")",
            "       -5  [unknown]  =1+1",
        ];
        assert_eq!(str::from_utf8(&out).unwrap().lines().collect::<Vec<_>>(), expected);
    }
}
