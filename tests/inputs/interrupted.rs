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

#[test]
fn ctrl_c_leaves_no_partial_output() {
    let Snapshot { scratch, .. } = Snapshot::new();
    scratch.write("to/out", "as it was");
    // Nobody reads the report, so the command cannot get as far as naming its output.
    scratch.tool("mkfifo report");
    let mut command = Command::new(TRACE);
    command.args(["decode", "s", "-o", "to/out", "--report", "report"]).stderr(Stdio::null());
    let mut child = command.current_dir(scratch.path("")).spawn().unwrap();
    while scratch.tool("ls -A to") == "out\n" {
        assert_eq!(child.try_wait().unwrap(), None);
        sleep(Duration::from_millis(10));
    }
    scratch.write("script", format!("kill -INT {}", child.id()));
    scratch.tool("sh script");
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(scratch.tool("ls -A to"), "out\n");
    assert_eq!(scratch.read("to/out"), b"as it was");
}
