//! Backward moves in `trace gdb`, as the trace grows tenfold: `cargo bench --bench gdb`.
//!
//! Times include GDB's own work. The memory is that of `trace` alone.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use auxtrace_synth::{Odds, Program, Runner, Step};
use auxtrace_testing::maker::{Maker, Setup, Thread, Unit};

const SLICE: usize = 1_000_000;
/// The places, spread over the trace, at which the moves are timed.
const PLACES: usize = 10;

/// One thread runs the same time slice again and again, and a library at each of the places. Gives
/// an address that runs once at each.
fn record(folder: &Path, unit: Unit, millions: usize) -> u64 {
    let programs =
        [0x40_0000, 0x7f00_0000_0000].map(|base| [Program::random(unit.arch(), base, 200, 1)]);
    let (mut maker, thread) =
        (Maker::new(folder, Setup::per_thread(unit)), Thread { pid: 1, tid: 1 });
    maker.exec(thread, "app");
    maker.map(thread, "/app", &programs[0][0]);
    maker.map(thread, "/library", &programs[1][0]);
    let marker = Runner::new(&programs[1], Odds::CALM, 1).flow(1);
    let mut slice = Vec::new();
    maker.switch_in(thread, 0);
    maker.steps(0, &Runner::new(&programs[0], Odds::CALM, 1).flow(SLICE));
    maker.switch_out_with(0, 0, |trace| slice.clone_from(trace));
    for number in 1..millions {
        if number % (millions / PLACES) == 1 {
            maker.run(thread, 0, &marker);
        }
        maker.switch_in(thread, 0);
        maker.switch_out_with(0, 0, |trace| trace.clone_from(&slice));
    }
    maker.finish();
    marker.first().and_then(Step::next).unwrap()
}

fn measure(name: &str, unit: Unit, millions: usize) {
    let folder = tempfile::tempdir().unwrap();
    let marker = record(folder.path(), unit, millions);
    let mut trace = Command::new(env!("CARGO_BIN_EXE_trace"));
    trace
        .current_dir(&folder)
        .args(["gdb", "--symfs", ".", "--", "-nx", "-q"])
        .stderr(Stdio::null());
    let mut trace = trace.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = trace.stdin.take().unwrap();
    let mut lines = BufReader::new(trace.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut milliseconds = |command: &str, awaited: &str| {
        let start = Instant::now();
        writeln!(input, "{command}\necho \\ndone\\n").unwrap();
        let printed: String = lines.by_ref().take_while(|line| line != "done").collect();
        assert!(printed.contains(awaited), "{command}: {printed}");
        start.elapsed().as_secs_f64() * 1e3
    };

    let start = milliseconds(&format!("break *{marker}"), "Breakpoint 1");
    let (mut search, mut steps) = (0.0, Vec::new());
    for _ in 0..PLACES {
        search += milliseconds("reverse-continue", "Breakpoint 1");
        steps.extend((0..100).map(|_| milliseconds("reverse-stepi", "0x")));
    }
    steps.sort_by(f64::total_cmp);
    let status = std::fs::read_to_string(format!("/proc/{}/status", trace.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap().trim();
    println!(
        "{name} {millions:4} M instructions: start {start:.0} ms; reverse-stepi {:.2} ms, at most {:.1} ms; \
         reverse-continue through all {search:.0} ms; peak {peak}",
        steps[steps.len() / 2],
        steps[steps.len() - 1],
    );
    drop(input);
    trace.wait().unwrap();
}

fn main() {
    for millions in [50, 500] {
        measure("ETM", Unit::etm(), millions);
        measure("PT ", Unit::pt(), millions);
    }
}
