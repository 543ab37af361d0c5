//! The rules that rebuild a stack, one by one.

use std::collections::HashMap;
use std::io::Read;
use std::process::{Command, Stdio};

use auxtrace_synth::{Assembler, Odds, Program, Runner, Script};

use crate::maker::{Setup, Thread, Unit, Workload};
use crate::scene::{Scene, THREAD, errors, longjmp, nested, plain, rest, setups, units};

#[track_caller]
fn expect(code: impl Fn(&mut Assembler), flow: impl Fn(&mut Script), tree: &str) {
    for setup in setups() {
        assert_eq!(Scene::of(setup.clone(), &code, &flow).tree(""), tree, "{setup:?}");
    }
}

#[test]
fn each_return_has_its_depth_and_its_instructions() {
    for setup in setups() {
        let scene = Scene::of(setup, plain, |script| rest(script.on("main")));
        let lines = scene.text("show calls -F kind,depth,sym,insns,dso");
        let returns: Vec<_> = lines.lines().filter_map(|it| it.strip_prefix("return ")).collect();
        assert_eq!(returns, ["2 g 5 app", "1 f 9 app", "1 h 2 app", "0 main 15 app"]);
        assert_eq!(scene.tree("--depth 2"), "main(f h)");
    }
}

#[test]
fn people_get_an_indented_tree() {
    let scene = Scene::of(Setup::per_thread(Unit::etm()), plain, |script| rest(script.on("main")));
    let text = scene.text("show calls");
    let tree: Vec<_> = text.lines().map(|line| line.split_once("| ").unwrap().1).collect();
    assert_eq!(tree, ["main {", "  f {", "    g", "  } f", "  h", "} main (no return)"]);
}

#[test]
fn a_tail_call_takes_its_callers_place() {
    let code = |code: &mut Assembler| {
        code.function("main").call("stub").label("back").system_call();
        code.function("stub").plain(1).indirect_jump();
        code.function("f").plain(1).jump("g").function("g").call("h").label("after").ret();
        code.function("h").ret();
    };
    let flow = |script: &mut Script| _ = script.on("main").to("f").to("after").to("back").leave();
    expect(code, flow, "main(stub f g(h))");
}

#[test]
fn a_switch_and_a_cold_part_stay_in_their_function() {
    let code = |code: &mut Assembler| {
        code.function("main").indirect_jump().label("case").jump("main.cold");
        code.label("back").system_call().function("main.cold").call("f").label("cold").jump("back");
        code.function("f").ret();
    };
    expect(code, |script| _ = script.on("main").to("case").to("cold").leave(), "main(f)");
}

#[test]
fn trace_that_starts_deep_has_its_callers_from_the_start() {
    expect(plain, |script| rest(script.on("in_g")), "main(f(g) h)");
}

#[test]
fn a_signal_handler_is_called_by_what_it_interrupts() {
    let code = |code: &mut Assembler| {
        plain(code);
        code.function("handler").call("h").label("handled").ret();
        code.function("restorer").plain(1).system_call();
    };
    let flow = |script: &mut Script| {
        script.on("main").run_to("in_g").interrupt();
        script.on("handler").to("handled").to("restorer").leave();
        rest(script.on("in_g"));
    };
    expect(code, flow, "main(f(g(handler(h) restorer)) h)");
}

#[test]
fn a_traced_interrupt_is_called_by_what_it_interrupts() {
    let code = |code: &mut Assembler| {
        plain(code);
        code.function("vector").call("h").label("handled").exception_return();
    };
    let flow = |script: &mut Script| {
        rest(script.on("main").run_to("in_g").interrupt_to("vector").to("handled").to("in_g"));
    };
    expect(code, flow, "main(f(g(vector(h))) h)");
}

#[test]
fn a_call_out_of_the_traced_code_keeps_the_stack() {
    let code = |code: &mut Assembler| {
        code.function("main").call("f").label("back").system_call();
        code.function("f").indirect_call().label("after").ret();
    };
    let flow = |script: &mut Script| _ = script.on("main").leave().on("after").to("back").leave();
    expect(code, flow, "main(f)");
}

#[test]
fn longjmp_closes_the_frames_that_it_leaves() {
    let rounds = " a(b(c(d(e(longjmp)))))".repeat(1000);
    for setup in setups() {
        assert_eq!(longjmp(setup, 1000).tree(""), format!("main(setjmp{rounds})"));
    }
}

#[test]
fn a_gap_closes_every_frame() {
    let flow = |script: &mut Script| {
        script.on("main").taken().overflow().on("h").to("after_h").not_taken().leave();
    };
    expect(plain, flow, "main(f(g)) main(h)");
}

#[test]
fn recursion_past_the_limit_comes_back_to_its_caller() {
    let code = |code: &mut Assembler| {
        code.function("main").call("down").label("back").call("h").label("end").system_call();
        code.function("down").jump_if("up").call("down").label("up").ret().function("h").ret();
    };
    let scene = Scene::of(Setup::per_thread(Unit::etm()), code, |script| {
        script.on("main");
        (0..3000).for_each(|_| _ = script.not_taken());
        script.taken();
        (0..3000).for_each(|_| _ = script.to("up"));
        script.to("back").to("end").leave();
    });
    assert_eq!(scene.tree("--depth 2"), "main(down h)");
    let depths = scene.text("show calls -F depth");
    assert_eq!(depths.lines().map(|it| it.parse::<u32>().unwrap()).max(), Some(1023));
}

#[test]
fn a_stack_follows_its_thread_from_cpu_to_cpu() {
    let other = Thread { tid: 101, ..THREAD };
    for unit in units() {
        let scene = Scene::new(Setup::per_cpu(unit, 2), plain, |maker, programs| {
            maker.fork(THREAD, other);
            let (mut first, mut second) = (Script::new(programs), Script::new(programs));
            first.on("main").run_to("in_g").interrupt();
            rest(second.on("in_g"));
            maker.run(THREAD, 0, &first.finish());
            maker.run(other, 0, &Script::new(programs).on("h").leave().finish());
            maker.run(THREAD, 1, &second.finish());
        });
        assert_eq!(scene.tree("--tid 101"), "h");
        let lines = scene.text("show calls -F tid,kind,sym,cpu");
        let g: Vec<_> = lines.lines().filter(|line| line.contains(" g ")).collect();
        assert_eq!(g, ["100 call g 0", "100 return g 1"]);
        assert_eq!(scene.tree("--tid 100"), "main(f(g) h)");
    }
}

#[test]
fn each_cpu_idles_on_a_stack_of_its_own() {
    let idle = Thread { pid: 0, tid: 0 };
    let scene = Scene::new(Setup::per_cpu(Unit::pt(), 2), plain, |maker, programs| {
        maker.map(idle, "/app", &programs[0]);
        let (mut first, mut second) = (Script::new(programs), Script::new(programs));
        first.on("main").run_to("in_g").interrupt();
        rest(second.on("in_g"));
        for (cpu, script) in [(0, &first), (1, &first), (0, &second), (1, &second)] {
            maker.run(idle, cpu, &script.finish());
        }
    });
    let lines = scene.text("show calls -F cpu,kind,sym");
    for cpu in ["0 ", "1 "] {
        let lines = lines.lines().filter_map(|line| line.strip_prefix(cpu));
        assert_eq!(nested(lines.map(|it| it.strip_prefix("call "))), "main(f(g) h)");
    }
}

#[test]
fn a_thread_that_has_ended_is_not_held_back() {
    for setup in setups().filter(|setup| setup.per_cpu) {
        let scene = Scene::new(setup, plain, |maker, programs| {
            for tid in 101..104 {
                let (thread, mut script) = (Thread { tid, ..THREAD }, Script::new(programs));
                rest(script.on("main"));
                maker.fork(THREAD, thread);
                maker.run(thread, 0, &script.finish());
                maker.exit(thread);
            }
        });
        let wanted = ["101\n", "102\n", "103\n"].map(|tid| tid.repeat(8)).concat();
        assert_eq!(scene.text("show calls -F tid"), wanted);
    }
}

pub fn busy(setup: Setup) -> Scene {
    let workload =
        Workload { processes: 2, threads: 2, slices: 24, slice_length: 500, ..Workload::default() };
    Scene::record(setup, |maker, _| drop(workload.record(maker)))
}

#[test]
fn every_view_is_the_same_for_any_number_of_workers() {
    for setup in setups() {
        let scene = busy(setup);
        for view in
            ["show calls", "timeline -o -", "profile --format folded", "profile --format svg"]
        {
            let [one, many] = [1, 5].map(|jobs| scene.run(&format!("{view} -j {jobs}")).stdout);
            assert!(one.len() > 1000 && one == many, "{view}");
        }
    }
}

#[test]
fn damaged_trace_still_gives_calls_that_nest_and_add_up() {
    for (seed, setup) in (0..).zip(setups().chain(setups())) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let scene = Scene::record(setup.clone(), |maker, _| {
            let programs = [Program::random(setup.unit.arch(), 0x40_0000, 12, seed)];
            maker.exec(THREAD, "app");
            maker.map(THREAD, "/app", &programs[0]);
            let mut runner = Runner::new(&programs, Odds::WILD, seed);
            for cpu in [0, 1].repeat(10) {
                maker.switch_in(THREAD, cpu);
                maker.steps(cpu, &runner.flow(1000));
                maker.switch_out_with(cpu, 0, |trace| {
                    let at = rng.usize(..trace.len());
                    trace[at] = rng.u8(..);
                });
            }
        });
        let (mut stacks, mut total) = (HashMap::<_, Vec<_>>::new(), 0);
        let lines = scene.text("show calls -F tid,cpu,kind,depth,insns,sym");
        for line in lines.lines() {
            let [tid, cpu, kind, depth, count, name] = line.split(' ').collect::<Vec<_>>()[..]
            else {
                panic!("{line}");
            };
            let is_known = tid.parse::<i32>().unwrap() > 0;
            let stack = stacks.entry((tid, (!is_known).then_some(cpu))).or_default();
            if kind == "return" {
                assert_eq!(stack.pop(), Some(name));
                total += if stack.is_empty() { count.parse().unwrap() } else { 0 };
            }
            assert_eq!(depth.parse(), Ok(stack.len()));
            stack.extend((kind == "call").then_some(name));
        }
        assert!(stacks.values().all(Vec::is_empty));
        assert_eq!(scene.text("show insns -F ip").lines().count(), total, "{setup:?}");
    }
}

#[test]
fn views_end_quietly_when_their_pipe_closes() {
    let scene = longjmp(Setup::per_cpu(Unit::pt(), 1), 2000);
    for view in ["show calls", "timeline -o -"] {
        let mut trace = Command::new(env!("CARGO_BIN_EXE_trace"));
        trace.current_dir(&scene.0).args(view.split(' ')).args(["--symfs", "."]);
        let mut child = trace.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), errors(&output).as_str()), (Some(0), ""), "{view}");
    }
}
