//! `trace annotate`: a function's source and instructions, with counts.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use super::access::Readers;
use super::captures::{CaptureArgs, OutputArg};
use super::disassembly::disassemble;
use super::flow::FlowArgs;
use super::{message, summary};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  trace annotate perf.data --function main
  trace annotate week.counts --function Parser::parse --source ~/checkout")]
pub struct Args {
    #[command(flatten)]
    captures: CaptureArgs,

    /// A name as `trace report` prints it, with or without its parameters, or a symbol
    #[arg(long, value_name = "NAME")]
    function: String,

    /// Look here for source files that are not at their recorded paths; repeatable
    #[arg(long, value_name = "DIR")]
    source: Vec<PathBuf>,

    #[command(flatten)]
    output: OutputArg,

    #[command(flatten)]
    flow: FlowArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (mut decoding, captures) = args.captures.start(&args.flow)?;
    let mut out = decoding.create(&args.output.path, Readers::Usual)?;
    let counts = captures.count_with_binaries(&mut decoding)?;
    let annotation =
        args.flow.in_parallel(|| counts.annotate(&args.function, &args.source, disassemble))?;
    annotation.warnings.iter().for_each(message::warn);
    out.write_with(|out| out.write_all(annotation.text.as_bytes()))?;
    let status = decoding.finish(Some(out))?;
    message::note(summary::lack(&decoding.summary, "listing"));
    Ok(status)
}
