//! Every branch and range is counted, however the work is divided.

use std::collections::BTreeMap;
use std::fs;

use auxtrace::internals::perfdata::Aux;
use auxtrace::profile::{Counts, Format};
use auxtrace_synth::{Arch, Assembler, Odds, Program, Runner, Script, etm, pt};
use tempfile::TempDir;

use crate::maker::{Maker, Setup, Sink, Thread, Unit};
use crate::support::{Lines, PROCESS, open, printed, profile, programs};

/// Three threads move among the CPUs, through signals, interrupts and overflows.
fn counts_are_exact(unit: Unit, seed: u64) {
    let (folder, programs) = (TempDir::new().unwrap(), programs(&unit));
    let mut maker = Maker::new(folder.path(), Setup { seed, ..Setup::per_cpu(unit, 3) });
    let paths = ["/app", "/lib.so"];
    maker.exec(PROCESS, "app");
    paths.iter().zip(&programs).for_each(|(path, program)| maker.map(PROCESS, path, program));
    let mut threads = [0, 1, 2].map(|index| {
        let thread = Thread { tid: PROCESS.tid + index, ..PROCESS };
        if thread != PROCESS {
            maker.fork(PROCESS, thread);
        }
        // An overflow may hide any thread, so only a thread's own are put in its right answer.
        let odds = [Odds::BUSY, Odds::WILD, Odds::HABITUAL, Odds::WILD][seed as usize % 4];
        (thread, Runner::new(&programs, odds, 3 * seed + u64::from(index)), Vec::new())
    });
    let running = if seed.is_multiple_of(2) { threads.len() } else { 1 };
    for slice in 0..12 {
        let (thread, runner, flow) = &mut threads[slice % running];
        let steps = runner.flow(900);
        maker.run(*thread, (slice % 2) as u32, &steps);
        flow.extend(steps);
    }
    let capture = open(folder.path(), maker.finish());

    let count = |(chunk_bytes, jobs)| {
        let mut counts = Counts::default();
        capture.decoder().jobs(jobs).chunk_bytes(chunk_bytes).count_branches(&mut counts).unwrap();
        counts
    };
    let [plain, divided @ ..] = [(None, 1), (Some(16), 1), (Some(208), 3)].map(count);
    for (path, program) in paths.iter().zip(&programs) {
        let mut wanted = Lines::default();
        for (_, _, flow) in &threads {
            wanted.add(flow, program.range(), program.base);
        }
        let profile = plain.profile(Some(path.as_ref()), Format::Bolt).unwrap();
        assert_eq!(Lines::parse(&profile.text), wanted, "{path}, seed {seed}");
    }
    for counts in divided {
        assert!(counts.save(None).unwrap() == plain.save(None).unwrap(), "seed {seed}");
    }
}

#[test]
fn random_etm() {
    for seed in 0..6 {
        let options = etm::Options { sync_period: 256, ..etm::Options::default() };
        counts_are_exact(Unit::Etm(options, Sink::Own), seed);
    }
}

#[test]
fn random_pt() {
    for seed in 0..6 {
        counts_are_exact(Unit::Pt(pt::Options { psb_period: 512, ..pt::Options::default() }), seed);
    }
}

/// With pauses as a filter makes them, a library that is missing, overflows and trace cut short.
#[test]
fn the_ranges_hold_every_decoded_instruction_once() {
    for seed in 0..24 {
        let no_return_compression = pt::Options { return_compression: false, ..Default::default() };
        let unit = [Unit::etm(), Unit::pt(), Unit::Pt(no_return_compression)][seed % 3].clone();
        let (folder, programs) = (TempDir::new().unwrap(), programs(&unit));
        let mut maker = Maker::new(folder.path(), Setup::per_cpu(unit, 2));
        maker.exec(PROCESS, "app");
        maker.map(PROCESS, "/app", &programs[0]);
        maker.map(PROCESS, "/lib.so", &programs[1]);
        let mut runner = Runner::new(&programs, Odds { pause: 20, ..Odds::WILD }, seed as u64);
        for slice in 0..8 {
            maker.switch_in(PROCESS, slice % 2);
            maker.steps(slice % 2, &runner.flow(600));
            let flags = if slice == 5 { Aux::TRUNCATED } else { 0 };
            maker.switch_out_with(slice % 2, flags, |trace| {
                trace.truncate(if slice == 5 { trace.len() / 32 * 16 } else { trace.len() });
            });
        }
        if seed % 2 == 0 {
            fs::remove_file(folder.path().join("lib.so")).unwrap();
        }
        let capture = open(folder.path(), maker.finish());
        let decoder = || capture.decoder().chunk_bytes(Some(64 << (seed % 5)));

        let (mut decoded, mut covered) = (BTreeMap::<u64, u64>::new(), BTreeMap::new());
        let (seen, _) =
            decoder().fold(|seen: &mut Vec<u64>, flow| seen.extend(flow.instructions())).unwrap();
        for address in seen.concat().into_iter().filter(|it| programs[0].range().contains(it)) {
            *decoded.entry(address).or_default() += 1;
        }
        let mut counts = Counts::default();
        decoder().count_branches(&mut counts).unwrap();
        for (line, count) in Lines::parse(&counts.profile(None, Format::Bolt).unwrap().text).0 {
            let Some((start, end)) = line.strip_prefix("F ").and_then(|it| it.split_once(' '))
            else {
                continue;
            };
            let [mut address, end] = [start, end].map(|it| u64::from_str_radix(it, 16).unwrap());
            while address <= end {
                *covered.entry(address).or_default() += count;
                address = programs[0].instruction(address).unwrap().end();
            }
        }
        assert!(decoded.len() > 20 && covered == decoded, "seed {seed}");
    }
}

/// A loop that calls a library and makes a system call, three times over.
fn small_loop() -> TempDir {
    let mut app = Assembler::new(Arch::A64, 0x40_0000);
    app.function("main").plain(1).indirect_call().label("back").system_call();
    app.label("resumed").jump_if("main").system_call();
    let mut library = Assembler::new(Arch::A64, 0x7f00_0000_0000);
    library.function("f").ret();
    let programs = [app.finish(), library.finish()];
    let mut script = Script::new(&programs);
    script.on("main");
    for _ in 0..2 {
        script.to("f").to("back").leave().on("resumed").taken();
    }
    script.to("f").to("back").leave().on("resumed").not_taken().leave();

    let folder = TempDir::new().unwrap();
    let mut maker = Maker::new(folder.path(), Setup::per_thread(Unit::etm()));
    maker.exec(PROCESS, "app");
    maker.map(PROCESS, "/app", &programs[0]);
    maker.map(PROCESS, "/lib.so", &programs[1]);
    maker.run(PROCESS, 0, &script.finish());
    maker.finish();
    folder
}

#[test]
fn each_format_has_its_own_syntax_and_addresses() {
    let folder = small_loop();
    let text = |format| printed(folder.path(), &format!("--symfs . --format {format}"));
    assert_eq!(
        text("bolt"),
        "B 40000c 400000 2 0\nB 400004 X:0 3 0\nB X:0 400008 3 0\n\
         F 400000 400004 3\nF 400008 40000c 2\nF 400008 400010 1\n"
    );
    assert_eq!(
        text("llvm"),
        "3\n400000-400004:3\n400008-40000c:2\n400008-400010:1\n\
         2\n40000c->400000:2\nffffffffffffffff->400008:3\n"
    );
    assert_eq!(Program::FILE_OFFSET, 0x1000);
    assert_eq!(text("autofdo"), "3\n1000-1004:3\n1008-100c:2\n1008-1010:1\n0\n1\n100c->1000:2\n");
    assert_eq!(text("autofdo-0.19"), "3\n0-4:3\n8-c:2\n8-10:1\n0\n1\nc->0:2\n");
}

#[test]
fn the_summary_points_to_a_busier_binary() {
    let folder = small_loop();
    let summary = |name| {
        let outcome = profile(folder.path(), &format!("--symfs . --format bolt --binary {name}"));
        String::from_utf8(outcome.success().get_output().stderr.clone()).unwrap()
    };
    let (library, program) = (summary("lib.so"), summary("app"));
    assert!(library.contains("3 branches, 37.5% of all\n/app ("), "{library}");
    assert!(library.ends_with("took 62.5%; --binary chooses it\n"), "{library}");
    assert!(program.ends_with("5 branches, 62.5% of all\n"), "{program}");
}

#[test]
fn the_summary_says_what_share_of_the_trace_is_lacking() {
    let folder = small_loop();
    let summary = |format| {
        let arguments = format!("--symfs . --format {format} --report report -o out");
        let outcome = profile(folder.path(), &arguments).success();
        String::from_utf8(outcome.get_output().stderr.clone()).unwrap()
    };
    assert!(!summary("llvm").contains("lacks"));
    fs::remove_file(folder.path().join("lib.so")).unwrap();
    for summary in ["llvm", "counts", "folded"].map(summary) {
        let report = fs::read(folder.path().join("report")).unwrap();
        let report: serde_json::Value = serde_json::from_slice(&report).unwrap();
        let [gaps, all] = ["gap_bytes", "trace_bytes"].map(|it| report[it].as_f64().unwrap());
        let line = format!("the profile lacks {:.2}% of the trace\n", 100.0 * gaps / all);
        assert!(gaps > 0.0 && summary.contains(&line), "{summary}");
    }
}

#[test]
fn a_library_is_named_by_a_copy_of_its_file_or_by_the_end_of_its_path() {
    let folder = small_loop();
    fs::create_dir(folder.path().join("elsewhere")).unwrap();
    fs::copy(folder.path().join("lib.so"), folder.path().join("elsewhere/copy")).unwrap();
    for name in ["copy", "lib.so", "/lib.so"] {
        let arguments = format!("../perf.data --symfs .. --format bolt --binary {name}");
        assert_eq!(
            printed(&folder.path().join("elsewhere"), &arguments),
            "B 7f0000000000 X:0 3 0\nB X:0 7f0000000000 3 0\nF 7f0000000000 7f0000000000 3\n"
        );
    }
}
