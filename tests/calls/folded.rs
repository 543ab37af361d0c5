//! `trace profile --format folded` and `svg`.

use auxtrace_synth::Assembler;

use crate::maker::{Setup, Unit, Workload};
use crate::scene::{Scene, errors, longjmp, plain, rest, setups};

const FOLDED: &str = "profile --format folded";

#[test]
fn each_instruction_counts_for_its_stack() {
    for setup in setups() {
        let scene = Scene::of(setup.clone(), plain, |script| rest(script.on("main")));
        assert_eq!(scene.text(FOLDED), "main 4\nmain;f 4\nmain;f;g 5\nmain;h 2\n");
        let twice = scene.text(&format!("{FOLDED} perf.data perf.data"));
        assert_eq!(twice, "main 8\nmain;f 8\nmain;f;g 10\nmain;h 4\n");

        let deep = Scene::of(setup, plain, |script| rest(script.on("in_g")));
        assert_eq!(deep.text(FOLDED), "main 3\nmain;f 1\nmain;f;g 2\nmain;h 2\n");
    }
}

#[test]
fn random_systems_add_up_to_their_instructions() {
    for (seed, setup) in (0..).zip(setups()) {
        let workload = Workload { processes: 2, threads: 2, slices: 12, ..Workload::default() };
        let mut instructions = 0;
        let scene = Scene::record(Setup { seed, ..setup }, |maker, _| {
            let steps = workload.record(maker).into_values().flatten();
            instructions =
                steps.filter(|it| matches!(it, auxtrace_synth::Step::Run { .. })).count();
        });
        let count = |line: &str| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap();
        assert_eq!(scene.text(FOLDED).lines().map(count).sum::<usize>(), instructions);
    }
}

#[test]
fn longjmp_does_not_deepen_the_stacks() {
    let text = longjmp(Setup::per_thread(Unit::pt()), 1000).text(FOLDED);
    assert!(
        text.contains("\nmain;a;b;c;d;e;longjmp 1000\n") && text.lines().count() == 8,
        "{text}"
    );
}

#[test]
fn names_are_demangled_and_stay_text() {
    let (first, second) = ("# <script>;\n", "second 12");
    let code = |code: &mut Assembler| {
        code.function(first).call("_ZN4rust4name17h0123456789abcdefE").label("back").system_call();
        code.function("_ZN4rust4name17h0123456789abcdefE").call("_Z3cppi").label("after").ret();
        code.function("_Z3cppi").jump(second).function(second).ret();
    };
    let scene = Scene::of(Setup::per_thread(Unit::etm()), code, |script| {
        script.on(first).to("after").to("back").leave();
    });
    let stacks = [" 2", ";rust::name 2", ";rust::name;cpp(int) 1", ";rust::name;second 12 1"];
    assert_eq!(scene.text(FOLDED), stacks.map(|it| format!("# <script>:\\n{it}\n")).concat());
    let svg = scene.text("profile --format svg").replace('\u{a0}', " ");
    for title in
        ["# &lt;script&gt;:\\n (6 instructions", "second 12 (1 instructions", "cpp(int) (1 "]
    {
        assert!(svg.contains(&format!("<title>{title}")), "{title}");
    }
}

#[test]
fn saved_counts_have_no_stacks() {
    let scene = Scene::of(Setup::per_thread(Unit::etm()), plain, |script| rest(script.on("main")));
    scene.text("profile --format counts -o saved");
    let output = scene.run("profile saved --format svg -o out");
    assert_eq!(output.status.code(), Some(1));
    assert!(errors(&output).contains("give the captures") && !scene.path("out").exists());
}
