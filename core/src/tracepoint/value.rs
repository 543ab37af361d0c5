//! The values of a record's fields.

use std::fmt;

use super::integer::Int;

/// What a field holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    /// An unsigned integer of any width.
    Unsigned(u64),
    /// A signed integer of any width.
    Signed(i64),
    /// An address in the kernel or in a process.
    Pointer(u64),
    /// A fixed or dynamic string. Bytes that are not UTF-8 become U+FFFD.
    Text(String),
    /// A fixed or dynamic array. Data of a type that the format does not define comes as bytes.
    Array(Vec<Value>),
}

impl From<Int> for Value {
    fn from(int: Int) -> Self {
        match int.kind.signed {
            true => Self::Signed(int.value as i64),
            false => Self::Unsigned(int.bits()),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unsigned(value) => write!(f, "{value}"),
            Self::Signed(value) => write!(f, "{value}"),
            Self::Pointer(address) => write!(f, "{address:#x}"),
            Self::Text(text) => f.write_str(text),
            Self::Array(values) => {
                let values: Vec<String> = values.iter().map(Self::to_string).collect();
                write!(f, "[{}]", values.join(","))
            }
        }
    }
}

/// One field of a record. It displays as `name=value`, with its label as the value if it has one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FieldValue<'a> {
    /// As the format has it.
    pub name: &'a str,
    /// As the record has it.
    pub value: Value,
    /// What the kernel calls the value: its flags (`O_WRONLY|O_CREAT`), its symbolic name, or
    /// the constant string that it points to.
    pub label: Option<String>,
}

impl fmt::Display for FieldValue<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.label {
            Some(label) => write!(f, "{}={label}", self.name),
            None => write!(f, "{}={}", self.name, self.value),
        }
    }
}
