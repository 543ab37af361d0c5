use std::fmt::Display;
use std::path::Path;

use crate::tracepoint;

/// Why an event could not be found or encoded. Its message says what would be right.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(super) String);

impl From<tracepoint::Error> for Error {
    fn from(error: tracepoint::Error) -> Self {
        Self(error.to_string())
    }
}

impl Error {
    /// No event, PMU, term or sink has this name.
    pub(super) fn unknown<S: AsRef<str>>(
        what: &str,
        name: &str,
        valid: impl IntoIterator<Item = S>,
        hint: &str,
    ) -> Self {
        Self(format!("unknown {what} `{name}`{}; {hint}", did_you_mean(&nearest(name, valid))))
    }

    pub(super) fn too_wide(term: &str, value: u64, max: u64) -> Self {
        Self(format!(
            "{term}={value:#x} is too wide: the largest value that fits is {max:#x} ({max})"
        ))
    }

    pub(super) fn value(term: &str, expected: impl Display) -> Self {
        Self(format!("`{term}` needs {expected}"))
    }

    pub(super) fn list(path: &Path, problem: impl Display) -> Self {
        Self(format!("cannot use the event list {}: {problem}", path.display()))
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
