//! Times whole processes.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

/// The least wall time of some runs, and their greatest resident size.
pub struct Cost {
    pub seconds: f64,
    pub megabytes: u64,
}

/// `trace` with these words, on a capture.
pub fn trace(words: &str, capture: &Path, symfs: Option<&Path>, jobs: usize) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_trace"));
    command.args(words.split(' ')).arg(capture);
    let decodes = !words.starts_with("info") && !words.starts_with("archive");
    command.args(decodes.then(|| format!("-j{jobs}")));
    if let Some(symfs) = symfs {
        command.arg("--symfs").arg(symfs);
    }
    command
}

/// Runs `command` under GNU time.
pub fn cost(command: &Command, runs: usize) -> Cost {
    let peak = tempfile::NamedTempFile::new().unwrap();
    let mut timed = Command::new("time");
    timed.args(["--format=%M", "--output"]).arg(peak.path());
    timed.arg(command.get_program()).args(command.get_args()).stdout(Stdio::null());
    let mut cost = Cost { seconds: f64::INFINITY, megabytes: 0 };
    for _ in 0..runs {
        let start = Instant::now();
        let output = timed.output().expect("the benchmarks need GNU time");
        cost.seconds = cost.seconds.min(start.elapsed().as_secs_f64());
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{command:?} failed: {said}");
        let kilobytes: u64 = std::fs::read_to_string(peak.path()).unwrap().trim().parse().unwrap();
        cost.megabytes = cost.megabytes.max(kilobytes >> 10);
    }
    cost
}
