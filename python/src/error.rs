//! The library's errors and warnings as Python's.

use std::error::Error as _;
use std::iter::successors;
use std::sync::{Mutex, PoisonError};

use auxtrace::{ErrorKind, printable};
use pyo3::prelude::*;

pyo3::import_exception!(auxtrace.errors, Error);
pyo3::import_exception!(auxtrace.errors, InputError);
pyo3::import_exception!(auxtrace.errors, SettingError);
pyo3::import_exception!(auxtrace.errors, UnavailableError);
pyo3::import_exception!(auxtrace.errors, TraceWarning);
pyo3::import_exception!(auxtrace.errors, GapWarning);

/// An exception whose message has the cause and the remedy.
pub fn exception(error: auxtrace::Error) -> PyErr {
    let causes = successors(error.source(), |&cause| cause.source());
    let message = causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"));
    let message = Vec::from_iter(message.lines().map(printable)).join("\n");
    match error.kind() {
        ErrorKind::Setting => SettingError::new_err(message),
        ErrorKind::Input => InputError::new_err(message),
        ErrorKind::Unavailable => UnavailableError::new_err(message),
        _ => Error::new_err(message),
    }
}

/// The choice that has this `name`, in any letter case. `what` says what they are.
pub fn choose<T: Copy>(what: &str, name: &str, choices: &[(&str, T)]) -> PyResult<T> {
    let found = choices.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.map(|(_, choice)| *choice).ok_or_else(|| {
        let names = Vec::from_iter(choices.iter().map(|(name, _)| *name)).join(", ");
        SettingError::new_err(format!("`{}` is not a {what}; use one of {names}", printable(name)))
    })
}

/// It fails if the user's filters turn the warning into an error.
pub fn warn(py: Python, warning: PyErr) -> PyResult<()> {
    py.import("warnings")?.call_method1("warn", (warning.value(py),)).map(drop)
}

/// Warnings from threads that must not wait for the GIL, since its holder may be waiting for them.
static DEFERRED: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub fn defer(warning: &str) {
    DEFERRED.lock().unwrap_or_else(PoisonError::into_inner).push(warning.into());
}

pub fn take_deferred() -> Vec<String> {
    std::mem::take(&mut *DEFERRED.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Gives these warnings, after those that were deferred.
pub fn warn_all(py: Python, warnings: &[String]) -> PyResult<()> {
    take_deferred()
        .iter()
        .chain(warnings)
        .try_for_each(|text| warn(py, TraceWarning::new_err(text.clone())))
}
