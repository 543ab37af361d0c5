//! `trace info`: what a capture holds, and which binaries it needs and lacks.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use super::input::{CaptureArg, InputArgs};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  trace info perf.data --symfs rootfs/
  trace info perf.data --json")]
pub struct Args {
    #[command(flatten)]
    capture: CaptureArg,

    /// Print it as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let info = args.input.opener()?.open(args.capture.path())?.info();
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        super::json::write(&info, &mut out)?;
    } else {
        write!(out, "{info}")?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
