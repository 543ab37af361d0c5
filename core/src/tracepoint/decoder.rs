//! Decodes records by the formats that were stored with them.

use std::collections::HashMap;

use super::print::Environment;
use super::{FieldValue, Format, TracingData};

/// Decodes the records of a recording's tracepoints, on any machine.
#[derive(Clone, Debug, Default)]
pub struct Decoder {
    formats: HashMap<u16, Format>,
    strings: HashMap<u64, String>,
}

/// One hit of a tracepoint.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    /// Which tracepoint it is, and its layout.
    pub format: &'a Format,
    bytes: &'a [u8],
    strings: &'a HashMap<u64, String>,
}

impl Decoder {
    /// A format that is damaged is left out, so that the other tracepoints still decode.
    pub fn new(data: &TracingData) -> Self {
        // Each line is `0xffffffff82825f24 : "text"`.
        let strings = data.printk_formats.lines().filter_map(|line| {
            let (address, text) = line.strip_prefix("0x")?.split_once(" : \"")?;
            let text = text.strip_suffix('"')?.to_owned();
            Some((u64::from_str_radix(address, 16).ok()?, text))
        });
        Self {
            formats: data.parsed().map(|format| (format.id, format)).collect(),
            strings: strings.collect(),
        }
    }

    /// The record in a sample's raw data, or `None` if its format is not known.
    pub fn decode<'a>(&'a self, raw: &'a [u8]) -> Option<Record<'a>> {
        Some(Record {
            format: self.formats.get(&u16::from_le_bytes(*raw.first_chunk()?))?,
            bytes: raw,
            strings: &self.strings,
        })
    }
}

impl<'a> Record<'a> {
    /// The fields in the format's order, but for any that lie beyond the record's end.
    pub fn fields(&self) -> impl Iterator<Item = FieldValue<'a>> + use<'a> {
        let record = *self;
        (0..self.format.fields.len()).filter_map(move |index| record.field(index))
    }

    /// The field of this name.
    pub fn get(&self, name: &str) -> Option<FieldValue<'a>> {
        self.field(self.format.fields.iter().position(|f| f.name == name)?)
    }

    /// The line that the kernel would print, with `symbol` giving the name of the kernel
    /// function at an address and the offset into it.
    ///
    /// Some messages call the kernel's own functions or read its variables. Those come as
    /// `name=value` for each field instead.
    pub fn message(&self, symbol: impl Fn(u64) -> Option<(String, u64)>) -> String {
        let print = self.format.print.as_ref();
        let message = print.and_then(|print| print.message(&self.scope(), &symbol));
        message.unwrap_or_else(|| {
            let fields: Vec<String> = self.fields().map(|field| field.to_string()).collect();
            fields.join(" ")
        })
    }

    fn field(&self, index: usize) -> Option<FieldValue<'a>> {
        let field = &self.format.fields[index];
        let print = self.format.print.as_ref();
        Some(FieldValue {
            name: &field.name,
            value: field.value(self.bytes)?,
            label: print.and_then(|print| print.label(index, &self.scope())),
        })
    }

    fn scope(&self) -> Environment<'a> {
        Environment { fields: &self.format.fields, record: self.bytes, strings: self.strings }
    }
}
