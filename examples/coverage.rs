//! Prints a coverage map: each source line that ran, and how many times.
//!
//!     cargo run --example coverage -- testdata/pt/perf.data testdata/pt

use std::collections::{BTreeMap, HashMap};

use auxtrace::{Location, Opener};

#[allow(clippy::mutable_key_type, reason = "a location's hash does not depend on its caches")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args_os().skip(1);
    let path = arguments.next().ok_or("usage: coverage CAPTURE [SYMFS]")?;
    let opener = match arguments.next() {
        Some(symfs) => Opener::new().symfs(symfs),
        None => Opener::new(),
    };
    let capture = opener.open(path)?;

    let (tallies, report) = capture.decoder().fold(|runs: &mut HashMap<Location, u64>, flow| {
        for location in flow.instructions().filter_map(|address| flow.locate(address)) {
            *runs.entry(location).or_default() += 1;
        }
    })?;
    let mut instructions = HashMap::<Location, u64>::new();
    for (location, runs) in tallies.into_iter().flatten() {
        *instructions.entry(location).or_default() += runs;
    }

    // A line ran as often as the busiest of its instructions.
    let mut lines = BTreeMap::<(String, u32), u64>::new();
    for (line, runs) in instructions.iter().filter_map(|(it, runs)| Some((it.line()?, *runs))) {
        let most = lines.entry(line).or_default();
        *most = runs.max(*most);
    }
    for ((file, number), runs) in lines {
        println!("{file}:{number} {runs}");
    }
    for kind in &report.gap_kinds {
        eprintln!("not covered: {} bytes of trace, {}", kind.bytes, kind.first.reason.name());
    }
    Ok(())
}
