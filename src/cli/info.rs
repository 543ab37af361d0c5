//! `trace info`: what a capture holds, and which binaries it needs and lacks.

use std::fmt::{self, Display};
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use auxtrace::printable;
use auxtrace::profile::{CountedBinary, Health};
use bytesize::ByteSize;
use indicatif::HumanCount;
use serde::Serialize;

use super::input::{CaptureArg, InputArgs};
use super::{counts, json, summary};

/// So much trace takes about a second to decode.
const QUICK_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  trace info perf.data --symfs rootfs/
  trace info perf.data --json
  trace info week.counts")]
pub struct Args {
    #[command(flatten)]
    capture: CaptureArg,

    /// Print it as JSON
    #[arg(long)]
    json: bool,

    /// Decode the trace to list its threads, even if there is over 64 MiB of it
    #[arg(long)]
    threads: bool,

    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (opener, path) = (args.input.opener()?, args.capture.path());
    if counts::is_saved(path) {
        let (counts, capture) = (counts::read_saved(path)?, path.to_string_lossy().into());
        print(
            &SavedInfo { capture, health: counts.health(), binaries: counts.binaries() },
            args.json,
        )
    } else {
        let capture = opener.open(path)?;
        match args.threads || capture.trace_bytes() <= QUICK_BYTES {
            true => print(&capture.info_with_threads()?, args.json),
            false => print(&capture.info(), args.json),
        }
    }
}

fn print(info: &(impl Display + Serialize), as_json: bool) -> anyhow::Result<ExitCode> {
    let mut out = BufWriter::new(io::stdout().lock());
    if as_json {
        json::write(info, &mut out)?;
    } else {
        write!(out, "{info}")?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// What a file of saved counts holds.
#[derive(Serialize)]
struct SavedInfo<'a> {
    capture: String,
    #[serde(flatten)]
    health: &'a Health,
    binaries: Vec<CountedBinary<'a>>,
}

impl Display for SavedInfo<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (health, totals) = (self.health, self.health.totals);
        writeln!(f, "{}: saved counts", printable(&self.capture))?;
        if let files @ 1.. = health.files_without_health {
            let files = super::message::count(files, "file", "files");
            writeln!(f, "  {files} in version 1 went into them, with neither totals nor gaps")?;
        }
        if health.captures != 0 {
            writeln!(f, "  captures      {}", HumanCount(health.captures))?;
            writeln!(f, "  trace         {}", ByteSize(totals.trace_bytes))?;
            writeln!(f, "  instructions  {}", HumanCount(totals.instructions))?;
            writeln!(f, "  branches      {}", HumanCount(totals.branches))?;
            let gaps = health.gaps().map(|it| it.count).fold(0, u64::saturating_add);
            writeln!(f, "  gaps          {}", HumanCount(gaps))?;
        }
        for gaps in health.gaps() {
            let place = gaps.file.as_deref().map(|file| format!(", in {}", printable(file)));
            let total = summary::gap_total(&gaps, totals.trace_bytes);
            writeln!(f, "    {total}{}", place.unwrap_or_default())?;
        }
        if let repeats @ 1.. = health.repeats() {
            writeln!(f, "  counted again {}", HumanCount(repeats))?;
        }
        writeln!(f, "\nBinaries")?;
        for binary in &self.binaries {
            let id = binary.build_id.as_deref().unwrap_or("no build id");
            let (path, branches) = (printable(binary.path), HumanCount(binary.branches));
            let role = if binary.is_program { ", a traced program" } else { "" };
            writeln!(f, "  {path} ({id}): {branches} branches{role}")?;
            if binary.is_unverified {
                writeln!(
                    f,
                    "    unverified: a capture had no build id to show that this build ran"
                )?;
            }
        }
        Ok(())
    }
}
