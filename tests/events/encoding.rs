//! Event strings give the `perf_event_attr` that perf makes of them.

use std::collections::BTreeMap;
use std::process::Command;

use auxtrace::event::{Catalog, Event};
use auxtrace::tracepoint::Tracefs;
use auxtrace_synth::oracle;
use perf_event_open_sys::bindings::{self as sys};

use crate::machine::{Machine, PERF_LIST, attr, configs, encodings, one};

#[rustfmt::skip]
const TABLE: &[&str] = &[
    "cycles", "cpu-cycles", "instructions", "cache-references", "cache-misses", "branches",
    "branch-instructions", "branch-misses", "bus-cycles", "ref-cycles", "stalled-cycles-frontend",
    "idle-cycles-backend",
    "cpu-clock", "task-clock", "faults", "cs", "migrations", "minor-faults", "major-faults",
    "alignment-faults", "emulation-faults", "dummy", "cgroup-switches",
    "L1-dcache-loads", "L1-dcache-load-misses", "L1-dcache-stores", "L1-icache-prefetch-misses",
    "LLC-store-misses", "dTLB-prefetches", "iTLB-load-misses", "branch-loads", "node-store-misses",
    "l1d-misses", "Data-TLB-write-access", "LLC",
    "r1a8", "r5301c0:u", "rdeadbeef01",
    "cycles:u", "cycles:k", "cycles:h", "cycles:uk", "cycles:p", "cycles:upp", "cycles:kppp",
    "cycles:G", "cycles:H", "cycles:GH", "cycles:uG", "cycles:I", "cycles:D", "cycles:e",
    "cpu/event=0x0e,umask=1,inv,cmask=1/", "cpu/event=0xc3,umask=0x01,edge,cmask=1/u",
    "cpu/event=60,any/k", "cpu/event=0x3c,pc=1,in_tx,in_tx_cp=1/", "cpu/event=255,umask=255,cmask=255/",
    "cpu/event=0xb7,umask=1,offcore_rsp=0x3fbc008fff/", "cpu/config=0x1a8,config1=7,config2=9/",
    "cpu/config=0xc0,umask=2/", "cpu/r1a8/", "cpu/r0x1a8/pp", "cpu/event=0xc0,name=retired/",
    "cpu/event=0xc0,name='a,b=c'/u",
    "cpu/mem-loads/", "cpu/mem-stores/upp", "cpu/cycles-ct/", "cpu/topdown-total-slots/",
    "cpu/mem-stores,cmask=2,inv/", "cpu/ref-cycles/", "cpu/bus-cycles/", "mem-stores", "cycles-ct:u",
    "fabric/event=0xabc/", "fabric/reads,port=5/", "fabric/by-port,port=3/",
    "mem:0x1000", "mem:0x1000:w", "mem:0x1000/8:w:u", "mem:0x1000:x",
    "{cs,faults}", "{cs,faults}:u", "{cs:u,faults}:k", "{cs:k,faults:I}:D", "cs:u,faults:k",
    "uops_issued.stall_cycles", "UOPS_ISSUED.STALL_CYCLES:u", "machine_clears.count",
    "cpu/machine_clears.count,inv/", "inst_retired.any", "cpu_clk_unhalted.thread",
    "cpu_clk_unhalted.thread_any", "cpu_clk_unhalted.ref_tsc", "cpu_clk_unhalted.ref_xclk",
    "frontend_retired.dsb_miss", "mem_trans_retired.load_latency_gt_32",
    "offcore_response.demand_data_rd.any_response",
];

type Fields = BTreeMap<&'static str, u64>;

/// Every field that an event's name and modifiers decide, under the name that perf prints.
fn fields(event: &Event) -> Fields {
    let attr = attr(event);
    Fields::from([
        ("type", attr.type_.into()),
        ("config", attr.config),
        ("{ bp_addr, config1 }", attr.config1),
        ("{ bp_len, config2 }", attr.config2),
        ("bp_type", attr.bp_type.into()),
        ("exclude_user", attr.exclude_user()),
        ("exclude_kernel", attr.exclude_kernel()),
        ("exclude_hv", attr.exclude_hv()),
        ("exclude_idle", attr.exclude_idle()),
        ("exclude_host", attr.exclude_host()),
        ("exclude_guest", attr.exclude_guest()),
        ("precise_ip", attr.precise_ip()),
        ("pinned", attr.pinned()),
        ("exclusive", attr.exclusive()),
    ])
}

/// perf prints each attr before it tries to open it, so the PMU need not exist.
fn assert_same_as_perf(perf: &mut Command, catalog: &Catalog, text: &str) {
    let output = perf.args(["stat", "-vv", "-e", text, "true"]).output();
    let log = String::from_utf8(output.unwrap().stderr).unwrap();
    let mut printed = log.split("perf_event_attr:\n").skip(1);
    for event in catalog.parse(text).unwrap().concat() {
        let block = printed.next().unwrap_or_else(|| panic!("{text}: {log}"));
        let value = |name: &str| {
            let mut lines = block.lines().take_while(|line| line.starts_with(' '));
            let rest = lines.find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(' '));
            let number = rest.map_or("0", |rest| rest.split_whitespace().next().unwrap());
            match number.strip_prefix("0x") {
                Some(hex) => u64::from_str_radix(hex, 16).unwrap(),
                None => number.parse().unwrap(),
            }
        };
        let ours = fields(&event);
        let theirs: Fields = ours.keys().map(|name| (*name, value(name))).collect();
        assert_eq!(ours, theirs, "{text}");
    }
}

/// Without privileges perf changes the modifiers, and only its x86 build has Intel's names.
fn perf_is_an_oracle() -> bool {
    let fit = rustix::process::geteuid().is_root() && cfg!(target_arch = "x86_64");
    if !fit {
        oracle::skip("comparing with perf needs root on x86-64");
    }
    fit && oracle::available("perf")
}

#[test]
fn the_table_equals_perf() {
    if !perf_is_an_oracle() {
        return;
    }
    let machine = Machine::intel();
    let catalog = machine.catalog_with(PERF_LIST);
    for text in TABLE {
        let mut perf = Command::new("perf");
        perf.env("SYSFS_PATH", machine.root());
        perf.env("PERF_CPUID", "GenuineIntel-6-5E-3");
        assert_same_as_perf(&mut perf, &catalog, text);
    }
}

#[test]
fn tracepoints_equal_perf() {
    if !perf_is_an_oracle() {
        return;
    }
    if let Err(error) = Tracefs::system().and_then(|tracefs| tracefs.find("sched:*")) {
        return oracle::skip(&error.to_string());
    }
    for text in ["sched:sched_switch", "sched:sched_process_ex?c:k"] {
        assert_same_as_perf(&mut Command::new("perf"), &Catalog::system(), text);
    }
}

#[test]
fn terms_override_a_name_wherever_they_stand() {
    let catalog = Machine::intel().catalog_with(PERF_LIST);
    for (text, config, config1) in [
        ("uops_issued.stall_cycles", 0x0180_010e, 0),
        ("uops_issued.stall_cycles/cmask=2/", 0x0280_010e, 0),
        ("cpu/inv=0,uops_issued.stall_cycles,cmask=0/", 0x010e, 0),
        ("machine_clears.count/edge=0/u", 0x0100_01c3, 0),
        ("cpu/mem-loads,ldlat=32/", 0x01cd, 32),
        ("cpu/event=mem-loads/", 0x01cd, 3),
        (" cpu/ MEM-LOADS , umask = 2 /:u ", 0x02cd, 3),
    ] {
        assert_eq!(configs(&catalog, text), [config, config1, 0, 0], "{text}");
    }
}

#[test]
fn reference_cycles_are_never_bus_cycles() {
    // Nehalem's list gives every fixed counter code 0 and mask 0.
    let old = r#"[{"EventName": "CPU_CLK_UNHALTED.REF", "EventCode": "0x0", "UMask": "0x0"},"#;
    let catalog = Machine::intel().catalog_with(&PERF_LIST.replacen('[', old, 1));
    for (text, encoding) in [
        ("ref-cycles", (0, 9)),
        ("cpu/ref-cycles/", (4, 0x300)),
        ("cpu_clk_unhalted.ref", (4, 0x300)),
        ("cpu_clk_unhalted.ref_tsc", (4, 0x300)),
        ("bus-cycles", (0, 6)),
        ("cpu/bus-cycles/", (4, 0x13c)),
        ("cpu_clk_unhalted.ref_xclk", (4, 0x13c)),
    ] {
        assert_eq!(encodings(&catalog, text), [encoding], "{text}");
    }
}

#[test]
fn sinks_and_configurations_go_where_sysfs_says() {
    let text = "cs_etm/@tmc_etr0,autofdo,preset=9,timestamp=0,cc_threshold=256/u";
    assert_eq!(configs(&Machine::arm().catalog(), text), [9, 0, 0xa7c3_dddd_a0b1_c2d3, 256]);
}

#[test]
fn own_terms_outrank_the_recorder_and_advice_does_not() {
    let machine = Machine::intel();
    let catalog = machine.catalog_with(PERF_LIST);
    let over = |text, period| {
        let mut attr = attr(&one(&catalog, "cs"));
        attr.sample_period = period;
        one(&catalog, text).configure(&mut attr);
        (attr.sample_period, attr.freq())
    };
    assert_eq!(over("machine_clears.count", 0), (100_003, 0));
    assert_eq!(over("machine_clears.count", 50), (50, 0));
    assert_eq!(over("machine_clears.count/freq=99/", 50), (99, 1));
    assert_eq!(over("sched:sched_switch", 0), (1, 0));
    assert_eq!(over("sched:sched_switch/period=7/", 50), (7, 0));

    let event = one(&catalog, "cycles/aux-sample-size=8192,call-graph=fp,period=5/P");
    let attr = attr(&event);
    assert_eq!((attr.sample_period, attr.freq()), (5, 0));
    assert_eq!((attr.aux_sample_size, attr.precise_ip()), (8192, 3));
    let parts = sys::PERF_SAMPLE_AUX | sys::PERF_SAMPLE_CALLCHAIN;
    assert_eq!(attr.sample_type, u64::from(parts));
}

fn names(catalog: &Catalog, text: &str) -> Vec<String> {
    let names = |group: Vec<Event>| Vec::from_iter(group.iter().map(Event::name)).join(" ");
    let groups = catalog.parse(text).unwrap().into_iter();
    groups.map(names).collect()
}

#[test]
fn a_wildcard_gives_each_match_its_name() {
    let machine = Machine::bare();
    let catalog = machine.catalog();
    let apart = ["sched:sched_switch:k", "sched:sched_waking:k", "cs"];
    assert_eq!(names(&catalog, "sched:*:k,cs"), apart);
    let together = ["cs irq:entry sched:sched_waking"];
    assert_eq!(names(&catalog, "{cs,*:*[gy]}"), together);
    assert_eq!(configs(&catalog, "sched:sched_waking")[0], 301);
}

#[test]
fn each_kind_of_core_gets_its_own_event_and_group() {
    let machine = Machine::hybrid();
    let catalog = machine.catalog();
    let encodings = encodings(&catalog, "instructions,r1a8");
    let expected = [(0, 10 << 32 | 1), (0, 4 << 32 | 1), (10, 0x1a8), (4, 0x1a8)];
    assert_eq!(encodings, expected);
    let groups =
        ["cpu_atom/cycles/u cpu_atom/mem-loads/ cs", "cpu_core/cycles/u cpu_core/mem-loads/"];
    assert_eq!(names(&catalog, "{cycles:u,mem-loads,cs}"), groups);
    assert_eq!(configs(&catalog, "cpu_atom/branches/")[0], 10 << 32 | 4);
}
