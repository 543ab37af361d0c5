//! `trace show events` and `perf script` read the same from each other's recordings.

use auxtrace_synth::oracle;

use crate::command::{Folder, TRACE};

const SCRIPT: &str =
    "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done; sleep 0.01; kill -WINCH $$";

/// They have strings, dynamic arrays, signed values, flags and symbolic values.
const TRACEPOINTS: &str = "-e sched:sched_switch -e sched:sched_process_* -e signal:* \
                           -e raw_syscalls:* -e timer:hrtimer_cancel";

/// Records with each tool and in each format, and gives every recording to `compare`.
fn with_each_recorder(events: &str, compare: fn(&Folder)) {
    if !oracle::available("perf") {
        return;
    }
    for (program, options) in [
        (TRACE, "-o perf.data"),
        ("perf", "-o perf.data"),
        ("perf", "-z -o perf.data"),
        ("sh", "-o -"),
    ] {
        let (folder, words) = (Folder::new(), format!("record -N --sample-cpu {options} {events}"));
        let run = match program {
            "sh" => {
                let piped = format!("set -f; perf {words} sh -c '{SCRIPT}' > perf.data");
                folder.run("sh", "-c", &[&piped])
            }
            TRACE => {
                folder.run(TRACE, &words.replace("--sample-cpu", ""), &["--", "sh", "-c", SCRIPT])
            }
            _ => folder.run(program, &words, &["--", "sh", "-c", SCRIPT]),
        };
        if ["permission denied", "no perf events", "tracefs"]
            .iter()
            .any(|it| run.messages.contains(it))
        {
            return oracle::skip(run.messages.trim());
        }
        run.succeeded();
        compare(&folder);
    }
}

/// Our lines with `fields` last, in the form of perf's `-F comm,pid,tid,cpu,time,period,event`.
fn ours(folder: &Folder, fields: &str) -> Vec<String> {
    let lines =
        folder.trace(&format!("show events -F comm,pid,tid,cpu,time,period,event,{fields}"));
    let reshape = |line: String| {
        let words: Vec<&str> = line.splitn(8, ' ').collect();
        let [comm, pid, tid, cpu, time, period, event, rest] = words[..] else { panic!("{line}") };
        let time = format!("{time:0>10}");
        let (seconds, fraction) = time.split_at(time.len() - 9);
        format!("{comm} {pid}/{tid} [{cpu:0>3}] {seconds}.{fraction}: {period} {event}: {rest}")
    };
    lines.succeeded().into_iter().map(reshape).collect()
}

#[track_caller]
fn assert_same(ours: &[String], theirs: &[String]) {
    assert!(ours.len() > 5, "{ours:?}");
    ours.iter().zip(theirs).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
    assert_eq!(ours.len(), theirs.len());
}

#[test]
fn clock_samples_are_the_same() {
    with_each_recorder("-e cpu-clock:u -F 4000", |folder| {
        let theirs = folder.perf("script --ns -F comm,pid,tid,cpu,time,period,event,ip");
        assert_same(&ours(folder, "ip"), &theirs);
    });
}

#[test]
fn tracepoints_are_the_same() {
    with_each_recorder(TRACEPOINTS, |folder| {
        // perf's plug-ins print some tracepoints in their own way.
        let script = "script --ns -F comm,pid,tid,cpu,time,period,event,trace";
        let theirs = folder.perf(script);
        for name in ["sched_switch", "sched_process_exec", "signal_generate", "sys_exit"] {
            assert!(theirs.iter().any(|line| line.contains(name)), "no {name}");
        }
        assert_same(&ours(folder, "detail"), &theirs);
    });
}
