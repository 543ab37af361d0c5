//! The kernel's printf, with its extensions of `%p`.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::super::integer::{Int, IntType};
use super::expression::{Evaluated, Expression};
use super::{Environment, Symbolizer};

/// Padding beyond this is damage, not layout.
const MAX_WIDTH: usize = 256;

#[derive(Clone, Debug)]
pub(super) enum FormatPart {
    Text(String),
    Conversion(Conversion),
}

/// `%[flags][width][.precision][length]letter`.
#[derive(Clone, Debug)]
pub(super) struct Conversion {
    flags: String,
    width: Count,
    precision: Count,
    /// In bytes.
    size: usize,
    pub letter: char,
    /// What follows `%p`.
    extension: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Count {
    None,
    Fixed(usize),
    /// `*`: the next argument gives it.
    Argument,
}

impl FormatPart {
    /// How many arguments it takes.
    pub fn arguments(&self) -> usize {
        match self {
            Self::Text(_) => 0,
            Self::Conversion(c) => {
                1 + usize::from(c.width == Count::Argument)
                    + usize::from(c.precision == Count::Argument)
            }
        }
    }
}

pub(super) fn parse(mut rest: &str, long_size: u8) -> Option<Vec<FormatPart>> {
    fn take<'a>(rest: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, *rest) = rest.split_at(rest.find(|c| !wanted(c)).unwrap_or(rest.len()));
        taken
    }
    fn count(rest: &mut &str) -> Count {
        match take(rest, |c| c.is_ascii_digit() || c == '*') {
            "*" => Count::Argument,
            digits => digits.parse().map_or(Count::None, Count::Fixed),
        }
    }

    let mut pieces = Vec::new();
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix("%%") {
            pieces.push(FormatPart::Text("%".into()));
            rest = after;
        } else if let Some(after) = rest.strip_prefix('%') {
            rest = after;
            let flags = take(&mut rest, |c| "-+ #0".contains(c)).to_owned();
            let width = count(&mut rest);
            take(&mut rest, |c| c == '.');
            let precision = count(&mut rest);
            let size = match take(&mut rest, |c| "hlLzZtj".contains(c)) {
                "hh" => 1,
                "h" => 2,
                "" => 4,
                "ll" | "L" | "j" => 8,
                _ => long_size.into(),
            };
            let letter = rest.chars().next()?;
            rest = &rest[letter.len_utf8()..];
            let extension = take(&mut rest, |c| letter == 'p' && c.is_ascii_alphanumeric());
            pieces.push(FormatPart::Conversion(Conversion {
                flags,
                width,
                precision,
                size,
                letter,
                extension: extension.to_owned(),
            }));
        } else {
            pieces.push(FormatPart::Text(take(&mut rest, |c| c != '%').to_owned()));
        }
    }
    Some(pieces)
}

impl Conversion {
    pub fn format(
        &self,
        arguments: &[Expression],
        scope: &Environment,
        symbols: Symbolizer,
    ) -> Option<String> {
        let mut arguments = arguments.iter();
        let mut count = |count| match count {
            Count::None => Some(None),
            Count::Fixed(count) => Some(Some(count)),
            Count::Argument => Some(arguments.next()?.number(scope)?.value.try_into().ok()),
        };
        let width = count(self.width)?.unwrap_or(0).min(MAX_WIDTH);
        let precision = count(self.precision)?;
        let text = match (self.letter, arguments.next()?.evaluate(scope)?) {
            ('s', Evaluated::Array(element, bytes)) => {
                let length = bytes.len().min(precision.unwrap_or(usize::MAX));
                Evaluated::Array(element, &bytes[..length]).text(scope)?
            }
            ('s', operand) => {
                let text = operand.text(scope)?;
                text.chars().take(precision.unwrap_or(usize::MAX)).collect()
            }
            ('c', Evaluated::Number(int)) => char::from(int.bits() as u8).to_string(),
            ('p', Evaluated::Number(address)) => self.pointer(address.bits(), symbols)?,
            ('p', Evaluated::Array(_, bytes)) => self.pointee(bytes)?,
            (_, Evaluated::Number(int)) => self.integer(int, width, precision)?,
            _ => return None,
        };
        Some(match self.flags.contains('-') {
            true => format!("{text:<width$}"),
            false => format!("{text:>width$}"),
        })
    }

    fn integer(&self, int: Int, width: usize, precision: Option<usize>) -> Option<String> {
        let signed = matches!(self.letter, 'd' | 'i');
        let value = IntType::new(self.size, signed)?.wrap(int.value).value;
        let magnitude = value.unsigned_abs();
        let (digits, base) = match self.letter {
            'd' | 'i' | 'u' => (magnitude.to_string(), ""),
            'x' => (format!("{magnitude:x}"), "0x"),
            'X' => (format!("{magnitude:X}"), "0X"),
            'o' => (format!("{magnitude:o}"), "0"),
            _ => return None,
        };
        let has = |flag| self.flags.contains(flag);
        let prefix = match value {
            _ if value < 0 => "-",
            _ if signed && has('+') => "+",
            _ if signed && has(' ') => " ",
            1.. if has('#') => base,
            _ => "",
        };
        let fill = (has('0') && !has('-')).then(|| width.saturating_sub(prefix.len()));
        let least = precision.or(fill).unwrap_or(0).min(MAX_WIDTH);
        Some(format!("{prefix}{digits:0>least$}"))
    }

    fn pointer(&self, address: u64, symbols: Symbolizer) -> Option<String> {
        let plain = || format!("{address:#x}");
        match self.extension.as_str() {
            "" | "x" | "K" if address == 0 => Some("(nil)".into()),
            "" | "x" | "K" => Some(plain()),
            "s" | "f" => Some(symbols(address).map_or_else(plain, |(name, _)| name)),
            "S" | "F" | "B" => {
                Some(symbols(address).map_or_else(plain, |(name, at)| format!("{name}+{at:#x}")))
            }
            _ => None,
        }
    }

    /// The extensions that print what the pointer points to, which is in the record.
    fn pointee(&self, bytes: &[u8]) -> Option<String> {
        let ipv4 = |at: usize| Some(Ipv4Addr::from(*bytes.get(at..)?.first_chunk::<4>()?));
        let ipv6 = |at: usize| Some(Ipv6Addr::from(*bytes.get(at..)?.first_chunk::<16>()?));
        let groups = |sizes: &[usize], separator| {
            let mut rest = bytes;
            let groups = sizes.iter().map(|size| rest.split_off(..*size).map(hex::encode));
            Some(groups.collect::<Option<Vec<_>>>()?.join(separator))
        };
        match self.extension.as_str() {
            "I4" => Some(ipv4(0)?.to_string()),
            "I6" => groups(&[2; 8], ":"),
            "I6c" => Some(ipv6(0)?.to_string()),
            "M" => groups(&[1; 6], ":"),
            "U" | "Ub" => groups(&[4, 2, 2, 2, 6], "-"),
            // A `struct sockaddr`: its family, then its port in network order.
            "ISpc" => match *bytes.first_chunk()? {
                [2, 0, high, low] => {
                    Some(format!("{}:{}", ipv4(4)?, u16::from_be_bytes([high, low])))
                }
                [10, 0, high, low] => {
                    Some(format!("[{}]:{}", ipv6(8)?, u16::from_be_bytes([high, low])))
                }
                _ => None,
            },
            _ => None,
        }
    }
}
