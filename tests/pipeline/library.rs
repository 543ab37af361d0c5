//! The flow and the errors as the library's users get them.

use std::collections::{BTreeMap, HashMap};
use std::error::Error as _;
use std::io;

use auxtrace::{Capture, ErrorKind, Flow, Location, Opener, View};
use auxtrace_synth::{Arch, Branch, Expected, Odds};
use rayon::prelude::*;

use crate::harness::{Case, random_setup, seeds};
use crate::maker::Workload;

fn demo(protocol: &str) -> Capture {
    let folder = format!("{}/testdata/{protocol}", env!("CARGO_MANIFEST_DIR"));
    Opener::new().symfs(&folder).open(folder + "/perf.data").unwrap()
}

#[derive(Default, PartialEq)]
struct Seen {
    instructions: Vec<u64>,
    branches: Vec<Branch>,
    /// The number of instructions before each gap.
    gaps: Vec<usize>,
}

fn in_order(capture: &Capture, jobs: usize, chunk_bytes: Option<usize>) -> BTreeMap<u32, Seen> {
    let mut threads = BTreeMap::<u32, Seen>::new();
    let visit = |flow: &Flow| {
        let seen = threads.entry(flow.thread().tid as u32).or_default();
        if flow.is_after_gap() && seen.gaps.last() != Some(&seen.instructions.len()) {
            seen.gaps.push(seen.instructions.len());
        }
        seen.instructions.extend(flow.instructions());
        seen.branches.extend(flow.branches().map(|it| Branch { from: it.from, to: it.to }));
    };
    capture.decoder().jobs(jobs).chunk_bytes(chunk_bytes).for_each(visit).unwrap();
    threads.retain(|_, seen| !seen.instructions.is_empty());
    threads
}

#[test]
fn each_thread_has_its_true_flow_and_its_gaps() {
    let mut overflows = 0;
    for (seed, arch) in seeds(6).zip([Arch::A64, Arch::X86_64].into_iter().cycle()) {
        let workload = Workload { odds: Odds::WILD, ..Workload::default() };
        let (case, flows) = Case::record(random_setup(arch, seed), |maker| workload.record(maker));
        let threads = in_order(&case.open(), 1, None);
        assert!(threads == in_order(&case.open(), 3, Some(208)), "{case}");
        for (tid, flow) in &flows {
            let (seen, expected) = (&threads[tid], Expected::of(flow));
            assert!(seen.instructions == expected.instructions, "{case}");
            assert!(seen.branches == expected.branches, "{case}");
            assert!(expected.overflows == 0 || !seen.gaps.is_empty(), "{case}");
            overflows += expected.overflows;
        }
    }
    assert!(overflows > 0);
}

#[test]
fn threads_times_and_branches_are_those_that_the_command_prints() {
    for capture in ["etm", "pt"].map(demo) {
        let fields = ["tid", "cpu", "time", "from", "to"].map(String::from);
        let (mut printed, mut visited) = (Vec::new(), String::new());
        capture.decoder().write_text(&View::branches(&fields).unwrap(), &mut printed).unwrap();
        let visit = |flow: &Flow| {
            assert!(!flow.is_after_gap());
            let (tid, cpu, time) = (flow.thread().tid, flow.cpu().unwrap(), flow.time());
            for it in flow.branches() {
                visited +=
                    &format!("{tid} {cpu} {} {:x} {:x}\n", time.unwrap_or(0), it.from, it.to);
            }
        };
        capture.decoder().for_each(visit).unwrap();
        assert!(visited.as_bytes() == printed && !printed.is_empty());
    }
}

/// `demo.c` tests each number from 2 to 2,999.
#[test]
fn calls_counted_in_parallel_are_those_of_the_source() {
    for capture in ["etm", "pt"].map(demo) {
        let count = |calls: &mut HashMap<Location, u64>, flow: &Flow| {
            for call in flow.branches().filter(|branch| branch.kind.is_call()) {
                *calls.entry(flow.locate(call.to).unwrap()).or_default() += 1;
            }
        };
        let (tallies, _) = capture.decoder().jobs(3).fold(count).unwrap();
        let mut calls: Vec<_> = tallies.into_iter().flatten().collect();
        calls.retain(|(location, _)| location.function() == Some("is_prime"));
        assert_eq!(calls.iter().map(|(_, count)| count).sum::<u64>(), 2998);
        let (file, _) = calls[0].0.line().unwrap();
        assert!(file.ends_with("demo.c") && calls[0].0.file().ends_with("demo"));
    }
}

/// While such a closure waits, its thread takes up the decoder's other tasks.
#[test]
fn a_closure_may_use_rayon_itself() {
    let capture = demo("pt");
    let count = |total: &mut u64, flow: &Flow| {
        *total += flow.branches().collect::<Vec<_>>().par_iter().map(|_| 1).sum::<u64>();
        rayon::yield_now();
    };
    let (totals, report) = capture.decoder().jobs(3).chunk_bytes(Some(512)).fold(count).unwrap();
    assert_eq!(totals.iter().sum::<u64>(), report.branches);
}

#[test]
#[should_panic = "the user's own"]
fn a_panic_in_a_closure_reaches_the_caller() {
    let _ = demo("pt").decoder().jobs(3).fold(|(): &mut (), _| panic!("the user's own"));
}

#[test]
fn errors_have_their_kinds() {
    assert_eq!(Opener::new().open("absent.data").err().unwrap().kind(), ErrorKind::Input);
    assert_eq!(View::ranges(&["colour".into()]).err().unwrap().kind(), ErrorKind::Setting);

    let capture = demo("etm");
    let no_samples = View::events(&[], "L".parse().unwrap()).unwrap();
    let error = capture.decoder().write_text(&no_samples, &mut io::sink()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);

    let full = &mut &mut [0u8; 8][..];
    let error = capture.decoder().write_text(&View::ranges(&[]).unwrap(), full).unwrap_err();
    assert!(error.kind() == ErrorKind::System && error.source().unwrap().is::<io::Error>());
}
