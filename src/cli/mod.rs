//! The command line: one file for each subcommand, which parses, calls the library and prints.

mod archive;
mod decode;
mod disassembly;
mod events;
mod flow;
mod gaps;
mod info;
mod input;
#[cfg(target_os = "linux")]
mod list;
mod profile;
#[cfg(target_os = "linux")]
mod record;
mod show;
mod staged;
mod summary;
mod timeline;

use std::io;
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
enum Command {
    /// Records trace, samples and tracepoints
    #[cfg(target_os = "linux")]
    Record(Box<record::Args>),
    /// Decodes trace to samples with branch stacks, as perf.data
    Decode(decode::Args),
    /// Counts every branch, for BOLT, LLVM, AutoFDO or a flame graph
    Profile(profile::Args),
    /// Prints the flow
    Show(show::Args),
    /// Writes calls and returns for Perfetto
    Timeline(timeline::Args),
    /// Says what a capture holds, and which binaries it needs and lacks
    Info(info::Args),
    /// Bundles a capture with its binaries, for another machine
    Archive(archive::Args),
    /// Lists this machine's trace units, sinks and events, or shows an event's encoding
    #[cfg(target_os = "linux")]
    List(list::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Record(args) => args.run(),
            Self::Decode(args) => decode::run(args),
            Self::Profile(args) => profile::run(args),
            Self::Show(args) => show::run(args),
            Self::Timeline(args) => timeline::run(args),
            Self::Info(args) => info::run(args),
            Self::Archive(args) => archive::run(args),
            #[cfg(target_os = "linux")]
            Self::List(args) => list::run(args),
        }
    }
}

pub fn main() -> ExitCode {
    Cli::parse().command.run().unwrap_or_else(|error| {
        // A reader such as `head` has had all that it wants.
        let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
        if causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("trace: {error:#}");
        ExitCode::FAILURE
    })
}
