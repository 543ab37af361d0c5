//! Compares whole runs with perf: `cargo bench --bench compare -- CAPTURE [--symfs DIR]`.

mod runs;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use auxtrace::internals::perfdata::{PerfReader, kind};
use auxtrace::{Opener, Report};
use clap::Parser;

/// Times `perf inject`, and `trace` with each of its outputs, on one capture.
#[derive(Parser)]
struct Args {
    /// A perf.data file
    capture: Option<PathBuf>,
    /// Where its binaries are; perf is given the build-id cache in DIR/.debug
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,
    /// The samples that both write
    #[arg(long, value_name = "SPEC", default_value = "i100000il64")]
    itrace: String,
    /// Of each command of trace's; the fastest counts
    #[arg(long, default_value_t = 5)]
    runs: usize,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

/// They write to /dev/null, as gigabytes would time the disk.
const OTHER_OUTPUTS: [&str; 5] = [
    "profile --format bolt -o /dev/null",
    "decode -o /dev/null",
    "decode --exact -o /dev/null",
    "decode --itrace=b -o /dev/null",
    "show branches -F from,to",
];

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let Some(capture) = &args.capture else {
        println!("name a capture: cargo bench --bench compare -- CAPTURE [--symfs DIR]");
        return Ok(());
    };
    let (scratch, symfs) = (tempfile::tempdir()?, args.symfs.as_deref());
    let (out, itrace) = (scratch.path().join("out.data"), format!("--itrace={}", args.itrace));
    let (report, serial) = serial_share(&args, capture, &out)?;
    let Report { trace_bytes, instructions, gap_bytes, .. } = report;
    println!("{instructions} instructions in {trace_bytes} bytes of trace, {gap_bytes} in gaps");
    println!("{:.1}% of the work cannot be shared among threads\n", 100.0 * serial);

    println!("{:<48} {:>8} {:>10} {:>6}", "", "seconds", "M insns/s", "MB");
    let measure = |name: &str, command: &Command, runs| {
        let runs::Cost { seconds, megabytes } = runs::cost(command, runs);
        let rate = instructions as f64 / seconds / 1e6;
        println!("{name:<48} {seconds:>8.3} {rate:>10.0} {megabytes:>6}");
        seconds
    };
    let mut perf = Command::new("perf");
    if let Some(symfs) = symfs {
        perf.arg("--buildid-dir").arg(symfs.join(".debug"));
    }
    perf.args(["inject", "--strip", &itrace, "-i"]).arg(capture).arg("-o").arg(&out);
    let perf_seconds = measure(&format!("perf inject {itrace}"), &perf, 1);
    let perf_samples = count_samples(&out)?;

    let jobs = [1, std::thread::available_parallelism()?.get()];
    let [alone, together] = jobs.map(|jobs| {
        let mut decode = runs::trace(&format!("decode {itrace}"), capture, symfs, jobs);
        measure(&format!("trace decode {itrace} -j{jobs}"), decode.arg("-o").arg(&out), args.runs)
    });
    for (words, jobs) in OTHER_OUTPUTS.iter().flat_map(|words| jobs.map(|jobs| (words, jobs))) {
        let command = runs::trace(words, capture, symfs, jobs);
        measure(&format!("trace {words} -j{jobs}"), &command, args.runs);
    }
    println!(
        "\none thread is {:.1}x perf, and all are {:.2}x one",
        perf_seconds / alone,
        alone / together
    );
    // perf says little when it lacks a binary, and is then very quick.
    println!("samples: {perf_samples} from perf, {} from trace", report.samples);
    Ok(())
}

/// Decodes on one thread, and gives the share of the time that is spent outside parallel tasks.
fn serial_share(args: &Args, capture: &Path, out: &Path) -> anyhow::Result<(Report, f64)> {
    let (opener, itrace) =
        (args.symfs.iter().fold(Opener::new(), Opener::symfs), args.itrace.parse()?);
    // The first run fills the page cache.
    opener.open(capture)?.decoder().report()?;
    let start = Instant::now();
    let capture = opener.open(capture)?;
    let report = capture.decoder().jobs(1).write_samples(&itrace, &mut File::create(out)?)?;
    let share = 1.0 - report.task_time.div_duration_f64(start.elapsed());
    Ok((report, share))
}

fn count_samples(path: &Path) -> anyhow::Result<u64> {
    let file = fs::read(path)?;
    let reader = PerfReader::new(&file)?;
    let (mut records, mut count) = (reader.records(), 0);
    while let Some(record) = records.read()? {
        count += u64::from(record.header.kind == kind::SAMPLE);
    }
    Ok(count)
}
