//! `trace profile`: exact counts, for optimisers.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use auxtrace::profile::{self, Counts, Folded};
use clap::ValueEnum;
use indicatif::HumanCount;

use super::access::Readers;
use super::captures::{CaptureArgs, CaptureList, EventArg, OutputArg};
use super::decoding::Decoding;
use super::flow::FlowArgs;
use super::staged::Staged;
use super::{message, staged, summary};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  trace profile perf.data --format bolt -o app.preagg
  trace profile perf.data --format llvm-sample -o app.prof
  trace profile a.data b.data --format llvm --binary libfoo.so -o libfoo.txt
  trace profile @today.txt --keep-going --format llvm --all-binaries -o profiles/
  trace profile perf.data --format counts -o today.counts
  trace profile perf.data --format svg -o flames.svg")]
pub struct Args {
    #[command(flatten)]
    captures: CaptureArgs,

    /// What to write
    #[arg(long, ignore_case = true)]
    format: Format,

    /// The program or library to write the profile of: a file, name or build id [default: the traced program]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,

    /// Write the profile of every binary, as NAME-BUILDID.FORMAT in the folder OUT
    #[arg(long, conflicts_with = "binary")]
    all_binaries: bool,

    /// In folded stacks and flame graphs, give inlined functions frames
    #[arg(long)]
    inline: bool,

    #[command(flatten)]
    output: OutputArg,

    #[command(flatten)]
    event: EventArg,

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
    /// The same for `go tool pprof`, with inlined functions and lines
    Pprof,
}

impl Format {
    /// `None` for those that cover all binaries.
    fn of_binary(self) -> Option<profile::Format> {
        Some(match self {
            Self::Bolt => profile::Format::Bolt,
            Self::BoltTraces => profile::Format::BoltTraces,
            Self::Llvm => profile::Format::Llvm,
            Self::Autofdo => profile::Format::Autofdo,
            Self::Autofdo019 => profile::Format::Autofdo019,
            Self::LlvmSample => profile::Format::LlvmSample,
            Self::Gcc => profile::Format::Gcc,
            Self::Lcov => profile::Format::Lcov,
            Self::Counts | Self::Folded | Self::Svg | Self::Pprof => return None,
        })
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let has_stacks = args.format.of_binary().is_none() && args.format != Format::Counts;
    ensure!(
        has_stacks || !args.event.is_given(),
        message::usage("samples give only call stacks, so --event needs a format such as svg")
    );
    if args.all_binaries {
        return fill_folder(&args);
    }
    match args.format {
        Format::Counts => staged::spare_terminal(&args.output.path, "a file of saved counts")?,
        Format::Gcc => staged::spare_terminal(&args.output.path, "a profile for GCC")?,
        Format::Pprof => staged::spare_terminal(&args.output.path, "a profile for pprof")?,
        _ => {}
    }
    let (mut decoding, captures) = args.captures.start(&args.flow)?;
    let binary = args.binary.as_deref().inspect(|binary| staged::protect(binary));
    let mut out = decoding.create(&args.output.path, Readers::Usual)?;

    let mut count = || count(args.format, &captures, &mut decoding);
    let (bytes, note) = match (args.format, args.format.of_binary()) {
        (_, Some(format)) => describe(&args, &count()?, format)?,
        (Format::Counts, _) => (count()?.save(binary)?, String::new()),
        _ => {
            fold(&args, &captures, &mut decoding, &mut out)?;
            Default::default()
        }
    };
    out.write_with(|out| out.write_all(&bytes))?;
    let status = decoding.finish(Some(out))?;
    message::note(summary::lack(&decoding.summary, "profile") + &note);
    Ok(status)
}

fn count(
    format: Format,
    captures: &CaptureList,
    decoding: &mut Decoding,
) -> anyhow::Result<Counts> {
    let counts = match format {
        Format::Autofdo | Format::Autofdo019 | Format::LlvmSample | Format::Gcc | Format::Lcov => {
            captures.count_with_binaries(decoding)
        }
        Format::BoltTraces => captures.count(decoding, |it, counts| it.count_traces(counts)),
        _ => captures.count(decoding, |it, counts| it.count_branches(counts)),
    }?;
    if format == Format::Lcov && decoding.summary.has_gaps() {
        message::warn(
            "the trace has gaps, so a line, function or branch with a count of 0 may have run",
        );
    }
    Ok(counts)
}

/// Writes the profile of each binary that can have one.
fn fill_folder(args: &Args) -> anyhow::Result<ExitCode> {
    let (folder, name) = (&args.output.path, args.format.to_possible_value().unwrap_or_default());
    let (extension, complain) =
        (name.get_name(), |text| message::usage(format!("--all-binaries {text}")));
    let format = args.format.of_binary().ok_or_else(|| {
        complain(format!("is not needed: one file in the format {extension} has them all"))
    })?;
    ensure!(
        !staged::is_standard(folder) && (folder.is_dir() || !folder.exists()),
        complain(format!("needs a folder for -o, which {} is not", folder.display()))
    );
    let (mut decoding, captures) = args.captures.start(&args.flow)?;
    let counts = count(args.format, &captures, &mut decoding)?;
    let mut written = 0;
    for binary in counts.binaries() {
        let profile = match args.flow.in_parallel(|| binary.profile(format)) {
            Ok(profile) => profile,
            Err(error) => {
                message::warn(format_args!("a binary has no profile: {error:#}"));
                continue;
            }
        };
        profile.warnings.iter().for_each(message::warn);
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let path = folder.join(format!("{}.{extension}", binary.file_stem()));
        let mut out = decoding.create(&path, Readers::Usual)?;
        out.write_with(|out| out.write_all(&profile.into_bytes()))?;
        out.commit()?;
        written += 1;
    }
    ensure!(written != 0, "no binary has a profile: none took a branch, or see the warnings");
    let status = decoding.finish(None)?;
    let written = message::count(written, "profile", "profiles");
    let lack = summary::lack(&decoding.summary, "set of profiles");
    message::note(format_args!("{lack}wrote {written} to {}\n", folder.display()));
    Ok(status)
}

fn fold(
    args: &Args,
    captures: &CaptureList,
    decoding: &mut Decoding,
    out: &mut Staged,
) -> anyhow::Result<()> {
    if args.binary.is_some() {
        message::warn("call stacks cover all binaries, so --binary is ignored");
    }
    let mut folded = match args.format {
        Format::Pprof => Folded::with_lines(),
        _ if args.inline => Folded::with_inlined(),
        _ => Folded::default(),
    };
    captures
        .decode(decoding, "call stacks", |it| args.event.apply(it).count_stacks(&mut folded))?;
    match args.format {
        Format::Svg => {
            let mut image = Vec::new();
            folded.write_svg(&mut image)?;
            out.write_with(|out| out.write_all(&image))
        }
        Format::Pprof => out.write_with(|out| folded.write_pprof(out)),
        _ => out.write_with(|out| folded.write(out)),
    }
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
