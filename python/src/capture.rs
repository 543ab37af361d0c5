//! Opening captures, and choosing a part of their flow.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use auxtrace::profile::Latencies;
use auxtrace::{CallFilter, Decoder, Report, View};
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
        let opener = placed(symfs).into_iter().fold(opener, |it, (folder, _)| it.add_symfs(folder));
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
    part: Option<(u32, u32)>,
}

impl Capture {
    pub fn decoder(&self) -> Decoder<'_> {
        let Selection { tid, ref cpus, time, jobs, part } = self.selection;
        let decoder = self.capture.decoder().jobs(jobs.unwrap_or(0));
        let decoder = tid.into_iter().fold(decoder, Decoder::tid);
        let decoder = cpus.iter().flatten().map(|&cpu| cpu..=cpu).fold(decoder, Decoder::cpus);
        let decoder = part.into_iter().fold(decoder, |it, (index, count)| it.part(index, count));
        let time = time.map(|(start, end)| start.unwrap_or(0)..=end.unwrap_or(u64::MAX));
        time.into_iter().fold(decoder, Decoder::time)
    }

    pub fn findings(&self, report: Report, is_empty: bool) -> PyResult<Findings> {
        // Other parts may hold what this one lacks.
        let is_whole = self.selection.part.is_none_or(|(_, count)| count == 1);
        Findings::new(&self.capture, report, is_empty && is_whole)
    }
}

type MakeView = fn(&[String]) -> Result<View, auxtrace::Error>;

const VIEWS: &[(&str, MakeView)] = &[
    ("branches", View::branches),
    ("ranges", View::ranges),
    ("insns", |fields| View::instructions(fields, auxtrace::cli::disassemble)),
    ("calls", |fields| View::calls(fields, usize::MAX)),
    ("stack", View::stack),
    ("events", |fields| View::events(fields, Default::default())),
    ("packets", View::packets),
];

/// A view's columns, with no rows.
#[pyfunction]
pub fn empty_table(view: &str, fields: Vec<String>, inline: bool) -> PyResult<Table> {
    let view = choose("view", view, VIEWS)?(&fields).map_err(exception)?;
    Table::of_columns(view.inline(inline).columns())
}

#[pymethods]
impl Capture {
    /// The same capture with only this thread, these CPUs, this time in nanoseconds, or this part of
    /// so many, and decoded on `jobs` threads. What is not named stays as it is.
    #[pyo3(signature = (*, tid = None, cpus = None, time = None, jobs = None, part = None))]
    fn select(
        &self,
        tid: Option<i32>,
        cpus: Option<Vec<u32>>,
        time: Option<(Option<u64>, Option<u64>)>,
        jobs: Option<usize>,
        part: Option<(u32, u32)>,
    ) -> PyResult<Self> {
        let refuse = |is_wrong: bool, why: &str| match is_wrong {
            true => Err(SettingError::new_err(why.to_owned())),
            false => Ok(()),
        };
        refuse(cpus.as_ref().is_some_and(Vec::is_empty), "cpus is empty; leave it out for all")?;
        let is_reversed = matches!(time, Some((Some(start), Some(end))) if start > end);
        refuse(is_reversed, "time ends before it starts")?;
        let is_odd = jobs.is_some_and(|jobs| !(1..=MAX_JOBS).contains(&jobs));
        refuse(is_odd, &format!("jobs must be from 1 to {MAX_JOBS}"))?;
        let is_beyond = part.is_some_and(|(index, count)| index >= count);
        refuse(is_beyond, "part is (index, count), with an index from 0 to count - 1")?;

        let old = self.selection.clone();
        let selection = Selection {
            tid: tid.or(old.tid),
            cpus: cpus.or(old.cpus),
            time: time.or(old.time),
            jobs: jobs.or(old.jobs),
            part: part.or(old.part),
        };
        Ok(Self { selection, ..self.clone() })
    }

    /// The rows of a view of `trace show`. Nothing is decoded until they are read.
    #[pyo3(signature = (view, fields = None, *, inline = false, last = None, function = None, min_duration = None))]
    fn table(
        &self,
        view: &str,
        fields: Option<Vec<String>>,
        inline: bool,
        last: Option<u64>,
        function: Option<String>,
        min_duration: Option<&str>,
    ) -> PyResult<Table> {
        if (function.is_some() || min_duration.is_some()) && !view.eq_ignore_ascii_case("calls") {
            return Err(SettingError::new_err(
                "function and min_duration are for the view `calls`",
            ));
        }
        let mut calls = CallFilter::default();
        calls.function = function;
        calls.shortest = min_duration.map(str::parse).transpose().map_err(exception)?;
        let view = choose("view", view, VIEWS)?(&fields.unwrap_or_default()).map_err(exception)?;
        let view = last.into_iter().fold(view.inline(inline).filter(calls), View::last);
        Table::of_view(self.clone(), view)
    }

    /// Decodes it, and gives the rows of `trace report --by call`.
    #[pyo3(signature = (fields = None))]
    fn latencies(&self, py: Python, fields: Option<Vec<String>>) -> PyResult<Table> {
        let (fields, this) = (fields.unwrap_or_default(), self.clone());
        // A mistyped field should not wait for the decoding.
        Latencies::default().columns(&fields).map_err(exception)?;
        let (columns, findings) = interruptible(py, move |outlet| {
            let (progress, mut latencies) = (|_| outlet.stop_if_unwanted(), Latencies::default());
            let report = this.decoder().progress(&progress).time_calls(&mut latencies);
            let columns = latencies.columns(&fields).map_err(exception)?;
            Ok((columns, this.findings(report.map_err(exception)?, true)?))
        })?;
        findings.warn(py)?;
        Table::of_columns(columns)
    }

    /// Decodes it, and counts every branch and range.
    fn counts(&self, py: Python) -> PyResult<Counts> {
        let counts = Counts::new(Some(self.opener.clone()));
        counts.add(py, self.clone(), false).map(|_| counts)
    }

    /// What `trace info --json` says of it. Nothing is decoded, unless to list its `threads`.
    #[pyo3(signature = (*, threads = false))]
    fn info<'py>(&self, py: Python<'py>, threads: bool) -> PyResult<Bound<'py, PyAny>> {
        let capture = self.capture.clone();
        let info = in_parallel(py, move || match threads {
            true => capture.info_with_threads().map_err(exception),
            false => Ok(capture.info()),
        });
        to_python(py, &info?)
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
