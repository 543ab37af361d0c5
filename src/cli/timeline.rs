//! `trace timeline`: calls and returns, for Perfetto.

use std::path::PathBuf;
use std::process::ExitCode;

use auxtrace::{CallFilter, Timeline};
use indicatif::HumanCount;

use super::access::Readers;
use super::calls::CallArgs;
use super::decoding::Decoding;
use super::flow::FlowArgs;
use super::input::CaptureArg;
use super::{message, staged};

/// A browser holds the whole timeline in memory, so more calls than this earn a warning.
const MANY_CALLS: u64 = 1_000_000;

#[derive(clap::Args)]
#[command(after_help = "\
Open OUT at https://ui.perfetto.dev.

Example:\n  trace timeline perf.data --min-duration 10us -o calls.pftrace")]
pub struct Args {
    #[command(flatten)]
    capture: CaptureArg,

    /// The file to write; - is standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    #[command(flatten)]
    calls: CallArgs,

    /// Give inlined functions slices of their own
    #[arg(long)]
    inline: bool,

    #[command(flatten)]
    flow: FlowArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    staged::spare_terminal(&args.output, "a timeline")?;
    let mut decoding = Decoding::start(&args.flow)?;
    let capture = decoding.open(args.capture.path())?;
    let mut out = decoding.create(&args.output, Readers::Usual)?;
    let filter = args.calls.filter(args.inline);
    let timeline =
        decoding.run(&capture, true, |it| it.write_filtered_timeline(&filter, &mut out.file))?;
    let (note, warning) = (describe(&timeline), advise(&timeline, &filter));
    decoding.add(&capture, timeline.report)?;
    let status = decoding.finish(Some(out))?;
    message::note(note);
    warning.into_iter().for_each(message::warn);
    Ok(status)
}

fn describe(timeline: &Timeline) -> String {
    format!(
        "the timeline has {} and {} from beside the trace; its axis is {}\n",
        message::count(timeline.calls(), "call", "calls"),
        message::count(timeline.samples, "event", "events"),
        timeline.axis
    )
}

fn advise(timeline: &Timeline, filter: &CallFilter) -> Option<String> {
    match timeline.calls() {
        0 => filter.shortest.map(|_| "no call is that long; lower --min-duration".into()),
        1..=MANY_CALLS => None,
        _ => timeline.shortest_for(MANY_CALLS).map(|(shortest, left)| {
            format!(
                "that may be too many for the viewer; --min-duration {shortest} leaves {}, \
                 or choose a part with --time START,END or --tid",
                HumanCount(left)
            )
        }),
    }
}
