//! What a kernel's defences against speculation do to the flow, and must not do to its stacks.

use auxtrace_synth::{Assembler, Script};

use crate::scene::{Scene, THREAD, plain, rest, setups};

#[test]
fn thunks_are_the_branches_that_they_stand_for() {
    let code = |code: &mut Assembler| {
        code.function("main").call("__x86_indirect_thunk_rax").label("back").system_call();
        code.function("f").jump("__x86_indirect_thunk_rax");
        code.label("case").jump("__x86_indirect_thunk_rax");
        code.function("g").call("h").label("after").jump("srso_return_thunk");
        code.function("h").jump("__x86_return_thunk");
        code.function("__x86_indirect_thunk_rax").call("set").plain(1);
        code.label("set").plain(1).label("leave").jump("__x86_return_thunk");
        code.function("__x86_return_thunk").ret();
        code.function("srso_return_thunk").call("srso_safe_ret").plain(1);
        code.function("srso_safe_ret").plain(1).ret();
        code.function("vector")
            .jump("__x86_indirect_thunk_rax")
            .function("tick")
            .exception_return();
    };
    let flow = |script: &mut Script| {
        script.on("main").run_to("leave").interrupt_to("vector").to("tick").to("leave");
        script.to("f").to("case").to("g").to("after").to("back").leave();
    };
    for setup in setups() {
        assert_eq!(Scene::of(setup, code, flow).tree(""), "main(vector tick f g(h))");
    }
}

/// The stacks of `flow`, which may go through a kernel and through trampolines that are not mapped.
fn with_kernel(flow: impl Fn(&mut Script)) -> impl Iterator<Item = String> {
    setups().map(move |setup| {
        let arch = setup.unit.arch();
        let mut kernel = Assembler::new(arch, 0xffff_ffff_8100_0000);
        kernel.function("vectors").plain(1).label("vector").call("work");
        kernel.label("worked").indirect_jump().function("work").ret();
        kernel.function("timer").exception_return().function("fault").exception_return();
        let mut trampolines = Assembler::new(arch, 0xffff_ffff_0000_0000);
        trampolines.function("in").indirect_jump().function("out").exception_return();
        let user = |code: &mut Assembler| {
            plain(code);
            code.function("handler").system_call();
        };
        let scene = Scene::new(setup, user, |maker, programs| {
            let programs = [programs[0].clone(), kernel.finish(), trampolines.finish()];
            maker.map(THREAD, "/kernel", &programs[1]);
            let mut script = Script::new(&programs);
            flow(&mut script);
            maker.run(THREAD, 0, &script.finish());
        });
        scene.text("profile --format folded").lines().map(stack).collect::<Vec<_>>().join(" ")
    })
}

fn stack(line: &str) -> &str {
    line.rsplit_once(' ').unwrap().0
}

#[test]
fn a_missing_trampoline_leaves_the_users_frames_open() {
    let flow = |script: &mut Script| {
        script.on("main").run_to("in_g").interrupt_to("in").to("vector").to("worked").to("out");
        script.to("in_g").interrupt_to("in").to("vector").to("worked").to("out");
        script.to("handler").leave();
    };
    let wanted = "main main;f main;f;g main;f;g;handler main;f;g;vectors main;f;g;vectors;work";
    with_kernel(flow).for_each(|stacks| assert_eq!(stacks, wanted));
}

#[test]
fn one_entry_to_the_kernel_is_no_callee_of_the_last() {
    let flow = |script: &mut Script| {
        for _ in 0..3 {
            script.on("timer").leave().on("fault").leave();
        }
        rest(script.on("main"));
    };
    let wanted = "fault main main;f main;f;g main;h timer";
    with_kernel(flow).for_each(|stacks| assert_eq!(stacks, wanted));
}
