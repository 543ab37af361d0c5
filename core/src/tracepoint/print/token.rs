//! C's tokens.

use std::str::Chars;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'a> {
    /// A name, or a number with its suffix.
    Word(&'a str),
    Text(String),
    Character(char),
    Mark(&'a str),
}

const PAIRS: [&str; 9] = ["->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"];

pub(super) fn split(text: &str) -> Option<Vec<Token<'_>>> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let token;
        if first == '"' || first == '\'' {
            let mut chars = rest[1..].chars();
            let text = quoted(&mut chars, first)?;
            rest = chars.as_str();
            token = match first {
                '"' => Token::Text(text),
                _ => Token::Character(text.chars().next()?),
            };
        } else if is_word(first) {
            let word;
            (word, rest) = rest.split_at(rest.find(|c| !is_word(c)).unwrap_or(rest.len()));
            token = Token::Word(word);
        } else {
            let is_pair = PAIRS.iter().any(|pair| rest.starts_with(pair));
            let mark;
            (mark, rest) = rest.split_at(if is_pair { 2 } else { first.len_utf8() });
            token = Token::Mark(mark);
        }
        tokens.push(token);
        rest = rest.trim_start();
    }
    Some(tokens)
}

fn quoted(chars: &mut Chars, quote: char) -> Option<String> {
    let mut text = String::new();
    loop {
        text.push(match chars.next()? {
            '\\' => match chars.next()? {
                'n' => '\n',
                't' => '\t',
                '0' => '\0',
                other => other,
            },
            c if c == quote => return Some(text),
            c => c,
        });
    }
}

/// Splits at the commas that are outside all brackets.
pub(super) fn arguments<'t, 'a>(tokens: &'t [Token<'a>]) -> Vec<&'t [Token<'a>]> {
    let mut depth = 0_isize;
    let is_separator = |token: &Token| {
        match token {
            Token::Mark("(" | "[" | "{") => depth += 1,
            Token::Mark(")" | "]" | "}") => depth -= 1,
            _ => {}
        }
        depth == 0 && *token == Token::Mark(",")
    };
    tokens.split(is_separator).collect()
}
