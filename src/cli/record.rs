//! `trace record`

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use auxtrace::event::{Catalog, Sampling};
use auxtrace::record::{
    Mode, Notice, Recorder, Remote, Report, Snapshots, Target, Trigger, cpu_list,
};
use bytesize::ByteSize;
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, value_parser};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR2, SIGXFSZ};
use signal_hook::iterator::Signals;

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
    #[arg(short, long, value_name = "PAGES,AUX", value_parser = buffers)]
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
    #[arg(value_parser = |text: &str| cpu_list(text).ok_or("expected a list such as 0-3,8"))]
    cpu: Option<std::vec::Vec<u32>>,

    /// A buffer for each thread rather than for each CPU; new threads are not followed
    #[arg(long, help_heading = WHERE, conflicts_with_all = ["all_cpus", "cpu"])]
    per_thread: bool,

    /// Do not follow new threads and processes
    #[arg(short = 'i', long, help_heading = WHERE)]
    no_inherit: bool,

    /// Save only the newest trace: on SIGUSR2, and at the end if `e` is given or there was no
    /// other snapshot. SIZE limits what is saved of each buffer
    #[arg(short = 'S', long, value_name = "e|SIZE", help_heading = HOW_MUCH)]
    #[arg(num_args = 0..=1, default_missing_value = "", value_parser = snapshots)]
    snapshot: Option<Snapshots>,

    /// Take a snapshot when any thread calls this function; implies -S
    #[arg(long, value_name = "FUNCTION[@FILE]", help_heading = HOW_MUCH)]
    snapshot_on: Option<String>,

    /// How many snapshots --snapshot-on takes; without a COMMAND, recording ends after the last
    #[arg(long, value_name = "N", help_heading = HOW_MUCH, requires = "snapshot_on")]
    #[arg(default_value_t = 1, value_parser = value_parser!(u64).range(1..))]
    calls: u64,

    /// Trace for N milliseconds in every M
    #[arg(long, value_name = "N/M", help_heading = HOW_MUCH, value_parser = duty)]
    #[arg(conflicts_with_all = ["snapshot", "snapshot_on"])]
    duty: Option<Mode>,

    /// Save only the trace that leads up to each sample of the other events [default: 4K]
    #[arg(long, value_name = "SIZE", help_heading = HOW_MUCH, value_parser = size)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "4K")]
    #[arg(conflicts_with_all = ["snapshot", "snapshot_on", "duty"])]
    aux_sample: Option<u64>,

    /// The program to record; with -p, -t, -a or -C, recording lasts as long as it runs
    #[arg(trailing_var_arg = true, group = "something")]
    command: Vec<OsString>,
}

/// Events and filters in the order given, since a filter belongs to the event before it.
struct Selectors(Vec<Selector>);

enum Selector {
    Event(String),
    Filter(String),
}

const SHORTHANDS: [(&str, &str, &str); 2] = [
    ("etm", "cs_etm//u", "Trace with Arm CoreSight: short for -e cs_etm//u"),
    ("pt", "intel_pt//u", "Trace with Intel PT: short for -e intel_pt//u"),
];

impl clap::Args for Selectors {
    fn augment_args(command: clap::Command) -> clap::Command {
        let shorthands = SHORTHANDS.map(|(name, event, help)| {
            (Arg::new(name).long(name).help(help).action(ArgAction::Set))
                .num_args(0)
                .default_missing_value(event)
        });
        let event = Arg::new("event").short('e').long("event").value_name("EVENT").help(
            "A trace unit with its terms, an event to sample or a tracepoint, in perf's syntax; \
             repeatable [default: this machine's trace unit]",
        );
        let filter = Arg::new("filter").long("filter").value_name("FILTER").help(
            "For the event before it. Trace: a file, or `filter|start|stop|tracestop START \
             [/ SIZE] [@ FILE]` with addresses or symbols. Tracepoints: a test of their fields",
        );
        let repeated = [event, filter].map(|arg| arg.action(ArgAction::Append));
        command.args(shorthands.into_iter().chain(repeated).map(|arg| arg.help_heading(WHAT)))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Selectors {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut found = Vec::new();
        for id in ["etm", "pt", "event", "filter"] {
            let selector = if id == "filter" { Selector::Filter } else { Selector::Event };
            let values = matches.get_many(id).into_iter().flatten().cloned().map(selector);
            found.extend(matches.indices_of(id).into_iter().flatten().zip(values));
        }
        // A filter that comes before every event belongs to the first.
        let is_event = |(_, selector): &(usize, Selector)| matches!(selector, Selector::Event(_));
        found.sort_by_key(|(index, _)| *index);
        if let Some(first) = found.iter().position(is_event) {
            found[..=first].rotate_right(1);
        }
        Ok(Self(found.into_iter().map(|(_, it)| it).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|selectors| *self = selectors)
    }
}

/// As in perf, K, M and G are powers of two.
fn size(text: &str) -> Result<u64, String> {
    let is_binary = text.ends_with(['k', 'K', 'm', 'M', 'g', 'G']);
    match format!("{text}{}", if is_binary { "iB" } else { "" }).parse() {
        Ok(ByteSize(size @ 1..)) => Ok(size),
        _ => Err(format!("`{text}` is not a size such as 64K or 16M")),
    }
}

fn buffers(text: &str) -> Result<[Option<u64>; 2], String> {
    let one = |text: &str| match text.parse::<u64>() {
        _ if text.is_empty() => Ok(None),
        Ok(pages @ 1..) => Ok(Some(pages.saturating_mul(rustix::param::page_size() as u64))),
        _ => size(text).map(Some),
    };
    let (records, trace) = text.split_once(',').unwrap_or((text, ""));
    Ok([one(records)?, one(trace)?])
}

fn snapshots(text: &str) -> Result<Snapshots, String> {
    let rest = text.strip_prefix('e');
    let limit = Some(rest.unwrap_or(text)).filter(|it| !it.is_empty()).map(size);
    let mut snapshots = Snapshots::default();
    snapshots.at_exit = rest.is_some();
    snapshots.size = (limit.transpose())
        .map_err(|_| "expected `e`, a size or both, as in -Se64K; put `--` before COMMAND")?;
    Ok(snapshots)
}

fn duty(text: &str) -> Result<Mode, &'static str> {
    const DAY: Duration = Duration::from_secs(86_400);
    let time = |text: &str| {
        let milliseconds: f64 = text.trim().trim_end_matches("ms").parse().ok()?;
        Duration::try_from_secs_f64(milliseconds / 1e3).ok()
    };
    match text.split_once('/').and_then(|(on, period)| time(on).zip(time(period))) {
        Some((on, period)) if !on.is_zero() && on < period && period <= DAY => {
            Ok(Mode::Duty { on, period })
        }
        _ => Err(
            "expected milliseconds, as in 2/100: a window, and a longer period of at most a day",
        ),
    }
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let recorder = self.recorder()?;
        forward_signals(recorder.remote())?;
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
            recorder = recorder.command(command);
        }
        let [records, trace] = self.mmap_pages.unwrap_or_default();
        let home = std::env::home_dir().filter(|_| !self.no_buildid_cache);
        Ok(recorder
            .sampling(self.count.map(Sampling::Period).or(self.freq.map(Sampling::Frequency)))
            .mode(self.mode())
            .target(self.target())
            .cpus(self.cpu.clone())
            .per_thread(self.per_thread)
            .inherit(!self.no_inherit)
            .buffers(records, trace)
            .kcore(self.kcore)
            .build_id_cache(home.map(|home| home.join(".debug"))))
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

/// Handlers, unlike an ignored signal, do not pass on to the command.
fn forward_signals(remote: Remote) -> std::io::Result<()> {
    // Under nohup a hang-up is ignored, and must stay so.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = ignored.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    let hang_up = Some(SIGHUP).filter(|signal| ignored.unwrap_or(0) >> (signal - 1) & 1 == 0);
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGUSR2, SIGXFSZ].into_iter().chain(hang_up))?;
    std::thread::spawn(move || {
        for signal in &mut signals {
            match signal {
                SIGUSR2 => remote.snapshot(),
                SIGXFSZ => {} // The write fails instead, as on a full disk.
                _ => remote.stop(),
            }
        }
    });
    Ok(())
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
