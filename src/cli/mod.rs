//! The command line: one file for each subcommand, which parses, calls the library and prints.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Records hardware instruction trace (Arm CoreSight, Intel PT) and decodes it in parallel.
#[derive(Parser)]
#[command(name = "trace", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {}
    }
}

#[allow(unreachable_code)]
pub fn main() -> ExitCode {
    Cli::parse().command.run().unwrap_or_else(|error| {
        eprintln!("trace: {error:#}");
        ExitCode::FAILURE
    })
}
