//! `trace decode`: samples, as perf.data.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use auxtrace::Itrace;

use super::access::Readers;
use super::decoding::Decoding;
use super::flow::FlowArgs;
use super::input::CaptureArg;
use super::{message, staged};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  trace decode perf.data --itrace=i1000il64 -o samples.data
  trace decode perf.data --exact --symfs rootfs/")]
pub struct Args {
    #[command(flatten)]
    capture: CaptureArg,

    /// The perf.data file to write
    #[arg(short, long, value_name = "OUT", default_value = "decoded.data")]
    output: PathBuf,

    /// Which samples, as in perf: iN{i,t,ms,us,ns} one each period; b, c, r one each branch, call or
    /// return; x, w, p one each transaction, PTWRITE or power event; e a record for each gap;
    /// lN with the last N branches; gN with a call chain; LN, GN the same for the capture's own
    /// samples; sN skip the first N
    #[arg(long, value_name = "SPEC", default_value = "i10000il64")]
    itrace: Itrace,

    /// Samples whose branch stacks hold every branch exactly once; of --itrace, only lN applies
    #[arg(long)]
    exact: bool,

    #[command(flatten)]
    flow: FlowArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let is_periodic = args.exact || args.itrace.is_periodic();
    let lists_gaps = args.itrace.lists_gaps();
    let mut decoding = Decoding::start(&args.flow)?;
    let capture = decoding.open(args.capture.path())?;
    let mut out = decoding.create(&args.output, Readers::Owner)?;
    ensure!(
        !staged::is_standard(&args.output) && out.make_seekable()?,
        message::usage("BOLT and AutoFDO cannot read perf.data from a pipe; name a file with -o")
    );
    let report = decoding.run(&capture, true, |decoder| match args.exact {
        true => decoder.write_exact_samples(args.itrace.stack_depth().unwrap_or(64), &mut out.file),
        false => decoder.write_samples(&args.itrace, &mut out.file),
    })?;
    let samples = report.samples;
    // Trace without branches has no instructions, but its events make samples.
    match samples != 0 && report.instructions == 0 {
        true => decoding.add_as_is(&capture, report),
        false => decoding.add(&capture, report)?,
    }
    decoding.summary.samples = Some(samples);
    if samples == 0 && !is_periodic && !lists_gaps {
        message::warn("the trace holds nothing of the kinds that --itrace samples");
    } else if samples == 0 && is_periodic {
        message::warn(
            "the trace is too short for any sample; try --exact, or a shorter period such as --itrace=i100il64",
        );
    }
    let status = decoding.finish(Some(out))?;
    message::note(format_args!("the samples are in {}\n", args.output.display()));
    Ok(status)
}
