//! Intel Processor Trace: the `intel_pt` PMU.

use super::{UnitUsage, hex, is_on};
use crate::event::{Event, Pmu};
use crate::perfdata::IntelPtInfo;
use crate::record::plan::filter::{Action, Filter};
use crate::record::system::procfs;
use crate::record::{RecordFailure, Warning};

/// A sync point every 16 KiB of trace, and an MTC packet every 8 ticks of the crystal clock.
const PREFERRED_PERIOD: u64 = 3;

/// Each switch, and the capability that it needs.
const SWITCHES: [(&str, &str); 7] = [
    ("cyc", "psb_cyc"),
    ("mtc", "mtc"),
    ("ptw", "ptwrite"),
    ("fup_on_ptw", "ptwrite"),
    ("pwr_evt", "power_event_trace"),
    ("event", "event_trace"),
    ("notnt", "tnt_disable"),
];

/// Each number, the capability that it needs, and the one that has a bit for each valid value.
const NUMBERS: [(&str, &str, &str); 3] = [
    ("mtc_period", "mtc", "mtc_periods"),
    ("psb_period", "psb_cyc", "psb_periods"),
    ("cyc_thresh", "psb_cyc", "cycle_thresholds"),
];

pub fn set_up(
    event: &mut Event,
    pmu: &Pmu,
    usage: UnitUsage,
    warn: &mut dyn FnMut(Warning),
) -> Result<IntelPtInfo, RecordFailure> {
    for term in ["tsc", "branch"] {
        event.set_default(term, 1)?;
    }
    if event.get("pt").is_some() {
        event.set("pt", 1)?; // Without it the driver ignores `branch`.
    }
    if let Some(period) = preferred(&values(pmu, "mtc", "mtc_periods")) {
        event.set_default("mtc", 1)?;
        event.set_default("mtc_period", period)?;
    }
    // A sample's trace is short, and useless up to its first sync point.
    if let Some(period) = preferred(&values(pmu, "psb_cyc", "psb_periods")) {
        event.set_default("psb_period", if usage.aux_samples { 0 } else { period })?;
    }
    check(event, pmu)?;
    if usage.per_cpu && !is_on(event, "tsc") {
        warn(Warning::NoThreadIds("`tsc` is off"));
    }
    // Unless KVM gives guests a unit of their own, the driver has no way to leave them out.
    event.modifiers.exclude_guest =
        procfs::value("/sys/module/kvm_intel/parameters/pt_mode") == Some(1);

    let mask = |term| pmu.field(term).map_or(0, |field| field.mask);
    let (tsc_ctc_numerator, tsc_ctc_denominator) = tsc_to_crystal_ratio();
    let max_non_turbo_ratio = pmu.read("max_nonturbo_ratio").and_then(|n| n.parse().ok());
    Ok(IntelPtInfo {
        pmu_type: pmu.kind,
        tsc_bit: mask("tsc"),
        noretcomp_bit: mask("noretcomp"),
        snapshot: usage.snapshot,
        per_cpu_mmaps: usage.per_cpu,
        mtc_bit: mask("mtc"),
        mtc_freq_bits: mask("mtc_period"),
        tsc_ctc_numerator,
        tsc_ctc_denominator,
        cyc_bit: mask("cyc"),
        max_non_turbo_ratio: max_non_turbo_ratio.unwrap_or(0),
        cap_event_trace: cap(pmu, "event_trace").is_some_and(|cap| cap != 0),
        ..IntelPtInfo::default()
    })
}

fn cap(pmu: &Pmu, name: &str) -> Option<u64> {
    hex(pmu.caps.get(name)?)
}

fn values(pmu: &Pmu, needs: &str, bitmap: &str) -> Vec<u64> {
    let bitmap = cap(pmu, bitmap).filter(|_| cap(pmu, needs) != Some(0));
    (0..64).filter(|n| bitmap.unwrap_or(0) >> n & 1 != 0).collect()
}

/// The largest of `values` up to the preferred one, or else the smallest.
fn preferred(values: &[u64]) -> Option<u64> {
    let below = values.iter().rfind(|&&value| value <= PREFERRED_PERIOD);
    below.or(values.first()).copied()
}

fn check(event: &Event, pmu: &Pmu) -> Result<(), RecordFailure> {
    for (term, needs) in SWITCHES {
        if is_on(event, term) && cap(pmu, needs) == Some(0) {
            return Err(RecordFailure::Options(format!(
                "this CPU's Intel PT does not support `{term}` (its capability `{needs}` is 0): \
                 leave that term out"
            )));
        }
    }
    if is_on(event, "fup_on_ptw") && !is_on(event, "ptw") {
        return Err(RecordFailure::Options("`fup_on_ptw` needs `ptw`: add that term".into()));
    }
    for (term, needs, bitmap) in NUMBERS {
        let mut valid = values(pmu, needs, bitmap);
        // The driver takes 0 for any CPU, but as the period of MTC packets that are on.
        if valid.first() != Some(&0) && !(term == "mtc_period" && is_on(event, "mtc")) {
            valid.insert(0, 0);
        }
        if let Some(value) = event.get(term).filter(|value| !valid.contains(value)) {
            return Err(RecordFailure::Options(format!(
                "this CPU's Intel PT does not support {term}={value}; valid values: {valid:?}"
            )));
        }
    }
    Ok(())
}

/// How many filters the hardware takes, if sysfs tells.
pub fn comparators(pmu: &Pmu, filters: &[Filter]) -> Result<Option<usize>, String> {
    if filters.iter().any(|it| it.action == Action::Start || it.size.is_none()) {
        return Err("Intel PT has no `start` or `stop` at one address, only `filter` and \
                    `tracestop` with a range"
            .into());
    }
    let ranges = cap(pmu, "num_address_ranges").map(|ranges| ranges as usize);
    Ok(if cap(pmu, "ip_filtering") == Some(0) { Some(0) } else { ranges })
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code, unused_unsafe)]
fn tsc_to_crystal_ratio() -> (u64, u64) {
    use std::arch::x86_64::__cpuid;
    const LEAF: u32 = 0x15;
    // SAFETY: every x86-64 CPU has CPUID.
    let (highest, ratio) = unsafe { (__cpuid(0).eax, __cpuid(LEAF)) };
    match highest >= LEAF {
        true => (ratio.ebx.into(), ratio.eax.into()),
        false => (0, 0),
    }
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
pub fn tsc() -> u64 {
    // SAFETY: every x86-64 CPU has RDTSC.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(not(target_arch = "x86_64"))]
fn tsc_to_crystal_ratio() -> (u64, u64) {
    (0, 0)
}

#[cfg(not(target_arch = "x86_64"))]
pub fn tsc() -> u64 {
    0
}
