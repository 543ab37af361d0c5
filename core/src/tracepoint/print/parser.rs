//! Parses the C expressions that follow a format's printf string.

use std::collections::HashMap;

use super::super::integer::{Int, IntType};
use super::expression::{Expression, Helper};
use super::token::Token;

/// Bounds the recursion of both parsing and evaluation.
const MAX_DEPTH: usize = 200;

/// Binary operators, from the loosest binding to the tightest.
const OPERATORS: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

/// One argument. What is not understood becomes [`Expression::Unknown`], and spoils no other.
pub(super) fn parse(tokens: &[Token], fields: &HashMap<&str, usize>, long_size: u8) -> Expression {
    let mut parser = Parser { tokens, fields, long_size };
    let expression = parser.expression(0).filter(|_| parser.tokens.is_empty());
    expression.unwrap_or(Expression::Unknown)
}

struct Parser<'t, 'a> {
    tokens: &'t [Token<'a>],
    fields: &'t HashMap<&'t str, usize>,
    long_size: u8,
}

impl<'t, 'a> Parser<'t, 'a> {
    fn expression(&mut self, depth: usize) -> Option<Expression> {
        let condition = self.binary(0, depth)?;
        if !self.eat("?") {
            return Some(condition);
        }
        // GNU C's `a ?: b`.
        if self.eat(":") {
            let otherwise = self.expression(depth + 1)?;
            return Some(Expression::OrElse(Box::new([condition, otherwise])));
        }
        let then = self.expression(depth + 1)?;
        self.expect(":")?;
        let otherwise = self.expression(depth + 1)?;
        Some(Expression::Choice(Box::new([condition, then, otherwise])))
    }

    /// Operands joined by operators of at least this level.
    fn binary(&mut self, level: usize, depth: usize) -> Option<Expression> {
        let first = self.operand(depth)?;
        let mut rest = Vec::new();
        while let Some((found, operator)) = self.operator().filter(|(found, _)| *found >= level) {
            self.next();
            rest.push((operator, self.binary(found + 1, depth + 1)?));
        }
        Some(match rest.is_empty() {
            true => first,
            false => Expression::Chain(Box::new(first), rest),
        })
    }

    fn operator(&self) -> Option<(usize, &'static str)> {
        let Token::Mark(mark) = self.tokens.first()? else {
            return None;
        };
        let mut levels = OPERATORS.iter().enumerate();
        levels.find_map(|(level, marks)| Some((level, *marks.iter().find(|m| *m == mark)?)))
    }

    fn operand(&mut self, depth: usize) -> Option<Expression> {
        let depth = Some(depth + 1).filter(|depth| *depth <= MAX_DEPTH)?;
        let operand = match self.next()? {
            Token::Mark("(") => match self.type_name() {
                Some(words) => {
                    let operand = self.operand(depth)?;
                    return Some(match IntType::named(&words, self.long_size) {
                        Some(kind) => Expression::Cast(kind, Box::new(operand)),
                        None => operand,
                    });
                }
                // A macro that names the record wraps it in brackets.
                None if self.tokens.starts_with(&[Token::Word("REC"), Token::Mark(")")]) => {
                    self.tokens = &self.tokens[2..];
                    self.expect("->").and_then(|()| self.field())?
                }
                None => {
                    let inner = self.expression(depth)?;
                    self.expect(")").map(|()| inner)?
                }
            },
            Token::Mark("{") => Expression::Braces(self.list("}", depth)?),
            Token::Mark(mark) => {
                let operator = ["-", "+", "~", "!"].into_iter().find(|m| m == mark)?;
                return Some(Expression::Unary(operator, Box::new(self.operand(depth)?)));
            }
            Token::Character(c) => Expression::Number(IntType::INT.wrap(u32::from(*c).into())),
            Token::Text(first) => {
                let mut text = first.clone();
                while let [Token::Text(more), rest @ ..] = self.tokens {
                    text += more;
                    self.tokens = rest;
                }
                Expression::Text(text)
            }
            Token::Word(word) => self.word(word, depth)?,
        };
        if !self.eat("[") {
            return Some(operand);
        }
        let index = self.expression(depth)?;
        self.expect("]")?;
        Some(Expression::Index(Box::new([operand, index])))
    }

    fn word(&mut self, word: &str, depth: usize) -> Option<Expression> {
        if word.starts_with(|c: char| c.is_ascii_digit()) {
            return self.number(word).map(Expression::Number);
        }
        if word == "REC" {
            return self.expect("->").and_then(|()| self.field());
        }
        if !self.eat("(") {
            return Some(match word {
                "true" | "false" => Expression::Number(Int::truth(word == "true")),
                // An enum that the kernel did not replace by its value, or one of its variables.
                _ => Expression::Unknown,
            });
        }
        if word == "sizeof" {
            let size = IntType::named(&self.type_name()?, self.long_size)?.size;
            return Some(Expression::Number(IntType::INT.wrap(size as i128)));
        }
        if word == "__print_dynamic_array" {
            let field = self.field()?;
            self.expect(",")?;
            let all = Expression::Call(Helper::Length, vec![field.clone()]);
            let arguments = [vec![field, all], self.list(")", depth)?].concat();
            return Some(Expression::Call(Helper::Array, arguments));
        }
        if let Some(getter) = word.strip_prefix("__get_") {
            let field = self.field()?;
            self.expect(")")?;
            return Some(match getter.trim_start_matches("rel_") {
                "str" | "dynamic_array" | "sockaddr" => field,
                "dynamic_array_len" => Expression::Call(Helper::Length, vec![field]),
                "bitmask" | "cpumask" => Expression::Call(Helper::Bitmask, vec![field]),
                _ => Expression::Unknown,
            });
        }
        Some(Expression::call(word, self.list(")", depth)?))
    }

    fn field(&mut self) -> Option<Expression> {
        match self.next()? {
            Token::Word(name) => self.fields.get(name).copied().map(Expression::Field),
            _ => None,
        }
    }

    /// Expressions between commas, up to and including `end`.
    fn list(&mut self, end: &str, depth: usize) -> Option<Vec<Expression>> {
        let mut list = Vec::new();
        while !self.eat(end) {
            list.push(self.expression(depth)?);
            self.eat(",");
        }
        Some(list)
    }

    /// Takes `unsigned long)` and the like. Without the kernel's typedefs, a type is told from
    /// an enum by its lower-case name, and from a variable by the operand or `sizeof` beside it.
    fn type_name(&mut self) -> Option<Vec<&'a str>> {
        let words = self.tokens.iter().map_while(|token| match token {
            Token::Word(word) if word.starts_with(|c: char| c.is_lowercase() || c == '_') => {
                Some(*word)
            }
            Token::Mark(star @ "*") => Some(*star),
            _ => None,
        });
        let words: Vec<&str> = words.collect();
        let rest = self.tokens[words.len()..].strip_prefix(&[Token::Mark(")")])?;
        let is_known = IntType::named(&words, self.long_size).is_some();
        let operand_follows = matches!(rest.first(), Some(Token::Word(_) | Token::Mark("(" | "~")));
        if words.is_empty() || !(is_known || operand_follows) {
            return None;
        }
        self.tokens = rest;
        Some(words)
    }

    fn number(&self, word: &str) -> Option<Int> {
        let word = word.to_ascii_lowercase();
        let digits = word.trim_end_matches(['u', 'l']);
        let (radix, number) = match digits.split_at_checked(2) {
            Some(("0x", hex)) => (16, hex),
            Some(("0b", binary)) => (2, binary),
            _ if digits.starts_with('0') => (8, digits),
            _ => (10, digits),
        };
        let value = i128::from(u64::from_str_radix(number, radix).ok()?);
        let least = match word.matches('l').count() {
            0 => 4,
            1 => self.long_size.into(),
            _ => 8,
        };
        // The first type that holds it, as C chooses.
        let unsigned = word.contains('u');
        [(least, true), (least, false), (8, true), (8, false)]
            .into_iter()
            .filter(|&(size, signed)| match signed {
                true => !unsigned,
                false => unsigned || radix != 10 || size == 8,
            })
            .filter_map(|(size, signed)| Some(IntType::new(size, signed)?.wrap(value)))
            .find(|int| int.value == value)
    }

    fn next(&mut self) -> Option<&'t Token<'a>> {
        self.tokens.split_off_first()
    }

    fn eat(&mut self, mark: &str) -> bool {
        let found = matches!(self.tokens.first(), Some(Token::Mark(m)) if *m == mark);
        found && self.next().is_some()
    }

    fn expect(&mut self, mark: &str) -> Option<()> {
        self.eat(mark).then_some(())
    }
}
