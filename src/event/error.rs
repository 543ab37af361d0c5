use std::path::PathBuf;

use crate::tracepoint;

/// Why an event could not be encoded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot read the event `{text}`: {problem}")]
    Syntax { text: String, problem: String },
    /// No event, PMU, term or sink has this name.
    #[error("unknown {what} `{name}`{}{}", did_you_mean(nearest), hint)]
    Unknown { what: &'static str, name: String, nearest: Vec<String>, hint: String },
    #[error("{term}={value:#x} is too wide: the largest value that fits is {max:#x} ({max})")]
    TooWide { term: String, value: u64, max: u64 },
    #[error("`{term}` needs {expected}")]
    Value { term: String, expected: String },
    #[error("cannot use the event list {}: {problem}", path.display())]
    List { path: PathBuf, problem: String },
    #[error(transparent)]
    Tracepoint(#[from] tracepoint::Error),
}

impl Error {
    pub(super) fn unknown<S: AsRef<str>>(
        what: &'static str,
        name: &str,
        valid: impl IntoIterator<Item = S>,
        hint: String,
    ) -> Self {
        Self::Unknown { what, name: name.to_owned(), nearest: nearest(name, valid), hint }
    }

    pub(super) fn value(term: &str, expected: impl Into<String>) -> Self {
        Self::Value { term: term.to_owned(), expected: expected.into() }
    }
}

/// Up to three of `valid` that look like `name`, best first.
fn nearest<S: AsRef<str>>(name: &str, valid: impl IntoIterator<Item = S>) -> Vec<String> {
    let name = name.to_lowercase();
    let mut scored: Vec<(f64, String)> = valid
        .into_iter()
        .map(|valid| valid.as_ref().to_owned())
        .map(|valid| (strsim::jaro_winkler(&name, &valid.to_lowercase()), valid))
        .filter(|(score, _)| *score > 0.8)
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    scored.dedup();
    scored.into_iter().take(3).map(|(_, name)| name).collect()
}

fn did_you_mean(nearest: &[String]) -> String {
    match nearest {
        [] => String::new(),
        _ => format!(" (did you mean `{}`?)", nearest.join("`, `")),
    }
}
