//! `trace info`: what a capture holds, and which binaries it needs and lacks.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use auxtrace::printable;
use auxtrace::profile::Counts;
use auxtrace::unstable::{inputs, json};
use bytesize::ByteSize;
use indicatif::HumanCount;

use super::input::{CaptureArg, InputArgs};
use super::{captures, summary};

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
    let text = if inputs::is_saved(path) {
        let counts = &captures::read_saved(path)?;
        if args.json {
            json::of_saved(path, counts)
        } else {
            SavedInfo { path, counts }.to_string()
        }
    } else {
        let capture = opener.open(path)?;
        let lists_threads = args.threads || capture.trace_bytes() <= QUICK_BYTES;
        let info = if lists_threads { capture.info_with_threads()? } else { capture.info() };
        if args.json { json::of_info(&info) } else { info.to_string() }
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// What a file of saved counts holds.
struct SavedInfo<'a> {
    path: &'a Path,
    counts: &'a Counts,
}

impl Display for SavedInfo<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (health, totals) = (self.counts.health(), self.counts.health().totals);
        writeln!(f, "{}: saved counts", printable(&self.path.to_string_lossy()))?;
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
        for binary in self.counts.binaries() {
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
