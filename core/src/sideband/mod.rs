//! Who ran where and when, and what was mapped: perf's records besides the trace, as a [`System`].
//!
//! Records are placed by their *moment*: their time, or in a file without times, their position.
//! If trace time converts to that time, the code at an address is that of the mapping in force.
//! Otherwise all that is known is the *interval* of moments in which a run was traced.

mod announce;
mod clock;
mod code;
mod guest;
mod history;
mod jit;
mod kernel;
mod layer;
mod log;
mod replay;
mod schedule;
mod system;
mod threads;
mod untraced;
mod versions;

use std::sync::{Arc, OnceLock};

use auxtrace_flow::{Absent, Context, Memory, Region, Scope, Space, SwitchHint, Thread, Time};

use crate::file::Bytes;
use crate::image::Binary;
use crate::protocol::TidField;
pub(crate) use clock::PerfClock;
pub(crate) use guest::Guest;
use history::{CodeHistory, NO_PROCESS};
pub(crate) use log::{RecordLog, Recording};
pub(crate) use schedule::{BufferId, Interval};
use schedule::{CpuSchedule, OnCpu};
pub use system::{Fork, KernelSpace, Mapping, System, Template};
use threads::ThreadTable;
use versions::{MAX_CHANGES, Versions};

/// Trace time is that of the last time packet, so it is behind by up to about this many
/// nanoseconds. Code that is mapped that much later may already be running.
const LAG: u64 = 10_000_000;

/// What is known of a run without decoding it.
#[derive(Clone, Copy)]
pub(crate) struct RunContext {
    pub interval: Interval,
    /// Whether it is one run of the hardware, which began with an ITRACE_START.
    pub single: bool,
    /// The thread that its buffer followed.
    pub owner: Option<u32>,
    /// The thread that was running when it ended, if that is known.
    pub last: Option<u32>,
}

/// What is known of a source.
#[derive(Clone, Copy)]
pub(crate) struct SourceContext {
    pub cpu: Option<u32>,
    pub tid_field: Option<TidField>,
}

/// The machine that a perf.data file describes.
pub(crate) struct Sideband {
    pub runs: Vec<RunContext>,
    pub sources: Vec<SourceContext>,
    pub files: Vec<Bytes>,
    clock: Option<PerfClock>,
    /// Whether moments are times, and whether those are on that clock.
    has_times: bool,
    timed: bool,
    /// Whether whole CPUs were traced, with the kernel.
    traces_idle: bool,
    /// Where `__switch_to` is, once that has been asked.
    thread_switch: OnceLock<Option<u64>>,
    schedule: CpuSchedule,
    threads: ThreadTable,
    history: CodeHistory,
    guest: Guest,
    binaries: Vec<Arc<Binary>>,
}

impl Sideband {
    /// How many threads the records name.
    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    /// Where the code at `offset` in the file `path` has been, in any process.
    pub fn addresses_of(&self, path: &str, offset: u64) -> Vec<u64> {
        self.history.addresses_of(path, offset)
    }

    /// The clock, if it turns the trace's time into moments.
    fn record_clock(&self) -> Option<PerfClock> {
        self.clock.filter(|_| self.timed)
    }

    /// The scope of the thread `tid` at a time, with the time at which it may end.
    fn scope_at(&self, tid: Option<u32>, now: u64) -> Scope {
        let (thread, process, reuse) = self.threads.at(tid, now);
        let (from, change) = self.history.version_at(process, now);
        let (to, coming) = self.history.version_at(process, now.saturating_add(LAG));
        let coming = if coming == u64::MAX { coming } else { coming - LAG };
        let space = Versions { process, from, to, timed: true }.into();
        Scope { thread, space, until: reuse.min(change).min(coming), ..Scope::default() }
    }

    /// The scope of a whole run.
    fn scope_within(&self, run: &RunContext, cpu: Option<u32>, tid: Option<u32>) -> Scope {
        let buffer_id = run.owner.and(tid).map(BufferId::Thread).or(cpu.map(BufferId::Cpu));
        let interval = match buffer_id {
            Some(buffer_id) if run.single => self.schedule.narrow(buffer_id, run.interval),
            _ => run.interval,
        };
        let only = cpu.filter(|_| tid.is_none()).and_then(|cpu| self.schedule.only(cpu, interval));
        let known = tid.or(only.map(|only| only.tid)).or(run.last);
        let (mut thread, process, _) = self.threads.at(known, interval.end);
        if only.is_some_and(|only| !only.alone) {
            thread.tid = Thread::UNKNOWN.tid;
        }
        let (from, _) = self.history.version_at(process, interval.start);
        let (to, _) = self.history.version_at(process, interval.end);
        let space = Versions { process, from, to, timed: false }.into();
        Scope { thread, space, ..Scope::default() }
    }
}

impl Memory for Sideband {
    fn region(&self, space: Space, address: u64) -> Result<Region<'_>, Absent> {
        match space.is_host() {
            true => self.history.region(space.into(), address),
            false => self.guest.region(space, address),
        }
    }

    fn thread_switch(&self) -> Option<u64> {
        *self.thread_switch.get_or_init(|| {
            let by_records =
                |source: &SourceContext| source.cpu.is_some() && source.tid_field.is_none();
            let matters = self.timed && self.sources.iter().any(by_records);
            matters.then(|| self.history.shared.kernel_address("__switch_to")).flatten()
        })
    }
}

impl System for Sideband {
    fn scope(&self, run: usize, source: usize, context: &Context, time: Time) -> Scope {
        let hint = SwitchHint { is_unseen: true, ..SwitchHint::default() };
        self.scope_after(hint, run, source, context, time)
    }

    fn scope_after(
        &self,
        hint: SwitchHint,
        run: usize,
        source: usize,
        context: &Context,
        time: Time,
    ) -> Scope {
        let (run, source) = (&self.runs[run], &self.sources[source]);
        let traced = match source.tid_field {
            Some(TidField::ContextId) => context.context_id,
            Some(TidField::Vmid) => context.vmid,
            None => None,
        };
        // Zero is the idle thread, but also what a kernel that keeps no tid there leaves.
        let tid = traced.filter(|&tid| tid != 0).or(run.owner);
        let may_idle = self.traces_idle && traced == Some(0) && context.level != Some(0);
        let idle = may_idle.then_some(0);
        let mut scope = match (self.record_clock(), time.ticks()) {
            (Some(clock), Some(ticks)) => {
                let now = clock.nanoseconds(ticks);
                let on_cpu = source.cpu.filter(|_| tid.is_none()).and_then(|cpu| match time {
                    Time::At(_) if may_idle => self.schedule.surely_at(cpu, now),
                    _ if may_idle => None,
                    _ if self.thread_switch().is_some() => self.schedule.after(hint, cpu, now),
                    _ => self.schedule.at(cpu, now),
                });
                let scope = match on_cpu {
                    Some(OnCpu { tid, since, until, slice }) => {
                        let scope = self.scope_at(Some(tid), since);
                        Scope { until: until.min(scope.until), slice, ..scope }
                    }
                    None => self.scope_at(tid.or(idle).or(run.last), now),
                };
                Scope { until: clock.reaches(scope.until, ticks), ..scope }
            }
            _ => self.scope_within(run, source.cpu, tid.or(idle)),
        };
        if scope.thread.tid == 0 || scope.thread == Thread::UNKNOWN && traced == Some(0) {
            scope.thread = Thread { pid: 0, tid: 0 };
        }
        Scope { space: context.machine.space().unwrap_or(scope.space), ..scope }
    }

    fn tids(&self, source: usize, runs: &[usize]) -> Option<Vec<i32>> {
        // Trace that names its threads can name any.
        let source = Some(&self.sources[source]).filter(|source| source.tid_field.is_none())?;
        let runs = runs.iter().map(|&run| &self.runs[run]);
        let mut tids: Vec<_> = runs.clone().filter_map(|run| run.owner).collect();
        if runs.clone().any(|run| run.owner.is_none()) {
            let cpu = source.cpu.filter(|_| self.record_clock().is_some())?;
            tids.extend(self.schedule.tids(cpu)?.chain(runs.filter_map(|run| run.last)));
        }
        Some(tids.into_iter().map(u32::cast_signed).collect())
    }

    fn mapping(&self, space: Space, address: u64) -> Option<Mapping> {
        match space.is_host() {
            true => self.history.mapping(space.into(), address),
            false => self.guest.mapping(space, address),
        }
    }

    fn linked_mapping(&self, space: Space, address: u64) -> Option<Mapping> {
        match space.is_host() {
            true => self.history.linked_mapping(space.into(), address),
            false => self.guest.mapping(space, address),
        }
    }

    fn mappings_since(&self, known: Option<Space>, space: Space) -> Vec<Mapping> {
        self.history.mappings_since(known.map(Versions::from), space.into())
    }

    fn fork(&self, known: Option<Space>, space: Space) -> Option<Fork> {
        self.history.fork(known.map(Versions::from), space.into())
    }

    fn template(&self, template: Template) -> Option<Fork> {
        Some(self.history.template(template))
    }

    fn binaries(&self) -> Vec<Arc<Binary>> {
        self.binaries.clone()
    }

    fn name(&self, thread: Thread, space: Space) -> Option<&[u8]> {
        let versions = Versions::from(space);
        let tid = if thread.tid == Thread::UNKNOWN.tid { thread.pid } else { thread.tid };
        self.threads.name(tid.cast_unsigned(), versions.process, self.history.end_of(versions))
    }

    fn exit_time(&self, thread: Thread, time: u64) -> Option<u64> {
        self.record_clock().and(self.threads.exit(thread.tid.cast_unsigned(), time))
    }

    fn has_exited(&self, thread: Thread, ticks: Option<u64>) -> bool {
        let time = self.record_clock().zip(ticks).map(|(it, ticks)| it.nanoseconds(ticks));
        self.threads.exit(thread.tid.cast_unsigned(), time.unwrap_or(u64::MAX)).is_some()
    }

    fn clock(&self) -> Option<&str> {
        self.clock.map(|_| "perf")
    }

    fn nanoseconds(&self, ticks: u64) -> u64 {
        self.clock.map_or(ticks, |clock| clock.nanoseconds(ticks))
    }

    fn space_of(&self, thread: Thread, time: Option<u64>) -> Space {
        let time = time.filter(|_| self.has_times);
        let known = |id: i32| {
            let (_, process, _) =
                self.threads.at(Some(id.cast_unsigned()), time.unwrap_or(u64::MAX));
            Some(process).filter(|&process| process != NO_PROCESS)
        };
        let process = known(thread.tid).or_else(|| known(thread.pid)).unwrap_or(NO_PROCESS);
        let (version, _) = self.history.version_at(process, time.unwrap_or(u64::MAX));
        Versions { process, from: version, to: version, timed: true }.into()
    }

    fn perf_data(&self) -> &[Bytes] {
        &self.files
    }
}

/// A capture has more of something than can be followed.
#[derive(Debug, thiserror::Error)]
#[error("it has more than the limit of {limit} {what}; record less at a time")]
pub struct TooMany {
    pub what: &'static str,
    pub limit: u32,
}

impl TooMany {
    const CHANGES: Self =
        Self { what: "mappings, JIT loads and kernel patches", limit: MAX_CHANGES };
}
