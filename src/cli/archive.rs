//! `trace archive`: a capture and its code in one file.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use bytesize::ByteSize;

use super::input::{CaptureArg, InputArgs};
use super::staged::Staged;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  trace archive perf.data -o run.tar")]
pub struct Args {
    #[command(flatten)]
    capture: CaptureArg,

    /// The archive, a tar file that every command reads as it is
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// Exit 3 if a binary is lacking
    #[arg(long)]
    strict: bool,

    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let capture = args.input.opener().open(args.capture.path())?;
    let archive = capture.archive()?;
    let mut inputs = capture.code_files();
    inputs.extend(args.input.files().chain([capture.path()]).map(Path::to_owned));
    let mut out = Staged::create(&args.output, &inputs)?;
    out.write_with(|out| archive.write(out))?;
    out.commit(&inputs)?;

    for warning in capture.warnings() {
        eprintln!("warning: {warning}");
    }
    for missing in &archive.lacking {
        eprintln!("warning: {missing}");
    }
    eprintln!(
        "Wrote {} ({}): the capture, and {} of its {} binaries",
        args.output.display(),
        ByteSize(archive.size()),
        archive.found,
        archive.found + archive.lacking.len()
    );
    Ok(ExitCode::from(if args.strict && !archive.lacking.is_empty() { 3 } else { 0 }))
}
