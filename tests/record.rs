//! `trace record` on this machine, which needs no trace unit for samples and tracepoints.
#![cfg(all(target_os = "linux", feature = "cli"))]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use auxtrace::internals::perfdata::{FileIdentity, PerfReader, Record, attr_flag, sample_type};
use auxtrace_synth::oracle;
use tempfile::TempDir;

/// Some tens of milliseconds in user space.
const BUSY: &str = "i=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done";

struct Folder(TempDir);

struct Run {
    status: Option<i32>,
    messages: String,
}

impl Run {
    #[track_caller]
    fn said(&self, status: i32, part: &str) {
        assert!(
            self.status == Some(status) && self.messages.contains(part),
            "{:?}: {}",
            self.status,
            self.messages
        );
    }
}

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// `None`, and the test is skipped, if this user cannot record `event`.
    fn for_event(event: &str) -> Option<Self> {
        let run = Self::new().record(&["-N", "-e", event], "true");
        if ["permission denied", "no perf events", "tracefs"]
            .iter()
            .any(|it| run.messages.contains(it))
        {
            oracle::skip(run.messages.trim());
            return None;
        }
        Some(Self::new())
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn recorder(&self, options: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_trace"));
        command.current_dir(self.0.path()).env("HOME", self.0.path());
        command.arg("record").args(options);
        command
    }

    fn run(command: &mut Command) -> Run {
        let output = command.output().unwrap();
        Run { status: output.status.code(), messages: String::from_utf8(output.stderr).unwrap() }
    }

    fn record(&self, options: &[&str], script: &str) -> Run {
        Self::run(self.recorder(options).args(["--", "sh", "-c", script]))
    }

    /// The number of samples of each event.
    fn samples(&self) -> Vec<usize> {
        let bytes = fs::read(self.path("perf.data")).unwrap();
        let reader = PerfReader::new(&bytes).unwrap();
        let (mut counts, mut records) = (vec![0; reader.events().len()], reader.records());
        while let Some(record) = records.read().unwrap() {
            counts[record.event] += usize::from(matches!(record.parse(), Ok(Record::Sample(_))));
        }
        counts
    }

    /// The sum of `count` over the records.
    fn count(&self, count: impl Fn(&Record) -> u64) -> u64 {
        let bytes = fs::read(self.path("perf.data")).unwrap();
        let reader = PerfReader::new(&bytes).unwrap();
        let (mut sum, mut records) = (0, reader.records());
        while let Some(record) = records.read().unwrap() {
            sum += count(&record.parse().unwrap());
        }
        sum
    }

    fn perf_script(&self, fields: &str) -> String {
        let mut perf = Command::new("perf");
        perf.current_dir(self.0.path()).env("HOME", self.0.path());
        let output = perf.args(["script", "-F", fields]).output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap()
    }
}

#[test]
fn samples_are_read_by_perf_and_the_status_is_the_commands() {
    let Some(folder) = Folder::for_event("cpu-clock:u") else {
        return;
    };
    let run = folder.record(&["-e", "cpu-clock:u", "-F", "999"], &format!("{BUSY}; exit 7"));
    let samples = folder.samples()[0];
    assert!(samples > 1);
    run.said(7, &format!("{samples} samples"));
    let mode = folder.path("perf.data").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    if oracle::available("perf") {
        let lines = folder.perf_script("comm,ip,dso");
        assert_eq!(lines.lines().filter(|it| it.trim_start().starts_with("sh ")).count(), samples);
        assert!(lines.contains("libc.so"), "{lines}");
    }
}

#[test]
fn a_group_shares_the_rate_but_for_an_events_own() {
    let Some(folder) = Folder::for_event("faults:u") else {
        return;
    };
    let options = ["-e", "{faults,minor-faults/period=1/}:u", "-c", "10", "--per-thread"];
    folder.record(&options, "true").said(0, "samples");
    let samples = folder.samples();
    assert!(samples[0] > 0 && samples[0].abs_diff(samples[1] / 10) <= 1, "{samples:?}");

    let bytes = fs::read(folder.path("perf.data")).unwrap();
    let reader = PerfReader::new(&bytes).unwrap();
    let leads = |index: usize| reader.events()[index].attr.has_flag(attr_flag::DISABLED);
    assert!(leads(0) && !leads(1));
}

#[test]
fn lost_samples_are_counted() {
    let Some(folder) = Folder::for_event("faults:u") else {
        return;
    };
    let script = "kill -STOP $PPID; for _ in $(seq 100); do /bin/true; done; kill -CONT $PPID";
    let run = folder.record(&["-e", "faults:u", "-c", "1", "-m", "1"], script);
    run.said(0, "filled up");
    run.said(0, "lost records");
}

#[test]
fn a_loss_at_the_very_end_is_in_the_file() {
    let Some(folder) = Folder::for_event("faults:u") else {
        return;
    };
    // Nothing is recorded once the recorder has made room again.
    let script = "kill -STOP $PPID; for _ in $(seq 20); do /bin/true; done
        (until grep -q zombie /proc/$$/status; do sleep 0.01; done; kill -CONT $PPID) &";
    let run =
        folder.record(&["-N", "-e", "faults:u", "-c", "1", "-m", "1", "--per-thread"], script);
    let lost = folder.count(|it| if let Record::Lost { count, .. } = it { *count } else { 0 });
    if !run.messages.contains("lost record") {
        return oracle::skip("before Linux 6.0, the kernel does not count such records");
    }
    run.said(0, &format!(" {lost} lost record{}\n", if lost == 1 { "" } else { "s" }));
}

#[test]
fn a_program_that_the_command_rewrites_is_kept_whole_or_not_at_all() {
    let Some(folder) = Folder::for_event("faults:u") else {
        return;
    };
    let script =
        "for n in $(seq 30); do cp /bin/cat $n; ./$n </dev/null; sleep 0.00$n; : >$n; done";
    folder.record(&["-e", "faults:u"], script).said(0, "samples");
    let copies = Command::new("find").arg(folder.path(".debug")).args(["-type", "f"]).output();
    let copies = String::from_utf8(copies.unwrap().stdout).unwrap();
    let own = folder.0.path().file_name().unwrap().to_str().unwrap();
    for copy in copies.lines().filter(|it| it.matches(own).count() == 2) {
        assert!(fs::read(copy).unwrap() == fs::read("/bin/cat").unwrap());
    }
}

#[test]
fn samples_take_call_chains_addresses_a_clock_and_switches() {
    let Some(folder) = Folder::for_event("faults:u") else {
        return;
    };
    let events = ["-e", "faults:u,minor-faults/call-graph=no/u", "-c", "1"];
    let options = [&events[..], &["-g", "-d", "-k", "CLOCK_REALTIME", "--switch-events"]].concat();
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    let start = now();
    folder.record(&options, "sleep 0.01").said(0, "samples");
    let (run, samples) = (start..now(), folder.samples());
    let count = |wanted: &dyn Fn(&Record) -> bool| folder.count(|it| wanted(it).into()) as usize;
    let is_whole =
        |it: &Record| matches!(it, Record::Sample(it) if it.addr != 0 && run.contains(&it.id.time));
    assert!(samples[0] > 0 && count(&is_whole) == samples[0] + samples[1]);
    assert_eq!(count(&|it| matches!(it, Record::Sample(it) if it.callchain.len() > 1)), samples[0]);
    assert!(count(&|it| matches!(it, Record::Switch(_))) >= 2);
    assert!(count(&|it| matches!(it, Record::Mmap(it) if !it.is_executable())) > 0);
    let bytes = fs::read(folder.path("perf.data")).unwrap();
    assert!(PerfReader::new(&bytes).unwrap().events()[0].attr.samples(sample_type::DATA_SRC));
    if oracle::available("perf") {
        // It takes the clock's features to print the time of day.
        assert!(folder.perf_script("tod,addr").trim_start().starts_with("20"));
    }
}

#[test]
fn a_member_of_a_group_is_opened_only_on_its_own_cpus() {
    let Some(folder) = Folder::for_event("faults:u") else {
        return;
    };
    // The software PMU, posing as that of one kind of CPU.
    let pmu = folder.path("sys/bus/event_source/devices/cpu_core");
    fs::create_dir_all(&pmu).unwrap();
    for (file, text) in [("type", "1"), ("cpus", "0")] {
        fs::write(pmu.join(file), text).unwrap();
    }
    let mut recorder = folder.recorder(&["-N", "-e", "{faults,cpu_core/config=5/}:u", "true"]);
    Folder::run(recorder.env("SYSFS_PATH", folder.path("sys"))).said(0, "sample");
    let bytes = fs::read(folder.path("perf.data")).unwrap();
    assert_eq!(PerfReader::new(&bytes).unwrap().events()[1].ids.len(), 1);
}

#[test]
fn a_ring_with_room_is_not_blamed_for_dropped_samples() {
    let Some(folder) = Folder::for_event("cpu-clock:u") else {
        return;
    };
    // At this rate some kernels drop samples. All of them would fit the ring.
    let run = folder.record(&["-N", "-e", "cpu-clock:u", "-c", "1"], "/bin/true");
    run.said(0, "samples");
    assert!(!run.messages.contains("filled up"), "{}", run.messages);
}

#[test]
fn a_tracepoint_takes_the_filters_that_follow_it() {
    let (exec, exit) = ("sched:sched_process_exec", "sched:sched_process_exit");
    let Some(folder) = Folder::for_event(exec) else {
        return;
    };
    let filters = ["--filter", "filename ~ \"/bin/*\"", "--filter", "filename ~ \"*true\""];
    let options = [&["-e", exec][..], &filters, &["-e", exit]].concat();
    let script = "/bin/true; /bin/false; /usr/bin/true; /bin/true; exit 0";
    folder.record(&options, script).said(0, "samples");
    assert!(matches!(folder.samples()[..], [2, 4 | 5, 0]), "{:?}", folder.samples());
    if oracle::available("perf") {
        assert_eq!(folder.perf_script("trace").matches("filename=/bin/true").count(), 2);
    }

    folder.record(&["-e", exec, "--filter", "nothing == 1"], "true").said(1, "compare the fields");
    folder.record(&["-e", "faults", "--filter", "a == 1"], "true").said(1, "must follow");
}

#[test]
fn a_running_process_is_recorded_until_it_ends() {
    let Some(folder) = Folder::for_event("cpu-clock:u") else {
        return;
    };
    // It works once the command below, which runs only when all is ready, has told it to.
    let script = format!("until [ -e go ]; do sleep 0.01; done; {BUSY}");
    let mut service =
        (Command::new("sh").args(["-c", &script]).current_dir(folder.0.path()).spawn()).unwrap();
    let options = ["-e", "cpu-clock:u", "-p", &service.id().to_string()];
    let run = folder.record(&options, "touch go; exec sleep 1000");
    fs::write(folder.path("go"), "").unwrap();
    service.wait().unwrap();
    run.said(0, "samples");
    assert!(folder.samples()[0] > 0);
}

#[test]
fn every_mapped_file_is_in_the_cache_under_its_build_id() {
    let Some(folder) = Folder::for_event("faults:u") else {
        return;
    };
    folder.record(&["-e", "faults:u"], "true").said(0, "samples");
    let bytes = fs::read(folder.path("perf.data")).unwrap();
    let reader = PerfReader::new(&bytes).unwrap();
    let (mut records, mut kept) = (reader.records(), 0);
    while let Some(record) = records.read().unwrap() {
        let Ok(Record::Mmap(mmap)) = record.parse() else {
            continue;
        };
        let FileIdentity::BuildId(id) = mmap.identity else {
            continue;
        };
        let link = format!(".debug/.build-id/{:02x}/{}", id[0], hex::encode(&id[1..]));
        assert_eq!(fs::read_dir(folder.path(&link)).unwrap().count(), 1);
        assert!(reader.features().build_ids().any(|it| (it.path, it.id) == (mmap.path, id)));
        kept += 1;
    }
    assert!(kept >= 3, "the shell, its loader and its library");
}

#[test]
fn a_command_that_outlives_sigterm_does_not_hold_the_recorder() {
    let Some(folder) = Folder::for_event("faults:u") else {
        return;
    };
    let script = "trap 'kill $PPID' TERM; kill $PPID; while kill -0 $PPID; do sleep 0.01; done";
    let mut recorder = folder.recorder(&["-e", "faults:u", "--", "sh", "-c", script]);
    assert!(recorder.stderr(Stdio::null()).status().unwrap().success());
    let bytes = fs::read(folder.path("perf.data")).unwrap();
    assert!(!PerfReader::new(&bytes).unwrap().is_unfinished());
}

#[test]
fn a_failed_set_up_runs_nothing_and_replaces_nothing() {
    let Some(folder) = Folder::for_event("faults:u") else {
        return;
    };
    for (file, text) in [("perf.data", "new"), ("perf.data.old", "old")] {
        fs::write(folder.path(file), text).unwrap();
    }
    for (options, problem) in [
        (&["-o", "no/such/folder"][..], "cannot create"),
        (&["-o", "."], "cannot create"),
        (&["-o", "-"], "not a pipe"),
        (&["-e", "cpu-clok"], "did you mean"),
        (&["-p", "4194305"], "no process 4194305"),
        (&["-C", "65535"], "not online"),
        (&["-m", "2G"], "at most"),
        (&["-S"], "need a trace unit"),
    ] {
        folder.record(&[&["-e", "faults:u"], options].concat(), "touch ran").said(1, problem);
    }
    let missing = ["-N", "-e", "faults:u", "--", "./no-such-program"];
    Folder::run(&mut folder.recorder(&missing)).said(1, "cannot run");
    let text = |file| fs::read_to_string(folder.path(file)).unwrap();
    assert_eq!([text("perf.data"), text("perf.data.old")], ["new", "old"]);
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 2);

    folder.record(&["-e", "faults:u"], "true").said(0, "samples");
    assert_eq!(text("perf.data.old"), "new");
}

#[test]
fn the_output_goes_through_links_and_descriptors_and_spares_the_inputs() {
    let Some(folder) = Folder::for_event("faults:u") else {
        return;
    };
    let options = |output| ["-N", "-e", "faults:u", "-o", output];
    let is_whole = |bytes: &[u8]| !PerfReader::new(bytes).unwrap().is_unfinished();
    std::os::unix::fs::symlink("new", folder.path("link")).unwrap();
    for file in ["new", "new.old"] {
        folder.record(&options("link"), "true").said(0, "samples");
        assert!(
            folder.path("link").is_symlink() && is_whole(&fs::read(folder.path(file)).unwrap())
        );
    }

    let to_stdout = || {
        let mut recorder = folder.recorder(&options("/dev/stdout"));
        recorder.args(["echo", "hello"]);
        recorder
    };
    let piped = to_stdout().output().unwrap();
    assert!(is_whole(&piped.stdout) && piped.stderr.starts_with(b"hello"));
    fs::write(folder.path("log"), "before").unwrap();
    let log = fs::File::options().append(true).open(folder.path("log")).unwrap();
    Folder::run(to_stdout().stdout(log)).said(0, "samples");
    assert!(is_whole(fs::read(folder.path("log")).unwrap().strip_prefix(b"before").unwrap()));

    fs::copy("/bin/true", folder.path("new.old")).unwrap();
    for output in ["new.old", "link"] {
        Folder::run(folder.recorder(&options(output)).arg("./new.old")).said(1, "an input");
    }
    assert!(fs::read(folder.path("new.old")).unwrap() == fs::read("/bin/true").unwrap());
}

#[test]
fn a_machine_without_a_trace_unit_says_why() {
    let folder = Folder::new();
    for (options, unit) in [
        (&["--etm"][..], "ETM"),
        (&["--pt"], "PT"),
        (&["-e", "{intel_pt//,faults}:u"], "PT"),
        (&[], "no trace unit"),
    ] {
        let mut recorder = folder.recorder(options);
        recorder.env("SYSFS_PATH", folder.0.path()).args(["--", "touch", "ran"]);
        let run = Folder::run(&mut recorder);
        run.said(1, "Decoding still works");
        run.said(1, unit);
    }
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 0);
}

#[test]
fn wrong_usage_exits_with_2() {
    let folder = Folder::new();
    for (options, part) in [
        ("--etm", "COMMAND"),
        ("-S program", "put `--` before COMMAND"),
        ("-a --per-thread", "cannot be used with"),
        ("-a -c 0", "not in 1.."),
        ("-a -k sundial", "expected monotonic"),
        ("-a -m 0", "not a size"),
        ("-a -m ,lots", "not a size"),
        ("-C 3-1", "runs backwards"),
        ("-a --duty 5/5", "longer period"),
        ("-a --duty NaN/1e300", "longer period"),
        ("-a --duty 1/5 -S", "cannot be used with"),
    ] {
        let options: Vec<&str> = options.split(' ').collect();
        Folder::run(&mut folder.recorder(&options)).said(2, part);
    }
}
