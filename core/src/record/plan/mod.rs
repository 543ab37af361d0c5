//! From the options to the attrs that are opened. Nothing here touches the kernel's perf events.

pub mod filter;
mod groups;
mod sideband;
pub mod unit;

use std::path::Path;

use foldhash::HashMap;
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};

use self::filter::Filter;
use self::unit::{Contained, UnitEvent, UnitUsage};
use super::perf::abilities::Abilities;
use super::system::procfs;
use super::target::{Reach, ResolvedTarget};
use super::{Mode, RecordFailure, Recorder, Target, Warning};
use crate::event::{Event, Sampling};
use crate::perfdata::sample_type::{
    ADDR, CALLCHAIN, CPU, DATA_SRC, IDENTIFIER, IP, PERIOD, TID, TIME,
};
use crate::tracepoint::Tracepoint;

const DEFAULT_FREQUENCY: u64 = 4000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventRole {
    Trace,
    Samples,
    /// Mappings, threads, context switches or changes to the kernel's code.
    Sideband,
}

/// One event of the file, to be opened in each of its places.
pub struct PlannedEvent {
    pub name: String,
    pub attr: perf_event_attr,
    pub role: EventRole,
    pub reach: Reach,
    /// The index of its group's leader, if that is another event.
    pub leader: Option<usize>,
    /// The CPUs that its PMU works on, if it is particular.
    pub cpus: Option<Vec<u32>>,
    /// As the kernel takes it.
    pub filter: Option<String>,
    /// What takes its place in some running processes.
    pub filter_by_process: HashMap<u32, String>,
}

impl PlannedEvent {
    pub fn filter_in(&self, tid: Option<u32>) -> Option<&String> {
        let pid = tid.filter(|_| !self.filter_by_process.is_empty()).and_then(procfs::process_of);
        pid.and_then(|pid| self.filter_by_process.get(&pid)).or(self.filter.as_ref())
    }
}

pub struct EventPlan {
    pub events: Vec<PlannedEvent>,
    pub unit: Option<UnitEvent>,
    pub mode: Mode,
    pub tracepoints: Vec<Tracepoint>,
    /// perf's `have_sched_switch`: 0 without switch records, 2 the target's, 3 every thread's.
    pub switches: u64,
    pub inherit: bool,
    /// Whether mappings of data are recorded too.
    pub maps_data: bool,
    pub abilities: Abilities,
    /// They may hold files open that `PlannedEvent::filter` names.
    address_filters: Vec<Filter>,
}

impl EventPlan {
    pub fn new(
        recorder: &Recorder,
        scope: &ResolvedTarget,
        abilities: Abilities,
        warn: &mut dyn FnMut(Warning),
    ) -> Result<Self, RecordFailure> {
        let (groups, mode) = groups::arrange(recorder, scope)?;
        let events = || groups.iter().flatten().map(|(event, _)| event);
        let per_cpu = scope.cpus.is_some();
        let timed = per_cpu || recorder.switch_events || !events().all(Event::is_trace);
        if recorder.clock.is_some() && events().any(Event::is_trace) {
            return Err(RecordFailure::Options(
                "-k cannot go with a trace unit, whose time can be matched only with the kernel's \
                 default clock: leave out -k"
                    .into(),
            ));
        }
        if (recorder.call_chains || recorder.data_addresses) && events().all(Event::is_trace) {
            warn(Warning::NothingSampled);
        }
        let has_counter = events().any(|it| !it.is_trace() && it.tracepoint.is_none());
        let mut plan = Self {
            events: Vec::new(),
            unit: None,
            mode,
            tracepoints: events().filter_map(|it| it.tracepoint.clone()).collect(),
            switches: 0,
            inherit: recorder.inherit && per_cpu,
            maps_data: recorder.data_addresses,
            abilities,
            address_filters: Vec::new(),
        };

        for group in groups {
            let leader = plan.events.len();
            for (mut event, filters) in group {
                if !event.modifiers.levels_chosen && !abilities.kernel && event.tracepoint.is_none()
                {
                    (event.modifiers.exclude_kernel, event.modifiers.exclude_hv) = (true, true);
                    let event = event.name.clone();
                    warn(Warning::UserOnly { event });
                }
                let mut planned = if event.is_trace() {
                    plan.trace(event, filters, scope, timed, warn)?
                } else {
                    // Beside counters, a rate is meant for them: a tracepoint still gives every hit.
                    let rate =
                        recorder.sampling.filter(|_| event.tracepoint.is_none() || !has_counter);
                    plan.samples(event, filters, rate, recorder.call_chains, warn)
                };
                if (plan.events.get(leader))
                    .is_some_and(|it| per_cpu && it.attr.inherit() != planned.attr.inherit())
                {
                    return Err(RecordFailure::Options(format!(
                        "`{}` and its group's leader differ in `inherit`: give both the same term",
                        planned.name
                    )));
                }
                planned.leader = Some(leader).filter(|&it| it != plan.events.len());
                plan.events.push(planned);
            }
        }
        plan.add_sideband(scope, recorder.switch_events);

        // Every record ends in the same fields, so that any attr reads it.
        let wants_cpu = timed || plan.unit.as_ref().is_some_and(|unit| !unit.is_pt());
        let fields =
            IP | TID | IDENTIFIER | if timed { TIME } else { 0 } | if wants_cpu { CPU } else { 0 };
        for PlannedEvent { attr, leader, reach, .. } in &mut plan.events {
            attr.sample_type |= fields;
            attr.set_sample_id_all(1);
            // Events that share a ring must share a clock.
            if let Some(clock) = recorder.clock {
                attr.set_use_clockid(1);
                attr.clockid = clock;
            }
            attr.read_format = sys::PERF_FORMAT_ID.into();
            if abilities.lost {
                attr.read_format |= u64::from(sys::PERF_FORMAT_LOST);
            }
            if !per_cpu {
                attr.set_inherit(0); // The kernel would refuse to map it.
            }
            let at_exec = scope.target == Target::Command && *reach != Reach::Machine;
            attr.set_disabled(leader.is_none().into());
            attr.set_enable_on_exec((leader.is_none() && at_exec).into());
        }
        Ok(plan)
    }

    fn trace(
        &mut self,
        event: Event,
        filters: &[String],
        scope: &ResolvedTarget,
        timed: bool,
        warn: &mut dyn FnMut(Warning),
    ) -> Result<PlannedEvent, RecordFailure> {
        let usage = UnitUsage {
            cpus: scope.cpus.as_ref().unwrap_or(&scope.online),
            per_cpu: scope.cpus.is_some(),
            timed,
            threads: scope.thread_count(),
            snapshot: matches!(self.mode, Mode::Snapshots(_)),
            aux_samples: matches!(self.mode, Mode::Samples { .. }),
            kernel_version: procfs::kernel_version(),
            contained: contained(scope),
            runs_unbroken: scope.target == Target::Machine && self.mode == Mode::Continuous,
        };
        let pmu = event.pmu.clone().expect("a trace unit is known by its PMU");
        let unit = UnitEvent::new(event, &pmu, usage, warn)?;
        for text in filters {
            let refuse = |problem| RecordFailure::Filter { filter: text.clone(), problem };
            let all = &mut self.address_filters;
            all.extend(filter::resolve(text, &scope.processes).map_err(refuse)?);
            unit.check_filters(all).map_err(refuse)?;
            if scope.target == Target::Machine && all.iter().any(|it| it.file.is_some()) {
                let problem = "the kernel filters by file only within a process: trace a command, \
                               or use -p, in place of -a and -C";
                return Err(refuse(problem.into()));
            }
        }
        let filters = &self.address_filters;
        let mut planned = self.planned(&unit.event, EventRole::Trace, Some(Sampling::Period(1)), 0);
        planned.cpus = unit.cpus();
        planned.filter = (!filters.is_empty()).then(|| filter::for_kernel(filters));
        for &pid in &scope.processes {
            let own = filter::for_process(filters, pid);
            planned.filter_by_process.extend(own.map(|own| (pid, filter::for_kernel(&own))));
        }
        self.unit = Some(unit);
        Ok(planned)
    }

    fn samples(
        &self,
        event: Event,
        filters: &[String],
        rate: Option<Sampling>,
        call_chains: bool,
        warn: &mut dyn FnMut(Warning),
    ) -> PlannedEvent {
        let default =
            event.default_period.map_or(Sampling::Frequency(DEFAULT_FREQUENCY), Sampling::Period);
        let fields = if call_chains { CALLCHAIN } else { 0 }
            | if self.maps_data { ADDR | DATA_SRC } else { 0 };
        let mut planned = self.planned(&event, EventRole::Samples, rate.or(Some(default)), fields);
        let attr = &mut planned.attr;
        // With PERIOD, the kernel samples every hit of a tracepoint whatever the period is.
        if attr.freq() != 0 || attr.sample_period == 1 {
            attr.sample_type |= PERIOD;
        }
        let limit = procfs::perf_setting("max_sample_rate");
        if let Some(limit) = limit.filter(|&it| attr.freq() != 0 && attr.sample_period > it) {
            attr.sample_period = limit;
            warn(Warning::Slowed(limit));
        }
        if event.tracepoint.is_some() && !filters.is_empty() {
            planned.filter = Some(match filters {
                [only] => only.clone(),
                _ => format!("({})", filters.join(") && (")),
            });
        }
        planned
    }

    /// The event's own terms outrank `rate` and the `fields` of its samples.
    fn planned(
        &self,
        event: &Event,
        role: EventRole,
        rate: Option<Sampling>,
        fields: u64,
    ) -> PlannedEvent {
        let mut attr = perf_event_attr { sample_type: fields, ..Default::default() };
        if let Some(rate @ (Sampling::Period(n) | Sampling::Frequency(n))) = rate {
            attr.sample_period = n;
            attr.set_freq(matches!(rate, Sampling::Frequency(_)).into());
        }
        attr.set_inherit(self.inherit.into());
        event.configure(&mut attr);
        // Newer kernels refuse a chain that may reach into them, even for an event in user space.
        if attr.sample_type & CALLCHAIN != 0 && !self.abilities.kernel {
            attr.set_exclude_callchain_kernel(1);
        }
        PlannedEvent {
            name: event.name.clone(),
            attr,
            role,
            reach: Reach::Target,
            leader: None,
            cpus: cpus_of(event),
            filter: None,
            filter_by_process: HashMap::default(),
        }
    }

    pub fn covers_kernel(&self, roles: impl Fn(EventRole) -> bool) -> bool {
        (self.events.iter()).any(|it| roles(it.role) && it.attr.exclude_kernel() == 0)
    }

    pub fn filter_files(&self) -> impl Iterator<Item = &Path> {
        self.address_filters.iter().filter_map(|it| Some(it.file.as_ref()?.path()))
    }

    /// The address filters, for the file.
    pub fn describe_filters(&self) -> String {
        filter::for_decoder(&self.address_filters)
    }

    pub fn trace_event(&self) -> Option<&PlannedEvent> {
        self.events.iter().find(|event| event.role == EventRole::Trace)
    }
}

/// The CPUs that an event's PMU works on, if it is particular.
fn cpus_of(event: &Event) -> Option<Vec<u32>> {
    let pmu = event.pmu.as_ref()?;
    let list = pmu.read("cpus").or_else(|| pmu.read("cpumask"))?;
    // It is empty while every CPU of a kind is offline.
    if list.is_empty() { Some(Vec::new()) } else { procfs::cpu_list(&list) }
}

fn contained(scope: &ResolvedTarget) -> Contained {
    let processes = scope.running_processes();
    match processes.iter().filter(|&&pid| procfs::is_contained(pid)).count() {
        _ if !procfs::in_initial_pid_namespace() => Contained::All,
        0 => Contained::None,
        count if count == processes.len() => Contained::All,
        _ => Contained::Some,
    }
}
