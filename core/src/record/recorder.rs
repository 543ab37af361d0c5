//! The options of a recording.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::Command;

use super::{Error, Mode, RecordFailure, Remote, Target};
use crate::event::{Catalog, Group, Sampling, TRACE_UNITS};

/// The events of one `-e`, and the filters that followed it.
pub(super) struct EventChoice {
    pub(super) groups: Vec<Group>,
    pub(super) filters: Vec<String>,
}

/// Sets up a recording, and runs it.
pub struct Recorder {
    pub(super) catalog: Catalog,
    pub(super) selections: Vec<EventChoice>,
    pub(super) sampling: Option<Sampling>,
    pub(super) call_chains: bool,
    pub(super) data_addresses: bool,
    pub(super) clock: Option<i32>,
    pub(super) switch_events: bool,
    pub(super) mode: Mode,
    pub(super) target: Target,
    pub(super) command: Option<Command>,
    pub(super) cpus: Option<Vec<RangeInclusive<u32>>>,
    pub(super) per_thread: bool,
    pub(super) inherit: bool,
    pub(super) record_buffer: Option<u64>,
    pub(super) trace_buffer: Option<u64>,
    pub(super) kcore: bool,
    pub(super) cache: Option<PathBuf>,
    pub(super) remote: Remote,
}

impl Recorder {
    /// A recorder of the events in `catalog`.
    pub fn new(catalog: Catalog) -> Result<Self, Error> {
        Ok(Self {
            catalog,
            selections: Vec::new(),
            sampling: None,
            call_chains: false,
            data_addresses: false,
            clock: None,
            switch_events: false,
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
            remote: Remote::new().map_err(RecordFailure::System)?,
        })
    }

    /// Adds events, in perf's syntax.
    pub fn event(mut self, text: &str) -> Result<Self, Error> {
        let is_absent = |unit: &&str| {
            let mut names = text.split(['{', ',', '/', ' ']);
            self.catalog.pmu(unit).is_none() && names.any(|name| name == *unit)
        };
        if let Some(absent) = TRACE_UNITS.into_iter().find(is_absent) {
            let present = self.trace_unit_name(Some(absent))?;
            return Err(RecordFailure::NoTraceUnit(format!(
                "this machine has no {absent}: its trace unit is {present}, as in `-e {present}//u`"
            ))
            .into());
        }
        let (groups, filters) =
            (self.catalog.parse(text).map_err(RecordFailure::from)?, Vec::new());
        self.selections.push(EventChoice { groups, filters });
        Ok(self)
    }

    /// Adds whichever trace unit this machine has, for user space.
    pub fn trace_unit(self) -> Result<Self, Error> {
        let event = format!("{}//u", self.trace_unit_name(None)?);
        self.event(&event)
    }

    fn trace_unit_name(&self, wanted: Option<&str>) -> Result<&str, RecordFailure> {
        let absent =
            |why| RecordFailure::NoTraceUnit(format!("{why}. Nor does sampling: `-e cpu-clock`"));
        Ok(self.catalog.trace_unit_for(wanted).map_err(absent)?.name())
    }

    /// Filters the events that were added last: a trace unit by address, tracepoints by field.
    pub fn filter(mut self, text: &str) -> Result<Self, Error> {
        let takes_filter = |selection: &&mut EventChoice| {
            (selection.groups.iter().flatten()).any(|it| it.is_trace() || it.tracepoint.is_some())
        };
        let selection = self.selections.last_mut().filter(takes_filter);
        let selection = selection.ok_or_else(|| RecordFailure::Filter {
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

    /// Adds the call chain, from frame pointers, to samples of events with no `call-graph` term.
    pub fn call_chains(mut self, call_chains: bool) -> Self {
        self.call_chains = call_chains;
        self
    }

    /// Adds the address of the data to samples, and records mappings of data too.
    pub fn data_addresses(mut self, data_addresses: bool) -> Self {
        self.data_addresses = data_addresses;
        self
    }

    /// Times records by this `clockid_t`, such as `CLOCK_MONOTONIC`. A trace unit cannot take one.
    pub fn clock(mut self, clock: Option<i32>) -> Self {
        self.clock = clock;
        self
    }

    /// Records the target's context switches, even if no trace needs them.
    pub fn switch_events(mut self, switch_events: bool) -> Self {
        self.switch_events = switch_events;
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
    pub fn cpus(mut self, cpus: Option<Vec<RangeInclusive<u32>>>) -> Self {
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
}
