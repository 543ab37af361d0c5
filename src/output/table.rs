//! Rows of fields: aligned for people, or as plain text, CSV or JSON Lines for programs.

use std::io::{self, Write};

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

/// A field's value in one row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Unknown,
    Number(u64),
    /// People see its sign even if that is `+`.
    Difference(i128),
    Percent(f64),
    Address(u64),
    /// It must be [`printable`](crate::printable).
    Text(&'a str),
}

/// Writes rows for programs, as they come.
pub struct RowWriter<'a, W: Write> {
    names: &'a [&'a str],
    sink: Sink<W>,
    cell: Vec<u8>,
}

enum Sink<W: Write> {
    Text(W),
    Csv(Box<csv::Writer<W>>),
    Jsonl(W),
}

impl<'a, W: Write> RowWriter<'a, W> {
    pub fn new(format: TableFormat, names: &'a [&'a str], out: W) -> Self {
        let sink = match format {
            TableFormat::Text => Sink::Text(out),
            TableFormat::Csv => Sink::Csv(Box::new(csv::Writer::from_writer(out))),
            TableFormat::Jsonl => Sink::Jsonl(out),
        };
        Self { names, sink, cell: Vec::new() }
    }

    /// Where several writers share a table, only the first calls this.
    pub fn header(&mut self) -> io::Result<()> {
        match &mut self.sink {
            Sink::Csv(out) => out.write_record(self.names).map_err(io_error),
            Sink::Text(_) | Sink::Jsonl(_) => Ok(()),
        }
    }

    /// Takes a cell for each name.
    pub fn row<'c>(&mut self, cells: impl IntoIterator<Item = Cell<'c>>) -> io::Result<()> {
        for (index, (name, cell)) in self.names.iter().zip(cells).enumerate() {
            match &mut self.sink {
                Sink::Text(out) => {
                    out.write_all(if index == 0 { b"" } else { b" " })?;
                    cell.write_plain(out)?;
                }
                Sink::Csv(out) => {
                    self.cell.clear();
                    cell.write_csv(&mut self.cell)?;
                    out.write_field(&self.cell).map_err(io_error)?;
                }
                Sink::Jsonl(out) => {
                    write!(out, "{}\"{name}\":", if index == 0 { '{' } else { ',' })?;
                    cell.write_json(out)?;
                }
            }
        }
        match &mut self.sink {
            Sink::Text(out) => out.write_all(b"\n"),
            Sink::Csv(out) => out.write_record(None::<&[u8]>).map_err(io_error),
            Sink::Jsonl(out) => out.write_all(b"}\n"),
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self.sink {
            Sink::Csv(mut out) => out.flush(),
            Sink::Text(mut out) | Sink::Jsonl(mut out) => out.flush(),
        }
    }
}

/// Keeps the kind of error, by which a closed pipe is known.
fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

impl Cell<'_> {
    fn write_plain(self, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Unknown => out.write_all(UNKNOWN.as_bytes()),
            Self::Number(number) => out.write_all(itoa::Buffer::new().format(number).as_bytes()),
            Self::Difference(number) => write!(out, "{number}"),
            Self::Percent(share) => write!(out, "{share:.2}"),
            Self::Address(address) => write!(out, "{address:x}"),
            Self::Text(text) => out.write_all(text.as_bytes()),
        }
    }

    fn write_csv(self, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Unknown => Ok(()),
            Self::Address(address) => write!(out, "{address:#x}"),
            Self::Text(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
                write!(out, "'{text}")
            }
            _ => self.write_plain(out),
        }
    }

    fn write_json(self, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Unknown => out.write_all(b"null"),
            Self::Address(address) => write!(out, "\"{address:#x}\""),
            Self::Text(text) => Ok(serde_json::to_writer(out, text)?),
            _ => self.write_plain(out),
        }
    }

    pub fn for_people(self) -> String {
        match self {
            Self::Unknown => UNKNOWN.into(),
            Self::Number(number) => with_commas(number.into()),
            Self::Difference(0) => "0".into(),
            Self::Difference(number) => {
                String::from(if number < 0 { '-' } else { '+' })
                    + &with_commas(number.unsigned_abs())
            }
            Self::Percent(share) => format!("{share:.2}%"),
            Self::Address(address) => format!("{address:x}"),
            Self::Text(text) => text.into(),
        }
    }
}

fn with_commas(number: u128) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", with_commas(thousands), number % 1000),
    }
}

/// Writes a table for people, under its `names`: words to the left of their column, and numbers to
/// the right. A very long word pushes only its own row out of line.
pub fn write_aligned(names: &[&str], rows: &[Vec<Cell>], out: &mut dyn Write) -> io::Result<()> {
    const MAX_WIDTH: usize = 40;
    let layout = |(index, name): (usize, &&str)| {
        let cells = || rows.iter().map(|row| row[index]);
        let widths = cells().map(|cell| cell.for_people().chars().count());
        let width = widths.filter(|&width| width <= MAX_WIDTH).fold(name.len(), usize::max);
        (width, cells().all(|cell| matches!(cell, Cell::Text(_) | Cell::Unknown)))
    };
    let columns: Vec<_> = names.iter().enumerate().map(layout).collect();
    let header = names.iter().map(|name| Cell::Text(name)).collect();
    for row in [&header].into_iter().chain(rows) {
        let pad = |(cell, &(width, is_words)): (&Cell, &(usize, bool))| match is_words {
            true => format!("{:<width$}  ", cell.for_people()),
            false => format!("{:>width$}  ", cell.for_people()),
        };
        writeln!(out, "{}", row.iter().zip(&columns).map(pad).collect::<String>().trim_end())?;
    }
    Ok(())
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
            let mut out = Vec::new();
            let mut writer = RowWriter::new(format, &NAMES, &mut out);
            writer.header().unwrap();
            rows().into_iter().for_each(|row| writer.row(row).unwrap());
            writer.finish().unwrap();
            assert_eq!(String::from_utf8(out).unwrap(), expected);
        }
    }

    #[test]
    fn columns_line_up() {
        let mut out = Vec::new();
        write_aligned(&NAMES, &rows(), &mut out).unwrap();
        let expected = [
            "        n         ip  name",
            "1,002,003         ab  f(int, \"a\")",
            "       -5  [unknown]  =1+1",
        ];
        assert_eq!(str::from_utf8(&out).unwrap().lines().collect::<Vec<_>>(), expected);
    }
}
