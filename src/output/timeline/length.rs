//! How long a call is.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// A length of time, or a number of instructions. It is written as `10us`, `500t` or `1000i`.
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

const FORM: &str = "give a whole number and a unit: ns, us, ms, s, t (ticks) or i (instructions)";

impl FromStr for Length {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let wrong = || Error::setting(FORM);
        let digits = text.trim_end_matches(char::is_alphabetic);
        let count: u64 = digits.parse().map_err(|_| wrong())?;
        match &text[digits.len()..] {
            "t" => Ok(Self::Ticks(count)),
            "i" => Ok(Self::Instructions(count)),
            name => {
                let unit = TIME_UNITS.iter().find(|unit| unit.0 == name).ok_or_else(wrong)?;
                Ok(Self::Nanoseconds(count.saturating_mul(unit.1)))
            }
        }
    }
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
        for bad in ["", "10", "us", "1.5ms", "-1ns", "1min", "1é"] {
            assert_eq!(bad.parse::<Length>().unwrap_err().to_string(), FORM, "{bad}");
        }
    }
}
