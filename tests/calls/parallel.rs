//! What workers settle, against the machine that follows every step in order.

use auxtrace::internals::capture::{Capture, Options as Opening};
use auxtrace::internals::flow::Options;
use auxtrace::internals::flow::stack::{Change, Detail, Stacks};
use auxtrace::internals::image::{Images, Search};
use auxtrace::profile::Folded;
use auxtrace::{CallFilter, Length, Opener, View};
use auxtrace_synth::{Assembler, Odds};

use crate::maker::{Setup, Unit, Workload};
use crate::programs::jumps;
use crate::scene::{Scene, longjmp, setups};

/// Chunk sizes and thread counts.
const DIVISIONS: [(Option<usize>, usize); 3] = [(None, 1), (Some(48), 1), (Some(400), 3)];

/// Every change as text, and how many of them workers settled.
fn changes(scene: &Scene, mut stacks: Stacks, options: &Options) -> (Vec<String>, usize) {
    let search = Search { symfs: vec![scene.0.path().into()], ..Search::default() };
    let opening = Opening { images: Images::new(search).unwrap(), raw: None };
    let capture = Capture::open(&scene.path("perf.data"), &opening).unwrap();
    let (mut log, mut in_order) = (Vec::new(), 0);
    let decoded = stacks.for_each_batch(&capture, options, |changes| {
        changes.for_each(|at, change| log.push((at, change)));
        in_order += changes.log.len();
    });
    decoded.unwrap();
    let (names, settled) = (stacks.names(), log.len() - in_order);
    let text = |(at, change)| match change {
        Change::Skipped(0) => None,
        Change::Enter { function, return_to, entry, .. } => {
            Some(format!("{at:?} {:?} {return_to:x?} {entry:?}", names.function(function)))
        }
        Change::Surface(function) => Some(format!("{at:?} in {:?}", names.function(function))),
        Change::Scope(scope) => {
            let lines = names.scope(scope).iter().map(|it| (names.function(it.function), &it.line));
            Some(format!("{at:?} {:?}", Vec::from_iter(lines)))
        }
        change => Some(format!("{at:?} {change:?}")),
    };
    (log.into_iter().filter_map(text).collect(), settled)
}

/// Gives the share of the changes that workers settle.
#[track_caller]
fn assert_as_in_order(scene: &Scene, detail: Detail) -> f64 {
    let shares = DIVISIONS.map(|(chunk_bytes, jobs)| {
        let options = Options { chunk_bytes, jobs: Some(jobs), ..Options::default() };
        let mut oracle = Stacks::new(detail, 0);
        oracle.is_serial = true;
        let (wanted, none) = changes(scene, oracle, &options);
        let (got, settled) = changes(scene, Stacks::new(detail, 0), &options);
        assert_eq!(none, 0);
        for (index, (got, wanted)) in got.iter().zip(&wanted).enumerate() {
            assert_eq!(got, wanted, "change {index}, with {options:?}");
        }
        assert_eq!(got.len(), wanted.len());
        settled as f64 / got.len() as f64
    });
    shares[0]
}

fn random(seed: u64, setup: Setup, odds: Odds) -> Scene {
    let workload = Workload {
        processes: 2,
        threads: 2,
        slices: 8,
        slice_length: 600,
        odds,
        ..Workload::default()
    };
    Scene::record(Setup { seed, ..setup }, |maker, _| drop(workload.record(maker)))
}

#[test]
fn random_systems_have_the_stacks_that_one_machine_gives() {
    let mut shares = Vec::new();
    for (seed, setup) in (0..).zip(setups()) {
        for odds in [Odds::BUSY, Odds::WILD] {
            shares.push(assert_as_in_order(&random(seed, setup.clone(), odds), Detail::Functions));
        }
    }
    assert!(shares.iter().sum::<f64>() > 0.2 * shares.len() as f64, "{shares:?}");
}

#[test]
fn real_programs_have_the_stacks_that_one_machine_gives() {
    assert_as_in_order(&longjmp(Setup::per_cpu(Unit::etm(), 1), 20), Detail::Functions);
    for (way, detail) in [("SWITCH", Detail::Lines), ("SIGNAL_JUMP", Detail::Inlined)] {
        jumps(Unit::pt(), way, 5).inspect(|it| assert!(assert_as_in_order(it, detail) > 0.3));
    }
}

#[test]
fn calls_past_the_depth_limit_are_left_to_the_machine() {
    let code = |code: &mut Assembler| {
        code.function("main").call("f").label("end").system_call();
        code.function("f").jump_if("out").call("f").label("out").ret();
    };
    for setup in setups() {
        let scene = Scene::of(setup, code, |script| {
            script.on("main");
            (0..1100).for_each(|_| _ = script.not_taken());
            script.taken();
            (0..1100).for_each(|_| _ = script.to("out"));
            script.to("end").leave();
        });
        assert_as_in_order(&scene, Detail::Functions);
    }
}

/// The rows of `show calls`, the timeline, and the folded stacks.
fn outputs(
    scene: &Scene,
    filter: &CallFilter,
    (bytes, jobs): (Option<usize>, usize),
) -> [Vec<u8>; 3] {
    let capture = Opener::new().symfs(scene.0.path()).open(scene.path("perf.data")).unwrap();
    let decoder = capture.decoder().jobs(jobs).chunk_bytes(bytes);
    let fields = ["tid", "kind", "function", "time", "duration", "insns"].map(String::from);
    let view = View::calls(&fields, usize::MAX).unwrap().filter(filter.clone());
    let ([mut calls, mut timeline, mut lines], mut folded) = <([Vec<u8>; 3], Folded)>::default();
    decoder.write_text(&view, &mut calls).unwrap();
    decoder.write_filtered_timeline(filter, &mut timeline).unwrap();
    decoder.count_stacks(&mut folded).unwrap();
    folded.write(&mut lines).unwrap();
    [calls, timeline, lines]
}

#[test]
fn short_calls_are_dropped_alike_however_the_trace_is_cut() {
    let returns = |rows: &[u8], least: u64| -> Vec<String> {
        let is_long = |row: &&str| row.rsplit(' ').next().unwrap().parse::<u64>().unwrap() >= least;
        let rows = str::from_utf8(rows).unwrap().lines().filter(|it| it.contains(" return "));
        rows.filter(is_long).map(String::from).collect()
    };
    for (seed, setup) in (0..).zip(setups()) {
        let (scene, mut filter) = (random(seed, setup, Odds::BUSY), CallFilter::default());
        let [all, ..] = outputs(&scene, &filter, DIVISIONS[0]);
        filter.shortest = Some(Length::Instructions(40));
        let [plain, rest @ ..] = DIVISIONS.map(|division| outputs(&scene, &filter, division));
        assert!(rest.iter().all(|it| *it == plain), "seed {seed}");
        assert_eq!(returns(&plain[0], 0), returns(&all, 40));
        assert!(returns(&all, 0).len() > returns(&all, 40).len() && !plain[0].is_empty());
    }
}
