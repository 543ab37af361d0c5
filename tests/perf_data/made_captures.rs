//! perf decodes the capture maker's files to the flow that went in. So the maker does not share a
//! misreading with the reader that it tests.

use std::collections::BTreeMap;
use std::process::Command;

use auxtrace_synth::{Expected, Odds, etm, oracle};
use auxtrace_testing::maker::{Maker, Setup, Sink, Unit, Workload};

fn perf_agrees(setup: Setup, processes: usize, threads: usize) {
    if !oracle::available("perf") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut maker = Maker::new(folder.path(), setup.clone());
    let workload =
        Workload { processes, threads, slices: 8, odds: Odds::CALM, ..Workload::default() };
    let flows = workload.record(&mut maker);
    let mut perf = Command::new("perf");
    perf.args(["script", "--itrace=i1i", "-F", "tid,ip", "-i"]).arg(maker.finish());
    let output = perf.arg("--symfs").arg(folder.path()).output().unwrap();
    assert!(output.status.success(), "{output:?}");

    let mut decoded = BTreeMap::<u32, Vec<u64>>::new();
    for line in String::from_utf8(output.stdout).unwrap().lines() {
        let (tid, ip) = line.trim().split_once(' ').unwrap();
        let ip = u64::from_str_radix(ip.trim(), 16).unwrap();
        decoded.entry(tid.parse().unwrap()).or_default().push(ip);
    }
    assert!(decoded.keys().eq(flows.keys()));
    let (mut found, mut ran) = (0, 0);
    for (tid, flow) in flows {
        let expected = Expected::of(&flow).instructions;
        let mut rest = expected.iter();
        let invented = decoded[&tid].iter().position(|ip| !rest.any(|ran| ran == ip));
        assert_eq!(invented, None, "thread {tid}");
        found += decoded[&tid].len();
        ran += expected.len();
    }
    // With timestamps, perf can drop the end of an AUX record of ETM.
    let may_drop = if setup.per_cpu && matches!(setup.unit, Unit::Etm(..)) { ran / 10 } else { 0 };
    assert!(found + may_drop >= ran, "perf found {found} of {ran}");
}

#[test]
fn etm_per_thread() {
    perf_agrees(Setup::per_thread(Unit::etm()), 1, 1);
}

#[test]
fn etm_per_cpu() {
    perf_agrees(Setup::per_cpu(Unit::etm(), 3), 2, 2);
}

#[test]
fn etm_shared_sink() {
    // One process, as perf mixes up the code of two that share a sink and an address.
    let unit = Unit::Etm(etm::Options::default(), Sink::Shared);
    perf_agrees(Setup::per_cpu(unit, 3), 1, 3);
}

#[test]
fn ete_without_frames() {
    let options = etm::Options { ete: true, return_stack: 15, ..etm::Options::default() };
    perf_agrees(Setup::per_thread(Unit::Etm(options, Sink::Trbe)), 1, 1);
}

#[test]
fn pt_per_thread() {
    perf_agrees(Setup::per_thread(Unit::pt()), 2, 1);
}

#[test]
fn pt_per_cpu() {
    perf_agrees(Setup::per_cpu(Unit::pt(), 3), 2, 2);
}
