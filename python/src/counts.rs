//! Counts of branches and ranges, and the profiles and reports that are made of them.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use auxtrace::Decoder;
use auxtrace::profile::{self, Format, Grouping, Hotspots};
use pyo3::prelude::*;

use crate::capture::{Capture, Opener};
use crate::error::{choose, exception, warn_all};
use crate::table::Table;
use crate::worker::{in_parallel, interruptible};

pub const FORMATS: &[(&str, Format)] = &[
    ("bolt", Format::Bolt),
    ("bolt-traces", Format::BoltTraces),
    ("llvm", Format::Llvm),
    ("autofdo", Format::Autofdo),
    ("autofdo-0.19", Format::Autofdo019),
    ("llvm-sample", Format::LlvmSample),
    ("gcc", Format::Gcc),
    ("lcov", Format::Lcov),
];

/// With inlined functions, and without.
const GROUPINGS: &[(&str, (Grouping, Grouping))] = &[
    ("function", (Grouping::Function, Grouping::Symbol)),
    ("line", (Grouping::Line, Grouping::SymbolLine)),
];

/// The branches and ranges of any number of captures. The order of adding makes no difference.
///
/// `opener` finds the binaries of saved counts.
#[pyclass(frozen, from_py_object, module = "auxtrace")]
#[derive(Clone)]
pub struct Counts {
    counts: Arc<Mutex<profile::Counts>>,
    opener: Opener,
}

impl Counts {
    fn lock(&self) -> MutexGuard<'_, profile::Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_binaries(&self) -> PyResult<MutexGuard<'_, profile::Counts>> {
        let mut counts = self.lock();
        self.opener.0.find_binaries(&mut counts).map_err(exception)?;
        Ok(counts)
    }
}

#[pymethods]
impl Counts {
    #[new]
    #[pyo3(signature = (opener = None))]
    pub fn new(opener: Option<Opener>) -> Self {
        Self { counts: Arc::default(), opener: opener.unwrap_or_default() }
    }

    /// Decodes a capture, adds its counts, and gives its totals and gaps. With `traces` it also notes
    /// which range followed each branch, for the format `bolt-traces`.
    #[pyo3(signature = (capture, *, traces = false))]
    pub fn add<'py>(
        &self,
        py: Python<'py>,
        capture: Capture,
        traces: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (counts, findings) = interruptible(py, move |outlet| {
            let progress = |_| outlet.stop_if_unwanted();
            let (decoder, mut counts) = (capture.decoder().progress(&progress), Default::default());
            let count = if traces { Decoder::count_traces } else { Decoder::count_branches };
            let report = count(&decoder, &mut counts).map_err(exception)?;
            Ok((counts, capture.findings(report, true)?))
        })?;
        // Nothing is added if this call raises, even by a warning.
        findings.warn(py)?;
        py.detach(|| self.lock().merge(counts));
        findings.to_dict(py)
    }

    /// Adds counts that `save` or `trace profile --format counts` made.
    fn add_saved(&self, py: Python, saved: &[u8]) -> PyResult<()> {
        py.detach(|| self.lock().add_saved(saved).map_err(exception))
    }

    /// The counts of `binary`, or else of all binaries, as `trace profile --format counts` saves them.
    #[pyo3(signature = (binary = None))]
    fn save(&self, py: Python, binary: Option<PathBuf>) -> PyResult<Vec<u8>> {
        py.detach(|| self.lock().save(binary.as_deref()).map_err(exception))
    }

    /// What `trace profile` writes for `binary`, or else for the traced program.
    #[pyo3(signature = (format, binary = None))]
    fn profile(&self, py: Python, format: &str, binary: Option<PathBuf>) -> PyResult<Vec<u8>> {
        let (this, format) = (self.clone(), choose("format", format, FORMATS)?);
        let profile = in_parallel(py, move || {
            this.with_binaries()?.profile(binary.as_deref(), format).map_err(exception)
        })?;
        warn_all(py, &profile.warnings)?;
        Ok(profile.into_bytes())
    }

    /// The rows of `trace report`.
    #[pyo3(signature = (by = "function", fields = None, *, inline = true, baseline = None))]
    fn report(
        &self,
        py: Python,
        by: &str,
        fields: Option<Vec<String>>,
        inline: bool,
        baseline: Option<Counts>,
    ) -> PyResult<Table> {
        let (inlined, whole) = choose("kind of report", by, GROUPINGS)?;
        let (grouping, fields) = (if inline { inlined } else { whole }, fields.unwrap_or_default());
        let this = self.clone();
        let (columns, warnings) = in_parallel(py, move || {
            // Two reports that are each other's baseline must not wait for each other.
            static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
            let _turn = baseline.is_some().then(|| ONE_AT_A_TIME.lock());
            let other = baseline.as_ref().filter(|it| !Arc::ptr_eq(&it.counts, &this.counts));
            let (now, other) = (this.with_binaries()?, other.map(Self::with_binaries).transpose()?);
            let before = baseline.as_ref().map(|_| other.as_deref().unwrap_or(&now));
            let hotspots = Hotspots::new(&now, before, grouping).map_err(exception)?;
            Ok((hotspots.columns(&fields).map_err(exception)?, hotspots.warnings().to_vec()))
        })?;
        warn_all(py, &warnings)?;
        Table::of_columns(columns)
    }

    /// How many branches were taken in all binaries.
    #[getter]
    fn branches(&self, py: Python) -> u64 {
        py.detach(|| self.lock().branches())
    }
}
