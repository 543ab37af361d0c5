//! Records trace, samples and tracepoints through `perf_event_open`, into a perf.data file.
//!
//! ```no_run
//! use std::process::Command;
//!
//! use auxtrace::event::Catalog;
//! use auxtrace::record::Recorder;
//!
//! let report = Recorder::new(Catalog::system())?
//!     .event("cs_etm/timestamp/u")?
//!     .filter("filter main @ /usr/bin/demo")?
//!     .command(Command::new("/usr/bin/demo"))
//!     .record("perf.data", |notice| eprintln!("{notice}"))?;
//! println!("{} bytes of trace", report.trace_bytes);
//! # Ok::<(), auxtrace::record::Error>(())
//! ```
//!
//! `setup` leads a recording through its steps: `plan` turns the options into attrs, `buffers`
//! opens and maps them, `session` runs until the target ends, and `file` takes what the rings hold.

mod binaries;
mod buffers;
mod child;
mod descriptor;
mod duty;
mod error;
mod file;
mod filter;
mod kernel;
mod output;
mod plan;
mod procfs;
mod remote;
mod report;
mod ring;
mod session;
mod setup;
mod snapshot;
mod symbols;
mod tally;
mod target;
#[cfg(test)]
mod tests;
mod trigger;
mod unit;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use error::Failure;
pub use error::{Error, ErrorKind};
pub use procfs::cpu_list;
pub use remote::Remote;
use report::Warning;
pub use report::{Notice, Report};
pub use target::Target;

use crate::event::{Catalog, Event, Group, Sampling};

const TRACE_UNITS: [&str; 2] = ["cs_etm", "intel_pt"];

/// Which of the trace is saved.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// All of it.
    #[default]
    Continuous,
    /// One window in each period, at a random point of it.
    Duty {
        /// The length of a window.
        on: Duration,
        /// The length of a period, which is the longer.
        period: Duration,
    },
    /// The newest, at chosen moments.
    Snapshots(Snapshots),
    /// What leads up to each sample of the other events, in the sample.
    Samples {
        /// The bytes for each sample: at most 60 KiB.
        size: u32,
    },
}

/// When snapshots are taken, besides on [`Remote::snapshot`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Snapshots {
    /// The most to save of each buffer; by default all of it.
    pub size: Option<u64>,
    /// Whether to take one at the end. If no other saved anything, there is one anyway.
    pub at_exit: bool,
    /// A function whose calls take them too.
    pub trigger: Option<Trigger>,
}

/// A function whose call takes a snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trigger {
    /// Its name, mangled or not.
    pub function: String,
    /// By default the command's program, or any file that a running target has mapped.
    pub file: Option<PathBuf>,
    /// How many snapshots it takes. Without a command, the recording ends after the last.
    pub count: u64,
}

impl Trigger {
    /// One snapshot, at the first call of `function`.
    pub fn new(function: impl Into<String>) -> Self {
        Self { function: function.into(), file: None, count: 1 }
    }
}

/// The events of one `-e`, and the filters that followed it.
struct Selection {
    groups: Vec<Group>,
    filters: Vec<String>,
}

/// Sets up a recording, and runs it.
pub struct Recorder {
    catalog: Catalog,
    selections: Vec<Selection>,
    sampling: Option<Sampling>,
    mode: Mode,
    target: Target,
    command: Option<Command>,
    cpus: Option<Vec<u32>>,
    per_thread: bool,
    inherit: bool,
    record_buffer: Option<u64>,
    trace_buffer: Option<u64>,
    kcore: bool,
    cache: Option<PathBuf>,
    remote: Remote,
}

impl Recorder {
    /// A recorder of the events in `catalog`.
    pub fn new(catalog: Catalog) -> Result<Self, Error> {
        Ok(Self {
            catalog,
            selections: Vec::new(),
            sampling: None,
            mode: Mode::default(),
            target: Target::default(),
            command: None,
            cpus: None,
            per_thread: false,
            inherit: true,
            record_buffer: None,
            trace_buffer: None,
            kcore: false,
            cache: None,
            remote: Remote::new().map_err(Failure::System)?,
        })
    }

    /// Adds events, in perf's syntax.
    pub fn event(mut self, text: &str) -> Result<Self, Error> {
        let is_absent = |unit: &&str| {
            let mut names = text.split(['{', ',', '/', ' ']);
            self.catalog.pmu(unit).is_none() && names.any(|name| name == *unit)
        };
        if let Some(absent) = TRACE_UNITS.into_iter().find(is_absent) {
            let present = self.trace_unit_name()?;
            return Err(Failure::NoTraceUnit(format!(
                "this machine has no {absent}: its trace unit is {present}, as in `-e {present}//u`"
            ))
            .into());
        }
        let (groups, filters) = (self.catalog.parse(text).map_err(Failure::from)?, Vec::new());
        self.selections.push(Selection { groups, filters });
        Ok(self)
    }

    /// Adds whichever trace unit this machine has, for user space.
    pub fn trace_unit(self) -> Result<Self, Error> {
        let name = self.trace_unit_name()?;
        self.event(&format!("{name}//u"))
    }

    fn trace_unit_name(&self) -> Result<&'static str, Failure> {
        let present = TRACE_UNITS.into_iter().find(|unit| self.catalog.pmu(unit).is_some());
        present.ok_or_else(|| Failure::NoTraceUnit(crate::event::why_no_trace_unit(&self.catalog)))
    }

    /// Filters the events that were added last: a trace unit by address, tracepoints by field.
    pub fn filter(mut self, text: &str) -> Result<Self, Error> {
        let takes_filter = |selection: &&mut Selection| {
            (selection.groups.iter().flatten()).any(|it| is_trace(it) || it.tracepoint.is_some())
        };
        let selection = self.selections.last_mut().filter(takes_filter);
        let selection = selection.ok_or_else(|| Failure::Filter {
            filter: text.into(),
            problem: "it must follow a trace unit or a tracepoint".into(),
        })?;
        selection.filters.push(text.into());
        Ok(self)
    }

    /// How often to sample events that have no rate of their own; by default 4000 times a second.
    pub fn sampling(mut self, sampling: Option<Sampling>) -> Self {
        self.sampling = sampling;
        self
    }

    /// Which of the trace to save; by default all of it.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = mode;
        self
    }

    /// What to record; by default the command.
    pub fn target(mut self, target: Target) -> Self {
        self.target = target;
        self
    }

    /// Runs `command` once everything is ready, and records until it ends.
    pub fn command(mut self, command: Command) -> Self {
        self.command = Some(command);
        self
    }

    /// Records the target only while it is on these CPUs.
    pub fn cpus(mut self, cpus: Option<Vec<u32>>) -> Self {
        self.cpus = cpus;
        self
    }

    /// Gives each thread a buffer, rather than each CPU. New threads are then not followed.
    pub fn per_thread(mut self, per_thread: bool) -> Self {
        self.per_thread = per_thread;
        self
    }

    /// Whether to follow the threads and processes that the target starts, as by default.
    pub fn inherit(mut self, inherit: bool) -> Self {
        self.inherit = inherit;
        self
    }

    /// The bytes in each ring of records and of trace, which are rounded up to a power of two.
    /// A size that is left to the default shrinks if it must.
    pub fn buffers(mut self, records: Option<u64>, trace: Option<u64>) -> Self {
        (self.record_buffer, self.trace_buffer) = (records, trace);
        self
    }

    /// Makes the output a directory, with a copy of the running kernel's code.
    pub fn kcore(mut self, kcore: bool) -> Self {
        self.kcore = kcore;
        self
    }

    /// Copies each binary that is mapped into this build-id cache, such as `~/.debug`.
    pub fn build_id_cache(mut self, cache: Option<PathBuf>) -> Self {
        self.cache = cache;
        self
    }

    /// A handle that stops the recording or takes snapshots while [`record`](Self::record) runs.
    pub fn remote(&self) -> Remote {
        self.remote.clone()
    }

    /// Records until the command or the target ends, or until [`Remote::stop`].
    ///
    /// If set-up fails, the command does not run and an earlier `output` is untouched; otherwise
    /// that is kept as `.old`. This raises the process's limit on open files.
    pub fn record(
        self,
        output: impl AsRef<Path>,
        mut notify: impl FnMut(Notice),
    ) -> Result<Report, Error> {
        Ok(setup::record(self, output.as_ref(), &mut notify)?)
    }
}

fn is_trace(event: &Event) -> bool {
    event.pmu.as_ref().is_some_and(|pmu| pmu.is_trace_unit())
}
