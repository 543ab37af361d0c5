//! `trace profile`: exact counts, for optimisers.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use auxtrace::profile::{self, Counts, Folded};
use auxtrace::{Reason, Report};
use indicatif::HumanCount;

use super::access::Readers;
use super::flow::{Decoding, FlowArgs};
use super::{message, staged};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  trace profile perf.data --format bolt -o app.preagg
  trace profile a.data b.data --format llvm --binary libfoo.so -o libfoo.txt
  trace profile perf.data --format counts -o today.counts
  trace profile perf.data --format svg -o flames.svg")]
pub struct Args {
    /// Captures of any kind, and files of saved counts; all are summed [default: perf.data]
    #[arg(value_name = "CAPTURE")]
    captures: Vec<PathBuf>,

    /// The same as CAPTURE; repeatable
    #[arg(short, long, value_name = "CAPTURE")]
    input: Vec<PathBuf>,

    /// What to write
    #[arg(long, ignore_case = true)]
    format: Format,

    /// The program or library to write the profile of: a file, name or build id [default: the traced program]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,

    /// The file to write; - is standard output
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,

    #[command(flatten)]
    flow: FlowArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// For `perf2bolt --pa`
    Bolt,
    /// For `llvm-profgen --unsymbolized-profile --use-offset=0`
    Llvm,
    /// For `create_llvm_prof` and `create_gcov` with `--profiler=text`: file offsets
    Autofdo,
    /// The same for AutoFDO 0.19, which counts from the first segment's address
    #[value(name = "autofdo-0.19")]
    Autofdo019,
    /// The counts of all binaries, to be given to a later `trace profile`
    Counts,
    /// Instructions by call stack, in all binaries: a line `outer;inner N` for each
    Folded,
    /// The same as a flame graph
    Svg,
}

impl Args {
    fn inputs(&self) -> Vec<&Path> {
        let named: Vec<_> = self.captures.iter().chain(&self.input).map(AsRef::as_ref).collect();
        if named.is_empty() { vec![Path::new("perf.data")] } else { named }
    }
}

/// How much of the captures' trace is not in the profile.
#[derive(Default)]
struct Lack {
    trace_bytes: u64,
    gap_bytes: u64,
    /// Whether some never reached a file, so that its size is unknown.
    has_losses: bool,
}

impl Lack {
    fn add(&mut self, report: &Report) {
        self.trace_bytes += report.trace_bytes;
        self.gap_bytes += report.gap_bytes;
        let mut reasons = report.gap_kinds.iter().map(|kind| kind.first.reason);
        self.has_losses |= reasons.any(|it| matches!(it, Reason::Overflow | Reason::LostData));
    }

    fn describe(&self) -> String {
        let share = 100.0 * self.gap_bytes as f64 / self.trace_bytes.max(1) as f64;
        let losses = if self.has_losses { ", and all that was lost in recording" } else { "" };
        match self.gap_bytes != 0 || self.has_losses {
            true => format!("the profile lacks {share:.2}% of the trace{losses}\n"),
            false => String::new(),
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.format == Format::Counts {
        staged::spare_terminal(&args.output, "a file of saved counts")?;
    }
    let (piped, named): (Vec<_>, Vec<_>) =
        args.inputs().into_iter().partition(|path| staged::is_standard(path));
    ensure!(piped.len() < 2, message::usage("standard input can be read only once; name files"));
    let mut decoding = args.flow.start()?;
    // A mistyped name should not wait for all the captures before it to be decoded.
    for absent in named.into_iter().filter(|path| !path.exists()) {
        decoding.open(absent)?;
    }
    args.inputs().into_iter().chain(args.binary.as_deref()).for_each(staged::protect);
    let mut out = decoding.create(&args.output, Readers::Usual)?;

    let (binary, mut lack) = (args.binary.as_deref(), Lack::default());
    let mut text = |format| describe(&count(&args, &mut decoding, &mut lack)?, binary, format);
    let (bytes, note) = match args.format {
        Format::Bolt => text(profile::Format::Bolt)?,
        Format::Llvm => text(profile::Format::Llvm)?,
        Format::Autofdo => text(profile::Format::Autofdo)?,
        Format::Autofdo019 => text(profile::Format::Autofdo019)?,
        Format::Counts => (count(&args, &mut decoding, &mut lack)?.save(binary)?, String::new()),
        Format::Folded | Format::Svg => (fold(&args, &mut decoding, &mut lack)?, String::new()),
    };
    out.write_with(|out| out.write_all(&bytes))?;
    let status = decoding.finish(Some(out))?;
    message::note(lack.describe() + &note);
    Ok(status)
}

fn count(args: &Args, decoding: &mut Decoding, lack: &mut Lack) -> anyhow::Result<Counts> {
    let mut counts = Counts::default();
    for path in args.inputs() {
        if is_saved(path) {
            ensure!(
                !args.flow.selects(),
                "{}: saved counts have no threads, CPUs or times; give --tid, --cpu and --time \
                 to the run that saves them",
                path.display()
            );
            let mut add = || anyhow::Ok(counts.add_saved(&std::fs::read(path)?)?);
            add().with_context(|| path.display().to_string())?;
        } else {
            let capture = decoding.open(path)?;
            let report = decoding.run(&capture, true, |it| it.count_branches(&mut counts))?;
            lack.add(&report);
            decoding.add(&capture, report)?;
        }
    }
    Ok(counts)
}

fn fold(args: &Args, decoding: &mut Decoding, lack: &mut Lack) -> anyhow::Result<Vec<u8>> {
    if args.binary.is_some() {
        message::warn("call stacks cover all binaries, so --binary is ignored");
    }
    let (mut folded, mut out) = (Folded::default(), Vec::new());
    for path in args.inputs() {
        let name = path.display();
        ensure!(!is_saved(path), "{name}: saved counts have no call stacks; give the captures");
        let capture = decoding.open(path)?;
        let report = decoding.run(&capture, true, |it| it.count_stacks(&mut folded))?;
        lack.add(&report);
        decoding.add(&capture, report)?;
    }
    match args.format {
        Format::Svg => folded.write_svg(&mut out)?,
        _ => folded.write(&mut out)?,
    }
    Ok(out)
}

/// Only a regular file can be looked into and then read again.
fn is_saved(path: &Path) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && File::open(path).and_then(|file| file.take(64).read_to_end(&mut start)).is_ok()
        && Counts::is_saved(&start)
}

/// A profile, and a line that says what it is of.
fn describe(
    counts: &Counts,
    binary: Option<&Path>,
    format: profile::Format,
) -> anyhow::Result<(Vec<u8>, String)> {
    let profile = counts.profile(binary, format)?;
    profile.warning.into_iter().for_each(message::warn);
    let share = |branches| 100.0 * branches as f64 / counts.branches().max(1) as f64;
    let (name, branches) = (profile.binary, HumanCount(profile.branches));
    let own = share(profile.branches);
    let mut note = format!("the profile is of {name}: {branches} branches, {own:.1}% of all\n");
    if let Some((name, branches)) = profile.busiest {
        note += &format!("{name} took {:.1}%; --binary chooses it\n", share(branches));
    }
    Ok((profile.text.into(), note))
}
