//! `trace report`: where the instructions ran.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use auxtrace::Decoder;
use auxtrace::profile::{Counts, Grouping, Hotspots, Latencies};
use auxtrace::unstable::{HotspotView, LatencyView};

use super::access::Readers;
use super::captures::{CaptureArgs, CaptureList, EventArg, OutputArg};
use super::flow::FlowArgs;
use super::table::TableArgs;
use super::{message, summary};

#[derive(clap::Args)]
#[command(after_help = "\
Fields: share, insns, function, dso; by line also file, line, srcline; with --baseline also baseline, change
By call: insns (with callees), calls, p50, p99, max, max_tid, max_time, dso, function

Examples:
  trace report perf.data
  trace report perf.data --by line -F file,line,insns --format csv
  trace report perf.data --by call
  trace report new.data --baseline old.counts")]
pub struct Args {
    #[command(flatten)]
    captures: CaptureArgs,

    /// What a row is
    #[arg(long, ignore_case = true, default_value = "function")]
    by: By,

    /// Count inlined code under the function, or the line, that it was inlined into
    #[arg(long)]
    no_inline: bool,

    /// Compare with this capture or saved counts, and sort by the size of the change; repeatable
    #[arg(long, value_name = "CAPTURE")]
    baseline: Vec<PathBuf>,

    #[command(flatten)]
    table: TableArgs,

    #[command(flatten)]
    output: OutputArg,

    #[command(flatten)]
    event: EventArg,

    #[command(flatten)]
    flow: FlowArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    Function,
    Line,
    /// A function, with how long its calls took
    Call,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let grouping = match (args.by, args.no_inline) {
        (By::Function, false) => Grouping::Function,
        (By::Function, true) => Grouping::Symbol,
        (By::Line, false) => Grouping::Line,
        (By::Line, true) => Grouping::SymbolLine,
        (By::Call, _) => return by_call(&args),
    };
    let compares = !args.baseline.is_empty();
    let view = HotspotView::new(grouping, compares, &args.table.fields, args.table.format())?;
    let (mut decoding, now) = args.captures.start(&args.flow)?;
    let before = now.another(&args.baseline, &mut decoding)?;
    let mut out = decoding.create(&args.output.path, Readers::Usual)?;

    let mut count = |captures: &CaptureList| {
        let add = |it: &Decoder, to: &mut Counts| args.event.apply(it).count_hotspots(to);
        let mut counts = Counts::default();
        match args.event.is_given() {
            true => captures.decode(&mut decoding, "samples", |it| add(it, &mut counts))?,
            false => counts = captures.count(&mut decoding, add)?,
        }
        anyhow::Ok(counts)
    };
    let (mut now, mut before) = (count(&now)?, compares.then(|| count(&before)).transpose()?);
    // An archive on one side may hold the binaries of saved counts on the other.
    before.iter_mut().chain([&mut now]).try_for_each(|it| decoding.opener.find_binaries(it))?;
    let hotspots = args.flow.in_parallel(|| Hotspots::new(&now, before.as_ref(), grouping))?;
    hotspots.warnings().iter().for_each(message::warn);
    out.write_with(|out| out.write_all(&view.text(&hotspots)))?;
    let status = decoding.finish(Some(out))?;
    message::note(summary::lack(&decoding.summary, "report"));
    Ok(status)
}

fn by_call(args: &Args) -> anyhow::Result<ExitCode> {
    ensure!(args.baseline.is_empty(), message::usage("--baseline needs --by function or line"));
    ensure!(!args.event.is_given(), message::usage("--event needs --by function or line"));
    let view = LatencyView::new(&args.table.fields, args.table.format())?;
    let (mut decoding, captures) = args.captures.start(&args.flow)?;
    let mut out = decoding.create(&args.output.path, Readers::Usual)?;
    let mut latencies = Latencies::default();
    captures.decode(&mut decoding, "calls", |it| it.time_calls(&mut latencies))?;
    out.write_with(|out| out.write_all(&view.text(&latencies)))?;
    let status = decoding.finish(Some(out))?;
    message::note(summary::lack(&decoding.summary, "report"));
    Ok(status)
}
