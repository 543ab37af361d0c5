//! Without the right code, the decoder says so and invents nothing.

use std::fs;

use assert_cmd::cargo::cargo_bin_cmd;
use auxtrace_flow::Reason;
use auxtrace_synth::{Arch, Assembler, Expected, Odds, Program, Runner, Script, etm};

use crate::harness::{Case, PROCESS, is_subsequence, random_setup, seeds};
use crate::maker::{Setup, Sink, Unit, Workload};

fn a_library_is_missing(arch: Arch) {
    let (mut found, mut there) = (0, 0);
    for seed in seeds(8) {
        let workload = Workload { odds: Odds { overflow: 0, ..Odds::WILD }, ..Workload::default() };
        let (case, flows) = Case::record(random_setup(arch, seed), |maker| workload.record(maker));
        let library = case.folder().join("lib/lib0-0.so");
        if seed % 2 == 0 {
            fs::remove_file(library).unwrap();
        } else {
            // Another build is no better than none.
            fs::write(library, Program::random(arch, 0x1000, 12, seed).elf()).unwrap();
        }
        let missing = 0x7f12_3400_0000..0x7f12_3500_0000;

        let decoded = case.decode_every_way();
        for (tid, flow) in &flows {
            let (thread, expected) = (&decoded.threads[tid], Expected::of(flow));
            let mut possible = expected.instructions.clone();
            possible.retain(|ip| !missing.contains(ip));
            assert!(is_subsequence(&thread.instructions, &possible), "{case}");
            assert!(is_subsequence(&thread.branches, &expected.branches), "{case}");
            for sample in &thread.samples {
                let stack: Vec<_> = sample.stack.iter().rev().copied().collect();
                let unbroken = || expected.branches.windows(stack.len()).any(|run| run == stack);
                assert!(stack.is_empty() || unbroken(), "a stack spans a gap: {case}");
            }
            let entered = possible.len() < expected.instructions.len();
            assert_eq!(decoded.reasons().contains(&Reason::MissingCode), entered, "{case}");
            found += thread.instructions.len();
            there += possible.len();
        }
    }
    // Nothing resumes at a return that is compressed, or that a return stack predicts.
    assert!(found > there * 4 / 5, "resumed late: {found} of {there}");
}

#[test]
fn etm_with_a_missing_library() {
    a_library_is_missing(Arch::A64);
}

#[test]
fn pt_with_a_missing_library() {
    a_library_is_missing(Arch::X86_64);
}

/// A program and a library under a filter that holds part of each, perhaps without the library.
#[test]
fn etm_keeps_all_that_a_filter_and_a_missing_library_leave() {
    for seed in seeds(24) {
        let programs =
            [0x40_0000, 0x80_0000].map(|at| Program::random(Arch::A64, at, 12, seed ^ at));
        let end = if seed % 2 == 0 { programs[1].address("f9") } else { u64::MAX };
        let filter = programs[0].address("f2")..end;
        let options =
            etm::Options { filter: Some((filter.start, filter.end)), ..etm::Options::random(seed) };
        let flow = Runner::new(&programs, Odds::BUSY, seed).flow(4000);
        let setup = Setup { seed, ..Setup::per_thread(Unit::Etm(options, Sink::Own)) };
        let (case, ()) = Case::record(setup, |maker| {
            maker.exec(PROCESS, "app");
            maker.map(PROCESS, "/app", &programs[0]);
            maker.map(PROCESS, "/library", &programs[1]);
            maker.run(PROCESS, 0, &flow);
        });
        let is_missing = seed % 3 != 0;
        if is_missing {
            fs::remove_file(case.folder().join("library")).unwrap();
        }
        let (decoded, mut expected) = (case.decode_every_way(), Expected::of(&flow));
        let is_seen = |at: &u64| filter.contains(at) && !(is_missing && *at >= programs[1].base);
        expected.instructions.retain(is_seen);
        expected.branches.retain(|branch| is_seen(&branch.from));
        let thread = &decoded.threads[&PROCESS.tid];
        assert!(is_subsequence(&thread.instructions, &expected.instructions), "{case}");
        assert!(is_subsequence(&thread.branches, &expected.branches), "{case}");
        let is_fair = |reason: &Reason| is_missing && *reason == Reason::MissingCode;
        assert!(decoded.reasons().iter().all(is_fair), "{:?}: {case}", decoded.reasons());
        if !is_missing || options.return_stack == 0 {
            assert_eq!(thread.instructions.len(), expected.instructions.len(), "{case}");
            expected.branches.retain(|branch| filter.contains(&branch.to));
            assert!(is_subsequence(&expected.branches, &thread.branches), "{case}");
        }
    }
}

/// In the right code, a conditional jump lies where the wrong code has one that is always taken.
#[test]
fn a_wrong_image_is_a_gap_that_says_so() {
    let build = |conditional: bool| {
        let mut code = Assembler::new(Arch::A64, 0x40_0000);
        code.function("main").plain(2).jump_if("main").label("differs");
        if conditional {
            code.jump_if("main")
        } else {
            code.jump("main")
        };
        code.label("rest").plain(1).jump_if("rest").system_call();
        code.finish()
    };
    let programs = [build(true)];
    let mut script = Script::new(&programs);
    script.on("main").taken().not_taken().not_taken().taken().taken().not_taken().leave();
    let folder = tempfile::tempdir().unwrap();
    let trace = etm::encode(&script.finish(), etm::Options::default(), 1);
    fs::write(folder.path().join("dump"), trace).unwrap();
    fs::write(folder.path().join("other-build"), build(false).elf()).unwrap();
    // Loaded a page too low, this has its last page where the code ran.
    let shifted =
        [programs[0].code.clone(), vec![0; 0x1000 - programs[0].code.len()], build(false).code];
    fs::write(folder.path().join("flat"), shifted.concat()).unwrap();

    for (image, name) in [("other-build", "other-build"), ("flat@0x3ff000", "flat")] {
        let mut command = cargo_bin_cmd!("trace");
        command.current_dir(&folder).args(["show", "branches", "dump", "-F", "from,to"]);
        command.args(["--raw", "etm4", "--reg", "TRCCONFIGR=0x40", "--image", image]);
        let run = command.args(["--strict", "--report", "report.json"]).assert().code(3);
        let run = run.stdout("400008 400000\n");
        let summary = String::from_utf8_lossy(&run.get_output().stderr).into_owned();
        assert!(summary.contains("40000c") && summary.contains(name), "{summary}");
        assert!(summary.contains("wrong image") && summary.contains("wrong address"), "{summary}");

        let report = fs::read(folder.path().join("report.json")).unwrap();
        let report: serde_json::Value = serde_json::from_slice(&report).unwrap();
        assert_eq!(report["gaps"][0]["address"], programs[0].address("differs"));
        assert!(report["gaps"][0]["file"].as_str().unwrap().ends_with(name));
    }
}
