//! A format's `print fmt`: a printf string and C expressions over the fields. It is the only
//! place where the kernel names flags and symbolic values.

mod expression;
mod parser;
mod printf;
mod token;

use std::collections::HashMap;

use expression::Expression;
use printf::{Conversion, FormatPart};
use token::Token;

use super::field::Field;

/// Gives the function at a kernel address, and the offset into it.
type Symbolizer<'a> = &'a dyn Fn(u64) -> Option<(String, u64)>;

/// What expressions are evaluated against.
pub(super) struct Environment<'a> {
    pub fields: &'a [Field],
    pub record: &'a [u8],
    /// The kernel's constant strings, by address.
    pub strings: &'a HashMap<u64, String>,
}

#[derive(Clone, Debug)]
pub(super) struct Print {
    /// Each piece with the arguments that it takes.
    pieces: Vec<(FormatPart, Vec<Expression>)>,
    /// For a field that has a label, the expressions whose texts make it up.
    labels: HashMap<usize, Vec<Expression>>,
}

impl Print {
    pub fn parse(text: &str, fields: &[Field], long_size: u8) -> Option<Self> {
        let tokens = token::split(text)?;
        let mut arguments = token::arguments(&tokens).into_iter();
        let template = arguments.next()?.iter().map(|token| match token {
            Token::Text(text) => Some(text.as_str()),
            _ => None,
        });
        let template: String = template.collect::<Option<_>>()?;
        let names = (fields.iter().enumerate()).map(|(index, field)| (field.name.as_str(), index));
        let names = names.collect();
        let mut arguments = arguments.map(|tokens| parser::parse(tokens, &names, long_size));
        let pieces = printf::parse(&template, long_size)?.into_iter().map(|piece| {
            let taken = arguments.by_ref().take(piece.arguments()).collect();
            (piece, taken)
        });
        let pieces: Vec<_> = pieces.collect();
        Some(Self { labels: labels(&pieces, fields), pieces })
    }

    /// `None` if it needs something that only the running kernel has.
    pub fn message(&self, scope: &Environment, symbols: Symbolizer) -> Option<String> {
        let mut message = String::new();
        for (piece, arguments) in &self.pieces {
            match piece {
                FormatPart::Text(text) => message += text,
                FormatPart::Conversion(c) => message += &c.format(arguments, scope, symbols)?,
            }
        }
        message.truncate(message.trim_end_matches('\n').len());
        Some(message)
    }

    pub fn label(&self, field: usize, scope: &Environment) -> Option<String> {
        let parts = self.labels.get(&field)?.iter();
        let label = parts.map(|part| part.evaluate(scope)?.text(scope));
        label.collect::<Option<String>>().filter(|l| !l.is_empty())
    }
}

/// A number is labelled by the first `%s` that is computed from it alone, together with those
/// that directly follow, as in `prev_state=%s%s`.
fn labels(
    pieces: &[(FormatPart, Vec<Expression>)],
    fields: &[Field],
) -> HashMap<usize, Vec<Expression>> {
    let subject = |(piece, arguments): &(FormatPart, Vec<Expression>)| match (piece, &arguments[..])
    {
        (FormatPart::Conversion(Conversion { letter: 's', .. }), [argument]) => {
            argument.only_field()
        }
        _ => None,
    };
    let mut labels = HashMap::new();
    for run in pieces.chunk_by(|a, b| subject(a) == subject(b)) {
        let Some(field) = subject(&run[0]).filter(|field| fields[*field].element().is_none())
        else {
            continue;
        };
        let parts: Vec<Expression> = run.iter().map(|(_, taken)| taken[0].clone()).collect();
        if parts.iter().any(Expression::names_a_value) {
            labels.entry(field).or_insert(parts);
        }
    }
    labels
}
