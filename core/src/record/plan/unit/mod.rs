//! What is particular to each kind of trace unit: defaults, checks, and the file's description.

mod etm;
mod pt;
#[cfg(test)]
mod tests;

use super::filter::Filter;
use crate::event::{Event, Pmu};
use crate::perfdata::{AuxtraceInfo, TimeConv};
use crate::record::{RecordFailure, Warning};

/// How the unit is to be used.
#[derive(Clone, Copy)]
pub struct UnitUsage<'a> {
    /// The CPUs that it may run on.
    pub cpus: &'a [u32],
    /// Whether each CPU has a buffer, rather than each thread.
    pub per_cpu: bool,
    /// Whether trace must be put in order with other buffers or events.
    pub timed: bool,
    /// How many running threads were chosen.
    pub threads: usize,
    /// Whether nothing stops the unit before the end: neither a task switch nor the recorder.
    pub runs_unbroken: bool,
    pub snapshot: bool,
    pub aux_samples: bool,
    pub kernel_version: (u32, u32),
    pub contained: Contained,
}

/// How many of the traced processes are in a pid namespace other than the kernel's own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contained {
    None,
    Some,
    All,
}

/// A trace unit's event, with its defaults filled in and checked against the hardware.
pub struct UnitEvent {
    pub event: Event,
    /// All but what is known only once the event is open.
    pub info: AuxtraceInfo,
}

impl UnitEvent {
    pub fn new(
        mut event: Event,
        pmu: &Pmu,
        usage: UnitUsage,
        warn: &mut dyn FnMut(Warning),
    ) -> Result<Self, RecordFailure> {
        let info = match pmu.name.as_str() {
            "cs_etm" => AuxtraceInfo::CsEtm(etm::set_up(&mut event, pmu, usage, warn)?),
            _ => AuxtraceInfo::IntelPt(pt::set_up(&mut event, pmu, usage, warn)?),
        };
        Ok(Self { event, info })
    }

    pub fn is_pt(&self) -> bool {
        matches!(self.info, AuxtraceInfo::IntelPt(_))
    }

    /// Whether it writes straight to the ring, and stops when an interrupt finds that full. A TMC
    /// has a buffer of its own, which is copied once tracing has stopped anyway.
    pub fn stops_when_full(&self) -> bool {
        self.is_pt() || etm::uses_trbe(&self.event)
    }

    /// The trace that wakes the recorder, in a ring of `size`.
    pub fn watermark(&self, size: usize) -> u32 {
        // TRBE stops for the interrupt and loses some trace, so it is woken no sooner than by default.
        (size / if etm::uses_trbe(&self.event) { 2 } else { 4 }) as u32
    }

    /// The fewest pages in a ring. Intel PT fills one half while the other is read, unless it
    /// `overwrites`. TRBE refuses a single page.
    pub fn least_pages(&self, overwrites: bool) -> usize {
        if self.is_pt() && overwrites { 1 } else { 2 }
    }

    /// The CPUs that have a unit, where not all need to.
    pub fn cpus(&self) -> Option<Vec<u32>> {
        match &self.info {
            AuxtraceInfo::CsEtm(info) => Some(info.cpus.iter().map(|it| it.cpu).collect()),
            AuxtraceInfo::IntelPt(_) => None,
        }
    }

    /// For CoreSight, the sink in words.
    pub fn sink(&self) -> Option<String> {
        let sinks = &self.event.pmu.as_ref().filter(|_| !self.is_pt())?.sinks;
        let names: Vec<&str> = sinks.keys().map(String::as_str).collect();
        Some(match &self.event.sink {
            Some(sink) => format!("the sink {sink}"),
            None => format!("the default sink (among {})", names.join(", ")),
        })
    }

    /// Why the hardware cannot apply `filters`; the kernel would give only an errno.
    pub fn check_filters(&self, filters: &[Filter]) -> Result<(), String> {
        let Some(pmu) = self.event.pmu.as_deref() else {
            return Ok(());
        };
        let offered = pmu.read("nr_addr_filters").and_then(|n| n.parse().ok());
        let comparators = match &self.info {
            AuxtraceInfo::CsEtm(info) => etm::comparators(pmu, info, filters)?,
            AuxtraceInfo::IntelPt(_) => pt::comparators(pmu, filters)?,
        };
        match offered.unwrap_or(0).min(comparators.unwrap_or(usize::MAX)) {
            0 => Err("this trace unit has no address filters. Trace without one; `trace profile \
                      --binary` picks out one file afterwards"
                .into()),
            most if filters.len() > most => Err(format!(
                "it takes {} address filters, and this trace unit has {most}. Cover several \
                 functions with one range: `filter FIRST / LAST @ FILE`",
                filters.len()
            )),
            _ => Ok(()),
        }
    }

    /// AUXTRACE_INFO. `switches` is perf's `have_sched_switch`.
    pub fn describe(&self, clock: TimeConv, switches: u64, filter: String) -> AuxtraceInfo {
        let mut info = self.info.clone();
        if let AuxtraceInfo::IntelPt(info) = &mut info {
            if clock.cap_user_time_zero {
                info.time_shift = clock.shift;
                info.time_mult = clock.mult;
                info.time_zero = clock.zero;
                info.cap_user_time_zero = clock.mult != 0;
            }
            info.have_sched_switch = switches;
            info.filter = filter;
        }
        info
    }

    /// An AUXTRACE record's `reference`. PT's decoder takes the top bits of the time from it.
    pub fn reference(&self) -> u64 {
        if self.is_pt() { pt::tsc() } else { 0 }
    }
}

/// A number in sysfs that is hexadecimal, with or without `0x`.
fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

fn is_on(event: &Event, term: &str) -> bool {
    event.get(term).is_some_and(|value| value != 0)
}
