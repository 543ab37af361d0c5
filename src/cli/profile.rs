//! `trace profile`: exact counts, for optimisers.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use auxtrace::profile::{self, Counts, Folded};
use indicatif::HumanCount;

use super::access::Readers;
use super::counts::{self, Captures, Shortfall, is_saved};
use super::flow::{Decoding, FlowArgs};
use super::{message, staged};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  trace profile perf.data --format bolt -o app.preagg
  trace profile perf.data --format llvm-sample -o app.prof
  trace profile a.data b.data --format llvm --binary libfoo.so -o libfoo.txt
  trace profile perf.data --format counts -o today.counts
  trace profile perf.data --format svg -o flames.svg")]
pub struct Args {
    #[command(flatten)]
    captures: Captures,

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
    /// The same with each branch's range, which BOLT 22 prefers and BOLT 19 rejects
    BoltTraces,
    /// For `llvm-profgen --unsymbolized-profile --use-offset=0`
    Llvm,
    /// For `create_llvm_prof` and `create_gcov` with `--profiler=text`: file offsets
    Autofdo,
    /// The same for AutoFDO 0.19, which counts from the first segment's address
    #[value(name = "autofdo-0.19")]
    Autofdo019,
    /// For `clang -fprofile-sample-use` and rustc
    LlvmSample,
    /// For `gcc -fauto-profile`
    Gcc,
    /// Coverage of lines, functions and branches, for genhtml
    Lcov,
    /// The counts of all binaries, for a later `trace profile`, `report` or `annotate`
    Counts,
    /// Instructions by call stack, in all binaries: a line `outer;inner N` for each
    Folded,
    /// The same as a flame graph
    Svg,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.format {
        Format::Counts => staged::spare_terminal(&args.output, "a file of saved counts")?,
        Format::Gcc => staged::spare_terminal(&args.output, "a profile for GCC")?,
        _ => {}
    }
    let (inputs, binary) = (args.captures.paths(), args.binary.as_deref());
    let mut decoding = counts::start(&args.flow, &inputs)?;
    binary.into_iter().for_each(staged::protect);
    let (mut out, mut lack) =
        (decoding.create(&args.output, Readers::Usual)?, Shortfall::default());

    let mut count = || {
        let (decoding, lack) = (&mut decoding, &mut lack);
        match args.format {
            Format::LlvmSample | Format::Gcc | Format::Lcov => {
                counts::count_with_binaries(&inputs, decoding, lack)
            }
            Format::BoltTraces => {
                counts::count(&inputs, decoding, lack, |it, to| it.count_traces(to))
            }
            _ => counts::count(&inputs, decoding, lack, |it, to| it.count_branches(to)),
        }
    };
    let mut make = |format| describe(&args, &count()?, format);
    let (bytes, note) = match args.format {
        Format::Bolt => make(profile::Format::Bolt)?,
        Format::BoltTraces => make(profile::Format::BoltTraces)?,
        Format::Llvm => make(profile::Format::Llvm)?,
        Format::Autofdo => make(profile::Format::Autofdo)?,
        Format::Autofdo019 => make(profile::Format::Autofdo019)?,
        Format::LlvmSample => make(profile::Format::LlvmSample)?,
        Format::Gcc => make(profile::Format::Gcc)?,
        Format::Lcov => make(profile::Format::Lcov)?,
        Format::Counts => (count()?.save(binary)?, String::new()),
        Format::Folded | Format::Svg => (fold(&args, &mut decoding, &mut lack)?, String::new()),
    };
    if args.format == Format::Lcov && decoding.summary.has_gaps() {
        message::warn(
            "the trace has gaps, so a line, function or branch with a count of 0 may have run",
        );
    }
    out.write_with(|out| out.write_all(&bytes))?;
    let status = decoding.finish(Some(out))?;
    message::note(lack.describe("profile") + &note);
    Ok(status)
}

fn fold(args: &Args, decoding: &mut Decoding, lack: &mut Shortfall) -> anyhow::Result<Vec<u8>> {
    if args.binary.is_some() {
        message::warn("call stacks cover all binaries, so --binary is ignored");
    }
    let (mut folded, mut out) = (Folded::default(), Vec::new());
    for path in args.captures.paths() {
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

/// A profile, and a line that says what it is of.
fn describe(
    args: &Args,
    counts: &Counts,
    format: profile::Format,
) -> anyhow::Result<(Vec<u8>, String)> {
    let profile = args.flow.in_parallel(|| counts.profile(args.binary.as_deref(), format))?;
    profile.warnings.iter().for_each(message::warn);
    let share = |branches| 100.0 * branches as f64 / counts.branches().max(1) as f64;
    let (name, branches) = (&profile.binary, HumanCount(profile.branches));
    let own = share(profile.branches);
    let mut note = format!("the profile is of {name}: {branches} branches, {own:.1}% of all\n");
    if let Some((name, branches)) = profile.busiest.clone() {
        note += &format!("{name} took {:.1}%; --binary chooses it\n", share(branches));
    }
    Ok((profile.into_bytes(), note))
}
