//! What `auxtrace.dask`'s tasks add captures to. It is not public.
//!
//! Warnings are returned and never raised, since a task's user is in another process.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use auxtrace::profile::{Counts, Folded, Format};
use auxtrace::unstable::Summary;
use auxtrace::unstable::inputs::is_saved;
use pyo3::prelude::*;
use serde::Serialize;

use crate::capture::Opener;
use crate::counts::FORMATS;
use crate::error::{InputError, UnavailableError, choose, exception, take_deferred};
use crate::findings::{Findings, to_python};
use crate::worker::{in_parallel, interruptible};

#[derive(Clone, Copy, PartialEq)]
enum Output {
    Profile(Format),
    Counts,
    Stacks(StackFormat),
}

#[derive(Clone, Copy, PartialEq)]
enum StackFormat {
    Folded,
    Svg,
    Pprof,
}

const OTHER_OUTPUTS: [(&str, Output); 4] = [
    ("counts", Output::Counts),
    ("folded", Output::Stacks(StackFormat::Folded)),
    ("svg", Output::Stacks(StackFormat::Svg)),
    ("pprof", Output::Stacks(StackFormat::Pprof)),
];

#[pyclass(frozen, module = "auxtrace._native")]
#[derive(Clone)]
pub struct Sum {
    opener: Opener,
    output: Output,
    /// Only the one that the output needs is added to.
    counts: Arc<Mutex<Counts>>,
    stacks: Arc<Mutex<Folded>>,
}

/// What came of one capture.
#[derive(Serialize)]
struct Added {
    summary: Summary,
    fingerprints: Vec<u64>,
    warnings: Vec<String>,
    /// Those whose files it found, the traced program first.
    binaries: Vec<String>,
}

#[pymethods]
impl Sum {
    #[new]
    fn new(py: Python, opener: Opener, format: &str, inline: bool) -> PyResult<Self> {
        let profiles = FORMATS.iter().map(|&(name, format)| (name, Output::Profile(format)));
        let outputs = Vec::from_iter(profiles.chain(OTHER_OUTPUTS));
        let output = choose("format", format, &outputs)?;
        py.detach(|| opener.0.check()).map_err(exception)?;
        let stacks = match output {
            Output::Stacks(StackFormat::Pprof) => Folded::with_lines(),
            _ if inline => Folded::with_inlined(),
            _ => Folded::default(),
        };
        Ok(Self { opener, output, counts: Arc::default(), stacks: Arc::new(stacks.into()) })
    }

    /// Adds saved counts, or a `part` of a capture on one thread. If it raises, nothing was added.
    fn add<'py>(
        &self,
        py: Python<'py>,
        path: PathBuf,
        part: (u32, u32),
    ) -> PyResult<Bound<'py, PyAny>> {
        let this = self.clone();
        let added = interruptible(py, move |outlet| {
            let (summary, mut warnings, binaries) = match is_saved(&path) {
                true => this.add_saved(&path, part)?,
                false => this.decode(&path, part, &|_| outlet.stop_if_unwanted())?,
            };
            warnings.extend(take_deferred());
            let fingerprints = summary.fingerprints().collect();
            Ok(Added { summary, fingerprints, warnings, binaries })
        })?;
        to_python(py, &added)
    }

    fn to_bytes(&self, py: Python) -> Vec<u8> {
        py.detach(|| match self.output {
            Output::Stacks(_) => lock(&self.stacks).to_bytes(),
            Output::Profile(_) | Output::Counts => lock(&self.counts).to_bytes(),
        })
    }

    fn add_bytes(&self, py: Python, bytes: &[u8]) -> PyResult<()> {
        let add = || match self.output {
            Output::Stacks(_) => lock(&self.stacks).add_bytes(bytes),
            Output::Profile(_) | Output::Counts => lock(&self.counts).add_saved(bytes),
        };
        py.detach(add).map_err(exception)
    }

    /// Whether its format is made from the binaries' files as well as their counts.
    #[getter]
    fn needs_binaries(&self) -> bool {
        use Format::{Bolt, BoltTraces, Llvm};
        matches!(self.output, Output::Profile(format) if !matches!(format, Bolt | BoltTraces | Llvm))
    }

    /// Takes the files that it lacks from the capture at `path`.
    fn find_binaries(&self, py: Python, path: PathBuf) -> PyResult<()> {
        let find = || self.opener.0.open(path).map(|it| it.find_binaries(&mut lock(&self.counts)));
        py.detach(find).map_err(exception)
    }

    /// What `trace profile` writes, and its warnings.
    fn write(&self, py: Python, binary: Option<PathBuf>) -> PyResult<(Vec<u8>, Vec<String>)> {
        let this = self.clone();
        in_parallel(py, move || {
            let (mut counts, mut bytes) = (lock(&this.counts), Vec::new());
            if this.needs_binaries() {
                this.opener.0.find_binaries(&mut counts).map_err(exception)?;
            }
            let mut warnings = Vec::new();
            match this.output {
                Output::Profile(format) => {
                    let profile = counts.profile(binary.as_deref(), format).map_err(exception)?;
                    warnings.clone_from(&profile.warnings);
                    bytes = profile.into_bytes();
                }
                Output::Counts => bytes = counts.save(binary.as_deref()).map_err(exception)?,
                Output::Stacks(StackFormat::Folded) => lock(&this.stacks).write(&mut bytes)?,
                Output::Stacks(StackFormat::Svg) => lock(&this.stacks).write_svg(&mut bytes)?,
                Output::Stacks(StackFormat::Pprof) => lock(&this.stacks).write_pprof(&mut bytes)?,
            }
            Ok((bytes, [take_deferred(), warnings].concat()))
        })
    }
}

impl Sum {
    fn decode(
        &self,
        path: &Path,
        (index, parts): (u32, u32),
        progress: &(dyn Fn(u64) + Sync),
    ) -> PyResult<(Summary, Vec<String>, Vec<String>)> {
        let capture = self.opener.0.open(path).map_err(exception)?;
        let decoder = capture.decoder().jobs(1).part(index, parts).progress(progress);
        let (mut counts, mut summary) = (Counts::default(), Summary::default());
        let report = match self.output {
            Output::Profile(Format::BoltTraces) => decoder.count_traces(&mut counts),
            Output::Profile(_) | Output::Counts => decoder.count_branches(&mut counts),
            Output::Stacks(_) => decoder.count_stacks(&mut lock(&self.stacks)),
        };
        let report = report.map_err(exception)?;
        if report.instructions + report.samples == 0 && parts == 1 {
            Findings::new(&capture, report, true)?;
            return Err(UnavailableError::new_err("the trace holds no instructions"));
        }
        decoder.summarise(&report, &mut summary);
        let mut binaries = counts.binaries();
        binaries.sort_by_key(|binary| !binary.is_program);
        let binaries = binaries.iter().map(|binary| binary.file_stem()).collect();
        lock(&self.counts).merge(counts);
        Ok((summary, [capture.warnings(), &report.warnings].concat(), binaries))
    }

    fn add_saved(
        &self,
        path: &Path,
        (index, _): (u32, u32),
    ) -> PyResult<(Summary, Vec<String>, Vec<String>)> {
        let (mut counts, mut summary) = (Counts::default(), Summary::default());
        if matches!(self.output, Output::Stacks(_)) {
            return Err(UnavailableError::new_err(
                "saved counts have no call stacks; give the captures",
            ));
        }
        // They have no parts, so the first gets them all.
        if index == 0 {
            let file = fs::read(path).map_err(|error| InputError::new_err(error.to_string()))?;
            counts.add_saved(&file).map_err(exception)?;
        }
        summary.add_saved(path, counts.health());
        let warnings = counts.health().warnings();
        lock(&self.counts).merge(counts);
        Ok((summary, warnings, Vec::new()))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
