//! The command line: one file for each subcommand, which parses, calls the library and prints.

mod access;
mod annotate;
mod archive;
mod calls;
mod captures;
mod completions;
mod decode;
mod decoding;
mod disassembly;
mod ending;
mod flow;
#[cfg(unix)]
mod gdb;
mod info;
mod input;
#[cfg(target_os = "linux")]
mod list;
mod man;
mod message;
mod profile;
#[cfg(target_os = "linux")]
mod record;
mod report;
mod show;
#[cfg(unix)]
mod signals;
mod staged;
mod summary;
mod table;
mod timeline;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
#[cfg(feature = "embedded-cli")]
#[allow(unused_imports, reason = "only the Python package takes them")]
pub use {disassembly::disassemble, summary::gaps as describe_gaps};

/// Records hardware instruction trace (Arm CoreSight, Intel PT) and decodes it in parallel.
#[derive(Parser)]
#[command(name = "trace", version, max_term_width = 100)]
#[command(after_help = "\
Examples:
  trace record --etm -- ./program      Trace a run into perf.data; on Intel, with --pt
  trace info                           What was recorded, and whether its binaries are at hand
  trace report                         The functions that ran the most instructions
  trace show calls                     Its call tree
  trace decode                         Its branch samples, for perf
  trace profile --format bolt -o out   Its exact profile, for BOLT

Exit status, but for `record`:
  0  Done, perhaps with gaps in the trace, which standard error names
  1  The input is unusable or the output cannot be written; no output file is left
  2  Wrong usage
  3  Gaps, under --strict")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Only the arguments of the command that runs are built.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Records trace, samples and tracepoints
    #[cfg(target_os = "linux")]
    Record(Box<record::Args>),
    /// Decodes trace to samples with branch stacks, as perf.data
    Decode(decode::Args),
    /// Counts every branch, for a compiler, BOLT, coverage or a flame graph
    Profile(profile::Args),
    /// Says in which functions or lines the instructions ran
    Report(report::Args),
    /// Prints a function's source and instructions, with counts
    Annotate(annotate::Args),
    /// Prints branches, instructions, calls, events or packets
    #[command(subcommand, subcommand_value_name = "VIEW", subcommand_help_heading = "Views")]
    #[command(after_help = "Example:\n  trace show branches perf.data -F tid,from,to")]
    Show(show::Subject),
    /// Steps through a capture in GDB, both ways
    #[cfg(unix)]
    Gdb(gdb::Args),
    /// Writes calls and returns for Perfetto
    Timeline(timeline::Args),
    /// Says what a capture holds, and which binaries it needs and lacks
    Info(info::Args),
    /// Bundles a capture with its binaries, for another machine
    Archive(archive::Args),
    /// Lists this machine's trace units, sinks and events, or shows an event's encoding
    #[cfg(target_os = "linux")]
    List(list::Args),
    /// Prints a shell's script for tab completion
    Completions(completions::Args),
    /// Writes the man pages
    Man(man::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Record(args) => args.run(),
            Self::Decode(args) => decode::run(args),
            Self::Profile(args) => profile::run(args),
            Self::Report(args) => report::run(args),
            Self::Annotate(args) => annotate::run(args),
            Self::Show(subject) => show::run(subject),
            #[cfg(unix)]
            Self::Gdb(args) => gdb::run(args),
            Self::Timeline(args) => timeline::run(args),
            Self::Info(args) => info::run(args),
            Self::Archive(args) => archive::run(args),
            #[cfg(target_os = "linux")]
            Self::List(args) => list::run(args),
            Self::Completions(args) => completions::run(args, Cli::command()),
            Self::Man(args) => man::run(args, Cli::command()),
        }
    }
}

/// Runs the command. `arguments` begin with its name.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    ending::conclude(Cli::parse_from(arguments).command.run())
}
