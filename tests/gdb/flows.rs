//! Threads, gaps and long flows, in random programs.

use auxtrace_synth::{Odds, Program, Runner, Step};
use tempfile::TempDir;

use crate::maker::{Maker, Setup, Thread, Unit};
use crate::support::gdb;

const WORDS: &str = "perf.data --symfs .";
const MAIN: Thread = Thread { pid: 100, tid: 100 };
const WORKER: Thread = Thread { pid: 100, tid: 101 };

fn addresses(flow: &[Step]) -> Vec<u64> {
    let address = |step: &Step| match step {
        Step::Run { instruction, .. } => Some(instruction.address),
        _ => None,
    };
    flow.iter().filter_map(address).collect()
}

fn program(unit: &Unit, base: u64) -> [Program; 1] {
    [Program::random(unit.arch(), base, 12, base)]
}

#[test]
fn a_breakpoint_stops_whichever_thread_comes_to_it() {
    let (folder, unit) = (TempDir::new().unwrap(), Unit::etm());
    let (app, library) = (program(&unit, 0x40_0000), program(&unit, 0x7f00_0000_0000));
    let mut maker = Maker::new(folder.path(), Setup::per_cpu(unit, 2));
    // Names are text, in XML and in GDB's commands.
    maker.exec(MAIN, "a<b>&\"$#}*");
    maker.map(MAIN, "/app", &app[0]);
    maker.map(MAIN, "/l'i\"b <&>\nshell touch x", &library[0]);
    maker.fork(MAIN, WORKER);
    let (mut main, mut worker) =
        (Runner::new(&app, Odds::CALM, 1), Runner::new(&library, Odds::CALM, 2));
    let flows = [main.flow(500), worker.flow(500), main.flow(500)];
    [MAIN, WORKER, MAIN].iter().zip(&flows).for_each(|(&thread, flow)| maker.run(thread, 0, flow));
    maker.finish();
    let [_, worked, last] = flows.map(|it| addresses(&it));

    let at = worked.iter().rposition(|&it| it == worked[400]).unwrap();
    let [threads, libraries, _, hit, step, other, _, end] = gdb(
        folder.path(),
        WORDS,
        [
            "info threads",
            "info sharedlibrary",
            &format!("break *{}", worked[at]),
            "reverse-continue",
            "reverse-stepi",
            "thread 1",
            "delete",
            "continue",
        ],
    );
    threads.says("* 1    Thread 100 \"a<b>&\"$#}*\"");
    libraries.says("libshelltouchx");
    hit.says("Thread 2");
    assert_eq!([hit.pc, step.pc, other.pc], [worked[at], worked[at - 1], last[0]]);
    assert_eq!(end.pc, last[last.len() - 1]);

    let [chosen] = gdb(folder.path(), &format!("{WORDS} --tid 101"), ["info threads"]);
    chosen.says("Thread 100");
    assert_eq!(chosen.pc, worked[worked.len() - 1]);
}

#[test]
fn a_gap_stops_a_move_once_and_says_why() {
    for unit in [Unit::etm(), Unit::pt()] {
        let (folder, app) = (TempDir::new().unwrap(), program(&unit, 0x40_0000));
        let mut maker = Maker::new(folder.path(), Setup::per_cpu(unit, 1));
        maker.exec(MAIN, "app");
        maker.map(MAIN, "/app", &app[0]);
        let [before, after] = [1, 2].map(|seed| Runner::new(&app, Odds::CALM, seed).flow(100));
        maker.run(MAIN, 0, &[&before[..], &[Step::Overflow], &after].concat());
        maker.finish();
        let (before, after) = (addresses(&before), addresses(&after));

        let [stepped, crossed, _, run, on] = gdb(
            folder.path(),
            WORDS,
            ["reverse-stepi 1000", "reverse-stepi", "reverse-stepi 5", "continue", "continue"],
        );
        [&stepped, &run].iter().for_each(|it| it.says("The trace has a gap here: overflow"));
        let [last_before, last] = [&before, &after].map(|it| it[it.len() - 1]);
        assert_eq!(
            [stepped.pc, crossed.pc, run.pc, on.pc],
            [after[0], last_before, last_before, last]
        );
    }
}

#[test]
fn breakpoints_are_counted_right_across_the_blocks_of_a_long_flow() {
    let (folder, unit) = (TempDir::new().unwrap(), Unit::etm());
    let app = program(&unit, 0x40_0000);
    let mut maker = Maker::new(folder.path(), Setup::per_cpu(unit, 2));
    maker.exec(MAIN, "app");
    maker.map(MAIN, "/app", &app[0]);
    let (mut runner, mut all) = (Runner::new(&app, Odds::CALM, 1), Vec::new());
    while maker.trace_bytes() < 600_000 {
        let flow = runner.flow(100_000);
        maker.run(MAIN, (all.len() % 2) as u32, &flow);
        all.extend(addresses(&flow));
    }
    maker.finish();
    let mut counts = std::collections::BTreeMap::<u64, usize>::new();
    all[1..all.len() - 1].iter().for_each(|&it| *counts.entry(it).or_default() += 1);
    let (rare, count) = counts.into_iter().min_by_key(|it| it.1).unwrap();

    let [_, _, first, back, last, forth] = gdb(
        folder.path(),
        WORDS,
        [
            &format!("break *{rare}"),
            "ignore 1 1000000",
            "reverse-continue",
            "info breakpoints",
            "continue",
            "info breakpoints",
        ],
    );
    assert_eq!([first.pc, last.pc], [all[0], all[all.len() - 1]]);
    back.says(&format!("already hit {count} time"));
    forth.says(&format!("already hit {} time", 2 * count));
}
