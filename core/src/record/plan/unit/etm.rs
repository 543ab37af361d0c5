//! Arm CoreSight: the `cs_etm` PMU.

use std::ops::Range;

use super::{Contained, UnitUsage, hex, is_on};
use crate::event::{Event, Pmu};
use crate::perfdata::{CsEtmCpu, CsEtmInfo, CsEtmRegisters, Etm3Registers, Etm4Registers};
use crate::record::perf::refusal::CPUS_WITH_FIXED_TRACE_IDS;
use crate::record::plan::filter::{Action, Filter};
use crate::record::{RecordFailure, Warning};

/// From this version on the kernel allots trace ids, and announces them in records.
const ALLOTS_TRACE_IDS: (u32, u32) = (6, 3);

/// From this version on the driver gives no context id to a task in a pid namespace.
const HIDES_CONTAINED_PIDS: (u32, u32) = (5, 18);

/// The bits of ETMv3's ETMCR that the driver sets for each term.
const ETMCR: [(&str, u32); 3] =
    [("cycacc", 1 << 12), ("timestamp", 1 << 28), ("retstack", 1 << 29)];

/// The bits of TRCCONFIGR that the driver sets for each term.
const TRCCONFIGR: [(&str, u32); 6] = [
    ("branch_broadcast", 1 << 3),
    ("cycacc", 1 << 4),
    ("contextid1", 1 << 6),
    ("contextid2", 1 << 7 | 1 << 15),
    ("timestamp", 1 << 11),
    ("retstack", 1 << 12),
];

pub fn set_up(
    event: &mut Event,
    pmu: &Pmu,
    usage: UnitUsage,
    warn: &mut dyn FnMut(Warning),
) -> Result<CsEtmInfo, RecordFailure> {
    let (mut cpus, mut lacking) = (Vec::new(), Vec::new());
    for &cpu in usage.cpus {
        match registers(pmu, cpu) {
            Some(registers) => cpus.push(CsEtmCpu { cpu, registers }),
            None => lacking.push(cpu),
        }
    }
    if cpus.is_empty() {
        return Err(RecordFailure::NoTraceUnit(format!(
            "the cs_etm PMU exists, but none of CPUs {lacking:?} has a trace unit: load the \
             coresight-etm4x module, and check that the firmware describes the units"
        )));
    }
    if !lacking.is_empty() {
        warn(Warning::CpusWithoutUnit(lacking));
    }
    check_sink(event, pmu)?;
    if !uses_trbe(event) && !usage.per_cpu && usage.threads > 1 {
        warn(Warning::SharedSink(usage.threads));
    } else if !uses_trbe(event) && usage.runs_unbroken {
        warn(Warning::SinkNeverDrained);
    }
    if is_on(event, "preset") && !is_on(event, "configid") {
        return Err(RecordFailure::Options(
            "`preset` chooses among the presets of a CoreSight configuration, so name one, as in \
             `cs_etm/autofdo,preset=3/u`"
                .into(),
        ));
    }

    let all_support = |term| cpus.iter().all(|it| supports(&it.registers, meaning(pmu, term)));
    let levels = timestamp_levels(pmu, &cpus);
    if let Some(level) = levels.clone().next().filter(|_| usage.timed && all_support("timestamp")) {
        event.set_default("timestamp", level)?;
    }
    // The driver asks this of the task that is traced, not of the recorder.
    let contained = if usage.kernel_version >= HIDES_CONTAINED_PIDS {
        usage.contained
    } else {
        Contained::None
    };
    let has_pids = contained != Contained::All;
    if usage.per_cpu && has_pids && all_support("contextid") {
        event.set_default("contextid", 1)?;
    }
    let mut trcconfigr = 0;
    for (term, bits) in TRCCONFIGR {
        let alias = term == meaning(pmu, "contextid") && is_on(event, "contextid");
        if !is_on(event, term) && !alias {
            continue;
        }
        if let Some(it) = cpus.iter().find(|it| !supports(&it.registers, term)) {
            return Err(RecordFailure::Options(format!(
                "the trace unit of CPU {} does not support `{term}`: leave that term out",
                it.cpu
            )));
        }
        if has_pids || !term.starts_with("contextid") {
            trcconfigr |= bits;
        }
    }
    // The kernel opens these, and then fails each start as it does on a busy sink.
    if let Some(level) = event.get("timestamp").filter(|it| *it != 0 && !levels.contains(it)) {
        let remedy =
            levels.clone().next().map_or("timestamp=0".into(), |it| format!("timestamp={it}"));
        return Err(RecordFailure::Options(format!(
            "a trace unit lacks the counter that `timestamp={level}` takes: use `{remedy}`"
        )));
    }
    if is_on(event, "contextid2") && meaning(pmu, "contextid") != "contextid2" {
        return Err(RecordFailure::Options(
            "`contextid2` takes a kernel that runs at EL2: use `contextid`".into(),
        ));
    }
    match contained {
        _ if !usage.per_cpu => {}
        Contained::All => warn(Warning::NoContextIds("the traced processes are")),
        _ if !is_on(event, "contextid") => warn(Warning::NoThreadIds("it has no context ids")),
        Contained::Some => warn(Warning::NoContextIds("some traced processes are")),
        Contained::None => {}
    }

    let allotted = usage.kernel_version >= ALLOTS_TRACE_IDS;
    if !allotted && cpus.iter().any(|it| it.cpu as usize >= CPUS_WITH_FIXED_TRACE_IDS) {
        warn(Warning::TooFewTraceIds);
    }
    let etmcr = ETMCR.iter().filter(|(term, _)| is_on(event, term)).map(|(_, bit)| bit).sum();
    for it in &mut cpus {
        match &mut it.registers {
            CsEtmRegisters::Etm3(registers) => registers.etmcr = etmcr,
            CsEtmRegisters::Etm4(registers) => registers.trcconfigr = trcconfigr,
        }
    }
    Ok(CsEtmInfo {
        // Version 2 keeps out a perf that would ignore the allotted ids.
        version: if allotted { 2 } else { 1 },
        pmu_type: pmu.kind,
        snapshot: usage.snapshot,
        cpus,
    })
}

/// Whether the sink is each CPU's own TRBE, which the kernel prefers to any other.
pub fn uses_trbe(event: &Event) -> bool {
    let chosen = event.get("sinkid").filter(|&id| id != 0);
    let mut sinks = event.pmu.iter().flat_map(|pmu| &pmu.sinks);
    sinks.any(|(name, &id)| name.starts_with("trbe") && chosen.is_none_or(|chosen| chosen == id))
}

/// The values of `timestamp` with which every unit starts. ETMv4's driver spends a counter on it,
/// but for the largest value where the term is wider than a bit. ETMv3's takes only 1.
fn timestamp_levels(pmu: &Pmu, cpus: &[CsEtmCpu]) -> Range<u64> {
    let largest = pmu.field("timestamp").map_or(0, |field| field.max());
    // TRCIDR5.NUMCNTR
    let lacks_counter =
        |it: &CsEtmCpu| register(pmu, it.cpu, "trcidr/trcidr5").is_some_and(|id| id >> 28 & 7 == 0);
    if cpus.iter().any(|it| matches!(it.registers, CsEtmRegisters::Etm3(_))) {
        1..2
    } else if cpus.iter().any(lacks_counter) {
        largest.max(2)..largest.saturating_add(1)
    } else {
        1..largest.saturating_add(1)
    }
}

/// The kernel would take an unknown id for the default sink, and no sink for a lack of memory.
fn check_sink(event: &Event, pmu: &Pmu) -> Result<(), RecordFailure> {
    if pmu.sinks.is_empty() {
        return Err(RecordFailure::NoTraceUnit(
            "this machine has CoreSight trace units but no sink to store their trace: load the \
             coresight-tmc or coresight-trbe module, and check that the firmware describes a sink"
                .into(),
        ));
    }
    match event.get("sinkid") {
        Some(id) if id != 0 && !pmu.sinks.values().any(|&sink| sink == id) => {
            let valid: Vec<&str> = pmu.sinks.keys().map(String::as_str).collect();
            let valid = valid.join(", @");
            Err(RecordFailure::Options(format!(
                "no sink has the id {id:#x}; valid sinks: @{valid}"
            )))
        }
        _ => Ok(()),
    }
}

/// `contextid` is whichever of the two registers this kernel keeps the pid in.
fn meaning<'a>(pmu: &Pmu, term: &'a str) -> &'a str {
    match term {
        "contextid" if pmu.field(term) == pmu.field("contextid2") => "contextid2",
        "contextid" => "contextid1",
        _ => term,
    }
}

fn supports(registers: &CsEtmRegisters, term: &str) -> bool {
    let bits = |register: u32, high: u32, low: u32| register >> low & ((2 << (high - low)) - 1);
    match (registers, term) {
        (CsEtmRegisters::Etm3(r), "timestamp") => bits(r.etmccer, 22, 22) != 0,
        (CsEtmRegisters::Etm3(r), "retstack") => bits(r.etmccer, 23, 23) != 0,
        (CsEtmRegisters::Etm3(_), _) => term == "cycacc",
        (CsEtmRegisters::Etm4(r), _) => match term {
            "branch_broadcast" => bits(r.trcidr0, 5, 5) != 0,
            "cycacc" => bits(r.trcidr0, 7, 7) != 0,
            "retstack" => bits(r.trcidr0, 9, 9) != 0,
            "timestamp" => bits(r.trcidr0, 28, 24) != 0,
            // A pid needs all 32 bits.
            "contextid1" => bits(r.trcidr2, 9, 5) == 4,
            _ => bits(r.trcidr2, 30, 29) != 0 && bits(r.trcidr2, 14, 10) >= 4,
        },
    }
}

fn register(pmu: &Pmu, cpu: u32, name: &str) -> Option<u32> {
    hex(&pmu.read(format!("cpu{cpu}/{name}"))?).map(|value| value as u32)
}

/// The read-only registers of a CPU's unit, if it has one.
fn registers(pmu: &Pmu, cpu: u32) -> Option<CsEtmRegisters> {
    let read = |name| register(pmu, cpu, name);
    // What a kernel that allots none uses. It wraps so as to stay a valid id.
    let trace_id = 0x10 + 2 * (cpu % CPUS_WITH_FIXED_TRACE_IDS as u32);
    let Some(trcidr0) = read("trcidr/trcidr0") else {
        return Some(CsEtmRegisters::Etm3(Etm3Registers {
            etmcr: 0,
            etmtraceidr: trace_id,
            etmccer: read("mgmt/etmccer")?,
            etmidr: read("mgmt/etmidr")?,
        }));
    };
    let ts_source = pmu.read(format!("cpu{cpu}/ts_source"));
    Some(CsEtmRegisters::Etm4(Etm4Registers {
        trcconfigr: 0,
        trctraceidr: trace_id,
        trcidr0,
        trcidr1: read("trcidr/trcidr1")?,
        trcidr2: read("trcidr/trcidr2")?,
        trcidr8: read("trcidr/trcidr8")?,
        trcauthstatus: read("mgmt/trcauthstatus").unwrap_or(0),
        // ARCHVER 5 with ARCHPART 0xa13 is ETE.
        trcdevarch: read("mgmt/trcdevarch").filter(|arch| arch & 0xffff == 0x5a13),
        ts_source: Some(ts_source.and_then(|text| text.parse().ok()).unwrap_or(-1)),
    }))
}

/// How many filters of this kind the hardware takes, if sysfs tells.
pub fn comparators(
    pmu: &Pmu,
    info: &CsEtmInfo,
    filters: &[Filter],
) -> Result<Option<usize>, String> {
    let is_range = |filter: &Filter| filter.size.is_some();
    if filters.iter().any(|it| is_range(it) && it.action != Action::Filter) {
        return Err("CoreSight has no `tracestop`, and its `start` and `stop` take one address \
                    with no size"
            .into());
    }
    let ranges = filters.iter().any(is_range);
    if ranges && !filters.iter().all(is_range) {
        return Err("CoreSight cannot mix `filter` with `start` and `stop`".into());
    }
    // TRCIDR4.NUMACPAIRS. A range takes a pair, and a single address half of one.
    let pairs = (info.cpus.iter()).filter_map(|it| register(pmu, it.cpu, "trcidr/trcidr4"));
    let pairs = pairs.map(|trcidr4| trcidr4 as usize & 0xf).min();
    Ok(pairs.map(|pairs| if ranges { pairs } else { 2 * pairs }))
}
