//! Time and memory as a capture grows tenfold, in each way that it can: `cargo bench --bench growth`.
//!
//! It needs 2 GB in the temporary folder. A word after `--` picks the shapes that hold it.

#[path = "../tests/common/maker/mod.rs"]
mod maker;
mod runs;

use std::path::Path;

use auxtrace_synth::{Odds, Program, Runner};
use maker::{Maker, Setup, Thread, Unit, Workload};

/// Makes a capture with so many of something.
type Shape = fn(&Path, usize) -> Maker;

const SHAPES: [(&str, [usize; 2], Shape); 7] = [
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
];

fn main() {
    let wanted = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    println!("{:<24} {:>9} {:>8} {:>8} {:>10}", "", "trace MB", "seconds", "ns/byte", "memory MB");
    for (name, counts, shape) in SHAPES.into_iter().filter(|(name, ..)| name.contains(&wanted)) {
        for count in counts {
            let folder = tempfile::tempdir().unwrap();
            let maker = shape(folder.path(), count);
            let (bytes, capture) = (maker.trace_bytes() as f64, maker.finish());
            let words = "decode --itrace=i100000il64 --strict -o /dev/null";
            let decode = runs::trace(words, &capture, Some(folder.path()), 1);
            let runs::Cost { seconds, megabytes } = runs::cost(&decode, 3);
            let (size, pace) = (bytes / 1e6, seconds * 1e9 / bytes);
            println!(
                "{count:>7} {name:<16} {size:>9.1} {seconds:>8.3} {pace:>8.2} {megabytes:>10}"
            );
        }
    }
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
