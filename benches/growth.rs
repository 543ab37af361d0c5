//! Time and memory as a capture grows tenfold, in each way that it can: `cargo bench --bench growth`.
//!
//! It needs 2 GB in the temporary folder. A word after `--` picks the shapes that hold it, and a
//! second the outputs.

mod runs;

use std::path::Path;

use auxtrace_synth::{Odds, Program, Runner};
use auxtrace_testing::maker::{Maker, Setup, Thread, Unit, Workload};
use auxtrace_testing::server::Serving;

/// Makes a capture with so many of something.
type Shape = fn(&Path, usize) -> Maker;

/// The first `BRIEF` write little, so they can take any length of trace.
const OUTPUTS: [&str; 16] = [
    "decode --itrace=i100000il64 --strict -o /dev/null",
    "profile --format bolt --strict",
    "profile --format counts --strict",
    "info",
    "archive -o /dev/null",
    "profile --format folded --strict",
    "profile --format svg --strict",
    "decode --itrace=i100000ig --strict -o /dev/null",
    "decode --exact --strict -o /dev/null",
    "timeline --strict -o /dev/null",
    "show calls --strict",
    "show branches --strict",
    "show ranges --strict",
    "show insns -F ip --strict",
    "show events --strict",
    "show packets",
];
const BRIEF: usize = 5;
/// A shape that grows past this is run with those alone.
const LONG_TRACE: u64 = 500_000_000;

const SHAPES: [(&str, [usize; 2], Shape); 14] = [
    ("MB of ETM", [3, 30], |folder, size| repeated(folder, Unit::etm(), size)),
    ("MB of PT", [3, 30], |folder, size| repeated(folder, Unit::pt(), size)),
    ("MB of ETM", [170, 1700], |folder, size| repeated(folder, Unit::etm(), size)),
    ("MB of PT", [100, 1000], |folder, size| repeated(folder, Unit::pt(), size)),
    ("ETM AUX records", [10_000, 100_000], |folder, slices| {
        system(folder, Unit::etm(), 4, Workload { slices, threads: 4, ..calm() })
    }),
    ("PT AUX records", [10_000, 100_000], |folder, slices| {
        system(folder, Unit::pt(), 4, Workload { slices, threads: 4, ..calm() })
    }),
    ("CPUs", [26, 256], |folder, cpus| {
        let workload =
            Workload { threads: cpus, slices: 20 * cpus, slice_length: 50_000, ..calm() };
        system(folder, Unit::etm(), cpus as u32, workload)
    }),
    ("processes", [1000, 10_000], |folder, processes| {
        let workload =
            Workload { processes, slices: 2 * processes, slice_length: 10_000, ..calm() };
        system(folder, Unit::etm(), 4, workload)
    }),
    ("mappings", [1000, 10_000], |folder, libraries| {
        let workload = Workload { libraries, slices: libraries, slice_length: 20_000, ..calm() };
        system(folder, Unit::etm(), 4, workload)
    }),
    ("threads that exit", [1000, 10_000], |folder, count| serve(folder, Serving::Threads, count)),
    ("forks", [1000, 10_000], |folder, count| serve(folder, Serving::Forks, count)),
    ("forks with new mappings", [1000, 10_000], |folder, count| {
        serve(folder, Serving::GrowingForks, count)
    }),
    ("generations of forks", [1000, 10_000], |folder, count| {
        serve(folder, Serving::Generations, count)
    }),
    ("execs", [1000, 10_000], |folder, count| serve(folder, Serving::Execs, count)),
];

fn main() {
    let mut words = std::env::args().skip(1).filter(|word| !word.starts_with('-'));
    let [shapes, outputs] = [(); 2].map(|()| words.next().unwrap_or_default());
    for (name, counts, shape) in SHAPES.into_iter().filter(|(name, ..)| name.contains(&shapes)) {
        let made = counts.map(|count| {
            let folder = tempfile::tempdir().unwrap();
            let maker = shape(folder.path(), count);
            (maker.trace_bytes(), maker.finish(), folder)
        });
        let [few, many] = counts;
        let [small, large] = made.each_ref().map(|(bytes, ..)| *bytes);
        println!("\n{few} and {many} {name}: {small} and {large} bytes of trace");
        println!("{:<50} {:>17} {:>17} {:>13}", "", "seconds", "ns/byte", "memory MB");
        let affordable = if large > LONG_TRACE { BRIEF } else { OUTPUTS.len() };
        for words in OUTPUTS[..affordable].iter().filter(|words| words.contains(&outputs)) {
            let [(a, pace_a), (b, pace_b)] = made.each_ref().map(|(bytes, capture, folder)| {
                let cost = runs::cost(&runs::trace(words, capture, Some(folder.path()), 1), 3);
                let pace = cost.seconds * 1e9 / *bytes as f64;
                (cost, pace)
            });
            println!(
                "{words:<50} {:>8.3} {:>8.3} {pace_a:>8.1} {pace_b:>8.1} {:>6} {:>6}",
                a.seconds, b.seconds, a.megabytes, b.megabytes
            );
        }
    }
}

fn serve(folder: &Path, serving: Serving, requests: usize) -> Maker {
    let mut maker = Maker::new(folder, Serving::setup());
    serving.record(&mut maker, requests, 2000);
    maker
}

fn calm() -> Workload {
    Workload { odds: Odds::CALM, ..Workload::default() }
}

fn system(folder: &Path, unit: Unit, cpus: u32, workload: Workload) -> Maker {
    let mut maker = Maker::new(folder, Setup::per_cpu(unit, cpus));
    workload.stream(&mut maker, |_, _| {});
    maker
}

/// One thread that runs the same long time slice again and again, as encoding each would take hours.
fn repeated(folder: &Path, unit: Unit, megabytes: usize) -> Maker {
    let programs = [Program::random(unit.arch(), 0x40_0000, 200, 1)];
    let (mut maker, thread) =
        (Maker::new(folder, Setup::per_thread(unit)), Thread { pid: 1, tid: 1 });
    maker.exec(thread, "app");
    maker.map(thread, "/app", &programs[0]);
    maker.switch_in(thread, 0);
    maker.steps(0, &Runner::new(&programs, Odds::CALM, 1).flow(4_000_000));
    let mut slice = Vec::new();
    maker.switch_out_with(0, 0, |trace| slice.clone_from(trace));
    while maker.trace_bytes() < megabytes as u64 * 1_000_000 {
        maker.switch_in(thread, 0);
        maker.switch_out_with(0, 0, |trace| trace.clone_from(&slice));
    }
    maker
}
