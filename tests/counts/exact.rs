//! Every branch and range is counted, however the work is divided.

use std::fs;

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
        let odds = if seed.is_multiple_of(2) { Odds::BUSY } else { Odds::WILD };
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
         F 400000 400004 2\nF 400008 40000c 2\n"
    );
    assert_eq!(
        text("llvm"),
        "2\n400000-400004:2\n400008-40000c:2\n2\n40000c->400000:2\nffffffffffffffff->400008:3\n"
    );
    assert_eq!(Program::FILE_OFFSET, 0x1000);
    assert_eq!(text("autofdo"), "2\n1000-1004:2\n1008-100c:2\n0\n1\n100c->1000:2\n");
    assert_eq!(text("autofdo-0.19"), "2\n0-4:2\n8-c:2\n0\n1\nc->0:2\n");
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
