//! The stacks that the library gives.

use std::collections::BTreeMap;

use auxtrace::{CallStacks, Frame, Opener};
use auxtrace_synth::{Odds, Script};

use crate::maker::{Setup, Unit, Workload};
use crate::scene::{Scene, plain, rest, setups};

#[test]
fn a_backtrace_has_functions_and_return_addresses() {
    let mut returns = [0; 2];
    let scene = Scene::new(Setup::per_thread(Unit::pt()), plain, |maker, programs| {
        returns = ["after_g", "after_f"].map(|label| programs[0].address(label));
        let mut script = Script::new(programs);
        rest(script.on("main"));
        maker.run(crate::scene::THREAD, 0, &script.finish());
    });
    let capture = Opener::new().symfs(scene.0.path()).open(scene.path("perf.data")).unwrap();
    let mut cursor = capture.decoder().cursor().unwrap();
    let thread = auxtrace::Thread { pid: 100, tid: 100 };
    let frames = cursor.backtrace(thread, 8).unwrap().unwrap();
    let frames: Vec<_> = frames.iter().map(|it| (it.function(), it.return_address())).collect();
    assert_eq!(frames, [("g", Some(returns[0])), ("f", Some(returns[1])), ("main", None)]);
    assert_eq!(cursor.backtrace(thread, 9).unwrap().unwrap().len(), 2);
    assert_eq!(cursor.backtrace(thread, 15).unwrap(), None);
}

#[test]
fn backtraces_in_any_order_are_those_of_the_calls_and_returns() {
    for (seed, setup) in (0..).zip(setups()) {
        let odds = if seed % 2 == 0 { Odds::BUSY } else { Odds::WILD };
        let workload =
            Workload { threads: 2, slices: 12, slice_length: 4000, odds, ..Workload::default() };
        let scene = Scene::record(Setup { seed, ..setup }, |maker, _| drop(workload.record(maker)));
        let capture = Opener::new().symfs(scene.0.path()).open(scene.path("perf.data")).unwrap();
        let cursor = |bytes| capture.decoder().jobs(2).chunk_bytes(bytes).cursor().unwrap();

        let (mut whole, mut stacks, mut changes) =
            (cursor(None), CallStacks::default(), BTreeMap::new());
        while let Some(batch) = whole.next_batch().unwrap() {
            stacks.follow(batch.stretches(), &mut batch.reader(), |change| {
                changes.entry(change.thread).or_insert_with(Vec::new).push(change);
            });
        }
        let (threads, mut rng) =
            (whole.threads().unwrap().to_vec(), fastrand::Rng::with_seed(seed));
        let mut deepest = 0;
        for mut cursor in [whole, cursor(Some(500))] {
            for _ in 0..6 {
                let (thread, count) = threads[rng.usize(..threads.len())];
                let first = rng.u64(..count);
                for number in (first.saturating_sub(3)..=first).rev() {
                    let mut wanted = Vec::<Frame>::new();
                    for change in changes[&thread].iter().take_while(|it| it.number <= number) {
                        wanted.truncate(change.depth);
                        wanted.extend(change.is_call.then(|| change.frame.clone()));
                    }
                    wanted.reverse();
                    deepest = deepest.max(wanted.len());
                    assert_eq!(
                        cursor.backtrace(thread, number).unwrap(),
                        Some(wanted),
                        "seed {seed}"
                    );
                }
            }
        }
        assert!(deepest > 1);
    }
}
