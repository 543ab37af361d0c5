//! `trace list`.

use std::process::{Command, Output};

use crate::machine::{Machine, PERF_LIST};

fn run(machine: &Machine, args: &[&str]) -> Output {
    let mut trace = Command::new(env!("CARGO_BIN_EXE_trace"));
    trace.env("SYSFS_PATH", machine.root());
    trace.env("TRACEFS_PATH", machine.root().join("tracing"));
    trace.arg("list").args(args).output().unwrap()
}

/// The output, with each run of spaces made one.
fn list(machine: &Machine, args: &[&str]) -> String {
    let output = run(machine, args);
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    let words: Vec<&str> = text.split(' ').filter(|word| !word.is_empty()).collect();
    words.join(" ")
}

fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

#[test]
fn without_a_trace_unit_it_says_that_decoding_works() {
    let parts = [
        "Decoding still works",
        "Hardware events (this machine has no counters for them)",
        "page-faults or faults Page faults",
        "sched:sched_switch pid",
    ];
    assert_has(&list(&Machine::bare(), &[]), &parts);
}

#[test]
fn trace_units_come_with_capabilities_and_sinks() {
    let text = list(&Machine::arm(), &["units"]);
    let parts = [
        "CPUs 0-1 ETMv4.2, timestamps, cycle counts, return stack, branch broadcast\n",
        "CPU 2 ETE\n",
        "sinks @tmc_etf0 @tmc_etr0",
        "configurations autofdo",
        "preset config:0-3",
    ];
    assert_has(&text, &parts);
    assert!(!text.contains("Software"));
}

#[test]
fn a_pattern_picks_names_descriptions_or_a_section() {
    let machine = Machine::intel();
    let path = machine.file("list.json", PERF_LIST);
    let names = |pattern| {
        let text = list(&machine, &[pattern, "--event-list", path.to_str().unwrap()]);
        let entries = text.lines().filter_map(|line| line.strip_prefix(' '));
        Vec::from_iter(entries.map(|line| line.split(' ').next().unwrap().to_owned()))
    };
    assert_eq!(names("sched:*"), ["sched:sched_switch", "sched:sched_waking"]);
    assert_eq!(names("ISSUE NOTHING"), ["uops_issued.stall_cycles"]);
    assert_eq!(names("tracepoint").len(), 3);
    assert_eq!(names("vendor").len(), 10);
}

#[test]
fn an_event_string_shows_its_encoding() {
    let machine = Machine::intel();
    let text = list(&machine, &["{cpu/event=0x0e,umask=1,inv,cmask=1/,irq:entry}:u"]);
    let parts = [
        "type 4\n config 0x180010e\n exclude_kernel 1\n",
        "cpu/cmask=0x1,event=0xe,inv=0x1,umask=0x1/",
        "config 0x12e\n sample_period 1\n",
        "field pid_t pid",
    ];
    assert_has(&text, &parts);

    let output = run(&machine, &["cylces"]);
    assert_eq!(output.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&output.stderr), &["`cycles`"]);
}
