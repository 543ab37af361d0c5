//! Inlined functions, in every view of the stacks.

use std::process::Command;

use auxtrace_synth::oracle;

use crate::maker::Unit;
use crate::programs::compiled;
use crate::scene::{Scene, errors};

const STACK: &str = "main;outer;middle;inner;leaf";

fn scene(unit: Unit) -> Option<Scene> {
    compiled("inlined.c", unit, "PLAIN", 7)
}

/// The instructions of the stacks that end in `end`.
fn count(folded: &str, end: &str) -> u64 {
    let stacks = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
    stacks.filter(|it| it.0.ends_with(end)).map(|it| it.1.parse::<u64>().unwrap()).sum()
}

#[test]
fn inlined_functions_have_frames_on_request() {
    for scene in [Unit::etm(), Unit::pt()].into_iter().filter_map(scene) {
        let [plain, inlined] =
            ["", "--inline"].map(|it| scene.text(&format!("profile --format folded {it}")));
        assert_eq!(count(&plain, ""), count(&inlined, ""));
        assert_eq!(count(&inlined, STACK), count(&plain, "main;outer;leaf"));
        let parts = [";outer", ";middle", ";inner"].map(|end| count(&inlined, end));
        assert!(!parts.contains(&0) && parts.iter().sum::<u64>() == count(&plain, ";outer"));

        assert_eq!(scene.tree("--function outer"), ["outer(leaf)"; 7].join(" "));
        assert_eq!(scene.tree("--function outer --inline").matches("middle(inner(leaf").count(), 7);
        let rows = scene.text("show calls --inline --function inner -F function,inlined");
        assert!(rows.starts_with("inner 1\n") && rows.contains("leaf 0\n"), "{rows}");
        let timeline = scene.run("timeline --inline --function inner -o -").stdout;
        let timeline = String::from_utf8_lossy(&timeline);
        assert!(timeline.contains("inner") && !timeline.contains("middle"));
    }
}

#[test]
fn pprof_reads_the_counts_with_inlined_frames_and_lines() {
    let Some(scene) = scene(Unit::pt()).filter(|_| oracle::available("go")) else { return };
    scene.text("profile --format pprof -o out");
    assert_eq!(
        std::fs::read(scene.path("out")).unwrap(),
        scene.run("profile --format pprof -j3").stdout
    );
    let mut pprof = Command::new("go");
    let output =
        pprof.args(["tool", "pprof", "-traces", "-lines"]).arg(scene.path("out")).output().unwrap();
    assert!(output.status.success(), "{}", errors(&output));
    let (text, folded) =
        (String::from_utf8(output.stdout).unwrap(), scene.text("profile --format folded"));
    let samples: Vec<_> =
        text.split("-----------+").skip(1).filter_map(|it| it.split_once('\n')).collect();
    let own =
        |sample: &str| sample.split_whitespace().next().map_or(0, |it| it.parse::<u64>().unwrap());
    assert_eq!(samples.iter().map(|it| own(it.1)).sum::<u64>(), count(&folded, ""));
    let leaf = samples.iter().find(|it| it.1.contains(" leaf ")).unwrap().1;
    assert_eq!(own(leaf), count(&folded, ";leaf"));
    let ends = [
        "inlined.c:7",
        "inlined.c:11 (inline)",
        "inlined.c:17 (inline)",
        "inlined.c:23",
        "inlined.c:30",
    ];
    assert!(leaf.lines().zip(ends).all(|(line, end)| line.ends_with(end)), "{leaf}");
}
