//! The Python package's native part: a thin layer over the crate's public API.
//!
//! Its types are declared in `auxtrace/_native.pyi`.

mod arrow;
mod capture;
mod counts;
mod error;
mod findings;
mod sum;
mod table;
mod worker;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;
    use std::io::{self, Write};
    use std::process::ExitCode;

    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        capture::{Capture, Opener, empty_table},
        counts::Counts,
        sum::Sum,
        table::Table,
    };

    /// Runs the `trace` command, which takes over the process's signals, and gives its exit status.
    #[pyfunction]
    fn run_command(py: Python, arguments: Vec<OsString>) -> u8 {
        let status = py.detach(|| auxtrace::cli::run(arguments));
        let _ = io::stdout().flush();
        (0..=u8::MAX).find(|&number| ExitCode::from(number) == status).unwrap_or(1)
    }
}
