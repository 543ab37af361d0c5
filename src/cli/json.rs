//! JSON that is as safe on a terminal as the rest of the output.

use std::io::{self, Write};

use serde::Serialize;

/// JSON itself escapes only the controls of ASCII. A parser reads the same names either way.
pub fn write(value: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
    let text = serde_json::to_string_pretty(value)?;
    let mut done = 0;
    for (at, found) in text.match_indices(|it| it >= '\x7f') {
        if auxtrace::printable(found) != found {
            out.write_all(&text.as_bytes()[done..at])?;
            found.encode_utf16().try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
            done = at + found.len();
        }
    }
    writeln!(out, "{}", &text[done..])
}
