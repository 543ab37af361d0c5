//! The events' names that mean the same on every CPU. The kernel picks the counter for each.

/// Values of `perf_event_attr.type`.
pub(crate) const HARDWARE: u32 = 0;
pub(crate) const SOFTWARE: u32 = 1;
pub(crate) const TRACEPOINT: u32 = 2;
pub(crate) const CACHE: u32 = 3;
pub(crate) const RAW: u32 = 4;
pub(crate) const BREAKPOINT: u32 = 5;

/// An event's names, usual one first, and its description. Its index is its `config`.
type EventNames = &'static [(&'static [&'static str], &'static str)];

#[rustfmt::skip]
const HARDWARE_EVENTS: EventNames = &[
    (&["cycles", "cpu-cycles"], "Core clock cycles, which follow frequency scaling"),
    (&["instructions"], "Retired instructions"),
    (&["cache-references"], "Cache accesses, usually of the last level"),
    (&["cache-misses"], "Cache misses, usually of the last level"),
    (&["branches", "branch-instructions"], "Retired branch instructions"),
    (&["branch-misses"], "Mispredicted branches"),
    (&["bus-cycles"], "Cycles of the bus or crystal clock"),
    (&["stalled-cycles-frontend", "idle-cycles-frontend"], "Cycles with nothing to issue"),
    (&["stalled-cycles-backend", "idle-cycles-backend"], "Cycles in which execution is stalled"),
    (&["ref-cycles"], "Unhalted cycles at the nominal frequency, whatever the scaling"),
];

#[rustfmt::skip]
const SOFTWARE_EVENTS: EventNames = &[
    (&["cpu-clock"], "Nanoseconds of a CPU's timer"),
    (&["task-clock"], "Nanoseconds that the task ran"),
    (&["page-faults", "faults"], "Page faults"),
    (&["context-switches", "cs"], "Context switches"),
    (&["cpu-migrations", "migrations"], "Moves to another CPU"),
    (&["minor-faults"], "Page faults that needed no I/O"),
    (&["major-faults"], "Page faults that needed I/O"),
    (&["alignment-faults"], "Unaligned accesses that the kernel fixed"),
    (&["emulation-faults"], "Instructions that the kernel emulated"),
    (&["dummy"], "Counts nothing; carries records of mappings and tasks"),
    (&["bpf-output"], "Data written by BPF programs"),
    (&["cgroup-switches"], "Context switches to a task of another cgroup"),
];

#[rustfmt::skip]
const CACHES: EventNames = &[
    (&["L1-dcache", "l1-d", "l1d", "L1-data"], "Level 1 data cache"),
    (&["L1-icache", "l1-i", "l1i", "L1-instruction"], "Level 1 instruction cache"),
    (&["LLC", "L2"], "Last-level cache"),
    (&["dTLB", "d-tlb", "Data-TLB"], "Data TLB"),
    (&["iTLB", "i-tlb", "Instruction-TLB"], "Instruction TLB"),
    (&["branch", "bpu", "btb", "bpc"], "Branch predictor"),
    (&["node"], "Local memory"),
];

#[rustfmt::skip]
const OPERATIONS: EventNames = &[
    (&["loads", "load", "read"], "load"),
    (&["stores", "store", "write"], "store"),
    (&["prefetches", "prefetch", "speculative-read", "speculative-load"], "prefetch"),
];

const RESULTS: EventNames =
    &[(&["refs", "Reference", "ops", "access"], "accesses"), (&["misses", "miss"], "misses")];

/// Nothing stores to an instruction cache, and an iTLB or a predictor is only read.
fn cache_has(cache: u64, operation: u64) -> bool {
    !matches!((cache, operation), (1, 1) | (4 | 5, 1 | 2))
}

/// The type and config of a generic name, or of a raw `rNNNN`.
pub(crate) fn find(name: &str) -> Option<(u32, u64)> {
    let whole = |table| leading(table, name).filter(|(_, rest)| rest.is_empty());
    (whole(HARDWARE_EVENTS).map(|(config, _)| (HARDWARE, config)))
        .or_else(|| whole(SOFTWARE_EVENTS).map(|(config, _)| (SOFTWARE, config)))
        .or_else(|| cache(name).map(|config| (CACHE, config)))
        .or_else(|| raw(name).map(|config| (RAW, config)))
}

/// The usual name of a generic event.
pub(crate) fn name(kind: u32, config: u64) -> Option<String> {
    let mut names = all().into_iter().map(|(_, mut names, _)| names.remove(0));
    names.find(|name| find(name) == Some((kind, config)))
}

pub(crate) fn raw(name: &str) -> Option<u64> {
    u64::from_str_radix(name.strip_prefix("r0x").or(name.strip_prefix('r'))?, 16).ok()
}

/// `CACHE[-OPERATION][-RESULT]`, the last two in either order.
fn cache(name: &str) -> Option<u64> {
    let optional = |table, text| leading(table, text).unwrap_or((0, text));
    let (cache, rest) = leading(CACHES, name)?;
    let (operation, result, rest) = match leading(RESULTS, rest) {
        Some((result, rest)) => {
            let (operation, rest) = optional(OPERATIONS, rest);
            (operation, result, rest)
        }
        None => {
            let (operation, rest) = optional(OPERATIONS, rest);
            let (result, rest) = optional(RESULTS, rest);
            (operation, result, rest)
        }
    };
    (rest.is_empty() && cache_has(cache, operation))
        .then_some(cache | operation << 8 | result << 16)
}

/// The entry whose name starts `text`, and what follows it and its hyphen.
fn leading(table: EventNames, text: &str) -> Option<(u64, &str)> {
    (0..).zip(table).find_map(|(index, (names, _))| {
        names.iter().find_map(|name| {
            let (start, rest) = text.split_at_checked(name.len())?;
            let after_hyphen = rest.strip_prefix('-').filter(|rest| !rest.is_empty());
            let rest = after_hyphen.or(rest.is_empty().then_some(""))?;
            start.eq_ignore_ascii_case(name).then_some((index, rest))
        })
    })
}

/// Each event's source, names and description.
pub(crate) fn all() -> Vec<(&'static str, Vec<String>, String)> {
    let mut all = Vec::new();
    for (source, table) in [("hardware", HARDWARE_EVENTS), ("software", SOFTWARE_EVENTS)] {
        for (names, description) in table {
            let names = names.iter().map(|name| name.to_string()).collect();
            all.push((source, names, description.to_string()));
        }
    }
    for (cache, (caches, part)) in (0..).zip(CACHES) {
        for (operation, (plurals, verb)) in (0..).zip(OPERATIONS) {
            if cache_has(cache, operation) {
                let (name, plural) = (caches[0], plurals[0]);
                let accesses = vec![format!("{name}-{plural}")];
                let misses = vec![format!("{name}-{verb}-misses")];
                all.push(("cache", accesses, format!("{part}: {plural}")));
                all.push(("cache", misses, format!("{part}: {plural} that missed")));
            }
        }
    }
    all
}
