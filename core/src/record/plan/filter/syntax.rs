//! `filter|start|stop|tracestop START [/ SIZE] [@ FILE]`, or just a file.

use std::path::Path;

use crate::record::system::symbols::SymbolChoice;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand<'a> {
    Number(u64),
    Symbol(&'a str, SymbolChoice),
    /// `*`
    All,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Clause<'a> {
    pub action: &'a str,
    pub start: Operand<'a>,
    pub size: Option<Operand<'a>>,
    pub file: Option<&'a str>,
}

const ACTIONS: [&str; 4] = ["filter", "start", "stop", "tracestop"];
const SYNTAX: &str = "write `filter|start|stop|tracestop START [/ SIZE] [@ FILE]`, or name a file";

pub fn parse(text: &str) -> Result<Vec<Clause<'_>>, String> {
    let whole = |action, file| Clause { action, start: Operand::All, size: None, file: Some(file) };
    let text = text.trim();
    let first = Words(text).word("@,");
    if text.is_empty()
        || !ACTIONS.contains(&first) && text.contains('@') && !Path::new(text).exists()
    {
        return Err(SYNTAX.into());
    } else if !ACTIONS.contains(&first) {
        return Ok(vec![whole("filter", text)]);
    }
    let (mut words, mut clauses) = (Words(text), Vec::new());
    while !words.0.is_empty() {
        let action = words.word("@,");
        if !ACTIONS.contains(&action) {
            return Err(format!("`{action}` is not an action: {SYNTAX}"));
        }
        clauses.push(if words.take('@') || words.0.starts_with('/') {
            whole(action, words.word(","))
        } else {
            Clause {
                action,
                start: words.operand()?,
                size: words.take('/').then(|| words.operand()).transpose()?,
                file: words.take('@').then(|| words.word(",")),
            }
        });
        words.take(',');
    }
    Ok(clauses)
}

/// The text that is left, with no space before it.
struct Words<'a>(&'a str);

impl<'a> Words<'a> {
    fn take(&mut self, mark: char) -> bool {
        let rest = self.0.strip_prefix(mark);
        self.0 = rest.unwrap_or(self.0).trim_start();
        rest.is_some()
    }

    /// Up to a space, or one of `marks`.
    fn word(&mut self, marks: &str) -> &'a str {
        let end = self.0.find(|c: char| c.is_whitespace() || marks.contains(c));
        let (word, rest) = self.0.split_at(end.unwrap_or(self.0.len()));
        self.0 = rest.trim_start();
        word
    }

    fn operand(&mut self) -> Result<Operand<'a>, String> {
        let word = self.word("/@,#");
        if word.starts_with(|c: char| c.is_ascii_digit()) {
            let number = match word.strip_prefix("0x").or(word.strip_prefix("0X")) {
                Some(digits) => u64::from_str_radix(digits, 16),
                None => word.parse(),
            };
            return (number.map(Operand::Number)).map_err(|_| format!("`{word}` is not a number"));
        }
        let choice = match self.take('#').then(|| self.word("/@,")) {
            None => SymbolChoice::Only,
            Some("0" | "g" | "G") => SymbolChoice::Global,
            Some(n) => match n.parse() {
                Ok(n @ 1..) => SymbolChoice::Nth(n),
                _ => return Err(format!("`#{n}` is neither a number nor `#g`")),
            },
        };
        match word {
            "" => Err(format!("an address or a symbol is missing: {SYNTAX}")),
            "*" => Ok(Operand::All),
            _ => Ok(Operand::Symbol(word, choice)),
        }
    }
}
