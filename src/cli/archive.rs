//! `trace archive`: a capture and its code in one file.

use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use auxtrace::capture::Input;
use auxtrace::capture::archive::Archive;
use bytesize::ByteSize;

use super::input::{CaptureArg, InputArgs};

#[derive(clap::Args)]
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

    let out = &args.output;
    let read = found.iter().filter_map(|it| Some(it.image().ok()?.path()));
    for input in read.chain(args.input.files()).chain([args.capture.path()]) {
        let inside = |out: PathBuf| input.canonicalize().is_ok_and(|input| out.starts_with(input));
        ensure!(
            !out.canonicalize().is_ok_and(inside),
            "{} is an input; choose another -o",
            out.display()
        );
    }
    let folder = out.parent().unwrap_or(Path::new("."));
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        archive.write(BufWriter::new(&mut file))?;
        file.persist(out)?.metadata()
    };
    let size = write().with_context(|| format!("cannot write {}", out.display()))?.len();

    for warning in &capture.warnings {
        eprintln!("warning: {warning}");
    }
    for missing in lacking.iter().filter_map(|it| it.image().err()) {
        eprintln!("warning: {missing}");
    }
    eprintln!(
        "Wrote {} ({}): the capture, and {} of its {} binaries",
        out.display(),
        ByteSize(size),
        found.len(),
        binaries.len()
    );
    Ok(ExitCode::from(if args.strict && !lacking.is_empty() { 3 } else { 0 }))
}
