//! `trace record`

mod selectors;
mod signals;
mod values;

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use auxtrace::event::{Catalog, Sampling};
use auxtrace::record::{Mode, Notice, Recorder, Report, Snapshots, Target, Trigger};
use bytesize::ByteSize;
use clap::{ArgGroup, value_parser};

use self::selectors::{Selector, Selectors};

const WHAT: &str = "What to record";
const WHERE: &str = "Where";
const HOW_MUCH: &str = "How much of the trace";

const EXAMPLES: &str = "\
Examples:
  trace record --etm -- ./program                     Trace a command with Arm CoreSight
  trace record --pt --filter ./program -- ./program   With Intel PT, and without its libraries
  trace record --pt -p 1234 --snapshot-on on_timeout  What leads up to a call in a service
  trace record --etm --duty 2/100 -- ./program        A small, fair share of a long run
  trace record -e cpu-clock -- ./program              Samples, which need no trace hardware";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = ArgGroup::new("something").multiple(true).required(true))]
pub struct Args {
    /// The file to write; an earlier one is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    output: PathBuf,

    /// The sizes of each ring of records and of trace, in pages or with B, K, M or G
    /// [default: 512K,4M, or less if that cannot be had]
    #[arg(short, long, value_name = "PAGES,AUX", value_parser = values::buffers)]
    mmap_pages: Option<[Option<u64>; 2]>,

    /// Copy the running kernel's code too; the output is then a directory
    #[arg(long)]
    kcore: bool,

    /// Do not copy binaries to the build-id cache, ~/.debug
    #[arg(short = 'N', long)]
    no_buildid_cache: bool,

    /// Print only warnings and errors
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    selectors: Selectors,

    /// Take a sample after this many events
    #[arg(short, long, value_name = "N", help_heading = WHAT, conflicts_with = "freq")]
    #[arg(value_parser = value_parser!(u64).range(1..1 << 63))]
    count: Option<u64>,

    /// Take this many samples a second [default: 4000]
    #[arg(short = 'F', long, value_name = "HZ", help_heading = WHAT)]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    freq: Option<u64>,

    /// Add the call chain, from frame pointers, to each sample
    #[arg(short = 'g', help_heading = WHAT)]
    call_chains: bool,

    /// Add the address of the data to each sample, and record mappings of data
    #[arg(short, long, help_heading = WHAT)]
    data: bool,

    /// Time samples by this clock: monotonic, monotonic_raw, realtime, boottime, tai or a number
    #[arg(short = 'k', long, value_name = "CLOCK", help_heading = WHAT)]
    #[arg(value_parser = values::clock)]
    clockid: Option<i32>,

    /// Record context switches, even if no trace needs them
    #[arg(long, help_heading = WHAT)]
    switch_events: bool,

    /// A CPU's own events: perf's or Intel's JSON file, or a folder of them
    #[arg(long, value_name = "PATH", env = "TRACE_EVENT_LIST", help_heading = WHAT)]
    event_list: Vec<PathBuf>,

    /// Running processes
    #[arg(short, long, value_delimiter = ',', help_heading = WHERE, group = "something")]
    pid: Vec<u32>,

    /// Running threads
    #[arg(short, long, value_delimiter = ',', help_heading = WHERE, group = "something")]
    #[arg(conflicts_with = "pid")]
    tid: Vec<u32>,

    /// Whatever runs, on every CPU
    #[arg(short, long, help_heading = WHERE, group = "something", conflicts_with_all = ["pid", "tid"])]
    all_cpus: bool,

    /// Whatever runs on these CPUs, such as 0-3,8; with -p or -t, only those threads
    #[arg(short = 'C', long, value_name = "LIST", help_heading = WHERE, group = "something")]
    #[arg(value_delimiter = ',', value_parser = super::flow::cpu_range)]
    cpu: Option<Vec<RangeInclusive<u32>>>,

    /// A buffer for each thread rather than for each CPU; new threads are not followed
    #[arg(long, help_heading = WHERE, conflicts_with_all = ["all_cpus", "cpu"])]
    per_thread: bool,

    /// Do not follow new threads and processes
    #[arg(short = 'i', long, help_heading = WHERE)]
    no_inherit: bool,

    /// Save only the newest trace: on SIGUSR2, and at the end if `e` is given or there was no
    /// other snapshot. SIZE limits what is saved of each buffer
    #[arg(short = 'S', long, value_name = "e|SIZE", help_heading = HOW_MUCH)]
    #[arg(num_args = 0..=1, default_missing_value = "", value_parser = values::snapshots)]
    snapshot: Option<Snapshots>,

    /// Take a snapshot when any thread calls this function; implies -S
    #[arg(long, value_name = "FUNCTION[@FILE]", help_heading = HOW_MUCH)]
    snapshot_on: Option<String>,

    /// How many snapshots --snapshot-on takes; without a COMMAND, recording ends after the last
    #[arg(long, value_name = "N", help_heading = HOW_MUCH, requires = "snapshot_on")]
    #[arg(default_value_t = 1, value_parser = value_parser!(u64).range(1..))]
    calls: u64,

    /// Trace for N milliseconds in every M
    #[arg(long, value_name = "N/M", help_heading = HOW_MUCH, value_parser = values::duty)]
    #[arg(conflicts_with_all = ["snapshot", "snapshot_on"])]
    duty: Option<Mode>,

    /// Save only the trace that leads up to each sample of the other events [default: 4K]
    #[arg(long, value_name = "SIZE", help_heading = HOW_MUCH, value_parser = values::size)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "4K")]
    #[arg(conflicts_with_all = ["snapshot", "snapshot_on", "duty"])]
    aux_sample: Option<u64>,

    /// The program to record; with -p, -t, -a or -C, recording lasts as long as it runs
    #[arg(trailing_var_arg = true, group = "something")]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let recorder = self.recorder()?;
        signals::forward(recorder.remote())?;
        let report = recorder.record(&self.output, |notice| match notice {
            Notice::Started if self.quiet || !self.command.is_empty() => {}
            Notice::Started => say(format_args!("recording; Ctrl-C ends it")),
            Notice::Snapshot { .. } if self.quiet => {}
            notice => say(format_args!("{notice}")),
        })?;
        if !self.quiet {
            say(format_args!(
                "wrote {} to {}: {}",
                ByteSize(report.file_bytes),
                self.output.display(),
                contents(&report)
            ));
        }
        // As a shell reports it.
        let status =
            report.status.and_then(|it| it.code().or(it.signal().map(|signal| 128 + signal)));
        Ok(ExitCode::from(status.unwrap_or(0) as u8))
    }

    fn recorder(&self) -> anyhow::Result<Recorder> {
        let mut catalog = Catalog::system();
        self.event_list.iter().try_for_each(|list| catalog.add_list(list))?;
        let mut recorder = Recorder::new(catalog)?;
        if !matches!(self.selectors.0.first(), Some(Selector::Event(_))) {
            recorder = recorder.trace_unit()?;
        }
        for selector in &self.selectors.0 {
            recorder = match selector {
                Selector::Event(text) => recorder.event(text)?,
                Selector::Filter(text) => recorder.filter(text)?,
            };
        }
        if let [program, arguments @ ..] = &self.command[..] {
            let mut command = Command::new(program);
            command.args(arguments);
            if self.writes_to_stdout() {
                command.stdout(std::io::stderr()); // It would spoil the recording.
            }
            recorder = recorder.command(command);
        }
        let [records, trace] = self.mmap_pages.unwrap_or_default();
        let home = std::env::home_dir().filter(|_| !self.no_buildid_cache);
        Ok(recorder
            .sampling(self.count.map(Sampling::Period).or(self.freq.map(Sampling::Frequency)))
            .call_chains(self.call_chains)
            .data_addresses(self.data)
            .clock(self.clockid)
            .switch_events(self.switch_events)
            .mode(self.mode())
            .target(self.target())
            .cpus(self.cpu.clone())
            .per_thread(self.per_thread)
            .inherit(!self.no_inherit)
            .buffers(records, trace)
            .kcore(self.kcore)
            .build_id_cache(home.map(|home| home.join(".debug"))))
    }

    fn writes_to_stdout(&self) -> bool {
        let identity = |path: &Path| {
            let metadata = path.metadata().ok().filter(|it| !it.file_type().is_char_device())?;
            Some((metadata.dev(), metadata.ino()))
        };
        identity(&self.output).is_some_and(|it| identity(Path::new("/dev/stdout")) == Some(it))
    }

    fn target(&self) -> Target {
        match (&self.pid[..], &self.tid[..]) {
            ([_, ..], _) => Target::Processes(self.pid.clone()),
            (_, [_, ..]) => Target::Threads(self.tid.clone()),
            _ if self.all_cpus || self.cpu.is_some() => Target::Machine,
            _ => Target::Command,
        }
    }

    fn mode(&self) -> Mode {
        let trigger = self.snapshot_on.as_ref().map(|text| {
            let (function, file) = text.split_once('@').unzip();
            let mut trigger = Trigger::new(function.unwrap_or(text).trim());
            trigger.file = file.map(|file| file.trim().into());
            trigger.count = self.calls;
            trigger
        });
        if self.snapshot.is_some() || trigger.is_some() {
            let mut snapshots = self.snapshot.clone().unwrap_or_default();
            snapshots.trigger = trigger;
            Mode::Snapshots(snapshots)
        } else if let Some(size) = self.aux_sample {
            let size = size.try_into().unwrap_or(u32::MAX);
            Mode::Samples { size }
        } else {
            self.duty.clone().unwrap_or_default()
        }
    }
}

/// A terminal that has gone must not end the recording, as `eprintln!` would.
fn say(message: std::fmt::Arguments) {
    use std::io::Write;
    let _ = std::io::stderr().write_all(format!("trace: {message}\n").as_bytes());
}

fn contents(report: &Report) -> String {
    let mut parts = Vec::new();
    if report.trace_bytes > 0 {
        parts.push(format!("{} of trace", ByteSize(report.trace_bytes)));
    }
    for (count, what) in [
        (report.snapshots, "snapshot"),
        (report.samples, "sample"),
        (report.overflows, "overflow"),
        (report.lost_records, "lost record"),
    ] {
        if count > 0 || what == "sample" && report.trace_bytes == 0 {
            parts.push(format!("{count} {what}{}", if count == 1 { "" } else { "s" }));
        }
    }
    parts.join(", ")
}
