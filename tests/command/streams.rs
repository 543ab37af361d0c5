//! Standard output, standard error, pipes and terminals.

use std::io::{self, PipeWriter};

use auxtrace_synth::oracle;
use serde_json::Value;

use crate::shell::Shell;

const ESCAPE: char = '\x1b';

pub fn closed_pipe() -> PipeWriter {
    io::pipe().unwrap().1
}

#[test]
fn results_go_to_standard_output_and_the_summary_to_standard_error() {
    let shell = Shell::new();
    let ran = shell.run("trace show branches --symfs . -F FROM,To");
    assert_eq!(ran.out.lines().count(), 114_368);
    assert!(ran.out.starts_with("4006f8 400180\n"));
    assert!(ran.err.starts_with("674,389 instructions, 114,368 branches"), "{}", ran.err);

    let ran = shell.run("trace decode --symfs .");
    assert_eq!(ran.out, "");
    assert!(ran.err.ends_with("no gaps\nthe samples are in decoded.data\n"), "{}", ran.err);
}

#[test]
fn a_dash_is_standard_output() {
    let shell = Shell::new();
    for command in ["archive", "timeline", "profile --format COUNTS"] {
        let trace = format!("trace {command} --symfs .");
        shell.output(&format!("{trace} -o file && {trace} -o - | cmp - file"));
    }
    let report = shell.output("trace decode --symfs . --report -");
    assert_eq!(serde_json::from_str::<Value>(&report).unwrap()["samples"], 67);
    assert!(!shell.path("-").exists());
}

#[test]
fn info_has_its_documented_fields_in_json() {
    let info = Shell::new().output("trace info --json --symfs .");
    let info: Value = serde_json::from_str(&info).unwrap();
    let manual = include_str!("../../docs/inputs.md");
    for object in [&info, &info["sources"][0], &info["binaries"][0], &info["facts"][0]] {
        for name in object.as_object().unwrap().keys() {
            assert!(manual.contains(&format!("`{name}`")), "{name} is not documented");
        }
    }
    assert_eq!(info["sources"][1]["trace_id"], 0x12);
    assert_eq!(info["binaries"][0]["found"], "./demo");
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let shell = Shell::new();
    let views = ["branches", "ranges", "insns", "calls", "events", "packets"];
    let views = views.map(|view| format!("show {view} --symfs ."));
    let others = ["info", "timeline --symfs . -o -", "completions zsh", "--help"];
    for command in views.iter().map(String::as_str).chain(others) {
        let ran =
            shell.command(&format!("trace {command}")).stdout(closed_pipe()).output().unwrap();
        assert!(ran.status.success() && ran.stderr.is_empty(), "{command}: {ran:?}");
    }
}

#[test]
fn a_closed_pipe_costs_no_other_output() {
    let shell = Shell::new();
    for command in ["decode -o out --report -", "profile --format bolt --report out"] {
        let mut line = shell.command(&format!("trace {command} --symfs . && rm out"));
        assert!(line.stdout(closed_pipe()).output().unwrap().status.success(), "{command}");
    }
}

#[test]
fn the_exit_status_does_not_depend_on_standard_error_being_read() {
    let shell = Shell::new();
    for (arguments, status) in [
        ("decode --symfs .", 0),
        ("decode absent", 1),
        ("show calls -F nope", 2),
        ("archive -o out --strict", 3),
    ] {
        let mut line = shell.command(&format!("trace {arguments}"));
        assert_eq!(
            line.stderr(closed_pipe()).status().unwrap().code(),
            Some(status),
            "{arguments}"
        );
    }
}

#[test]
fn colour_and_progress_are_only_for_a_terminal() {
    let shell = Shell::new();
    if !oracle::available("script") {
        return;
    }
    let on_terminal = |line: &str| shell.run(&format!("script -qec '{line}' /dev/null"));
    for line in ["trace --help", "trace decode absent", "trace archive -o out"] {
        assert!(on_terminal(line).out.contains(ESCAPE), "{line}");
        assert!(!on_terminal(&format!("NO_COLOR=1 {line}")).out.contains(ESCAPE), "{line}");
        assert!(!shell.run(&format!("{line} 2>&1")).out.contains(ESCAPE), "{line}");
    }

    let has_bar = |text: String| text.contains(" left");
    for line in ["trace decode --symfs .", "trace show calls --symfs . > out"] {
        assert!(has_bar(on_terminal(line).out), "{line}");
        assert!(!has_bar(shell.run(line).err), "{line}");
    }
    for line in ["trace show calls --depth 2 --symfs .", "trace show calls --symfs . | tail"] {
        assert!(!has_bar(on_terminal(line).out), "{line}");
    }

    for command in ["archive -o -", "timeline -o -", "profile --format counts"] {
        let ran = on_terminal(&format!("trace {command} --symfs ."));
        assert!(ran.status == 2 && ran.out.contains("is not text"), "{ran:?}");
    }
}
