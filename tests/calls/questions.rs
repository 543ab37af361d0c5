//! `show stack`, `report --by call`, and the options that choose among calls.

use auxtrace_synth::Assembler;

use crate::maker::{Setup, Unit};
use crate::scene::{Scene, errors, longjmp, plain, rest, seconds, setups};

fn whole(setup: Setup) -> Scene {
    Scene::of(setup, plain, |script| rest(script.on("main")))
}

#[test]
fn the_stack_is_that_of_the_last_instruction() {
    for setup in setups() {
        let crash = Scene::of(setup.clone(), plain, |script| {
            script.on("main").taken().run_to("in_g").interrupt();
        });
        assert_eq!(
            crash.text("show stack -F tid,depth,function"),
            "100 0 g\n100 1 f\n100 2 main\n"
        );
        let shown = crash.text("show stack");
        assert!(shown.starts_with("Thread 100") && shown.ends_with(" main in app\n"), "{shown}");
        assert!(crash.text("show calls").contains(" g (no return)\n"));
        assert_eq!(whole(setup).text("show stack -F function"), "main\n");
    }
}

#[test]
fn the_stack_at_a_time_has_the_callers_from_before_it() {
    let code = |code: &mut Assembler| {
        code.function("main").call("spin").label("end").system_call();
        code.function("spin").plain(99).jump_if("spin").ret();
    };
    let scene = Scene::of(Setup::per_cpu(Unit::pt(), 1), code, |script| {
        script.on("main");
        (0..100).for_each(|_| _ = script.taken());
        script.not_taken().to("end").leave();
    });
    let row = scene.text("report --by call -F max_time,max");
    let [start, length] =
        [0, 1].map(|it| row.split_whitespace().nth(it).unwrap().parse::<u64>().unwrap());
    let [from, to] = [1, 2].map(|third| seconds(start + third * length / 3));
    assert_eq!(scene.text(&format!("show stack -F function --time {from},{to}")), "spin\nmain\n");
}

#[test]
fn a_call_after_the_last_timestamp_keeps_its_times_when_it_is_selected() {
    let scene = Scene(tempfile::tempdir().unwrap());
    for name in ["crash", "perf.data"] {
        std::fs::copy(format!("testdata/crash/{name}"), scene.path(name)).unwrap();
    }
    let longest = |options: &str| {
        let rows = scene.text(&format!("report --by call -F function,max_time,max {options}"));
        let row = rows.lines().find_map(|row| row.strip_prefix("deposit ")).unwrap();
        Vec::from_iter(row.split(' ').map(|it| it.parse::<u64>().unwrap()))
    };
    let call = longest("");
    let [start, end] = [call[0], call[0] + call[1]];
    let window = format!("--time {},{}", seconds(start), seconds(end));
    assert_eq!(longest(&window), call);
    let times = scene.text(&format!("show calls -F time {window}"));
    assert!(times.lines().all(|it| (start..=end).contains(&it.parse().unwrap())), "{times}");
}

#[test]
fn frames_that_are_jumped_out_of_are_marked() {
    let shown = longjmp(Setup::per_thread(Unit::etm()), 1).text("show calls");
    assert!(shown.contains("} a (no return)\n") && shown.contains(" setjmp\n"), "{shown}");
}

#[test]
fn calls_are_chosen_by_function_and_length() {
    for setup in setups() {
        let scene = whole(setup);
        assert_eq!(scene.tree("--function f"), "f(g)");
        assert_eq!(scene.tree("--min-duration 5i"), "main(f(g))");
        assert_eq!(scene.tree("--function f --min-duration 6i"), "f");
    }
    let scene = whole(Setup::per_thread(Unit::etm()));
    assert!(errors(&scene.run("show calls --function k")).contains("no function `k` ran"));
    assert!(errors(&scene.run("show calls --min-duration 1us")).contains("as in 1000i"));
}

#[test]
fn a_function_is_named_in_any_of_three_ways() {
    let code = |code: &mut Assembler| {
        code.function("main")
            .call("_ZN1a1fEi")
            .label("end")
            .system_call()
            .function("_ZN1a1fEi")
            .ret();
    };
    let scene =
        Scene::of(Setup::per_thread(Unit::pt()), code, |it| _ = it.on("main").to("end").leave());
    for name in ["a::f", "a::f(int)", "_ZN1a1fEi"] {
        assert_eq!(scene.tree(&format!("--function {name}")), "a::f(int)");
    }
}

#[test]
fn a_report_has_each_functions_percentiles() {
    let code = |code: &mut Assembler| {
        code.function("main").call("work").label("back").jump_if("main").system_call();
        code.function("work").jump_if("work").ret();
    };
    // The calls take 2 to 101 instructions, and the last is the longest.
    let scene = Scene::of(Setup::per_thread(Unit::etm()), code, |script| {
        script.on("main");
        for round in 0..100 {
            (0..round).for_each(|_| _ = script.taken());
            script.not_taken().to("back");
            _ = if round < 99 { script.taken() } else { script.not_taken() };
        }
        script.leave();
    });
    let report = "report --by call -F function,calls,insns,p50,p99,max,max_tid,max_time";
    assert_eq!(scene.text(report), "work 100 5150 51 100 101 100 5248\n");
    let twice = scene.text(&format!("{report} perf.data perf.data"));
    assert_eq!(twice, "work 200 10300 51 100 101 100 5248\n");
    assert!(scene.text("report --by call").contains(" 51i  100i  101i "));
}
