//! How long a call is.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// A length of time, or a number of instructions. It is written as `10us`, `500t` or `1000i`, or as
/// the views print it: `64.708µs`, `500 ticks`, `1,000 insns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Length {
    /// On the recording's clock.
    Nanoseconds(u64),
    /// Of the trace's own clock, where that does not convert to time.
    Ticks(u64),
    /// Of the call's own thread.
    Instructions(u64),
}

/// The largest first.
const TIME_UNITS: [(&str, u64); 4] =
    [("s", 1_000_000_000), ("ms", 1_000_000), ("us", 1000), ("ns", 1)];

const FORM: &str = "give a number and a unit: ns, us, ms, s, t (ticks) or i (instructions)";

impl FromStr for Length {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // The micro sign, and the Greek letter that looks the same.
        let text = text.trim().to_lowercase().replace(['\u{b5}', '\u{3bc}'], "u");
        let number = text.trim_end_matches(char::is_alphabetic);
        let (number, unit) = (number.trim_end(), &text[number.len()..]);
        let length = match unit {
            "t" | "tick" | "ticks" | "cycle" | "cycles" => count(number).map(Self::Ticks),
            "i" | "insn" | "insns" | "instruction" | "instructions" => {
                count(number).map(Self::Instructions)
            }
            _ => (TIME_UNITS.iter().find(|it| it.0 == unit))
                .and_then(|(_, size)| nanoseconds(number, *size))
                .map(Self::Nanoseconds),
        };
        length.ok_or_else(|| Error::setting(FORM))
    }
}

/// A whole number, perhaps with a comma after each thousand.
fn count(number: &str) -> Option<u64> {
    let is_grouped = number.split(',').skip(1).all(|group| group.len() == 3);
    number.replace(',', "").parse().ok().filter(|_| is_grouped)
}

/// Exact, as a float would not be, and rounded up: no call lasts part of a nanosecond.
fn nanoseconds(number: &str, unit: u64) -> Option<u64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let scale = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    Some(digits.checked_mul(unit.into())?.div_ceil(scale).try_into().unwrap_or(u64::MAX))
}

impl fmt::Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Ticks(count) => write!(f, "{count}t"),
            Self::Instructions(count) => write!(f, "{count}i"),
            Self::Nanoseconds(count) => {
                let unit = TIME_UNITS.into_iter().find(|unit| count.is_multiple_of(unit.1));
                let (name, size) = unit.unwrap_or(("ns", 1));
                write!(f, "{}{name}", count / size)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_are_read_as_they_are_written() {
        assert_eq!("20us".parse::<Length>().unwrap(), Length::Nanoseconds(20_000));
        for text in ["1500ns", "20us", "100ms", "3s", "7t", "1000i"] {
            assert_eq!(text.parse::<Length>().unwrap().to_string(), text);
        }
        for bad in [
            "", "10", "us", "1.5i", "1,5ms", "1,500ms", "1,5t", ".s", "1.2.3s", "-1ns", "1min",
            "1é",
        ] {
            assert_eq!(bad.parse::<Length>().unwrap_err().to_string(), FORM, "{bad}");
        }
    }

    #[test]
    fn lengths_are_read_as_the_views_print_them() {
        for time in [0, 1, 999, 1001, 64_708, 500_000, 1_000_001, 4_350_000_000, u64::MAX] {
            let printed = format!("{:?}", std::time::Duration::from_nanos(time));
            assert_eq!(printed.parse::<Length>().unwrap(), Length::Nanoseconds(time), "{printed}");
        }
        for (text, same) in [
            (" 10 US", "10us"),
            ("10\u{3bc}s", "10us"),
            (".5ms", "500us"),
            ("0.1ns", "1ns"),
            ("7 ticks", "7t"),
            ("1,000 insns", "1000i"),
        ] {
            assert_eq!(text.parse::<Length>().unwrap().to_string(), same);
        }
    }
}
