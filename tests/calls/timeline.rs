//! `trace timeline`.

use auxtrace_synth::pt::Packets;
use auxtrace_synth::{Arch, Assembler, Script};

use crate::maker::{Samples, Setup, Thread, Unit};
use crate::perfetto::{self, Timeline};
use crate::scene::{RAW, Scene, THREAD, errors, longjmp, plain, rest, seconds, setups, units};

pub const ASLEEP: &str = "[kernel]([off CPU])";

#[test]
fn without_time_the_axis_is_instructions() {
    if !perfetto::available() {
        return;
    }
    for unit in units() {
        let scene = Scene::of(Setup::per_thread(unit), plain, |script| rest(script.on("main")));
        let timeline = Timeline::of(&scene, "");
        timeline.named("Axis: each thread's instructions");
        let track = timeline.thread(100);
        assert_eq!(track.descriptor["thread"]["threadName"], "app");
        assert!(track.slices.iter().all(|slice| slice.binary == "app"));
        let slices: Vec<_> = track.slices.iter().map(|it| (&*it.name, it.start, it.end)).collect();
        assert_eq!(slices, [("main", 0, 15), ("f", 1, 10), ("g", 4, 9), ("h", 11, 13)]);
        assert_eq!(Timeline::of(&scene, "--min-duration 9i").thread(100).tree(), "main(f)");
    }
}

#[test]
fn a_minimum_that_does_not_fit_the_trace_is_explained() {
    let scene = Scene::of(Setup::per_thread(Unit::etm()), plain, |script| rest(script.on("main")));
    let output = scene.run("timeline -o out --min-duration 1us");
    assert_eq!(output.status.code(), Some(1));
    assert!(errors(&output).contains("as in 1000i") && !scene.path("out").exists());
    assert!(
        errors(&scene.run("timeline -o out --min-duration 16i")).contains("no call is that long")
    );
    assert_eq!(scene.run("timeline -o out --min-duration 16").status.code(), Some(2));
}

#[test]
fn each_threads_slices_are_the_calls_that_show_prints() {
    if !perfetto::available() {
        return;
    }
    for setup in setups() {
        let (is_timed, scene) = (setup.per_cpu, crate::stacks::busy(setup));
        let (timeline, shown) =
            (Timeline::of(&scene, ""), scene.text("show calls -F tid,kind,depth,sym,time"));
        for tid in 1000..1004 {
            let start = format!("{tid} call ");
            let calls: Vec<_> = shown.lines().filter_map(|it| it.strip_prefix(&start)).collect();
            let slices = timeline.thread(tid).slices.iter();
            let slices = slices
                .map(|it| format!("{} {} {}", it.depth, it.name, it.start * u64::from(is_timed)));
            assert!(calls.len() > 10);
            assert_eq!(slices.collect::<Vec<_>>(), calls);
        }
    }
}

/// A quick call, one that sleeps in the kernel, and a quick one. Gives the time of each time slice.
pub fn slow_call(unit: Unit) -> (Scene, [u64; 3]) {
    let code = |code: &mut Assembler| {
        code.function("main").call("serve").label("end").system_call();
        code.function("serve").call("quick").label("log").system_call();
        code.label("logged").call("slow").label("after_slow").call("quick").label("last").ret();
        code.function("quick").plain(20).ret();
        code.function("slow").plain(20).system_call().label("woken").plain(20).ret();
    };
    let mut times = [0; 3];
    let scene = Scene::new(Setup::per_cpu(unit, 2), code, |maker, programs| {
        let script = || Script::new(programs);
        let flows = [
            script().on("main").to("log").leave().finish(),
            script().on("logged").leave().finish(),
            script().on("woken").to("after_slow").to("last").to("end").leave().finish(),
        ];
        for (index, flow) in flows.iter().enumerate() {
            // Each record takes a microsecond.
            (0..index * 100).for_each(|_| maker.fork(THREAD, Thread { pid: 7, tid: 7 }));
            maker.switch_in(THREAD, 0);
            times[index] = maker.nanoseconds();
            maker.steps(0, flow);
            maker.switch_out(0);
        }
    });
    (scene, times)
}

#[test]
fn a_logged_time_finds_the_slow_call() {
    if !perfetto::available() {
        return;
    }
    for unit in units() {
        let (scene, [_, logged, woken]) = slow_call(unit);
        let timeline = Timeline::of(&scene, "");
        timeline.named("Axis: time on the perf clock");
        let slow = timeline.thread(100).slice("slow");
        assert!((logged..logged + 25).contains(&slow.start), "{slow:?} {logged}");
        assert!((woken..woken + 25).contains(&slow.end), "{slow:?} {woken}");

        let shown = scene.text("show calls");
        assert!(shown.lines().next().unwrap().contains("time on the perf clock"));
        let line = shown.lines().find(|line| line.ends_with(" slow")).unwrap();
        assert!(line.contains(&seconds(slow.start)), "{line}");
    }
}

#[test]
fn a_part_of_the_timeline_keeps_its_callers() {
    if !perfetto::available() {
        return;
    }
    for unit in units() {
        let (scene, [_, logged, woken]) = slow_call(unit);
        let tree = |options: &str| Timeline::of(&scene, options).thread(100).tree();
        assert_eq!(tree("--min-duration 1us"), format!("main(serve({ASLEEP} slow({ASLEEP})))"));
        assert_eq!(tree("--min-duration 30i"), "main(serve(slow))");
        assert_eq!(
            tree(&format!("--time {},", seconds(woken - 5000))),
            format!("main(serve(slow({ASLEEP}) quick))")
        );

        // Neither caller is called or returned to within this range.
        let range = logged - 50..=logged + 50;
        let time = format!("--time {},{}", seconds(*range.start()), seconds(*range.end()));
        let timeline = Timeline::of(&scene, &time);
        let track = timeline.thread(100);
        assert_eq!(track.tree(), "main(serve([kernel] slow))");
        assert!(track.slices.iter().all(|it| range.contains(&it.start) && range.contains(&it.end)));
    }
}

#[test]
fn calls_between_timestamps_share_the_time_by_their_instructions() {
    for unit in units() {
        let code = |code: &mut Assembler| {
            code.function("main").call("work").label("back").jump_if("main").system_call();
            code.function("work").plain(99).ret();
        };
        let scene = Scene::of(Setup::per_cpu(unit, 1), code, |script| {
            script.on("main");
            (0..100).for_each(|_| _ = script.to("back").taken());
            script.to("back").not_taken().leave();
        });
        // An instruction takes half a nanosecond, and one in 1024 has a timestamp.
        let lines = scene.text("show calls -F kind,sym,duration");
        let durations = lines.lines().filter_map(|line| line.strip_prefix("return work "));
        let durations: Vec<u64> = durations.map(|it| it.parse().unwrap()).collect();
        assert!(durations[20..80].iter().all(|it| (44..=56).contains(it)), "{durations:?}");
    }
}

#[test]
fn time_is_right_for_a_thread_that_leaves_a_cpu_and_comes_back() {
    for unit in ["etm", "pt"] {
        let mut trace = assert_cmd::cargo::cargo_bin_cmd!("trace");
        trace.current_dir(format!("{}/testdata/{unit}", env!("CARGO_MANIFEST_DIR")));
        trace.args("show calls --symfs . --depth 3 -F duration,insns".split(' '));
        let lines = String::from_utf8(trace.output().unwrap().stdout).unwrap();
        assert_eq!(lines.lines().count(), 20);
        // An instruction takes half a nanosecond, and a move to the other CPU 4 microseconds.
        for line in lines.lines() {
            let (time, count) = line.split_once(' ').unwrap();
            let [time, count] = [time, count].map(|it| it.parse::<u64>().unwrap());
            assert!(time.abs_diff(count / 2) <= 500 + count / 20, "{unit}: {line}");
        }
    }
}

#[test]
fn longjmp_does_not_deepen_the_timeline() {
    if !perfetto::available() {
        return;
    }
    let timeline = Timeline::of(&longjmp(Setup::per_cpu(Unit::etm(), 1), 1000), "");
    let slices = &timeline.thread(100).slices;
    assert_eq!((slices.len(), slices.iter().map(|it| it.depth).max()), (6002, Some(6)));
}

#[test]
fn an_overflow_three_calls_deep_is_marked() {
    if !perfetto::available() {
        return;
    }
    let code = |code: &mut Assembler| {
        code.function("start").call("main");
        plain(code);
    };
    let scene = Scene::of(Setup::per_cpu(Unit::pt(), 1), code, |script| {
        script.on("start").taken().overflow().on("h").to("after_h").not_taken().leave();
    });
    assert_eq!(scene.run("timeline -o out --strict").status.code(), Some(3));
    let timeline = Timeline::read(&scene.path("out"));
    let track = timeline.thread(100);
    assert_eq!(track.tree(), "start(main(f(g))) main(h)");
    let marks = track.marks.iter().filter(|it| !it.name.starts_with("switch-"));
    let marks: Vec<_> = marks.map(|it| (&*it.name, it.time)).collect();
    assert_eq!(marks, [("gap: overflow", track.slice("g").end)]);
    assert!(scene.text("show calls").contains("-- gap: overflow"));
}

#[test]
fn samples_and_tracepoints_are_marks_if_they_are_on_the_traces_clock() {
    if !perfetto::available() {
        return;
    }
    for (unit, own_clock) in [(Unit::etm(), false), (Unit::pt(), false), (Unit::pt(), true)] {
        let samples = Some(Samples { own_clock, ..Samples::default() });
        let mut times = [0; 2];
        let scene =
            Scene::new(Setup { samples, ..Setup::per_cpu(unit, 2) }, plain, |maker, programs| {
                let (mut first, mut second) = (Script::new(programs), Script::new(programs));
                first.on("main").run_to("in_g").interrupt();
                rest(second.on("in_g"));
                maker.switch_in(THREAD, 1);
                maker.steps(1, &first.finish());
                times = [maker.sample(1, programs[0].address("g")), maker.knock(1, -3)];
                maker.steps(1, &second.finish());
                maker.switch_out(1);
            });
        let said = errors(&scene.run("timeline -o out"));
        assert_eq!(said.contains("samples are left out"), own_clock, "{said}");
        let timeline = Timeline::read(&scene.path("out"));
        if own_clock {
            assert!(
                timeline.0.values().flat_map(|it| &it.marks).all(|it| it.name.starts_with("Axis"))
            );
            continue;
        }
        let (marks, g) = (&timeline.thread(100).marks, timeline.thread(100).slice("g"));
        let names: Vec<_> = marks.iter().map(|mark| &mark.name).collect();
        assert_eq!(names, ["switch-in", "cache-misses", "house:knock", "switch-out"]);
        assert_eq!([marks[1].time, marks[2].time], times);
        assert!(g.start < times[0] && times[1] < g.end, "{g:?} {times:?}");
        assert_eq!(marks[1].fields, ["period=1000", "sampled_cpu=1", "sampled_in=g+0x0"]);
        assert_eq!(marks[2].fields[0], "door=-3");
    }
}

#[test]
fn a_raw_dump_has_ticks_and_the_programs_own_marks() {
    if !perfetto::available() {
        return;
    }
    let scene = crate::samples::eventful();
    let timeline = Timeline::of(&scene, RAW);
    timeline.named("Axis: ticks of the trace's own clock");
    let track = timeline.named("Unknown thread");
    assert_eq!((track.tree().as_str(), track.slices[0].start), ("main(f)", 5000));
    assert_eq!(track.marks[0].name, "value 0xbeef");
}

#[test]
fn too_many_calls_earn_a_warning_with_a_remedy_that_works() {
    let mut code = Assembler::new(Arch::X86_64, 0x40_0000);
    code.function("main");
    (0..1000).for_each(|_| _ = code.call("f"));
    code.jump_if("main").system_call().function("f").ret();
    let (program, mut packets) = (code.finish(), Packets::new());
    packets.sync(program.base);
    for round in 0..1000 {
        (0..200).for_each(|_| _ = packets.tnt("TTTTT"));
        packets.tnt(if round < 999 { "T" } else { "N" });
    }
    let scene = Scene::raw(&program, packets.pgd(None));
    let run = |options| errors(&scene.run(&format!("timeline {} -o /dev/null {options}", RAW)));
    let said = run("");
    assert!(said.contains("has 1,000,001 calls") && said.contains("--time"), "{said}");
    assert!(said.contains("--min-duration 10i leaves 1,"), "{said}");
    let said = run("--min-duration 10i");
    assert!(said.contains("has 1 call ") && !said.contains("warning"), "{said}");
}
