//! `trace show`: the flow, as text.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::ensure;
use auxtrace::{Itrace, View};

use super::calls::CallArgs;
use super::decoding::Decoding;
use super::disassembly::disassemble;
use super::flow::FlowArgs;
use super::input::CaptureArg;
use super::message;
use super::table::TableArgs;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Subject {
    /// Each taken branch
    #[command(after_help = "\
Fields: from, to, kind, sym, function, dso, build_id, vaddr, line, to_sym, to_function, to_dso, \
to_build_id, to_vaddr, to_line, pid, tid, comm, cpu, source, time, cycles

Example:\n  trace show branches perf.data -F tid,from,to")]
    Branches(ViewArgs),
    /// Each run of consecutive instructions
    #[command(after_help = "\
Fields: start, end, insns, sym, function, dso, build_id, vaddr, line, pid, tid, comm, cpu, source, \
time, cycles

Example:\n  trace show ranges snapshot/ -F source,start,end,insns")]
    Ranges(ViewArgs),
    /// Each instruction, disassembled
    #[command(after_help = "\
Fields: ip, asm, bytes, sym, function, dso, build_id, vaddr, line, pid, tid, comm, cpu, source, \
time, cycles

Example:\n  trace show insns perf.data --tid 4100 -F ip,line,asm")]
    Insns(ViewArgs),
    /// The call tree, with each call's duration and instructions
    #[command(after_help = "\
Fields: kind, depth, inlined, duration, insns, line, build_id, vaddr (of the call), sym, function, \
dso, pid, tid, comm, cpu, source, time

Example:\n  trace show calls perf.data --tid 4100 --depth 5")]
    Calls {
        /// Only the outermost N frames
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        depth: Option<u32>,

        #[command(flatten)]
        calls: CallArgs,

        #[command(flatten)]
        args: ViewArgs,
    },
    /// Each thread's call stack at its last instruction, with inlined functions
    #[command(after_help = "\
Fields: depth, ip, function, line, inlined, sym, dso, build_id, vaddr, pid, tid, comm, cpu, source, \
time

Example:\n  trace show stack perf.data --tid 4100 --time ,549.7609")]
    Stack(ViewArgs),
    /// Exceptions, system calls, switches, gaps and the like, with samples and tracepoints among them
    #[command(after_help = "\
Fields: event, detail, fields, period, callchain, brstack, ip, sym, function, dso, build_id, vaddr, \
line, pid, tid, comm, cpu, source, time, cycles

Example:\n  trace show events perf.data --itrace=L8")]
    Events(EventsArgs),
    /// Each trace packet; this needs no binaries
    #[command(after_help = "\
Fields: offset, source, cpu, size, bytes, packet

Example:\n  trace show packets dump.bin --raw etm4 --frames")]
    Packets(ViewArgs),
}

#[derive(clap::Args)]
pub struct ViewArgs {
    #[command(flatten)]
    capture: CaptureArg,

    #[command(flatten)]
    table: TableArgs,

    /// Take inlined functions as functions: `function` is the innermost, and `calls` has them
    #[arg(long)]
    inline: bool,

    /// Only each thread's last N lines; of packets, each source's
    #[arg(long, value_name = "N", help_heading = "Selection")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    last: Option<u64>,

    #[command(flatten)]
    flow: FlowArgs,
}

impl ViewArgs {
    fn apply(&self, view: View) -> View {
        let view = view.format(self.table.format()).inline(self.inline);
        self.last.into_iter().fold(view, View::last)
    }
}

#[derive(clap::Args)]
pub struct EventsArgs {
    #[command(flatten)]
    view: ViewArgs,

    /// More of the flow: c, r, b a line for each call, return or branch; LN each sample's last N
    /// branches; GN its N innermost calls
    #[arg(long, value_name = "SPEC", value_parser = flow_letters)]
    itrace: Option<Itrace>,
}

fn flow_letters(text: &str) -> anyhow::Result<Itrace> {
    let itrace: Itrace = text.parse()?;
    ensure!(
        !text.contains(|letter: char| letter.is_alphabetic() && !"bcrLG".contains(letter)),
        "only b, c, r, L and G apply here; `trace decode` takes the others"
    );
    Ok(itrace)
}

pub fn run(subject: Subject) -> anyhow::Result<ExitCode> {
    match subject {
        Subject::Branches(args) => flow(View::branches(&args.table.fields)?, &args),
        Subject::Ranges(args) => flow(View::ranges(&args.table.fields)?, &args),
        Subject::Insns(args) => flow(View::instructions(&args.table.fields, disassemble)?, &args),
        Subject::Calls { depth, calls, args } => {
            let view = View::calls(&args.table.fields, depth.map_or(usize::MAX, |it| it as usize))?;
            flow(view.filter(calls.filter(args.inline)), &args)
        }
        Subject::Stack(args) => flow(View::stack(&args.table.fields)?, &args),
        Subject::Events(args) => events(&args),
        Subject::Packets(args) => packets(&args),
    }
}

/// Lines that go down a pipe mostly end up on the terminal too, where a progress bar garbles them.
fn prints_to_file() -> bool {
    std::path::Path::new("/dev/stdout").is_file()
}

fn flow(view: View, args: &ViewArgs) -> anyhow::Result<ExitCode> {
    let (view, mut decoding) = (args.apply(view), Decoding::start(&args.flow)?);
    let (capture, mut out) = (decoding.open(args.capture.path())?, io::stdout());
    let listed = decoding.run(&capture, prints_to_file(), |it| it.write_text(&view, &mut out))?;
    decoding.add(&capture, listed.report)?;
    decoding.finish(None)
}

fn events(args: &EventsArgs) -> anyhow::Result<ExitCode> {
    let itrace = args.itrace.clone().unwrap_or_default();
    let view = args.view.apply(View::events(&args.view.table.fields, itrace)?);
    let mut decoding = Decoding::start(&args.view.flow)?;
    let capture = decoding.open(args.view.capture.path())?;
    let mut out = io::stdout();
    let listed = decoding.run(&capture, prints_to_file(), |it| it.write_text(&view, &mut out))?;
    ensure!(
        !listed.is_empty || capture.has_trace_unit(),
        "{}: no sample or event in it matches; `trace info` says what it holds",
        capture.path().display()
    );
    decoding.summary.samples = Some(listed.report.samples).filter(|count| *count != 0);
    match listed.is_empty {
        true => decoding.add(&capture, listed.report)?,
        false => decoding.add_as_is(&capture, listed.report),
    }
    decoding.finish(None)
}

fn packets(args: &ViewArgs) -> anyhow::Result<ExitCode> {
    let view = args.apply(View::packets(&args.table.fields)?);
    let mut decoding = Decoding::start(&args.flow)?;
    let capture = decoding.open(args.capture.path())?;
    if args.flow.selects_flow() {
        message::warn("--tid and --time do not select packets; only --cpu does");
    }
    let mut out = BufWriter::new(io::stdout());
    let is_empty = decoding.run(&capture, false, |it| {
        let listed = it.write_text(&view, &mut out)?;
        anyhow::Ok(out.flush().map(|()| listed.is_empty)?)
    })?;
    let why = || {
        capture
            .why_undecodable()
            .unwrap_or("no packet is on those CPUs; `trace info` lists the traced ones".into())
    };
    ensure!(!is_empty, "{}: {}", capture.path().display(), why());
    if !args.flow.judges_gaps() {
        return Ok(ExitCode::SUCCESS);
    }
    let report = decoding.run(&capture, true, |it| it.report())?;
    decoding.add_as_is(&capture, report);
    decoding.finish(None)
}
