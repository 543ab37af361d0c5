//! `trace show`: the flow, as text.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::ensure;
use auxtrace::{Error, PacketView, View};
use clap::error::ErrorKind;

use super::disassembly::disassemble;
use super::flow::FlowArgs;
use super::input::CaptureArg;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  trace show branches perf.data -F tid,from,to")]
pub struct Args {
    #[command(subcommand)]
    view: Subject,
}

#[derive(clap::Subcommand)]
enum Subject {
    /// Each taken branch
    #[command(after_help = "\
Fields: from, to, kind, sym, dso, line, to_sym, to_dso, to_line, pid, tid, comm, cpu, source, time

Example:\n  trace show branches perf.data -F tid,from,to")]
    Branches(ViewArgs),
    /// Each run of consecutive instructions
    #[command(after_help = "\
Fields: start, end, insns, sym, dso, line, pid, tid, comm, cpu, source, time

Example:\n  trace show ranges snapshot/ -F source,start,end,insns")]
    Ranges(ViewArgs),
    /// Each instruction, disassembled
    #[command(after_help = "\
Fields: ip, asm, bytes, sym, dso, line, pid, tid, comm, cpu, source, time

Example:\n  trace show insns perf.data --tid 4100 -F ip,line,asm")]
    Insns(ViewArgs),
    /// The call tree, with each call's duration and instructions
    #[command(after_help = "\
Fields: kind, depth, sym, dso, line (of the call), duration, insns, pid, tid, cpu, time

Example:\n  trace show calls perf.data --tid 4100 --depth 5")]
    Calls {
        /// Only the outermost N frames
        #[arg(long, value_name = "N")]
        depth: Option<std::num::NonZeroUsize>,

        #[command(flatten)]
        args: ViewArgs,
    },
    /// Exceptions, system calls, switches, gaps and the like, with samples and tracepoints among them
    #[command(after_help = "\
Fields: event, detail, fields, period, ip, sym, dso, line, callchain, brstack, pid, tid, comm, cpu, source, time

Example:\n  trace show events perf.data --itrace=L8")]
    Events(super::events::Args),
    /// Each trace packet; this needs no binaries
    #[command(after_help = "\
Fields: offset, source, cpu, size, bytes, packet

Example:\n  trace show packets dump.bin --raw etm4 --frames")]
    Packets(ViewArgs),
}

#[derive(clap::Args)]
pub struct ViewArgs {
    #[command(flatten)]
    pub capture: CaptureArg,

    /// Print just these fields, separated by one space
    #[arg(short = 'F', long, value_name = "FIELDS", value_delimiter = ',')]
    pub fields: Vec<String>,

    #[command(flatten)]
    pub flow: FlowArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.view {
        Subject::Branches(args) => flow(View::branches(&args.fields), &args),
        Subject::Ranges(args) => flow(View::ranges(&args.fields), &args),
        Subject::Insns(args) => flow(View::instructions(&args.fields, disassemble), &args),
        Subject::Calls { depth, args } => {
            flow(View::calls(&args.fields, depth.map_or(usize::MAX, usize::from)), &args)
        }
        Subject::Events(args) => super::events::run(&args),
        Subject::Packets(args) => packets(&args),
    }
}

/// Exits, as clap does, if a field is unknown.
pub fn valid<T>(view: Result<T, Error>) -> T {
    view.unwrap_or_else(|error| {
        clap::Error::raw(ErrorKind::InvalidValue, format!("{error}\n")).exit()
    })
}

fn flow(view: Result<View, Error>, args: &ViewArgs) -> anyhow::Result<ExitCode> {
    let view = valid(view);
    let mut decoding = args.flow.start();
    let (capture, mut out) = (decoding.open(args.capture.path())?, io::stdout());
    let listed = decoding.run(&capture, !out.is_terminal(), |it| it.write_text(&view, &mut out))?;
    decoding.add(&capture, listed.report)?;
    decoding.finish(None)
}

fn packets(args: &ViewArgs) -> anyhow::Result<ExitCode> {
    let view = valid(PacketView::new(&args.fields));
    let mut decoding = args.flow.start();
    let capture = decoding.open(args.capture.path())?;
    let mut out = BufWriter::new(io::stdout().lock());
    let count = decoding.run(&capture, false, |it| it.write_packets(&view, &mut out))?;
    out.flush()?;
    let why = || capture.why_undecodable().unwrap_or("no packet is on those CPUs".into());
    ensure!(count != 0, "{}: {}", capture.path().display(), why());
    if !args.flow.judges_gaps() {
        return Ok(ExitCode::SUCCESS);
    }
    let report = decoding.run(&capture, true, |it| it.report())?;
    decoding.add_as_is(&capture, report);
    decoding.finish(None)
}
