//! A command that cannot finish leaves its output as it was.

use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use crate::snapshot::Snapshot;
use crate::support::assert_says;

const TRACE: &str = env!("CARGO_BIN_EXE_trace");

/// A limit on the size of files stands in for a full disk.
#[test]
fn a_full_disk_leaves_no_partial_output() {
    let Snapshot { scratch, .. } = Snapshot::new();
    scratch.write("to/out", "as it was");
    for command in ["decode --exact", "timeline", "profile --format svg", "archive"] {
        let script = format!("trap '' XFSZ; ulimit -f 1; ! '{TRACE}' {command} s -o to/out 2>&1");
        scratch.write("script", script);
        assert_says(&scratch.tool("sh script"), &["cannot write", "File too large"]);
        assert_eq!(scratch.tool("ls -A to"), "out\n", "{command}");
        assert_eq!(scratch.read("to/out"), b"as it was", "{command}");
    }
}

/// Sends `signals` to a command that has started its output and waits for its input.
fn status_after(wrapper: &str, signals: &[&str]) -> Option<i32> {
    let Snapshot { scratch, .. } = Snapshot::new();
    scratch.write("to/out", "as it was");
    let mut command = Command::new(wrapper);
    command.args([TRACE, "profile", "-", "--format", "bolt", "-o", "to/out"]);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = command.current_dir(scratch.path("")).spawn().unwrap();
    let _input = child.stdin.take();
    while scratch.tool("ls -A to") == "out\n" {
        assert_eq!(child.try_wait().unwrap(), None);
        sleep(Duration::from_millis(10));
    }
    for signal in signals {
        scratch.write("script", format!("kill -{signal} {}", child.id()));
        scratch.tool("sh script");
    }
    let status = child.wait().unwrap().code();
    assert_eq!(scratch.tool("ls -A to"), "out\n");
    assert_eq!(scratch.read("to/out"), b"as it was");
    status
}

#[test]
fn ctrl_c_leaves_no_partial_output() {
    assert_eq!(status_after("env", &["INT"]), Some(130));
    assert_eq!(status_after("env", &["TERM"]), Some(143));
}

#[test]
fn a_hang_up_does_not_end_a_command_under_nohup() {
    assert_eq!(status_after("nohup", &["HUP", "TERM"]), Some(143));
}
