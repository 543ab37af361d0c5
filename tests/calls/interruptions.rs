//! Time that is not a function's own: in the kernel, in interrupts, off the CPU and in other tasks.

use auxtrace_synth::pt::Packets;
use auxtrace_synth::{Arch, Assembler, Script, etm, pt};

use crate::maker::{Setup, Unit};
use crate::perfetto::{self, Timeline};
use crate::scene::{RAW, Scene, THREAD, errors, plain, rest, units};
use crate::timeline::{ASLEEP, slow_call};

#[test]
fn a_sleep_in_the_kernel_has_slices_of_its_own() {
    if !perfetto::available() {
        return;
    }
    for unit in units() {
        let (scene, [_, logged, woken]) = slow_call(unit);
        let timeline = Timeline::of(&scene, "--function slow");
        let track = timeline.thread(100);
        assert_eq!(track.tree(), format!("slow({ASLEEP})"));
        let [slow, kernel, off] = ["slow", "[kernel]", "[off CPU]"].map(|it| track.slice(it));
        // The function keeps only the time of its 42 instructions.
        assert!((slow.end - slow.start) - (kernel.end - kernel.start) < 50, "{slow:?} {kernel:?}");
        let switch = |name| track.marks.iter().find(|it| it.name == name && it.time > logged);
        let switches = ["switch-out", "switch-in"].map(|name| switch(name).unwrap().time);
        assert_eq!([off.start, off.end], switches);
        assert!(kernel.end.abs_diff(woken) < 5, "{kernel:?} {woken}");
        assert!(!scene.text("show calls -F sym").contains('['));
    }
}

#[test]
fn a_preempted_function_is_not_blamed() {
    if !perfetto::available() {
        return;
    }
    for unit in units() {
        let scene = Scene::new(Setup::per_cpu(unit, 2), plain, |maker, programs| {
            let (mut first, mut second) = (Script::new(programs), Script::new(programs));
            first.on("main").run_to("in_g").interrupt();
            rest(second.on("in_g"));
            maker.run(THREAD, 0, &first.finish());
            maker.run(THREAD, 1, &second.finish());
        });
        let timeline = Timeline::of(&scene, "");
        let track = timeline.thread(100);
        let (g, away) = (track.slice("g"), &track.interruptions[0]);
        assert_eq!(track.tree(), format!("main(f(g({}([off CPU]))) h)", away.name));
        assert!(["[interrupt]", "[IRQ]"].contains(&&*away.name), "{away:?}");
        assert!(away.end - away.start > 1000 && (g.end - g.start) - (away.end - away.start) < 10);
    }
}

#[test]
fn a_traced_kernel_has_its_own_functions_around_the_time_off_the_cpu() {
    if !perfetto::available() {
        return;
    }
    // An ETM does not say that it stops, so there the break would be a gap.
    let [_, unit] = units();
    let mut kernel = Assembler::new(unit.arch(), 0xffff_ffff_8100_0000);
    kernel.function("start").exception_return();
    kernel.function("timer").call("schedule").label("scheduled").exception_return();
    kernel.function("schedule").plain(1).jump_if("schedule").label("switch").plain(1).ret();
    let scene = Scene::new(Setup::per_cpu(unit, 2), plain, |maker, programs| {
        let programs = [programs[0].clone(), kernel.finish()];
        maker.map(THREAD, "/kernel", &programs[1]);
        let (mut first, mut second) = (Script::new(&programs), Script::new(&programs));
        first.on("main").run_to("in_g").interrupt_to("timer").not_taken().off();
        rest(second.on("switch").to("scheduled").to("in_g"));
        maker.run(THREAD, 0, &first.finish());
        maker.run(THREAD, 1, &second.finish());
    });
    let tree = Timeline::of(&scene, "").thread(100).tree();
    assert_eq!(tree, "main(f(g(timer(schedule([off CPU])))) h)");
}

/// Two tasks take turns. One switch is itself interrupted, by a handler that ends in a tail call.
pub fn board() -> Scene {
    let mut code = Assembler::new(Arch::X86_64, 0x40_0000);
    crate::tasks::system(&mut code);
    code.function("pend").plain(1).label("pending").exception_return();
    code.function("uart").plain(1).jump("drain").function("drain").exception_return();
    let programs = [code.finish()];
    let mut script = Script::new(&programs);
    script.on("ping").run_to("ping_busy").interrupt_to("switch").to("pong").run_to("pong_busy");
    script.interrupt_to("pend").run_to("pending").interrupt_to("uart").to("pending");
    script.to("ping_busy").to("ping_done").interrupt_to("switch").to("pong_busy").to("pong_done");
    let trace = pt::encode(&script.interrupt().finish(), pt::Options::default(), 0);
    Scene::raw(&programs[0], Packets::new().raw(&trace))
}

#[test]
fn each_task_and_each_interrupt_level_has_a_track() {
    if !perfetto::available() {
        return;
    }
    let timeline = Timeline::of(&board(), "--raw pt --image app");
    for (track, tree) in [
        ("Unknown thread", "ping(ping_step([interrupt])) ping(ping_step(wait [interrupt]))"),
        ("Task 1: pong", "pong(pong_step([interrupt])) pong(pong_step(wait))"),
        ("Interrupt level 1", "switch pend([interrupt]) switch"),
        ("Interrupt level 2", "uart drain"),
    ] {
        assert_eq!(timeline.named(track).tree(), tree);
    }
    assert_eq!(timeline.named("Interrupt level 1").slice("[interrupt]").instructions, 3);
}

#[test]
fn cycles_are_an_axis_on_request() {
    let mut code = Assembler::new(Arch::X86_64, 0x40_0000);
    plain(&mut code);
    let (program, mut packets) = (code.finish(), Packets::new());
    let at = |label| program.address(label);
    packets.sync(at("main")).cyc(8).tnt("N").cyc(100).tip(at("after_g")).cyc(20).tip(at("after_f"));
    let scene = Scene::raw(&program, packets.cyc(6).tip(at("after_h")).tnt("N").pgd(None));
    let run = |options: &str| scene.text(&format!("show calls --raw pt --image app {options}"));
    let rows = run("--cycles -F kind,sym,time");
    let returns: Vec<_> = rows.lines().filter_map(|it| it.strip_prefix("return ")).collect();
    assert_eq!(returns[..3], ["g 109", "f 129", "h 135"]);
    assert!(run("--cycles").starts_with("# tid, CPU, each thread's cycles,"));
    assert_eq!(run("--cycles --min-duration 100cycles -F sym"), "main\nf\ng\ng\nf\nmain\n");
    assert!(run("-F time").lines().all(|time| time == "0"));

    let output = crate::samples::eventful().run(&format!("show calls --cycles {RAW}"));
    assert_eq!(output.status.code(), Some(1));
    assert!(errors(&output).contains("no cycle counts"));
}

#[test]
fn a_threads_cycles_are_the_same_for_any_number_of_workers() {
    let Unit::Etm(options, sink) = Unit::etm() else { unreachable!() };
    let options = etm::Options { cycle_counts: etm::CycleCounts::Plain, ..options };
    let scene = crate::scene::longjmp(Setup::per_thread(Unit::Etm(options, sink)), 2000);
    let times = |jobs| scene.text(&format!("show calls --cycles -F time -j {jobs}"));
    let numbers: Vec<u64> = times(1).lines().map(|it| it.parse().unwrap()).collect();
    assert!(numbers.is_sorted() && numbers.last() > Some(&1000));
    assert_eq!(times(1), times(3));
}

#[test]
fn a_cortex_ms_exceptions_are_named_on_either_axis() {
    if !perfetto::available() {
        return;
    }
    let scene = Scene(tempfile::tempdir().unwrap());
    std::fs::write(scene.path("perf.data"), include_bytes!("../../testdata/board/trace.bin"))
        .unwrap();
    std::fs::write(scene.path("app"), include_bytes!("../../testdata/board/firmware.elf")).unwrap();
    let raw = "--raw etm4 --frames --reg TRCCONFIGR=0x810 --reg ITMTCR=0x10000 --image app";
    let [ticks, cycles] =
        ["", "--cycles"].map(|axis| Timeline::of(&scene, &format!("{raw} {axis}")));
    for timeline in [&ticks, &cycles] {
        let handlers = "uart_handler(parse_command) uart_handler(parse_command([HardFault]))";
        assert_eq!(timeline.named("Interrupt level 1").tree(), handlers);
        assert_eq!(timeline.named("Interrupt level 2").tree(), "hard_fault_handler");
        let main = timeline.named("Trace id 0x2");
        let rounds = "read_sensor report read_sensor([IRQ3]) report read_sensor([IRQ3])";
        assert_eq!(main.tree(), format!("main({rounds})"));
        let [read, irq] = ["read_sensor", "[IRQ3]"].map(|name| main.slice(name));
        assert_eq!([read.end - read.start, irq.end - irq.start], [40, 24]);
    }
    cycles.named("Axis: each thread's cycles");
    let marks = &ticks.named("Instrumentation, trace id 0x1").marks;
    assert_eq!(marks.iter().filter(|mark| mark.name == "itm").count(), 2);
}
