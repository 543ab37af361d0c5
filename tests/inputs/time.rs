//! A time selects what was running then, although timestamps come only now and again.

use auxtrace::Opener;
use auxtrace_synth::{Assembler, Odds, Program, Runner, Script, Step, pt};
use tempfile::TempDir;

use crate::maker::{Maker, Setup, Thread, Unit};
use crate::support::Scratch;

/// The maker's timestamps are at most this many nanoseconds apart.
const PERIOD: u64 = 512;

#[test]
fn any_start_keeps_what_ran_from_about_then_on() {
    let pt = pt::Options { timing: pt::Timing::Tsc, ..pt::Options::default() };
    let (folder, thread) = (TempDir::new().unwrap(), Thread { pid: 100, tid: 100 });
    let unit = Unit::Pt(pt);
    let programs = [Program::random(unit.arch(), 0x40_0000, 12, 1)];
    let mut runner = Runner::new(&programs, Odds::CALM, 1);
    let mut maker = Maker::new(folder.path(), Setup::per_cpu(unit, 2));
    maker.exec(thread, "app");
    maker.map(thread, "/app", &programs[0]);
    let mut ran = Vec::new();
    for cpu in [0, 0, 1, 0] {
        maker.switch_in(thread, cpu);
        for step in runner.flow(3000) {
            maker.steps(cpu, &[step]);
            if let Step::Run { instruction, .. } = step {
                ran.push((maker.nanoseconds(), instruction.address));
            }
        }
        maker.switch_out(cpu);
        // Each record takes a microsecond.
        (0..8).for_each(|_| maker.map(thread, "/app", &programs[0]));
    }
    let end = maker.nanoseconds();
    let capture = Opener::new().symfs(folder.path()).open(maker.finish()).unwrap();

    for start in (ran[0].0..end).step_by(331) {
        let [found, chunked] = [None, Some(64)].map(|chunk_bytes| {
            let (decoder, mut found) = (capture.decoder().chunk_bytes(chunk_bytes), Vec::new());
            decoder.time(start..=end).for_each(|flow| found.extend(flow.instructions())).unwrap();
            found
        });
        assert!(found == chunked, "{start}: {} and {}", found.len(), chunked.len());
        let since = |time| ran.iter().filter(|it| it.0 > time).count();
        // Times between timestamps are estimates, and what ran just before a pause has a margin.
        let allowed = since(start + PERIOD / 4)..=since(start - 8 * PERIOD);
        assert!(allowed.contains(&found.len()), "{start}: {} in {allowed:?}", found.len());
        assert!(ran[ran.len() - found.len()..].iter().map(|it| it.1).eq(found), "{start}");
    }
}

#[test]
fn the_times_of_a_call_select_it_among_the_calls() {
    let (scratch, thread, unit) = (Scratch::new(), Thread { pid: 100, tid: 100 }, Unit::pt());
    let mut code = Assembler::new(unit.arch(), 0x40_0000);
    code.function("main").call("first").label("a").call("second").label("b").system_call();
    code.function("first").plain(100).ret().function("second").plain(100).ret();
    let programs = [code.finish()];
    let mut maker = Maker::new(&scratch.path(""), Setup::per_cpu(unit, 1));
    maker.exec(thread, "app");
    maker.map(thread, "/app", &programs[0]);
    maker.run(thread, 0, &Script::new(&programs).on("main").to("a").to("b").leave().finish());
    maker.finish();

    let second = |options: &str| -> Vec<u64> {
        let ran = scratch.trace(&format!("show calls --symfs . -F sym,time {options}"));
        let times = ran.out.lines().filter_map(|line| line.strip_prefix("second "));
        times.map(|time| time.parse().unwrap()).collect()
    };
    let times = second("");
    let [start, end] =
        [times[0], times[1]].map(|it| format!("{}.{:09}", it / 1_000_000_000, it % 1_000_000_000));
    assert_eq!(second(&format!("--time {start},")), times);
    assert_eq!(second(&format!("--time {start},{end}")).len(), 2);
}

#[test]
fn the_clock_of_a_cpu_that_a_thread_has_left_does_not_start_its_flow() {
    let folder = format!("{}/testdata/pt", env!("CARGO_MANIFEST_DIR"));
    let capture = Opener::new().symfs(&folder).open(format!("{folder}/perf.data")).unwrap();
    // The thread has been on CPU 0 for 75 microseconds, and CPU 1's next timestamp is later still.
    let report = capture.decoder().time(549_761_100_850..=549_761_100_950).report().unwrap();
    // About two run in a nanosecond.
    assert!((150..300).contains(&report.instructions), "{}", report.instructions);
}

#[test]
fn windows_that_meet_share_only_the_instructions_of_that_moment() {
    for unit in ["etm", "pt"] {
        let folder = format!("{}/testdata/{unit}", env!("CARGO_MANIFEST_DIR"));
        let capture = Opener::new().symfs(&folder).open(format!("{folder}/perf.data")).unwrap();
        let listed = |time| {
            let (mut instructions, mut branches) = (Vec::new(), Vec::new());
            let decoder = capture.decoder().time(time);
            let report = decoder.for_each(|flow| {
                instructions.extend(flow.instructions());
                branches.extend(flow.branches());
            });
            assert_eq!(report.unwrap().branches, branches.len() as u64);
            (instructions, branches)
        };
        let (start, end) = (549_760_830_001, 549_760_850_001);
        let whole = listed(start..=end);
        for middle in (start + 1000..end).step_by(1701) {
            let (before, after) = (listed(start..=middle), listed(middle..=end));
            assert!(whole.0.starts_with(&before.0) && whole.0.ends_with(&after.0), "{middle}");
            assert!(whole.1.starts_with(&before.1) && whole.1.ends_with(&after.1), "{middle}");
            // About two run in a nanosecond.
            let shared = before.0.len() + after.0.len() - whole.0.len();
            assert!(shared <= 4, "{unit} at {middle}: {shared}");
        }
    }
}
