//! perf's `--itrace` syntax.

use std::str::FromStr;

use auxtrace_flow::{Branch, Kind, Reason};

use crate::{Error, Length};

/// How often a thread is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    Instructions(u64),
    /// Of the trace's own clock.
    Ticks(u64),
    Nanoseconds(u64),
}

impl Period {
    /// In its own unit.
    pub(super) fn count(self) -> u64 {
        let (Self::Instructions(count) | Self::Ticks(count) | Self::Nanoseconds(count)) = self;
        count
    }
}

/// Which samples to make, and what goes in them. It is parsed from perf's `--itrace` syntax, as in
/// `"i10000il64".parse()`. The default asks for nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Itrace {
    /// `i`
    pub(crate) period: Option<Period>,
    /// `b`: a sample for each branch.
    pub(crate) branches: bool,
    /// `c`: a sample for each call.
    pub(crate) calls: bool,
    /// `r`: a sample for each return.
    pub(crate) returns: bool,
    /// `x`: a sample when a transaction starts, commits or aborts.
    pub(crate) transactions: bool,
    /// `w`: a sample for each value that the program wrote to the trace.
    pub(crate) values: bool,
    /// `p`: a sample for each power event.
    pub(crate) power: bool,
    /// `e`: an error record for each gap, but for those with these reasons.
    pub(crate) errors: Option<Vec<Reason>>,
    /// `g`: the depth of call chains; 0 for none.
    pub(crate) chain_depth: usize,
    /// `l`: the depth of branch stacks; 0 for none.
    pub(crate) stack_depth: usize,
    /// `L`: the depth of branch stacks for the capture's own samples; 0 for none.
    pub(crate) other_stack_depth: usize,
    /// `G`: the depth of call chains for them.
    pub(crate) other_chain_depth: usize,
    /// `s`: how many samples to leave out at the start.
    pub(crate) skip: u64,
}

impl Itrace {
    pub(crate) const MAX_DEPTH: usize = 1024;

    /// Whether it samples once in each period (`i`).
    pub fn is_periodic(&self) -> bool {
        self.period.is_some()
    }

    /// Whether it asks for a record of each gap (`e`).
    pub fn lists_gaps(&self) -> bool {
        self.errors.is_some()
    }

    /// The depth of its branch stacks (`l`), if it has any.
    pub fn stack_depth(&self) -> Option<usize> {
        Some(self.stack_depth).filter(|&depth| depth != 0)
    }

    pub(crate) fn wants(&self, Branch { kind, .. }: &Branch) -> bool {
        self.branches || self.calls && kind.is_call() || self.returns && *kind == Kind::Return
    }

    /// Whether it makes samples from the trace.
    pub(super) fn makes_samples(&self) -> bool {
        self.period.is_some() || self.samples_branches() || self.samples_events()
    }

    /// Whether it adds to the samples of other events.
    pub(crate) fn adds_to_others(&self) -> bool {
        self.other_stack_depth != 0 || self.other_chain_depth != 0
    }

    pub(crate) fn samples_branches(&self) -> bool {
        self.branches || self.calls || self.returns
    }

    pub(super) fn samples_events(&self) -> bool {
        self.transactions || self.values || self.power || self.errors.is_some()
    }
}

/// What is wrong with an `--itrace` string.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
enum ItraceError {
    #[error("`{letter}` ({meaning}) is not implemented; the letters that are: {LETTERS}")]
    NotImplemented { letter: char, meaning: &'static str },
    #[error("`{0}` is not an --itrace letter; the letters are: {LETTERS}")]
    Unknown(char),
    #[error("the period {0} needs a unit: i, t, ms, us or ns, as in i{0}i")]
    NoUnit(u64),
    #[error("the number after `{0}` is too large")]
    TooLarge(char),
    #[error("the depth after `{0}` must be from 1 to {max}", max = Itrace::MAX_DEPTH)]
    Depth(char),
    #[error("the flags of `e` are -o (no overflows) and -l (no lost data)")]
    ErrorFlag,
}

const LETTERS: &str = "i, b, c, r, x, w, p, e, g, l, G, L, s";

/// perf's other letters.
fn meaning(letter: char) -> Option<&'static str> {
    Some(match letter {
        'o' => "PEBS samples",
        'I' => "interrupt samples",
        'y' => "cycle samples",
        'd' => "a debug log",
        'q' => "quick, inexact decoding",
        'A' => "approximate IPC",
        'Z' => "ignoring timestamps",
        'T' => "timestamps as kernel time",
        'f' | 'm' | 't' | 'a' | 'M' => "Arm SPE's memory events",
        _ => return None,
    })
}

/// The part of the string that is still to be read.
struct Spec<'a>(&'a str);

impl Spec<'_> {
    fn letter(&mut self) -> Option<char> {
        let mut letters = self.0.trim_start_matches([' ', ',']).chars();
        let letter = letters.next();
        self.0 = letters.as_str();
        letter
    }

    fn number(&mut self, letter: char) -> Result<Option<u64>, ItraceError> {
        let text = self.0.trim_start_matches([' ', ',']);
        let digits;
        (digits, self.0) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let number = (!digits.is_empty()).then(|| digits.parse()).transpose();
        number.map_err(|_| ItraceError::TooLarge(letter))
    }

    fn depth(&mut self, letter: char, default: u64) -> Result<usize, ItraceError> {
        let depth = usize::try_from(self.number(letter)?.unwrap_or(default)).ok();
        depth
            .filter(|depth| (1..=Itrace::MAX_DEPTH).contains(depth))
            .ok_or(ItraceError::Depth(letter))
    }

    fn ignored_errors(&mut self) -> Result<Vec<Reason>, ItraceError> {
        let mut ignored = Vec::new();
        while self.0.starts_with(['+', '-']) {
            ignored.push(match self.0.get(..2) {
                Some("-o") => Reason::Overflow,
                Some("-l") => Reason::LostData,
                _ => return Err(ItraceError::ErrorFlag),
            });
            self.0 = &self.0[2..];
        }
        Ok(ignored)
    }

    /// A time that perf would not take but the views print, such as `64.708µs`.
    fn printed_time(&mut self) -> Option<u64> {
        let text = &self.0[..=self.0.find('s')?];
        let is_perfs = text.is_ascii() && !text.contains('.');
        match text.parse() {
            Ok(Length::Nanoseconds(time @ 1..)) if !is_perfs => {
                self.0 = &self.0[text.len()..];
                Some(time)
            }
            _ => None,
        }
    }

    fn period(&mut self) -> Result<Period, ItraceError> {
        if let Some(time) = self.printed_time() {
            return Ok(Period::Nanoseconds(time));
        }
        let Some(count) = self.number('i')? else {
            return Ok(Period::Nanoseconds(100_000));
        };
        self.0 = self.0.trim_start_matches([' ', ',']);
        let unit = ["i", "t", "ms", "us", "ns"].into_iter().find(|unit| self.0.starts_with(unit));
        self.0 = &self.0[unit.map_or(0, str::len)..];
        let scaled = |scale: u64| count.checked_mul(scale).ok_or(ItraceError::TooLarge('i'));
        Ok(match unit {
            // As in perf, a period of 0 in any unit is every instruction.
            _ if count == 0 => Period::Instructions(1),
            Some("i") => Period::Instructions(count),
            Some("t") => Period::Ticks(count),
            Some("ms") => Period::Nanoseconds(scaled(1_000_000)?),
            Some("us") => Period::Nanoseconds(scaled(1_000)?),
            None if !self.0.is_empty() => return Err(ItraceError::NoUnit(count)),
            _ => Period::Nanoseconds(count),
        })
    }
}

impl FromStr for Itrace {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::read(text).map_err(Error::setting)
    }
}

impl Itrace {
    fn read(text: &str) -> Result<Self, ItraceError> {
        let (mut itrace, mut spec) = (Self::default(), Spec(text));
        while let Some(letter) = spec.letter() {
            match letter {
                'i' => itrace.period = Some(spec.period()?),
                'b' => itrace.branches = true,
                'c' => itrace.calls = true,
                'r' => itrace.returns = true,
                'x' => itrace.transactions = true,
                'w' => itrace.values = true,
                'p' => itrace.power = true,
                'e' => itrace.errors = Some(spec.ignored_errors()?),
                'g' => itrace.chain_depth = spec.depth(letter, 16)?,
                'l' => itrace.stack_depth = spec.depth(letter, 64)?,
                'L' => itrace.other_stack_depth = spec.depth(letter, 64)?,
                'G' => itrace.other_chain_depth = spec.depth(letter, 16)?,
                's' => itrace.skip = spec.number(letter)?.unwrap_or(0),
                _ => {
                    let known = |meaning| ItraceError::NotImplemented { letter, meaning };
                    return Err(meaning(letter).map_or(ItraceError::Unknown(letter), known));
                }
            }
        }
        // As in perf, `c` and `r` narrow `b` down.
        itrace.branches &= !itrace.calls && !itrace.returns;
        if !itrace.makes_samples() && !itrace.adds_to_others() {
            itrace.period = Some(Period::Instructions(10_000));
        }
        Ok(itrace)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_have_perfs_units() {
        for (text, period) in [
            ("i1000il64", Period::Instructions(1000)),
            ("i", Period::Nanoseconds(100_000)),
            ("il", Period::Nanoseconds(100_000)),
            ("i7", Period::Nanoseconds(7)),
            ("i7t", Period::Ticks(7)),
            ("i7 us,l", Period::Nanoseconds(7_000)),
            ("i7ms", Period::Nanoseconds(7_000_000)),
            ("i0.5msl8", Period::Nanoseconds(500_000)),
            ("i64.708µss2", Period::Nanoseconds(64_708)),
            ("i0ns", Period::Instructions(1)),
            ("l8", Period::Instructions(10_000)),
        ] {
            assert_eq!(text.parse::<Itrace>().unwrap().period, Some(period), "{text}");
        }
    }

    #[test]
    fn mistakes_are_named() {
        let error = |text: &str| Itrace::read(text).unwrap_err();
        assert_eq!(error("i1000l64"), ItraceError::NoUnit(1000));
        assert_eq!(error("l1025"), ItraceError::Depth('l'));
        assert_eq!(error("i99999999999999999999i"), ItraceError::TooLarge('i'));
        assert_eq!(error("bé"), ItraceError::Unknown('é'));
        assert!(
            error("bq").to_string().starts_with("`q` (quick, inexact decoding) is not implemented")
        );
    }
}
