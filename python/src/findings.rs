//! What a decoding found besides its result.

use auxtrace::cli::describe_gaps;
use auxtrace::unstable::Summary;
use auxtrace::{Capture, Report, printable};
use pyo3::prelude::*;
use serde::Serialize;

use crate::error::{Error, GapWarning, UnavailableError, warn, warn_all};

pub struct Findings {
    capture: String,
    summary: Summary,
    warnings: Vec<String>,
}

impl Findings {
    /// If the result `is_empty` because nothing could be decoded, that is an error. A selection that
    /// nothing matches is none.
    pub fn new(capture: &Capture, report: Report, is_empty: bool) -> PyResult<Self> {
        let (name, mut summary) =
            (printable(&capture.path().to_string_lossy()), Summary::default());
        capture.decoder().summarise(&report, &mut summary);
        let is_lost = report.instructions + report.unselected_instructions == 0;
        let why = (is_empty && is_lost).then(|| {
            let gaps =
                || format!("nothing could be decoded\n{}", describe_gaps(&summary).trim_end());
            capture.why_undecodable().or_else(|| summary.has_gaps().then(gaps))
        });
        match why.flatten() {
            Some(why) => Err(UnavailableError::new_err(format!("{name}: {why}"))),
            None => Ok(Self { capture: name, summary, warnings: report.warnings }),
        }
    }

    pub fn warn(&self, py: Python) -> PyResult<()> {
        warn_all(py, &self.warnings)?;
        if !self.summary.has_gaps() {
            return Ok(());
        }
        let text =
            format!("{}: the trace has gaps\n{}", self.capture, describe_gaps(&self.summary));
        warn(py, GapWarning::new_err(text.trim_end().to_owned()))
    }

    /// As `--report` writes it.
    pub fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.summary)
    }
}

pub fn to_python<'py>(py: Python<'py>, value: &impl Serialize) -> PyResult<Bound<'py, PyAny>> {
    let json = serde_json::to_string(value).map_err(|error| Error::new_err(error.to_string()))?;
    py.import("json")?.call_method1("loads", (json,))
}
