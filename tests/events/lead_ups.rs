//! `--itrace` `L` and `G` give each sample the branches and calls that really led up to it.

use auxtrace_synth::{Odds, Op, Program, Runner, Step, oracle, pt};
use fastrand::Rng;

use crate::command::Folder;
use crate::maker::{Maker, Samples, Setup, Thread, Unit};

const DEPTH: usize = 8;
/// `PERF_CONTEXT_MAX`
const FIRST_MARKER: u64 = 4095_u64.wrapping_neg();

/// A thread's stacks by its true flow, newest first.
#[derive(Clone, Debug, Default, PartialEq)]
struct Stacks {
    branches: Vec<String>,
    calls: Vec<String>,
}

impl Stacks {
    fn follow(&mut self, step: &Step) {
        let Step::Run { instruction, taken: true, next: Some(next) } = *step else { return };
        self.branches.insert(0, format!("{:x}/{next:x}", instruction.address));
        self.branches.truncate(DEPTH);
        match instruction.op {
            Op::Call(_) | Op::IndirectCall if next != instruction.end() => {
                self.calls.insert(0, format!("{:x}", instruction.end()))
            }
            Op::Return => drop(self.calls.drain(..self.calls.len().min(1))),
            _ => {}
        }
    }

    /// Those of a sample whose chain starts with these addresses.
    fn of_sample(&self, innermost: &[u64]) -> Self {
        let calls = innermost.iter().map(|at| format!("{at:x}")).chain(self.calls.clone());
        Self { branches: self.branches.clone(), calls: calls.take(DEPTH).collect() }
    }
}

/// Two threads take turns on two CPUs. One in `rarity` of their interrupts is a sample, and one in
/// as many of their system calls hits the tracepoint. Gives each sample's time and stacks.
fn record(folder: &Folder, unit: Unit, trace_size: usize, rarity: u32) -> Vec<(u64, Stacks)> {
    let programs = [Program::random(unit.arch(), 0x40_0000, 12, 3)];
    let samples = Some(Samples { trace_size, ..Samples::default() });
    let mut maker = Maker::new(folder.path(), Setup { samples, ..Setup::per_cpu(unit, 2) });
    let main = Thread { pid: 100, tid: 100 };
    maker.exec(main, "app");
    maker.map(main, "/app", &programs[0]);
    maker.fork(main, Thread { tid: 101, ..main });
    let mut threads = [100, 101].map(|tid| {
        let runner = Runner::new(&programs, Odds { interrupt: 150, ..Odds::CALM }, tid.into());
        (Thread { tid, ..main }, runner, Stacks::default())
    });
    let (mut rng, mut truth) = (Rng::with_seed(1), Vec::new());
    for _ in 0..24 {
        let ((thread, runner, stacks), cpu) = (&mut threads[rng.usize(..2)], rng.u32(..2));
        maker.switch_in(*thread, cpu);
        for step in runner.flow(rng.usize(500..4000)) {
            maker.steps(cpu, &[step]);
            stacks.follow(&step);
            match step {
                _ if rng.u32(..rarity) != 0 => {}
                Step::Interrupt { address, .. } => {
                    truth.push((maker.sample(cpu, address), stacks.of_sample(&[address])));
                }
                Step::Run { instruction, next: None, .. } => {
                    let innermost = [Samples::KERNEL_IP, instruction.end()];
                    truth.push((maker.knock(cpu, 1), stacks.of_sample(&innermost)));
                }
                _ => {}
            }
        }
        maker.switch_out(cpu);
    }
    maker.finish();
    assert!(truth.len() >= 20, "{}", truth.len());
    truth
}

fn shown(folder: &Folder, options: &str) -> Vec<(u64, Stacks)> {
    let list = |text: &str| text.split(',').filter(|it| *it != "-").map(String::from).collect();
    let sample = |line: &String| match line.split(' ').collect::<Vec<_>>()[..] {
        ["cache-misses" | "house:knock", time, branches, calls] => {
            Some((time.parse().unwrap(), Stacks { branches: list(branches), calls: list(calls) }))
        }
        _ => None,
    };
    let lines = folder.events(&format!("-F event,time,brstack,callchain {options}"));
    lines.iter().filter_map(sample).collect()
}

/// PT with a sync point in any 256 bytes.
fn sampled_pt() -> Unit {
    Unit::Pt(pt::Options { psb_period: 128, ..pt::Options::default() })
}

#[test]
fn a_whole_trace_gives_the_true_stacks() {
    for unit in [Unit::etm(), Unit::pt()] {
        let folder = Folder::new();
        let truth = record(&folder, unit, 0, 2);
        for jobs in [1, 3] {
            let found = shown(&folder, &format!("--itrace=L8G8 -j {jobs}"));
            assert_eq!(found.len(), truth.len());
            found.iter().zip(&truth).for_each(|(found, truth)| assert_eq!(found, truth));
        }
        // The branches before the selected time still count.
        let (time, _) = truth[10];
        let from = format!("--time {}.{:09},", time / 1_000_000_000, time % 1_000_000_000);
        assert_eq!(shown(&folder, &format!("--itrace=L8G8 {from}")), truth[10..]);
    }
}

#[test]
fn trace_in_samples_gives_the_newest_part_of_the_true_stacks() {
    // The samples' traces overlap, are far apart, and do some of each.
    for (size, rarity) in [(4096, 2), (512, 20), (1024, 6)] {
        let folder = Folder::new();
        let truth = record(&folder, sampled_pt(), size, rarity);
        let found = shown(&folder, "--itrace=L8G8");
        assert_eq!(found.len(), truth.len());
        for ((time, found), (true_time, truth)) in found.iter().zip(&truth) {
            let is_right = time == true_time
                && truth.branches.starts_with(&found.branches)
                && truth.calls.starts_with(&found.calls)
                && !found.calls.is_empty();
            assert!(is_right, "{size} at {time}: {found:?} is not {truth:?}");
        }
        let whole =
            |all: &[(u64, Stacks)]| all.iter().filter(|it| it.1.branches.len() == DEPTH).count();
        assert!(whole(&found) * 10 >= whole(&truth) * 8, "{size}: {}", whole(&found));
    }
}

#[test]
fn samples_whose_trace_has_no_sync_point_get_nothing() {
    let folder = Folder::new();
    let truth = record(&folder, sampled_pt(), 64, 20);
    let found = shown(&folder, "--itrace=L8");
    let bare = found.iter().filter(|(_, stacks)| stacks.branches.is_empty()).count();
    assert!(bare > 0 && bare < found.len());
    for ((_, found), (_, truth)) in found.iter().zip(&truth) {
        assert!(truth.branches.starts_with(&found.branches), "{found:?} is not {truth:?}");
    }
    folder.trace("show events --symfs . --itrace=L8").said(0, "no trace leads up to");
}

#[test]
fn decode_writes_the_stacks_for_perf() {
    for (unit, size, itrace) in [(Unit::etm(), 0, "L8G8"), (sampled_pt(), 4096, "i500il4bL8G8")] {
        let folder = Folder::new();
        record(&folder, unit, size, 4);
        let stacks = shown(&folder, "--itrace=L8G8");
        folder.trace(&format!("decode --symfs . --itrace={itrace}")).succeeded();
        assert_eq!(shown(&folder, "decoded.data"), stacks);
        assert!(folder.events("decoded.data -F detail").contains(&"at door 1".into()));
        if !oracle::available("perf") {
            continue;
        }
        // Only perf's dump has a chain's addresses as they are in the file.
        let dump = folder.perf("script -i decoded.data -D");
        let entries = dump.iter().filter_map(|it| it.strip_prefix("..... ")?.split_once(": "));
        let addresses = entries.filter_map(|(_, address)| u64::from_str_radix(address, 16).ok());
        let read = addresses.filter(|it| *it < FIRST_MARKER).map(|it| format!("{it:x}"));
        assert!(read.eq(stacks.iter().flat_map(|(_, it)| it.calls.clone())));
        let lines = folder.perf("script -i decoded.data -F event,brstack");
        let ours = lines.iter().filter(|it| it.starts_with("cache-") || it.starts_with("house:"));
        let pair =
            |entry: &str| Vec::from_iter(entry.split('/').take(2)).join("/").replace("0x", "");
        let read: Vec<Vec<_>> = ours.map(|it| it.split(' ').skip(1).map(pair).collect()).collect();
        assert_eq!(read, Vec::from_iter(stacks.into_iter().map(|(_, it)| it.branches)));
    }
}
