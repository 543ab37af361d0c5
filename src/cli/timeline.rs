//! `trace timeline`: calls and returns, for Perfetto.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use auxtrace::{Length, Timeline};
use indicatif::HumanCount;

use super::flow::FlowArgs;
use super::input::CaptureArg;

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

    /// Leave out shorter calls: a number with ns, us, ms, s, t (ticks) or i (instructions)
    #[arg(long, value_name = "LENGTH")]
    min_duration: Option<Length>,

    #[command(flatten)]
    flow: FlowArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (mut stdout, is_piped) = (io::stdout(), args.output.as_os_str() == "-");
    ensure!(!is_piped || !stdout.is_terminal(), "a timeline is not text; name a file with -o");
    let mut decoding = args.flow.start();
    let capture = decoding.open(args.capture.path())?;
    let mut staged = (!is_piped).then(|| decoding.create(&args.output)).transpose()?;
    let out: &mut (dyn Write + Send) = match &mut staged {
        Some(staged) => &mut staged.file,
        None => &mut stdout,
    };
    let timeline = decoding.run(&capture, true, |it| it.write_timeline(args.min_duration, out))?;
    out.flush()?;
    let note = describe(&timeline);
    decoding.add(&capture, timeline.report)?;
    let status = decoding.finish(staged)?;
    eprint!("{note}");
    Ok(status)
}

fn describe(timeline: &Timeline) -> String {
    let (calls, axis) = (timeline.calls(), &timeline.axis);
    let mut text = format!(
        "the timeline has {} calls and {} of the kernel's records; its axis is {axis}\n",
        HumanCount(calls),
        HumanCount(timeline.samples)
    );
    if calls == 0 {
        text += "warning: no call is that long; lower --min-duration\n";
    } else if calls > MANY_CALLS
        && let Some((shortest, left)) = timeline.shortest_for(MANY_CALLS)
    {
        text += &format!(
            "warning: that may be too many for the viewer; --min-duration {shortest} leaves {}, \
             or choose a part with --time START,END or --tid\n",
            HumanCount(left)
        );
    }
    text
}
