//! Opening captures, and choosing a part of their flow.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use auxtrace::{Decoder, PacketView, Report, View};
use pyo3::prelude::*;

use crate::counts::Counts;
use crate::error::{SettingError, choose, defer, exception, warn_all};
use crate::findings::{Findings, to_python};
use crate::table::Table;
use crate::worker::{in_parallel, interruptible};

const MAX_JOBS: usize = 1024;

#[derive(FromPyObject)]
enum Paths {
    #[pyo3(annotation = "a path")]
    One(PathBuf),
    #[pyo3(annotation = "a list of paths")]
    Many(Vec<PathBuf>),
    #[pyo3(annotation = "a dict of paths and addresses")]
    Placed(BTreeMap<PathBuf, Option<u64>>),
}

fn placed(paths: Option<Paths>) -> Vec<(PathBuf, Option<u64>)> {
    match paths {
        None => Vec::new(),
        Some(Paths::One(path)) => vec![(path, None)],
        Some(Paths::Many(paths)) => paths.into_iter().map(|path| (path, None)).collect(),
        Some(Paths::Placed(paths)) => paths.into_iter().collect(),
    }
}

/// Says where the code is. The captures that one opener opens share their binaries.
#[pyclass(frozen, from_py_object, module = "auxtrace")]
#[derive(Clone)]
pub struct Opener(pub Arc<auxtrace::Opener>);

impl Default for Opener {
    fn default() -> Self {
        Self::new(None, None, None, None)
    }
}

#[pymethods]
impl Opener {
    #[new]
    #[pyo3(signature = (*, symfs = None, image = None, vmlinux = None, kallsyms = None))]
    fn new(
        symfs: Option<Paths>,
        image: Option<Paths>,
        vmlinux: Option<PathBuf>,
        kallsyms: Option<PathBuf>,
    ) -> Self {
        let opener = auxtrace::Opener::new().on_warning(defer);
        let opener = placed(symfs).into_iter().fold(opener, |it, (folder, _)| it.symfs(folder));
        let opener = placed(image).into_iter().fold(opener, |it, (path, at)| it.image(path, at));
        let opener = vmlinux.into_iter().fold(opener, auxtrace::Opener::vmlinux);
        Self(Arc::new(kallsyms.into_iter().fold(opener, auxtrace::Opener::kallsyms)))
    }

    /// Opens a perf.data file or directory, an Arm snapshot directory or an archive.
    fn open(&self, py: Python, path: PathBuf) -> PyResult<Capture> {
        let opener = self.0.clone();
        let capture = interruptible(py, move |_| opener.open(path).map_err(exception))?;
        warn_all(py, capture.warnings())?;
        Ok(Capture {
            capture: Arc::new(capture),
            opener: self.clone(),
            selection: Selection::default(),
        })
    }
}

/// An open capture, or a selection of its flow. Its files must not change while it is open.
#[pyclass(frozen, from_py_object, module = "auxtrace")]
#[derive(Clone)]
pub struct Capture {
    capture: Arc<auxtrace::Capture>,
    opener: Opener,
    selection: Selection,
}

#[derive(Clone, Default)]
struct Selection {
    tid: Option<i32>,
    cpus: Option<Vec<u32>>,
    time: Option<(Option<u64>, Option<u64>)>,
    jobs: Option<usize>,
}

impl Capture {
    pub fn decoder(&self) -> Decoder<'_> {
        let Selection { tid, ref cpus, time, jobs } = self.selection;
        let decoder = self.capture.decoder().jobs(jobs.unwrap_or(0));
        let decoder = tid.into_iter().fold(decoder, Decoder::tid);
        let decoder = cpus.iter().flatten().map(|&cpu| cpu..=cpu).fold(decoder, Decoder::cpus);
        let time = time.map(|(start, end)| start.unwrap_or(0)..=end.unwrap_or(u64::MAX));
        time.into_iter().fold(decoder, Decoder::time)
    }

    pub fn findings(&self, report: Report, is_empty: bool) -> PyResult<Findings> {
        Findings::new(&self.capture, report, is_empty)
    }
}

type MakeView = fn(&[String]) -> Result<View, auxtrace::Error>;

const VIEWS: &[(&str, MakeView)] = &[
    ("branches", View::branches),
    ("ranges", View::ranges),
    ("insns", |fields| View::instructions(fields, auxtrace::cli::disassemble)),
    ("calls", |fields| View::calls(fields, usize::MAX)),
    ("events", |fields| View::events(fields, Default::default())),
    ("packets", |fields| PacketView::new(fields).map(View::from)),
];

#[pymethods]
impl Capture {
    /// The same capture with only this thread, these CPUs, or this time in nanoseconds, and decoded on
    /// `jobs` threads. What is not named stays as it is.
    #[pyo3(signature = (*, tid = None, cpus = None, time = None, jobs = None))]
    fn select(
        &self,
        tid: Option<i32>,
        cpus: Option<Vec<u32>>,
        time: Option<(Option<u64>, Option<u64>)>,
        jobs: Option<usize>,
    ) -> PyResult<Self> {
        let refusal = match (&cpus, time, jobs) {
            (Some(cpus), ..) if cpus.is_empty() => "cpus is empty; leave it out for all".into(),
            (_, Some((Some(start), Some(end))), _) if start > end => {
                "time ends before it starts".into()
            }
            (.., Some(jobs)) if !(1..=MAX_JOBS).contains(&jobs) => {
                format!("jobs must be from 1 to {MAX_JOBS}")
            }
            _ => {
                let old = self.selection.clone();
                let (tid, cpus) = (tid.or(old.tid), cpus.or(old.cpus));
                let selection =
                    Selection { tid, cpus, time: time.or(old.time), jobs: jobs.or(old.jobs) };
                return Ok(Self { selection, ..self.clone() });
            }
        };
        Err(SettingError::new_err::<String>(refusal))
    }

    /// The rows of a view of `trace show`. Nothing is decoded until they are read.
    #[pyo3(signature = (view, fields = None, *, inline = false))]
    fn table(&self, view: &str, fields: Option<Vec<String>>, inline: bool) -> PyResult<Table> {
        let view = choose("view", view, VIEWS)?(&fields.unwrap_or_default()).map_err(exception)?;
        Table::of_view(self.clone(), view.inline(inline))
    }

    /// Decodes it, and counts every branch and range.
    fn counts(&self, py: Python) -> PyResult<Counts> {
        let counts = Counts::new(Some(self.opener.clone()));
        counts.add(py, self.clone(), false).map(|_| counts)
    }

    /// What `trace info --json` says of it. Nothing is decoded.
    fn info<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let capture = self.capture.clone();
        to_python(py, &in_parallel(py, move || Ok(capture.info()))?)
    }

    /// The size of all its trace.
    #[getter]
    fn trace_bytes(&self) -> u64 {
        self.capture.trace_bytes()
    }

    fn __repr__(&self) -> String {
        format!("<auxtrace.Capture {:?}>", self.capture.path())
    }
}
