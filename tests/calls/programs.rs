//! Compiled programs, with the C library's own `longjmp`, contexts, signals and unwinder.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use auxtrace_synth::pt::Packets;
use auxtrace_synth::{Arch, oracle};
use object::{Object, ObjectSymbol};

use crate::maker::{Setup, Unit};
use crate::perfetto::{self, Timeline};
use crate::qemu::{self, Loaded};
use crate::scene::{Scene, errors};

const NESTED: &str = "main loop a b c d e";

#[track_caller]
fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", errors(&output));
}

/// A run of `jumps.c`, if the tools are there.
pub fn jumps(unit: Unit, way: &str, rounds: usize) -> Option<Scene> {
    compiled("jumps.c", unit, way, rounds)
}

pub fn compiled(source: &str, unit: Unit, way: &str, rounds: usize) -> Option<Scene> {
    let (arch, compiler) = match (unit.arch(), way) {
        (Arch::A64, _) => (Arch::A64, "aarch64-linux-gnu-gcc"),
        (arch, "THROW") => (arch, "x86_64-linux-gnu-g++"),
        (arch, _) => (arch, "x86_64-linux-gnu-gcc"),
    };
    if !oracle::available(compiler) || !oracle::available(qemu::program(arch)) {
        return None;
    }
    Some(Scene::record(Setup::per_cpu(unit, 2), |maker, folder| {
        let (source, binary) =
            (format!("{}/tests/calls/{source}", env!("CARGO_MANIFEST_DIR")), folder.join("app"));
        run(Command::new(compiler)
            .args(["-O2", "-g", "-static", "-Wl,--build-id", &source])
            .args([format!("-D{way}"), format!("-DROUNDS={rounds}"), "-o".into()])
            .arg(&binary));
        // QEMU logs each round of a `REP`.
        let mut addresses = qemu::instructions(arch, &binary);
        addresses.dedup();
        qemu::record_run(arch, &[Loaded::new(&binary, 0).unwrap()], &addresses, maker).unwrap();
    }))
}

/// Each stack, with only the program's own functions.
fn own_stacks(folded: &str) -> BTreeSet<String> {
    let own = |line: &str| {
        let names = line.rsplit_once(' ').unwrap().0.split(';');
        let names = names.filter_map(|it| it.strip_prefix("app_").or((it == "main").then_some(it)));
        names.collect::<Vec<_>>().join(" ")
    };
    folded.lines().map(own).collect()
}

/// Asserts that the stacks are `deepest` and their callers, and that the last round is as deep as
/// the second.
#[track_caller]
fn expect(unit: Unit, way: &str, rounds: usize, deepest: &[&str]) {
    let Some(scene) = jumps(unit, way, rounds) else { return };
    let prefixes = deepest.iter().flat_map(|it| it.match_indices(' ').map(|(at, _)| &it[..at]));
    let wanted = prefixes.chain(deepest.iter().copied()).chain([""]).map(String::from).collect();
    assert_eq!(own_stacks(&scene.text("profile --format folded")), wanted);

    let calls = scene.text("show calls -F depth,kind,sym");
    let top = calls.lines().find_map(|line| line.strip_suffix(" call app_loop")).unwrap();
    let end = format!("\n{} return app_mark\n", top.parse::<u32>().unwrap() + 1);
    let each: Vec<_> = calls.split(&end).collect();
    assert_eq!(each.len(), rounds + 1);
    assert_eq!(each[1], each[rounds - 1]);
}

#[test]
fn longjmp() {
    for unit in [Unit::etm(), Unit::pt()] {
        expect(unit, "JUMP", 100, &[NESTED, "main loop mark"]);
    }
}

#[test]
fn coroutines() {
    for unit in [Unit::etm(), Unit::pt()] {
        expect(unit, "SWITCH", 100, &["main loop coroutine a b c d e", "main loop mark"]);
    }
}

#[test]
fn cpp_exceptions() {
    expect(Unit::pt(), "THROW", 4, &[NESTED, "main loop mark"]);
}

#[test]
fn signal_handlers_that_return_or_jump_out() {
    for way in ["SIGNAL", "SIGNAL_JUMP"] {
        expect(Unit::pt(), way, 100, &[&format!("{NESTED} handler mark"), "main loop mark"]);
    }
}

#[test]
fn a_plt_stub_is_folded_into_its_target_only_for_people() {
    if !oracle::available("x86_64-linux-gnu-gcc") {
        return;
    }
    let scene = Scene(tempfile::tempdir().unwrap());
    let source = ".globl f
        .type main, @function; main: call f@plt; call g@plt; .size main, . - main
        .type f, @function; f: nop; nop; ret; .size f, . - f\n";
    std::fs::write(scene.path("app.s"), source).unwrap();
    let build = ["-shared", "-nostdlib", "app.s", "-o", "app"];
    run(Command::new("x86_64-linux-gnu-gcc").current_dir(&scene.0).args(build));
    let elf = std::fs::read(scene.path("app")).unwrap();
    let elf = object::File::parse(&*elf).unwrap();
    let [main, f] = ["main", "f"].map(|name| elf.symbol_by_name(name).unwrap().address());
    // The code of `g` is not traced.
    let trace = Packets::new().sync(main).tip(f).tip(main + 5).pgd(None).take();
    std::fs::write(scene.path("perf.data"), trace).unwrap();

    assert_eq!(scene.tree("--raw pt --image app"), "main(f@plt f g@plt)");
    let tree = scene.text("show calls --raw pt --image app");
    assert!(!tree.contains("f@plt") && tree.contains(" 4 insns |   f\n"), "{tree}");
    assert!(tree.contains(" 1 insns |   g@plt"), "{tree}");
}

/// A copy of a capture of `testdata/demo.c`.
pub fn demo(unit: &str) -> Scene {
    let scene = Scene(tempfile::tempdir().unwrap());
    for name in ["demo", "perf.data"] {
        let from = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata").join(unit).join(name);
        std::fs::copy(from, scene.path(name)).unwrap();
    }
    scene
}

#[test]
fn a_timeline_holds_a_programs_known_calls() {
    if !perfetto::available() {
        return;
    }
    for unit in [Unit::etm(), Unit::pt()] {
        let Some(scene) = jumps(unit, "JUMP", 20) else { return };
        let timeline = Timeline::of(&scene, "");
        let slices = &timeline.thread(1000).slices;
        let top = timeline.thread(1000).slice("app_loop").depth;
        let own =
            slices.iter().filter_map(|it| Some((it.name.strip_prefix("app_")?, it.depth - top)));
        let round = [("a", 1), ("b", 2), ("c", 3), ("d", 4), ("e", 5), ("mark", 1)];
        assert_eq!(own.collect::<Vec<_>>(), [vec![("loop", 0)], round.repeat(20)].concat());
    }
}

#[test]
fn the_manuals_flame_graph_is_the_demos() {
    let svg = demo("etm").text("profile --format svg");
    assert!(
        svg == include_str!("../../docs/flame-graph.svg"),
        "make it again: see docs/profiles.md"
    );
}

#[test]
fn a_stripped_program_is_named_by_its_debug_file() {
    if !oracle::available("llvm-objcopy-19") {
        return;
    }
    let scene = demo("pt");
    let views = |scene: &Scene| {
        let calls = scene.text("show calls --depth 3 -F kind,sym,line");
        (calls, scene.text("profile --format folded"))
    };
    let named = views(&scene);
    assert!(named.0.contains("call count_primes testdata/demo.c:150\n"), "{}", named.0);

    let objcopy = |arguments: &str| {
        run(Command::new("llvm-objcopy-19").current_dir(&scene.0).args(arguments.split(' ')));
    };
    objcopy("--only-keep-debug demo demo.debug");
    objcopy("--strip-all demo");
    let debug = std::fs::read(scene.path("demo.debug")).unwrap();
    std::fs::remove_file(scene.path("demo.debug")).unwrap();
    let stripped = views(&scene);
    assert!(stripped.0.starts_with("call demo+0x4"), "{}", stripped.0);
    assert_eq!(stripped.1.lines().count(), named.1.lines().count());

    let elf = std::fs::read(scene.path("demo")).unwrap();
    let id = object::Object::build_id(&object::File::parse(&*elf).unwrap()).unwrap().unwrap();
    let id = hex::encode(id);
    let folder = scene.path("usr/lib/debug/.build-id").join(&id[..2]);
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join(format!("{}.debug", &id[2..])), debug).unwrap();
    assert!(views(&scene) == named);
}
