//! Evaluates a format's expressions, with the kernel's `__print_…` helpers.

use std::collections::HashMap;

use super::super::field::c_string;
use super::super::integer::{Int, IntType};
use super::Environment;

#[derive(Clone, Debug)]
pub(super) enum Expression {
    /// Something that only the kernel can compute.
    Unknown,
    Number(Int),
    Text(String),
    /// An index into the format's fields.
    Field(usize),
    Cast(IntType, Box<Self>),
    Unary(&'static str, Box<Self>),
    /// Binary operators, applied from left to right.
    Chain(Box<Self>, Vec<(&'static str, Self)>),
    Choice(Box<[Self; 3]>),
    OrElse(Box<[Self; 2]>),
    Index(Box<[Self; 2]>),
    /// An entry of a table of names.
    Braces(Vec<Self>),
    Call(Helper, Vec<Self>),
}

#[derive(Clone, Debug)]
pub(super) enum Helper {
    Flags(Vec<(u64, String)>),
    Symbolic(Vec<(u64, String)>),
    Hex(&'static str),
    Array,
    Bitmask,
    Length,
    /// The first argument itself.
    Same,
}

/// What an expression comes to.
pub(super) enum Evaluated<'a> {
    Number(Int),
    Text(String),
    Array(IntType, &'a [u8]),
}

impl Expression {
    pub fn call(function: &str, mut arguments: Vec<Self>) -> Self {
        let mut table = |from: usize| {
            let entries = arguments.drain(from.min(arguments.len())..);
            entries.filter_map(Self::table_entry).collect()
        };
        let helper = match function {
            "__print_flags" | "__print_flags_u64" => Helper::Flags(table(2)),
            "__print_symbolic" | "__print_symbolic_u64" => Helper::Symbolic(table(1)),
            "__print_hex" => Helper::Hex(" "),
            "__print_hex_str" => Helper::Hex(""),
            "__print_array" => Helper::Array,
            "__builtin_expect" => Helper::Same,
            _ => return Self::Unknown,
        };
        Self::Call(helper, arguments)
    }

    /// `{ value, "name" }`. One whose value is not known is left out, and shows as a number.
    fn table_entry(self) -> Option<(u64, String)> {
        let nothing = Environment { fields: &[], record: &[], strings: &HashMap::new() };
        match &self {
            Self::Braces(entry) => match &entry[..] {
                [value, Self::Text(name)] => Some((value.number(&nothing)?.bits(), name.clone())),
                _ => None,
            },
            _ => None,
        }
    }

    pub fn number(&self, scope: &Environment) -> Option<Int> {
        match self.evaluate(scope)? {
            Evaluated::Number(int) => Some(int),
            _ => None,
        }
    }

    pub fn evaluate<'a>(&self, scope: &Environment<'a>) -> Option<Evaluated<'a>> {
        Some(match self {
            Self::Unknown | Self::Braces(_) => return None,
            Self::Number(int) => Evaluated::Number(*int),
            Self::Text(text) => Evaluated::Text(text.clone()),
            Self::Field(index) => {
                let field = scope.fields.get(*index)?;
                match field.element() {
                    Some(element) => Evaluated::Array(element, field.bytes(scope.record)?),
                    None => Evaluated::Number(field.integer(scope.record)?),
                }
            }
            Self::Cast(kind, operand) => match operand.evaluate(scope)? {
                Evaluated::Number(int) => Evaluated::Number(kind.wrap(int.value)),
                pointer => pointer,
            },
            Self::Unary(operator, operand) => {
                Evaluated::Number(operand.number(scope)?.unary(operator)?)
            }
            Self::Chain(first, rest) => {
                let mut result = first.number(scope)?;
                for (operator, operand) in rest {
                    result = match (*operator, result.value != 0) {
                        ("&&", settled @ false) | ("||", settled @ true) => Int::truth(settled),
                        _ => result.binary(operator, operand.number(scope)?)?,
                    };
                }
                Evaluated::Number(result)
            }
            Self::Choice(parts) => match parts[0].evaluate(scope)?.is_true() {
                true => parts[1].evaluate(scope)?,
                false => parts[2].evaluate(scope)?,
            },
            Self::OrElse(parts) => match parts[0].evaluate(scope)? {
                first if first.is_true() => first,
                _ => parts[1].evaluate(scope)?,
            },
            Self::Index(parts) => {
                let Evaluated::Array(element, bytes) = parts[0].evaluate(scope)? else {
                    return None;
                };
                let index = usize::try_from(parts[1].number(scope)?.value).ok()?;
                Evaluated::Number(element.read(bytes.chunks(element.size).nth(index)?)?)
            }
            Self::Call(helper, arguments) => {
                let arguments = arguments.iter().map(|argument| argument.evaluate(scope));
                helper.call(arguments.collect::<Option<_>>()?)?
            }
        })
    }

    /// The field that it reads, if it reads exactly one.
    pub fn only_field(&self) -> Option<usize> {
        let mut fields = self.descendants().filter_map(|part| match part {
            Self::Field(index) => Some(*index),
            _ => None,
        });
        let first = fields.next()?;
        fields.all(|other| other == first).then_some(first)
    }

    /// Whether its text stands for a whole value, rather than for one bit of it: a pointer to a
    /// string, a table of names, or a choice by the value itself.
    pub fn names_a_value(&self) -> bool {
        let is_table =
            |part| matches!(part, &Self::Call(Helper::Flags(_) | Helper::Symbolic(_), _));
        match self {
            Self::Field(_) => true,
            Self::Choice(parts) if matches!(parts[0], Self::Field(_)) => true,
            _ => self.descendants().any(is_table),
        }
    }

    fn descendants(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            match next {
                Self::Unknown | Self::Number(_) | Self::Text(_) | Self::Field(_) => {}
                Self::Cast(_, part) | Self::Unary(_, part) => pending.push(part),
                Self::Chain(first, rest) => {
                    pending.extend(rest.iter().map(|r| &r.1).chain([&**first]))
                }
                Self::Choice(parts) => pending.extend(parts.iter()),
                Self::OrElse(parts) | Self::Index(parts) => pending.extend(parts.iter()),
                Self::Braces(parts) | Self::Call(_, parts) => pending.extend(parts),
            }
            Some(next)
        })
    }
}

impl Evaluated<'_> {
    fn is_true(&self) -> bool {
        !matches!(self, Self::Number(Int { value: 0, .. }))
    }

    /// What `%s` prints. A number is the address of one of the kernel's constant strings.
    pub fn text(self, scope: &Environment) -> Option<String> {
        match self {
            Self::Number(address) => scope.strings.get(&address.bits()).cloned(),
            Self::Text(text) => Some(text),
            Self::Array(_, bytes) => Some(c_string(bytes)),
        }
    }
}

impl Helper {
    fn call<'a>(&self, arguments: Vec<Evaluated<'a>>) -> Option<Evaluated<'a>> {
        use Evaluated::{Array, Number, Text};
        let count = |int: &Int| usize::try_from(int.value).unwrap_or(0);
        let join = |parts: &mut dyn Iterator<Item = String>, by| parts.collect::<Vec<_>>().join(by);
        Some(Text(match (self, &arguments[..]) {
            (Self::Same, _) => return arguments.into_iter().next(),
            (Self::Length, [Array(_, bytes)]) => {
                return Some(Number(IntType::INT.wrap(bytes.len() as i128)));
            }
            (Self::Flags(table), [Number(value), Text(by)]) => flags(table, value.bits()).join(by),
            (Self::Symbolic(table), [Number(value)]) => {
                let entry = table.iter().find(|(known, _)| *known == value.bits());
                entry.map_or_else(|| format!("{:#x}", value.bits()), |(_, name)| name.clone())
            }
            (Self::Hex(by), [Array(_, bytes), Number(length)]) => {
                let bytes = bytes.iter().take(count(length));
                join(&mut bytes.map(|byte| format!("{byte:02x}")), by)
            }
            (Self::Array, [Array(_, bytes), Number(length), Number(size)]) => {
                let elements = IntType::new(count(size), false)?.read_all(bytes);
                let mut elements = elements.take(count(length)).map(|e| format!("{:#x}", e.bits()));
                format!("{{{}}}", join(&mut elements, ","))
            }
            (Self::Bitmask, [Array(_, bytes)]) => {
                let words: Vec<Int> = IntType::new(4, false)?.read_all(bytes).collect();
                join(&mut words.iter().rev().map(|w| format!("{:08x}", w.bits())), ",")
            }
            _ => return None,
        }))
    }
}

/// The names whose bits are all set, each bit used once, then any other bits in hex.
fn flags(table: &[(u64, String)], mut left: u64) -> Vec<String> {
    let mut names = Vec::new();
    for (mask, name) in table {
        if left != 0 && left & mask == *mask {
            left &= !mask;
            names.push(name.clone());
        }
    }
    names.extend((left != 0).then(|| format!("{left:#x}")));
    names
}
