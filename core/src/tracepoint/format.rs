//! A tracepoint's `format` file: where each field lies in its records.

use super::Error;
use super::field::Field;
use super::print::Print;

/// The layout of one tracepoint's records.
#[derive(Clone, Debug)]
pub struct Format {
    /// The part of its name before the colon.
    pub system: String,
    /// The part after it.
    pub name: String,
    /// The first two bytes of each of its records.
    pub id: u16,
    /// Its own fields, without the `common_` ones that every record starts with.
    pub fields: Vec<Field>,
    pub(super) print: Option<Print>,
}

impl Format {
    /// Reads the text of a `format` file, from a kernel whose `long` has `long_size` bytes.
    pub fn parse(system: &str, text: &str, long_size: u8) -> Result<Self, Error> {
        // The message's text can hold line breaks, so it runs to the end of the file.
        let (layout, print) = text.split_once("\nprint fmt:").unwrap_or((text, ""));
        let lines = layout.lines().map(str::trim);
        let property = |key| lines.clone().find_map(|line| line.strip_prefix(key));
        let name = property("name:").map(str::trim);
        let bad = |problem: String| {
            let name = name.unwrap_or("?");
            Error(format!("cannot read the format of the tracepoint {system}:{name}: {problem}"))
        };
        let name = name.ok_or_else(|| bad("it has no name".into()))?;
        let id = property("ID:").and_then(|id| id.trim().parse().ok());
        let mut fields = Vec::new();
        for line in lines.filter(|line| line.starts_with("field")) {
            let field = Field::parse(line, long_size);
            fields.push(field.ok_or_else(|| bad(format!("`{line}` is no field")))?);
        }
        fields.retain(|field| !field.name.starts_with("common_"));
        Ok(Self {
            system: system.to_owned(),
            name: name.to_owned(),
            id: id.ok_or_else(|| bad("it has no ID".into()))?,
            print: Print::parse(print, &fields, long_size),
            fields,
        })
    }
}
