//! Where one field lies in a tracepoint's records.

use super::integer::{Int, IntType};
use super::value::Value;

/// One `field:` line.
#[derive(Clone, Debug)]
pub struct Field {
    /// As filters and [`Record::get`](super::Record::get) take it.
    pub name: String,
    /// As C declares it, such as `char prev_comm[16]`.
    pub declaration: String,
    offset: usize,
    size: usize,
    storage: FieldLayout,
    shape: Shape,
}

#[derive(Clone, Copy, Debug)]
enum FieldLayout {
    Inline,
    /// From its offset to the end of the record.
    Tail,
    /// `__data_loc`: the field holds the data's offset in the record, then its length.
    Absolute,
    /// `__rel_loc`: likewise, but the offset counts from the end of the field.
    Relative,
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    Integer(IntType),
    Pointer(IntType),
    Text,
    Array(IntType),
}

impl Field {
    /// `field:char comm[16]; offset:8; size:16; signed:0;`
    pub(super) fn parse(line: &str, long_size: u8) -> Option<Self> {
        let mut parts = line.split(';').map(str::trim);
        let declaration = parts.next()?.split_once(':')?.1.trim();
        let number = |key| parts.clone().find_map(|p| p.strip_prefix(key)?.parse().ok());
        let (offset, size): (u16, u16) = (number("offset:")?, number("size:")?);
        let (offset, size) = (usize::from(offset), usize::from(size));
        let signed = number("signed:") == Some(1);

        let (declarator, length) = match declaration.strip_suffix(']') {
            Some(array) => array.split_once('[').map(|(d, length)| (d, Some(length)))?,
            None => (declaration, None),
        };
        let c_type = declarator.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let name = Some(&declarator[c_type.len()..]).filter(|name| !name.is_empty())?;
        let words: Vec<&str> = (c_type.split([' ', '[', ']']))
            .filter(|word| !["", "const", "__data_loc", "__rel_loc"].contains(word))
            .collect();
        let storage = match c_type.split(' ').next() {
            Some("__data_loc") => FieldLayout::Absolute,
            Some("__rel_loc") => FieldLayout::Relative,
            _ if size == 0 => FieldLayout::Tail,
            _ => FieldLayout::Inline,
        };

        let shape = match (storage, length, IntType::new(size, signed)) {
            (FieldLayout::Inline, None, Some(int)) if c_type.contains('*') => Shape::Pointer(int),
            (FieldLayout::Inline, None, Some(int)) => Shape::Integer(int),
            _ if words == ["char"] => Shape::Text,
            _ => {
                let count = length.and_then(|length| length.parse().ok());
                let by_count =
                    count.and_then(|count| IntType::new(size.checked_div(count)?, signed));
                let element = by_count.or_else(|| IntType::named(&words, long_size));
                Shape::Array(element.unwrap_or(IntType::BYTE))
            }
        };
        Some(Self {
            name: name.to_owned(),
            declaration: declaration.to_owned(),
            offset,
            size,
            storage,
            shape,
        })
    }

    /// The field's data, or `None` if the record ends before it does.
    pub(super) fn bytes<'a>(&self, record: &'a [u8]) -> Option<&'a [u8]> {
        let end = self.offset + self.size;
        let inline = record.get(self.offset..end)?;
        let base = match self.storage {
            FieldLayout::Inline => return Some(inline),
            FieldLayout::Tail => return record.get(self.offset..),
            FieldLayout::Absolute => 0,
            FieldLayout::Relative => end,
        };
        let location = u32::from_le_bytes(inline.try_into().ok()?) as usize;
        record.get(base + (location & 0xffff)..)?.get(..location >> 16)
    }

    /// The value, if the field is one number.
    pub(super) fn integer(&self, record: &[u8]) -> Option<Int> {
        match self.shape {
            Shape::Integer(int) | Shape::Pointer(int) => int.read(self.bytes(record)?),
            Shape::Text | Shape::Array(_) => None,
        }
    }

    /// The type of its elements, if it is an array.
    pub(super) fn element(&self) -> Option<IntType> {
        match self.shape {
            Shape::Integer(_) | Shape::Pointer(_) => None,
            Shape::Text => Some(IntType::BYTE),
            Shape::Array(element) => Some(element),
        }
    }

    pub(super) fn value(&self, record: &[u8]) -> Option<Value> {
        let bytes = self.bytes(record)?;
        Some(match self.shape {
            Shape::Integer(int) => int.read(bytes)?.into(),
            Shape::Pointer(int) => Value::Pointer(int.read(bytes)?.bits()),
            Shape::Text => Value::Text(c_string(bytes)),
            Shape::Array(element) => {
                Value::Array(element.read_all(bytes).map(Value::from).collect())
            }
        })
    }
}

/// The text before the first NUL.
pub(super) fn c_string(bytes: &[u8]) -> String {
    let end = memchr::memchr(0, bytes).unwrap_or(bytes.len());
    String::from_utf8_lossy(&bytes[..end]).into_owned()
}
