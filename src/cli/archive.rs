//! `trace archive`: a capture and its code in one file.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use auxtrace::capture::Input;
use auxtrace::capture::archive::Archive;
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
    let input = Input::open(args.capture.path(), &args.input.options()?)?;
    let capture = input.read()?;
    let archive = Archive::gather(&input, &capture)?;
    let binaries = capture.system.binaries();
    let (found, lacking): (Vec<_>, Vec<_>) = binaries.iter().partition(|it| it.image().is_ok());

    let read = found.iter().filter_map(|it| Some(it.loaded()?.path()));
    let inputs: Vec<_> =
        read.chain(args.input.files()).chain([&*capture.path]).map(Path::to_owned).collect();
    let mut out = Staged::create(&args.output, &inputs)?;
    out.write_with(|out| archive.write(out))?;
    out.commit(&inputs)?;

    for warning in &capture.warnings {
        eprintln!("warning: {warning}");
    }
    for missing in lacking.iter().filter_map(|it| it.image().err()) {
        eprintln!("warning: {missing}");
    }
    eprintln!(
        "Wrote {} ({}): the capture, and {} of its {} binaries",
        args.output.display(),
        ByteSize(archive.size()),
        found.len(),
        binaries.len()
    );
    Ok(ExitCode::from(if args.strict && !lacking.is_empty() { 3 } else { 0 }))
}
