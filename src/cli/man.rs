//! `trace man`: a man page for each command.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use super::staged::cannot_create;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  trace man ~/.local/share/man/man1")]
pub struct Args {
    /// The folder for trace.1, trace-decode.1 and the others; it is made if need be
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(Args { folder }: Args, trace: clap::Command) -> anyhow::Result<ExitCode> {
    fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(trace, &folder))
        .map_err(|error| cannot_create(&folder, error))?;
    Ok(ExitCode::SUCCESS)
}
