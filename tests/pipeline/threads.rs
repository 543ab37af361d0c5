//! The code at an address is that of the thread's process, as it was at the time.

use auxtrace_synth::{Arch, Odds, Program, Runner};

use crate::harness::{Case, PROCESS, seeds, setups};
use crate::maker::{Flows, Maker, Setup, Thread};

const CHILD: Thread = Thread { pid: 200, tid: 200 };
const WORKER: Thread = Thread { pid: PROCESS.pid, tid: 101 };

/// Different code for each seed, always at one address.
fn program(arch: Arch, seed: u64) -> [Program; 1] {
    [Program::random(arch, 0x40_0000, 12, seed)]
}

/// A maker that remembers what ran.
struct Scene<'a> {
    maker: &'a mut Maker,
    flows: Flows,
}

impl Scene<'_> {
    fn run(&mut self, thread: Thread, cpu: u32, runner: &mut Runner) {
        self.maker.switch_in(thread, cpu);
        self.steps(thread, cpu, runner);
        self.maker.switch_out(cpu);
    }

    fn steps(&mut self, thread: Thread, cpu: u32, runner: &mut Runner) {
        let flow = runner.flow(700);
        self.maker.steps(cpu, &flow);
        self.flows.entry(thread.tid).or_default().extend(flow);
    }
}

/// Plays a scene on every kind of recording, though some kinds may need time. `PROCESS` starts with the
/// first of the three programs.
fn play(
    needs_time: fn(&Setup) -> bool,
    scene: impl Fn(&mut Scene, &[[Program; 1]; 3], &mut [Runner; 3]),
) {
    for setup in setups().filter(|setup| setup.per_cpu || !needs_time(setup)) {
        for seed in seeds(1) {
            let programs = [0, 1, 2].map(|index| program(setup.unit.arch(), 3 * seed + index));
            let mut runners = programs.each_ref().map(|code| Runner::new(code, Odds::BUSY, seed));
            let (case, flows) = Case::record(setup.clone(), |maker| {
                maker.exec(PROCESS, "first");
                maker.map(PROCESS, "/first", &programs[0][0]);
                let flows = Flows::new();
                let mut playing = Scene { maker, flows };
                scene(&mut playing, &programs, &mut runners);
                playing.flows
            });
            case.decode_every_way().assert_is_all_of(&flows);
        }
    }
}

/// PT is one stream, so only time can place a new mapping in it. ETM has its AUX records.
fn is_pt(setup: &Setup) -> bool {
    setup.unit.arch() == Arch::X86_64
}

#[test]
fn a_thread_keeps_its_count_and_stack_from_cpu_to_cpu() {
    play(
        |_| false,
        |scene, _, [runner, ..]| {
            for cpu in [3, 2, 1, 0, 0, 2, 3, 1] {
                scene.run(PROCESS, cpu, runner);
            }
        },
    );
}

#[test]
fn a_forked_child_keeps_the_code_that_its_parent_then_replaces() {
    play(is_pt, |scene, programs, [first, second, _]| {
        scene.run(PROCESS, 0, first);
        scene.maker.fork(PROCESS, CHILD);
        scene.maker.map(PROCESS, "/second", &programs[1][0]);
        scene.run(CHILD, 0, first);
        scene.run(PROCESS, 0, second);
        scene.run(CHILD, 1, first);
    });
}

#[test]
fn exec_changes_the_code_of_the_child_alone() {
    play(is_pt, |scene, programs, [first, second, _]| {
        scene.run(PROCESS, 1, first);
        scene.maker.fork(PROCESS, CHILD);
        scene.run(CHILD, 0, &mut first.clone());
        scene.maker.exec(CHILD, "second");
        scene.maker.map(CHILD, "/second", &programs[1][0]);
        scene.run(CHILD, 1, second);
        scene.run(PROCESS, 0, first);
    });
}

#[test]
fn one_thread_sees_what_another_maps() {
    play(is_pt, |scene, programs, [first, second, third]| {
        scene.maker.fork(PROCESS, WORKER);
        scene.run(WORKER, 0, first);
        scene.maker.map(PROCESS, "/second", &programs[1][0]);
        scene.run(WORKER, 1, second);
        scene.maker.map(WORKER, "/third", &programs[2][0]);
        scene.run(PROCESS, 0, third);
    });
}

#[test]
fn code_is_replaced_in_the_middle_of_a_time_slice() {
    play(
        |_| true,
        |scene, programs, [first, second, third]| {
            scene.maker.switch_in(PROCESS, 2);
            scene.steps(PROCESS, 2, first);
            scene.maker.map(PROCESS, "/second", &programs[1][0]);
            scene.steps(PROCESS, 2, second);
            scene.maker.exec(PROCESS, "third");
            scene.maker.map(PROCESS, "/third", &programs[2][0]);
            scene.steps(PROCESS, 2, third);
            scene.maker.switch_out(2);
        },
    );
}

#[test]
fn two_processes_run_different_code_at_one_address_at_one_time() {
    play(
        |_| true,
        |scene, programs, [first, second, _]| {
            scene.maker.exec(CHILD, "second");
            scene.maker.map(CHILD, "/second", &programs[1][0]);
            scene.maker.switch_in(PROCESS, 0);
            for cpu in [1, 2, 1] {
                scene.maker.switch_in(CHILD, cpu);
                scene.steps(PROCESS, 0, first);
                scene.steps(CHILD, cpu, second);
                scene.steps(PROCESS, 0, first);
                scene.maker.switch_out(cpu);
            }
            scene.maker.switch_out(0);
        },
    );
}
