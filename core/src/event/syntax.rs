//! Splits an event string into its parts, without knowing what any name means.

use super::Error;

/// `{a,b}:modifiers`, or one event outside braces.
#[derive(Debug, PartialEq)]
pub(super) struct GroupText<'a> {
    pub events: Vec<EventText<'a>>,
    /// `None` without braces.
    pub modifiers: Option<&'a str>,
}

/// `head/terms/modifiers`. Without slashes, `:modifiers` is still part of the head, since only
/// the names can tell `cycles:u` from a tracepoint.
#[derive(Debug, PartialEq)]
pub(super) struct EventText<'a> {
    pub whole: &'a str,
    pub head: &'a str,
    pub terms: Option<Vec<Term<'a>>>,
    pub modifiers: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Term<'a> {
    pub name: &'a str,
    pub value: Option<&'a str>,
}

impl Term<'_> {
    /// A term without a value is a flag, and means 1.
    pub fn number(&self) -> Result<u64, Error> {
        self.value.map_or(Some(1), number).ok_or_else(|| {
            Error::value(self.name, "a number of at most 64 bits, in decimal or as 0x…")
        })
    }
}

pub(super) fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Matches `wanted` outside single quotes.
fn unquoted(wanted: char) -> impl FnMut(char) -> bool {
    let mut quoted = false;
    move |c| {
        quoted ^= c == '\'';
        c == wanted && !quoted
    }
}

pub(super) fn terms(text: &str) -> Vec<Term<'_>> {
    let terms = text.split(unquoted(',')).map(str::trim);
    terms
        .filter(|term| !term.is_empty())
        .map(|term| match term.split_once('=') {
            Some((name, value)) => {
                Term { name: name.trim(), value: Some(value.trim().trim_matches('\'')) }
            }
            None => Term { name: term, value: None },
        })
        .collect()
}

pub(super) fn parse(text: &str) -> Result<Vec<GroupText<'_>>, Error> {
    EventParser(text)
        .groups()
        .map_err(|problem| Error(format!("cannot read the event `{text}`: {problem}")))
}

/// The text that is still unread.
struct EventParser<'a>(&'a str);

impl<'a> EventParser<'a> {
    fn groups(&mut self) -> Result<Vec<GroupText<'a>>, String> {
        let mut groups = vec![self.group()?];
        while self.eat(',') {
            groups.push(self.group()?);
        }
        match self.0 {
            "" => Ok(groups),
            rest => Err(format!("expected `,` or the end before `{rest}`")),
        }
    }

    fn group(&mut self) -> Result<GroupText<'a>, String> {
        let braced = self.eat('{');
        let mut events = vec![self.event()?];
        let mut modifiers = None;
        if braced {
            while self.eat(',') {
                events.push(self.event()?);
            }
            if !self.eat('}') {
                return Err("a group must end with `}`".into());
            }
            modifiers = Some(self.modifiers());
        }
        Ok(GroupText { events, modifiers })
    }

    fn event(&mut self) -> Result<EventText<'a>, String> {
        let start = self.0.trim_start();
        let read = |cursor: &Self| start[..start.len() - cursor.0.len()].trim_end();
        self.0 = start;
        self.word();
        // The slash of `mem:ADDRESS/LENGTH` opens no terms.
        if start.starts_with("mem:")
            && let Some(length) = self.0.strip_prefix('/')
            && length.starts_with(|c: char| c.is_ascii_digit())
        {
            self.0 = length;
            self.word();
        }
        let head = read(self);
        if head.is_empty() {
            return Err(match self.0.starts_with('{') {
                true => "groups do not nest".into(),
                false => "an event's name is missing".into(),
            });
        }
        let (mut list, mut modifiers) = (None, "");
        if self.eat('/') {
            let Some((inside, rest)) = self.0.split_once(unquoted('/')) else {
                return Err(format!("terms end with `/`, as in `{head}/term=1/`"));
            };
            self.0 = rest;
            (list, modifiers) = (Some(terms(inside)), self.modifiers());
        }
        Ok(EventText { whole: read(self), head, terms: list, modifiers })
    }

    fn modifiers(&mut self) -> &'a str {
        self.eat(':');
        self.word()
    }

    fn word(&mut self) -> &'a str {
        let end = self.0.find([',', '/', '{', '}']).unwrap_or(self.0.len());
        let (word, rest) = self.0.split_at(end);
        self.0 = rest;
        word.trim()
    }

    fn eat(&mut self, c: char) -> bool {
        let rest = self.0.trim_start().strip_prefix(c);
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }
}
