//! GDB as a process.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::support::trace_gdb;

fn demo(more: &str) -> std::process::Command {
    trace_gdb(Path::new("testdata/pt"), format!("--symfs . {more}").trim())
}

#[test]
fn the_exit_status_is_gdbs() {
    let status = demo("-- -nx -batch -ex").arg("quit 7").output().unwrap().status;
    assert_eq!(status.code(), Some(7));
    assert_eq!(demo("").env("GDB", "false").output().unwrap().status.code(), Some(1));
}

#[test]
fn what_is_missing_is_named() {
    for (mut command, variable, value, phrase) in [
        (demo(""), "PATH", "/absent", "install one"),
        (demo(""), "GDB", "/absent/gdb", "cannot start /absent/gdb"),
        (demo("--tid 5"), "GDB", "true", "no instruction matches --tid"),
    ] {
        let output = command.env(variable, value).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && said.contains(phrase), "{said}");
    }
}

#[test]
fn ctrl_c_is_left_to_gdb_and_other_signals_leave_nothing() {
    for (signal, status) in [(Signal::INT, 9), (Signal::TERM, 143)] {
        let temporary = TempDir::new().unwrap();
        let mut trace = demo("-- -nx -q -ex");
        trace.arg(r"echo ready\n").env("TMPDIR", temporary.path()).stderr(Stdio::null());
        let mut trace = trace.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(trace.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert!(lines.any(|line| line == "ready"));
        kill_process(Pid::from_child(&trace), signal).unwrap();
        let mut input = trace.stdin.take().unwrap();
        if signal == Signal::INT {
            input.write_all(b"reverse-stepi 50\nquit 9\n").unwrap();
        }
        // The output ends only once GDB has.
        lines.for_each(drop);
        assert_eq!(trace.wait().unwrap().code(), Some(status));
        assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
    }
}
