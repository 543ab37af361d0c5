//! A mistake is refused with what would be right.

use proptest::prelude::*;

use crate::machine::{Machine, PERF_LIST};

fn assert_refused(machine: &Machine, cases: &[(&str, &str)]) {
    let catalog = machine.catalog_with(PERF_LIST);
    for (text, expected) in cases {
        let message = catalog.parse(text).expect_err(text).to_string();
        assert!(message.contains(expected), "{text}: {message}");
    }
}

#[test]
fn unknown_names_come_with_the_nearest() {
    let cases = [
        ("cylces:u", "unknown event `cylces` (did you mean `cycles`"),
        ("L1-dcache-load-mises", "mean `L1-dcache-load-misses`"),
        ("uops_issued.stall_cycle", "mean `uops_issued.stall_cycles`"),
        ("mem-load", "mean `mem-loads`"),
        ("fabric", "mean `fabric//`"),
        ("iTLB-stores", "unknown event"),
        ("r12345678901234567", "unknown event"),
        ("cpu/event=1,umaks=1/", "term `umaks` (did you mean `umask`"),
        ("cpu/mem-laods/", "mean `mem-loads`"),
        ("cpu/event=mem-laods/", "mean `mem-loads`"),
        ("cpu/uops_issued.stall_cycle/", "mean `uops_issued.stall_cycles`"),
        ("cpu/zzz/", "valid terms: any, cmask, edge, event"),
        ("cpuu/event=1/", "mean `cpu`"),
        ("uncore//u", "this machine's PMUs: cpu, fabric, software"),
        ("cs_etm//u", "no trace unit"),
        ("sched:sched_swich", "mean `sched:sched_switch`"),
        ("sched:nothing*", "unknown tracepoint"),
        ("cycles:x", "unknown modifier `x`"),
        ("{cs,faults}:S", "unknown modifier `S`"),
        // The generic number of `cycles` is not a raw event, so a field would corrupt it.
        ("cycles/umask=1/", "cpu/"),
        ("cpu/cache-misses,cmask=1/", "cpu/"),
    ];
    assert_refused(&Machine::intel(), &cases);
}

#[test]
fn values_must_fit() {
    let cases = [
        ("cpu/event=0x100/", "largest value that fits is 0xff (255)"),
        ("cpu/event=1,inv=2/", "fits is 0x1 (1)"),
        ("fabric/event=0x1000/", "fits is 0xfff"),
        ("cpu/cmask=-1/", "needs a number"),
        ("cpu/config=0x10000000000000000/", "at most 64 bits"),
        ("cs/period=0/", "1 or more"),
        ("cs/aux-sample-size=70000/", "(61440)"),
        ("cs/call-graph=dwarf/", "`fp` or `no`"),
        ("cycles:pppp", "at most three"),
        ("fabric/by-port/", "add `port=N`"),
        ("cpu/mem-loads,mem-stores/", "one event"),
        ("mem:main", "mem:ADDRESS"),
    ];
    assert_refused(&Machine::intel(), &cases);
}

#[test]
fn sinks_are_checked() {
    let cases = [
        ("cs_etm/@tmc_etr1/", "mean `tmc_etr0`"),
        ("cs_etm/@trbe0/", "valid sinks: tmc_etf0, tmc_etr0"),
        ("cs_etm/autofdoo/", "mean `autofdo`"),
        ("cs_etm/preset=16/", "(15)"),
        ("armv8_pmuv3_0/@tmc_etr0/", "has no sinks"),
    ];
    assert_refused(&Machine::arm(), &cases);
}

#[test]
fn bad_syntax_is_named() {
    let cases = [
        ("", "name is missing"),
        ("cs,", "name is missing"),
        ("cpu/event=1", "terms end with `/`"),
        ("{cs,faults", "must end with `}`"),
        ("{cs,{faults}}", "do not nest"),
        ("cs}", "before `}`"),
        ("sched:[", "not a valid pattern"),
        ("inst_retired.any", "no PMU that counts"),
    ];
    assert_refused(&Machine::bare(), &cases);
}

#[test]
fn no_string_panics() {
    let machine = Machine::intel();
    let catalog = machine.catalog_with(PERF_LIST);
    let config = ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let pieces = "(cpu|cs|mem:|L1-dcache|sched|event|r|0x|1|é|[-,/{}:=@'*u ]){0,9}";
    proptest!(config, |(text in pieces)| {
        if let Ok(groups) = catalog.parse(&text) {
            prop_assert!(groups.iter().all(|group| !group.is_empty()));
        }
    });
}
