//! JSON that is as safe on a terminal as the rest of the output.

use std::path::Path;

use serde::Serialize;

use crate::capture::Info;
use crate::file::printable;
use crate::output::profile::{CountedBinary, Counts};
use crate::output::summary::{Health, Summary};

/// What `--report` writes.
pub fn of_summary(summary: &Summary) -> String {
    of(summary)
}

/// What `trace info --json` prints of a capture.
pub fn of_info(info: &Info) -> String {
    of(info)
}

/// What it prints of `counts` that were saved at `path`.
pub fn of_saved(path: &Path, counts: &Counts) -> String {
    #[derive(Serialize)]
    struct Fields<'a> {
        capture: &'a str,
        #[serde(flatten)]
        health: &'a Health,
        binaries: Vec<CountedBinary<'a>>,
    }
    let capture = &path.to_string_lossy();
    of(&Fields { capture, health: counts.health(), binaries: counts.binaries() })
}

fn of(value: &impl Serialize) -> String {
    escape(&serde_json::to_string_pretty(value).expect("it has only numbers, text and lists"))
}

/// JSON itself escapes only the controls of ASCII. A parser reads the same names either way.
fn escape(json: &str) -> String {
    let (mut text, mut done) = (String::with_capacity(json.len() + 1), 0);
    for (at, found) in json.match_indices(|it| it >= '\x7f') {
        if printable(found) != found {
            text += &json[done..at];
            text.extend(found.encode_utf16().map(|unit| format!("\\u{unit:04x}")));
            done = at + found.len();
        }
    }
    text + &json[done..] + "\n"
}
