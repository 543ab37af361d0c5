//! What a child inherits is told to a reader of samples, at a cost that does not grow with it.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::ops::Range;
use std::process::Command;

use assert_cmd::cargo::cargo_bin_cmd;
use auxtrace::internals::perfdata::{PerfReader, Record};
use auxtrace_synth::{Odds, Program, Runner, oracle};
use fastrand::Rng;

use crate::harness::{Case, seeds};
use crate::maker::{Maker, Setup, Thread, Unit};
use crate::server::Serving;

fn decode(case: &Case) -> Vec<u8> {
    let words = ["decode", "--symfs", ".", "--strict", "--itrace=i20i"];
    cargo_bin_cmd!("trace").current_dir(case.folder()).args(words).assert().success();
    fs::read(case.folder().join("decoded.data")).unwrap()
}

#[test]
fn the_samples_of_a_server_grow_as_its_requests_do_and_perf_names_them() {
    use Serving::*;
    for serving in [Threads, Forks, GrowingForks, Generations, Execs] {
        let [few, many] = [128, 512].map(|requests| {
            Case::record(Serving::setup(), |maker| serving.record(maker, requests, 30)).0
        });
        assert!(decode(&many).len() < 5 * decode(&few).len(), "{serving:?}");
        if oracle::available("perf") {
            let mut perf = Command::new("perf");
            perf.args("script -i decoded.data --symfs . -F comm,ip,dso".split(' '));
            let text = perf.current_dir(many.folder()).output().unwrap().stdout;
            let text = String::from_utf8(text).unwrap();
            let is_named = |line: &&str| line.trim().starts_with("app ") && line.ends_with("/app)");
            assert!(text.lines().count() >= 512, "{serving:?}: {text}");
            assert_eq!(text.lines().find(|line| !is_named(line)), None, "{serving:?}");
        }
    }
}

/// Both the truth and the reader are a plain table for each process, copied whole at a fork.
#[test]
fn a_reader_gives_each_child_the_code_that_it_had() {
    const SLOTS: u64 = 40;
    let base = |slot: u64| 0x40_0000 + (slot << 20);
    for seed in seeds(3) {
        let (mut rng, unit) = (Rng::with_seed(seed), Unit::pt());
        let mut truth = HashMap::new();
        let (case, ()) = Case::record(Setup::per_cpu(unit.clone(), 1), |maker| {
            let thread = |index: usize| Thread { pid: 100 + index as u32, tid: 100 + index as u32 };
            let program = |slot, kind| [Program::random(unit.arch(), base(slot), 2, kind)];
            let mut processes = vec![HashMap::new()];
            for _ in 0..600 {
                // Mostly the newest, so that lines of forks grow long.
                let index = if rng.usize(..8) == 0 {
                    rng.usize(..processes.len())
                } else {
                    processes.len() - 1
                };
                let (slot, kind) = (rng.u64(..SLOTS), rng.u64(..3));
                let path = format!("/{slot}-{kind}");
                maker.map(thread(index), &path, &program(slot, kind)[0]);
                processes[index].insert(slot, kind);
                if index != processes.len() - 1 && rng.usize(..8) != 0 || rng.usize(..4) != 0 {
                    continue;
                }
                let child = thread(processes.len());
                maker.fork(thread(index), child);
                let inherited = processes[index].clone();
                for slot in (0..SLOTS).filter(|_| rng.usize(..4) == 0) {
                    if let Some(&kind) = inherited.get(&slot) {
                        let flow = Runner::new(&program(slot, kind), Odds::CALM, seed).flow(40);
                        maker.run(child, 0, &flow);
                        truth.insert((child.pid, slot), format!("/{slot}-{kind}"));
                    }
                }
                processes.push(inherited);
            }
        });

        let file = decode(&case);
        let reader = PerfReader::new(&file).unwrap();
        let mut told = HashMap::<u32, HashMap<u64, String>>::new();
        let (mut records, mut forks, mut samples) = (reader.records(), 0, 0);
        let mut named = HashSet::new();
        let slot = |address: u64| (address - base(0)) >> 20;
        while let Some(record) = records.read().unwrap() {
            match record.parse().unwrap() {
                Record::Mmap(it) => {
                    let path = String::from_utf8_lossy(it.path).into();
                    told.entry(it.pid).or_default().insert(slot(it.start), path);
                }
                Record::Comm(it) => _ = named.insert(it.pid),
                Record::Fork(it) => {
                    assert!(it.time >= 1000, "BOLT would ignore it");
                    assert!(named.contains(&it.ppid), "AutoFDO would count nothing");
                    told.insert(it.pid, told[&it.ppid].clone());
                    forks += 1;
                }
                Record::Sample(it) => {
                    let (pid, slot) = (it.id.pid, slot(it.ip));
                    assert_eq!(told[&pid][&slot], truth[&(pid, slot)], "seed {seed}");
                    samples += 1;
                }
                _ => {}
            }
        }
        assert!(forks > 10 && samples > truth.len(), "{forks} forks, {samples} samples");
    }
}

/// A few processes each work out their own steps, and many share them.
#[test]
fn the_profile_of_many_processes_at_different_addresses_is_the_sum_of_theirs() {
    for unit in [Unit::etm(), Unit::pt()] {
        let record = |requests: Range<u32>| {
            let play = |maker: &mut Maker| {
                for request in requests {
                    let (pid, shift) = (100 + request, 0x10_0000 * u64::from(request));
                    let thread = Thread { pid, tid: pid };
                    let programs = [(0x40_0000 + shift, 1), (0x7000_0000_0000 + 3 * shift, 2)]
                        .map(|(base, seed)| Program::random(unit.arch(), base, 8, seed));
                    maker.exec(thread, "app");
                    maker.map(thread, "/app", &programs[0]);
                    maker.map(thread, "/lib", &programs[1]);
                    let flow = Runner::new(&programs, Odds::CALM, pid.into()).flow(3000);
                    maker.run(thread, request % 2, &flow);
                    maker.exit(thread);
                }
            };
            Case::record(Setup::per_cpu(unit.clone(), 2), play).0
        };
        let profiles = |cases: &[Case]| {
            ["bolt", "folded"].map(|format| {
                let mut trace = cargo_bin_cmd!("trace");
                trace.args(["profile", "--strict", "--format", format, "--symfs"]);
                trace.arg(cases[0].folder());
                trace.args(cases.iter().map(|case| case.folder().join("perf.data")));
                String::from_utf8(trace.assert().success().get_output().stdout.clone()).unwrap()
            })
        };
        let apart: Vec<_> = (0..16).map(|it| record(4 * it..4 * it + 4)).collect();
        assert_eq!(profiles(&[record(0..64)]), profiles(&apart));
    }
}
