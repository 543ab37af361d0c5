//! `--itrace` `g`, `c`, `r`, `s`, `e`, `w`, `x` and `p`, as perf reads them.

use std::process::Command;

use auxtrace_synth::pt::Packets;
use auxtrace_synth::{Arch, Assembler, Op, oracle};

use crate::maker::{Setup, Unit};
use crate::scene::{RAW, Scene, errors, plain, rest, setups};

/// What `perf script` prints of the samples, with single spaces.
fn perf_script(scene: &Scene, decode: &str, script: &str) -> String {
    scene.text(&format!("decode -o out {decode}"));
    let mut perf = Command::new("perf");
    perf.current_dir(&scene.0).args("script -f -i out --symfs .".split(' '));
    let output = perf.args(script.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", errors(&output));
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
    String::from_utf8(output.stdout).unwrap().lines().map(words).collect()
}

/// Each sample's functions, innermost first.
fn functions(scene: &Scene, itrace: &str) -> Vec<String> {
    let text = perf_script(scene, &format!("--itrace={itrace}"), "-F ip,sym");
    let samples = text.trim().split(if itrace.contains('g') { "\n\n" } else { "\n" });
    let names = |sample: &str| {
        let names = sample.lines().filter_map(|line| Some(line.split_once(' ')?.1));
        names.collect::<Vec<_>>().join(" ")
    };
    samples.map(names).collect()
}

#[test]
fn each_sample_has_its_call_chain() {
    if !oracle::available("perf") {
        return;
    }
    let runs = [("main", 1), ("f main", 3), ("g f main", 5), ("f main", 1), ("main", 1)];
    let runs = runs.into_iter().chain([("h main", 2), ("main", 2)]);
    let wanted: Vec<_> = runs.flat_map(|(chain, count)| vec![chain; count]).collect();
    for setup in setups() {
        let scene = Scene::of(setup, plain, |script| rest(script.on("main")));
        assert_eq!(functions(&scene, "i1ig"), wanted);
        assert_eq!(functions(&scene, "i7ig2"), ["g f", "main"]);
        assert_eq!(functions(&scene, "i1igs11"), wanted[11..]);
    }
}

#[test]
fn calls_and_returns_can_be_sampled_alone() {
    if !oracle::available("perf") {
        return;
    }
    for setup in setups() {
        let scene = Scene::of(setup, plain, |script| rest(script.on("main").taken()));
        assert_eq!(functions(&scene, "c"), ["main", "f", "main"]);
        assert_eq!(functions(&scene, "rg"), ["g f main", "f main", "h main"]);
        assert_eq!(functions(&scene, "crs1"), ["f", "g", "f", "main", "h"]);
    }
}

#[test]
fn chains_are_the_same_for_any_period_and_number_of_workers() {
    if !oracle::available("perf") {
        return;
    }
    let scene = crate::scene::longjmp(Setup::per_thread(Unit::pt()), 300);
    let each = functions(&scene, "i1ig1024 -j 1");
    let some: Vec<_> = each.iter().skip(36).step_by(37).cloned().collect();
    assert!(some.contains(&"longjmp e d c b a main".into()));
    assert_eq!(functions(&scene, "i37ig1024 -j 4"), some);
}

#[test]
fn a_gap_is_an_error_record() {
    if !oracle::available("perf") {
        return;
    }
    let scene = Scene::of(Setup::per_cpu(Unit::pt(), 1), plain, |script| {
        script.on("main").taken().overflow().on("h").to("after_h").not_taken().leave();
    });
    let text = perf_script(&scene, "--itrace=e", "--itrace=e");
    assert!(
        text.contains("cpu 0 pid 100 tid 100") && text.ends_with("code 7: overflow\n"),
        "{text}"
    );
    assert_eq!(perf_script(&scene, "--itrace=e-o", "--itrace=e"), "");
}

/// `main` calls `f`, which writes a value, commits a transaction and sleeps.
pub fn eventful() -> Scene {
    let mut code = Assembler::new(Arch::X86_64, 0x40_0000);
    let (ptwrite, mwait) = ([0xf3, 0x48, 0x0f, 0xae, 0xe0], [0x0f, 0x01, 0xc9]);
    let (xbegin, xend) = ([0xc7, 0xf8, 0, 0, 0, 0], [0x0f, 0x01, 0xd5]);
    code.function("main").call("f").label("back").system_call();
    code.function("f").raw(Op::Plain, &ptwrite).label("begin").raw(Op::Plain, &xbegin);
    code.label("end").raw(Op::Plain, &xend).raw(Op::Plain, &mwait).label("woken").ret();
    let (program, mut packets) = (code.finish(), Packets::new());
    let at = |label| program.address(label);
    packets.psb().tsc(5000).cbr(30).mode_exec(64).fup(at("main")).psb_end().ptw(0xbeef, false);
    packets.mode_tsx(true).fup(at("begin")).mode_tsx(false).fup(at("end")).sleep(at("woken"));
    Scene::raw(&program, packets.tsc(9000).tip(at("back")).pgd(None))
}

#[test]
fn values_transactions_and_power_events_are_perfs_samples() {
    if !oracle::available("perf") {
        return;
    }
    let scene = eventful();
    let print = |itrace, fields| perf_script(&scene, &format!("{RAW} --itrace={itrace}"), fields);
    assert_eq!(print("w", "-F event,synth"), "ptwrite: IP: 0 payload: 0xbeef\n");
    assert_eq!(print("x", "-F event,ip"), "transactions: 40000c\ntransactions: 400012\n");
    // perf prints C2 as it is encoded, as 1.
    let power = "cbr: cbr: 30 freq: 0 MHz
mwait: hints: 0x10 extensions: 0x1
pwre: hw: 0 cstate: 1 sub-cstate: 0
exstop: IP: 0
pwrx: deepest cstate: 1 last cstate: 1 wake reason: 0x1
";
    assert_eq!(print("p", "-F event,synth"), power);
}

#[test]
fn an_itms_events_are_marks_on_a_track_of_their_own() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out");
    let line = "timeline testdata/board/trace.bin --raw etm4 --frames --reg TRCCONFIGR=0x810 \
        --reg ITMTCR=0x10000 --image testdata/board/firmware.elf -o";
    let mut trace = assert_cmd::Command::new(env!("CARGO_BIN_EXE_trace"));
    let ran = trace.args(line.split_whitespace()).arg(&out).assert().success();
    let said = crate::scene::errors(ran.get_output());
    assert!(said.contains("11 calls and 6 events from beside the trace"), "{said}");
    if !crate::perfetto::available() {
        return;
    }
    let timeline = crate::perfetto::Timeline::read(&out);
    let marks = &timeline.named("Instrumentation, trace id 0x1").marks;
    assert_eq!((marks.len(), marks[0].name.as_str(), marks[0].time), (6, "itm", 1044));
    assert!(marks[5].fields.iter().any(|field| field.contains("HardFault")));
}
