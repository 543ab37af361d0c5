//! What goes to standard error. Colour appears only on a terminal.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use auxtrace::printable;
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
    let lines: Vec<_> = text.to_string().split('\n').map(printable).collect();
    note(format_args!("{style}{label}:{style:#} {}\n", lines.join("\n")));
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

pub fn is_usage(error: &anyhow::Error) -> bool {
    let kind = error.downcast_ref().map(auxtrace::Error::kind);
    error.is::<Usage>() || kind == Some(auxtrace::ErrorKind::Setting)
}

/// The command has done all that is still wanted of it.
#[derive(Debug, thiserror::Error)]
#[error("done")]
pub struct Done(pub ExitCode);

fn io_cause(error: &anyhow::Error) -> Option<&io::Error> {
    error.chain().find_map(|cause| cause.downcast_ref())
}

/// Whether a reader such as `head` has had all that it wants.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    io_cause(error).is_some_and(|it| it.kind() == ErrorKind::BrokenPipe)
}

/// The exit status of a command that stopped early, unless it failed.
pub fn status_of(error: anyhow::Error) -> anyhow::Result<ExitCode> {
    match is_closed_pipe(&error) {
        true => Ok(ExitCode::SUCCESS),
        false => error.downcast().map(|Done(status)| status),
    }
}

/// Prints the error that ends a command, and gives its exit status.
pub fn fail(error: anyhow::Error) -> ExitCode {
    if is_usage(&error) {
        labelled("error", AnsiColor::Red, format_args!("{error:#}"));
        return ExitCode::from(2);
    }
    let remedy = match io_cause(&error).map(|it| (it.kind(), it.raw_os_error())) {
        Some((ErrorKind::StorageFull | ErrorKind::QuotaExceeded, _)) => {
            "; make room for the output, or write it elsewhere"
        }
        Some((ErrorKind::FileTooLarge, _)) => {
            "; make room for the output: raise `ulimit -f`, or use another file system"
        }
        #[cfg(unix)]
        Some((_, Some(libc::EMFILE))) => "; raise the limit with `ulimit -n`",
        _ => "",
    };
    labelled("trace", AnsiColor::Red, format_args!("{error:#}{remedy}"));
    ExitCode::FAILURE
}
