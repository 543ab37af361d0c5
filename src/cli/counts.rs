//! What the commands that sum several captures have in common.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use auxtrace::profile::Counts;
use auxtrace::{Decoder, Reason, Report};

use super::flow::{Decoding, FlowArgs};
use super::{message, staged};

#[derive(clap::Args)]
pub struct Captures {
    /// Captures of any kind, and files of saved counts; all are summed [default: perf.data]
    #[arg(value_name = "CAPTURE")]
    captures: Vec<PathBuf>,

    /// The same as CAPTURE; repeatable
    #[arg(short, long, value_name = "CAPTURE")]
    input: Vec<PathBuf>,
}

impl Captures {
    pub fn paths(&self) -> Vec<&Path> {
        let named: Vec<_> = self.captures.iter().chain(&self.input).map(AsRef::as_ref).collect();
        if named.is_empty() { vec![Path::new("perf.data")] } else { named }
    }
}

/// How much of the captures' trace is not in the result.
#[derive(Default)]
pub struct Shortfall {
    trace_bytes: u64,
    gap_bytes: u64,
    /// Whether some never reached a file, so that its size is unknown.
    has_losses: bool,
}

impl Shortfall {
    pub fn add(&mut self, report: &Report) {
        self.trace_bytes += report.trace_bytes;
        self.gap_bytes += report.gap_bytes;
        let mut reasons = report.gap_kinds.iter().map(|kind| kind.first.reason);
        self.has_losses |= reasons.any(|it| matches!(it, Reason::Overflow | Reason::LostData));
    }

    pub fn describe(&self, result: &str) -> String {
        let share = 100.0 * self.gap_bytes as f64 / self.trace_bytes.max(1) as f64;
        let losses = if self.has_losses { ", and all that was lost in recording" } else { "" };
        match self.gap_bytes != 0 || self.has_losses {
            true => format!("the {result} lacks {share:.2}% of the trace{losses}\n"),
            false => String::new(),
        }
    }
}

/// Starts on all the `inputs` of a command.
pub fn start<'a>(flow: &'a FlowArgs, inputs: &[&Path]) -> anyhow::Result<Decoding<'a>> {
    let (piped, named): (Vec<&Path>, Vec<_>) =
        inputs.iter().partition(|path| staged::is_standard(path));
    ensure!(piped.len() < 2, message::usage("standard input can be read only once; name files"));
    let mut decoding = flow.start()?;
    // A mistyped name should not wait for all the captures before it to be decoded.
    for absent in named.into_iter().filter(|path| !path.exists()) {
        decoding.open(absent)?;
    }
    inputs.iter().copied().for_each(staged::protect);
    Ok(decoding)
}

/// Sums saved counts, and what `add` counts in each capture.
pub fn count(
    inputs: &[&Path],
    decoding: &mut Decoding,
    lack: &mut Shortfall,
    add: fn(&Decoder, &mut Counts) -> Result<Report, auxtrace::Error>,
) -> anyhow::Result<Counts> {
    let mut counts = Counts::default();
    for &path in inputs {
        if is_saved(path) {
            ensure!(
                !decoding.args.selects(),
                "{}: saved counts have no threads, CPUs or times; give --tid, --cpu and --time \
                 to the run that saves them",
                path.display()
            );
            let mut add = || anyhow::Ok(counts.add_saved(&std::fs::read(path)?)?);
            add().with_context(|| path.display().to_string())?;
        } else {
            let capture = decoding.open(path)?;
            let report = decoding.run(&capture, true, |it| add(&it, &mut counts))?;
            lack.add(&report);
            decoding.add(&capture, report)?;
        }
    }
    Ok(counts)
}

/// The counts, with the binaries' files that lead from them to the source.
pub fn count_with_binaries(
    inputs: &[&Path],
    decoding: &mut Decoding,
    lack: &mut Shortfall,
) -> anyhow::Result<Counts> {
    let mut counts = count(inputs, decoding, lack, |it, counts| it.count_branches(counts))?;
    decoding.opener.find_binaries(&mut counts)?;
    Ok(counts)
}

/// Only a regular file can be looked into and then read again.
pub fn is_saved(path: &Path) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && File::open(path).and_then(|file| file.take(64).read_to_end(&mut start)).is_ok()
        && Counts::is_saved(&start)
}
