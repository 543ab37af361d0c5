//! Flow of which no record names the thread: a board's tasks, and code behind an address filter.

use auxtrace_synth::{Arch, Assembler, Script, etm, pt};
use tempfile::TempDir;

use crate::scene::Scene;

/// The call stacks of `flow` as a raw dump of each protocol.
fn stacks(code: impl Fn(&mut Assembler), flow: impl Fn(&mut Script)) -> [Vec<String>; 2] {
    [Arch::A64, Arch::X86_64].map(|arch| {
        let mut assembler = Assembler::new(arch, 0x40_0000);
        code(&mut assembler);
        let programs = [assembler.finish()];
        let mut script = Script::new(&programs);
        flow(&mut script);
        let (protocol, trace) = match arch {
            Arch::A64 => ("etm4", etm::encode(&script.finish(), etm::Options::default(), 0)),
            Arch::X86_64 => ("pt", pt::encode(&script.finish(), pt::Options::default(), 0)),
        };
        let scene = Scene(TempDir::new().unwrap());
        std::fs::write(scene.path("perf.data"), trace).unwrap();
        std::fs::write(scene.path("app"), programs[0].elf()).unwrap();
        let lines = scene.text(&format!("profile --format folded --raw {protocol} --image app"));
        lines.lines().map(|line| line.rsplit_once(' ').unwrap().0.into()).collect()
    })
}

/// Two tasks that each call `wait` for ever, and an interrupt's handler.
pub fn system(code: &mut Assembler) {
    code.function("start").system_call();
    for task in ["ping", "pong"] {
        let [step, busy, done, again] =
            ["step", "busy", "done", "again"].map(|part| format!("{task}_{part}"));
        code.function(task).call(&step).label(&again).jump(task);
        code.function(&step).plain(1).label(&busy).call("wait").label(&done).ret();
    }
    code.function("wait").plain(1).label("waiting").ret();
    code.function("switch").plain(1).exception_return();
}

#[test]
fn a_task_that_is_preempted_keeps_its_own_callers() {
    let flow = |script: &mut Script| {
        script.on("ping").run_to("ping_busy").interrupt_to("switch").to("pong");
        script.run_to("pong_busy");
        for task in ["ping", "pong"].repeat(3) {
            let [busy, done, again] = ["busy", "done", "again"].map(|it| format!("{task}_{it}"));
            script.interrupt_to("switch").to(&busy).to(&done).to(&again).run_to(&busy);
        }
        script.interrupt();
    };
    let own = |task| {
        ["", ";T_step", ";T_step;switch", ";T_step;wait"]
            .map(|it| format!("T{it}").replace('T', task))
    };
    for stacks in stacks(system, flow) {
        assert_eq!(stacks, [own("ping"), own("pong")].concat());
    }
}

#[test]
fn tasks_that_wait_at_one_address_part_as_they_return() {
    let flow = |script: &mut Script| {
        script.on("ping").run_to("waiting").interrupt_to("switch").to("pong").run_to("waiting");
        for task in ["ping", "pong", "pong", "ping", "pong"] {
            let [done, again] = ["done", "again"].map(|it| format!("{task}_{it}"));
            script.interrupt_to("switch").to("waiting").to(&done).to(&again).run_to("waiting");
        }
        script.interrupt();
    };
    let own = |task| {
        ["", ";T_step", ";T_step;wait", ";T_step;wait;switch"]
            .map(|it| format!("T{it}").replace('T', task))
    };
    for stacks in stacks(system, flow) {
        assert_eq!(stacks, [own("ping"), own("pong")].concat());
    }
}

#[test]
fn one_untraced_caller_is_not_made_the_callee_of_another() {
    let code = |code: &mut Assembler| {
        code.function("start").system_call();
        code.function("a").plain(1).label("in_a").ret().function("b").plain(1).label("in_b").ret();
        code.function("work").plain(1).ret().function("play").plain(1).ret();
    };
    let flow = |script: &mut Script| {
        for _ in 0..5 {
            script.on("work").to("in_a").off().on("play").to("in_b").off();
        }
    };
    let [etm, _] = stacks(code, flow);
    assert_eq!(etm, ["a;work", "b;play"]);
}
