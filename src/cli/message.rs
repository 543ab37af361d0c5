//! What goes to standard error. Colour appears only on a terminal.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::builder::styling::AnsiColor;
use indicatif::HumanCount;

/// Unlike `eprint!`, this does not panic when nobody reads it any more.
pub fn note(text: impl Display) {
    let _ = anstream::stderr().write_all(text.to_string().as_bytes());
}

pub fn warn(text: impl Display) {
    labelled("warning", AnsiColor::Yellow, text);
}

fn labelled(label: &str, colour: AnsiColor, text: impl Display) {
    let style = colour.on_default().bold();
    note(format_args!("{style}{label}:{style:#} {text}\n"));
}

pub fn count(number: u64, one: &str, many: &str) -> String {
    format!("{} {}", HumanCount(number), if number == 1 { one } else { many })
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// Options that clap accepts one by one, but that are wrong together.
pub fn usage(complaint: impl Display) -> anyhow::Error {
    Usage(complaint.to_string()).into()
}

/// Prints the error that ends a command, and gives its exit status.
pub fn fail(error: &anyhow::Error) -> ExitCode {
    let kind = error.downcast_ref().map(auxtrace::Error::kind);
    if error.is::<Usage>() || kind == Some(auxtrace::ErrorKind::Setting) {
        labelled("error", AnsiColor::Red, format_args!("{error:#}"));
        return ExitCode::from(2);
    }
    let cause = error.chain().find_map(|cause| cause.downcast_ref::<io::Error>());
    let remedy = match cause.map(io::Error::kind) {
        // A reader such as `head` has had all that it wants.
        Some(ErrorKind::BrokenPipe) => return ExitCode::SUCCESS,
        Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge) => {
            "; make room for the output, or write it elsewhere"
        }
        _ => "",
    };
    labelled("trace", AnsiColor::Red, format_args!("{error:#}{remedy}"));
    ExitCode::FAILURE
}
