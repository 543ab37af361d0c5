//! `trace archive`: a capture and its code in one file.

use std::path::PathBuf;
use std::process::ExitCode;

use bytesize::ByteSize;

use super::access::Readers;
use super::input::{CaptureArg, InputArgs};
use super::message;
use super::staged::{self, Staged};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  trace archive perf.data -o run.tar
  trace archive perf.data -o - | zstd > run.tar.zst")]
pub struct Args {
    #[command(flatten)]
    capture: CaptureArg,

    /// The archive, an uncompressed tar file that every command reads as it is; - is standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// Exit 3 if a binary is lacking
    #[arg(long)]
    strict: bool,

    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    staged::spare_terminal(&args.output, "an archive")?;
    let capture = args.input.opener()?.open(args.capture.path())?;
    let archive = capture.archive()?;
    staged::protect(capture.path());
    let mut out = Staged::create(&args.output, Readers::Owner)?;
    out.write_with(|out| archive.write(out))?;
    out.commit()?;

    capture.warnings().iter().for_each(message::warn);
    archive.lacking.iter().for_each(message::warn);
    message::note(format_args!(
        "the archive ({}) has the capture, and {} of its {} binaries\n",
        ByteSize(archive.size()),
        archive.found,
        archive.found + archive.lacking.len()
    ));
    Ok(ExitCode::from(if args.strict && !archive.lacking.is_empty() { 3 } else { 0 }))
}
