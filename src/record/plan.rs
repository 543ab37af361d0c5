//! From the options to the attrs that are opened. Nothing here touches the kernel's perf events.

use perf_event_open_sys::bindings::{self as sys, perf_event_attr};

use super::descriptor::{Abilities, dummy};
use super::filter::{self, Filter};
use super::target::{Reach, Scope};
use super::unit::{Unit, Usage};
use super::{Failure, Mode, Recorder, Target, Warning, is_trace, procfs};
use crate::event::{Event, Sampling};
use crate::perfdata::sample_type::{CPU, IDENTIFIER, IP, PERIOD, TID, TIME};
use crate::tracepoint::Tracepoint;

const DEFAULT_FREQUENCY: u64 = 4000;
/// A whole sample must fit a record's 16-bit size.
const MAX_AUX_SAMPLE: u32 = 60 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Trace,
    Samples,
    /// Mappings, threads, context switches or changes to the kernel's code.
    Sideband,
}

/// One event of the file, to be opened in each of its places.
pub struct Planned {
    pub name: String,
    pub attr: perf_event_attr,
    pub role: Role,
    pub reach: Reach,
    /// The index of its group's leader, if that is another event.
    pub leader: Option<usize>,
    /// The CPUs that its PMU works on, if it is particular.
    pub cpus: Option<Vec<u32>>,
    /// As the kernel takes it.
    pub filter: Option<String>,
}

pub struct Plan {
    pub events: Vec<Planned>,
    pub unit: Option<Unit>,
    pub mode: Mode,
    pub tracepoints: Vec<Tracepoint>,
    /// perf's `have_sched_switch`: 0 without switch records, 2 the target's, 3 every thread's.
    pub switches: u64,
    pub inherit: bool,
    pub abilities: Abilities,
    /// They may hold files open that `Planned::filter` names.
    address_filters: Vec<Filter>,
}

/// An event, and the filters that were given for it.
type Chosen<'a> = (Event, &'a [String]);

impl Plan {
    pub fn new(
        recorder: &Recorder,
        scope: &Scope,
        abilities: Abilities,
        warn: &mut dyn FnMut(Warning),
    ) -> Result<Self, Failure> {
        let (groups, mode) = arrange(recorder)?;
        let events = || groups.iter().flatten().map(|(event, _)| event);
        let per_cpu = scope.cpus.is_some();
        let timed = per_cpu || !events().all(is_trace);
        let has_counter = events().any(|it| !is_trace(it) && it.tracepoint.is_none());
        let mut plan = Self {
            events: Vec::new(),
            unit: None,
            mode,
            tracepoints: events().filter_map(|it| it.tracepoint.clone()).collect(),
            switches: 0,
            inherit: recorder.inherit && per_cpu,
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
                let mut planned = if is_trace(&event) {
                    plan.trace(event, filters, scope, timed, warn)?
                } else {
                    // Beside counters, a rate is meant for them: a tracepoint still gives every hit.
                    let rate =
                        recorder.sampling.filter(|_| event.tracepoint.is_none() || !has_counter);
                    plan.samples(event, filters, rate, warn)
                };
                planned.leader = Some(leader).filter(|&it| it != plan.events.len());
                plan.events.push(planned);
            }
        }
        plan.add_sideband(scope);

        // Every record ends in the same fields, so that any attr reads it.
        let wants_cpu = timed || plan.unit.as_ref().is_some_and(|unit| !unit.is_pt());
        let fields =
            IP | TID | IDENTIFIER | if timed { TIME } else { 0 } | if wants_cpu { CPU } else { 0 };
        for Planned { attr, leader, reach, .. } in &mut plan.events {
            attr.sample_type |= fields;
            attr.set_sample_id_all(1);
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
        scope: &Scope,
        timed: bool,
        warn: &mut dyn FnMut(Warning),
    ) -> Result<Planned, Failure> {
        let usage = Usage {
            cpus: scope.cpus.as_ref().unwrap_or(&scope.online),
            per_cpu: scope.cpus.is_some(),
            timed,
            snapshot: matches!(self.mode, Mode::Snapshots(_)),
            aux_samples: matches!(self.mode, Mode::Samples { .. }),
            kernel_version: procfs::kernel_version(),
            global_pids: procfs::in_initial_pid_namespace(),
        };
        let pmu = event.pmu.clone().expect("a trace unit is known by its PMU");
        let unit = Unit::new(event, &pmu, usage, warn)?;
        for text in filters {
            let refuse = |problem| Failure::Filter { filter: text.clone(), problem };
            let all = &mut self.address_filters;
            all.extend(filter::resolve(text, &scope.processes).map_err(refuse)?);
            unit.check_filters(all).map_err(refuse)?;
            if scope.target == Target::Machine && all.iter().any(|it| it.file.is_some()) {
                let problem = "the kernel filters by file only within a process: trace a command, \
                               or use -p, in place of -a and -C";
                return Err(refuse(problem.into()));
            }
        }
        let filters: Vec<String> = self.address_filters.iter().map(Filter::to_string).collect();
        let mut planned = self.planned(&unit.event, Role::Trace, Some(Sampling::Period(1)));
        planned.cpus = unit.cpus();
        planned.filter = (!filters.is_empty()).then(|| filters.join(","));
        self.unit = Some(unit);
        Ok(planned)
    }

    fn samples(
        &self,
        event: Event,
        filters: &[String],
        rate: Option<Sampling>,
        warn: &mut dyn FnMut(Warning),
    ) -> Planned {
        let default =
            event.default_period.map_or(Sampling::Frequency(DEFAULT_FREQUENCY), Sampling::Period);
        let mut planned = self.planned(&event, Role::Samples, rate.or(Some(default)));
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

    fn planned(&self, event: &Event, role: Role, rate: Option<Sampling>) -> Planned {
        let mut attr = perf_event_attr::default();
        if let Some(rate @ (Sampling::Period(n) | Sampling::Frequency(n))) = rate {
            attr.sample_period = n;
            attr.set_freq(matches!(rate, Sampling::Frequency(_)).into());
        }
        attr.set_inherit(self.inherit.into());
        event.configure(&mut attr);
        let cpus =
            (event.pmu.as_ref()).and_then(|pmu| pmu.read("cpus").or_else(|| pmu.read("cpumask")));
        Planned {
            name: event.name.clone(),
            attr,
            role,
            reach: Reach::Target,
            leader: None,
            cpus: cpus.and_then(|list| procfs::cpu_list(&list)),
            filter: None,
        }
    }

    /// Adds the events that say what ran where: always mappings, and for trace what it needs.
    fn add_sideband(&mut self, scope: &Scope) {
        let (abilities, per_cpu) = (self.abilities, scope.cpus.is_some());
        let mut tracking = dummy();
        tracking.set_mmap(1);
        tracking.set_mmap2(1);
        tracking.set_build_id(abilities.build_id.into());
        tracking.set_comm(1);
        tracking.set_comm_exec(1);
        tracking.set_task(1);
        tracking.set_ksymbol(abilities.text_poke.into());

        let mut machine = dummy();
        let is_pt = self.unit.as_ref().is_some_and(Unit::is_pt);
        let sees_machine = is_pt && per_cpu && abilities.cpu_wide;
        if is_pt && per_cpu {
            self.switches = if sees_machine { 3 } else { 2 };
        }
        if sees_machine && scope.target != Target::Machine {
            // A thread's own record of a switch comes after its trace has begun.
            machine.set_context_switch(1);
        } else if self.unit.is_some() && (per_cpu || !is_pt) {
            tracking.set_context_switch(1);
        }
        if sees_machine && abilities.text_poke && self.covers_kernel(|role| role == Role::Trace) {
            machine.set_text_poke(1);
            machine.set_ksymbol(1);
            tracking.set_ksymbol(0);
        }

        let is_needed = machine.context_switch() != 0 || machine.text_poke() != 0;
        let machine = is_needed.then_some((machine, Reach::Machine));
        for (mut attr, reach) in machine.into_iter().chain([(tracking, Reach::Processes)]) {
            attr.set_inherit(self.inherit.into());
            self.events.push(Planned {
                name: "dummy:u".into(),
                attr,
                role: Role::Sideband,
                reach,
                leader: None,
                cpus: None,
                filter: None,
            });
        }
    }

    pub fn covers_kernel(&self, roles: impl Fn(Role) -> bool) -> bool {
        (self.events.iter()).any(|it| roles(it.role) && it.attr.exclude_kernel() == 0)
    }

    pub fn trace_event(&self) -> Option<&Planned> {
        self.events.iter().find(|event| event.role == Role::Trace)
    }

    /// Whether new trace replaces the oldest, rather than waiting to be read.
    pub fn overwrites(&self) -> bool {
        matches!(self.mode, Mode::Snapshots(_) | Mode::Samples { .. })
    }
}

/// The groups to open, the trace unit's first, and the mode that they imply.
fn arrange(recorder: &Recorder) -> Result<(Vec<Vec<Chosen<'_>>>, Mode), Failure> {
    let refuse = |problem: &str| Err(Failure::Options(problem.into()));
    let mut groups: Vec<Vec<Chosen>> = Vec::new();
    for selection in &recorder.selections {
        let chosen = |event: &Event| (event.clone(), &selection.filters[..]);
        groups.extend(selection.groups.iter().map(|group| group.iter().map(chosen).collect()));
    }
    groups.sort_by_key(|group| !group.iter().any(|(event, _)| is_trace(event)));
    let events = || groups.iter().flatten().map(|(event, _)| event);
    let own_size = events().filter_map(|event| event.aux_sample_size).max().filter(|&it| it > 0);
    let mode = match (recorder.mode.clone(), own_size) {
        (Mode::Continuous, Some(_)) => Mode::Samples { size: 0 },
        (Mode::Duty { .. } | Mode::Snapshots(_), Some(_)) => {
            return refuse("`aux-sample-size` cannot go with snapshots or a duty cycle");
        }
        (mode, _) => mode,
    };
    match (events().filter(|event| is_trace(event)).count(), &mode) {
        _ if groups.is_empty() => return refuse("there is no event to record"),
        (2.., _) => {
            return refuse("a recording has one trace unit: put all its terms in one event");
        }
        (0, Mode::Continuous) => {}
        (0, _) => {
            return refuse("-S, --duty and --aux-sample need a trace unit: add --etm or --pt");
        }
        (_, Mode::Duty { on, period }) if on.is_zero() || on >= period => {
            return refuse(
                "a duty cycle's window must be longer than 0, and shorter than its period",
            );
        }
        _ => {}
    }
    let Mode::Samples { size } = mode else {
        return Ok((groups, mode));
    };

    // A sample takes trace from its group's leader. As in perf, a unit that is alone leads all.
    if groups[0].len() == 1 {
        groups = vec![groups.concat()];
    }
    groups[0].sort_by_key(|(event, _)| !is_trace(event));
    let sizes =
        (groups[0][1..].iter_mut()).map(|(event, _)| *event.aux_sample_size.get_or_insert(size));
    match sizes.max().unwrap_or(0) {
        0 => refuse(
            "--aux-sample needs an event to sample beside the trace unit, such as -e cycles:u",
        ),
        size @ ..=MAX_AUX_SAMPLE => Ok((groups, Mode::Samples { size })),
        _ => refuse("a sample holds at most 60 KiB of trace"),
    }
}
