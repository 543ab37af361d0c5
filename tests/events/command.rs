//! Runs `trace` and perf in a folder of their own.

use std::path::Path;
use std::process::{Command, Output};

use tempfile::TempDir;

pub struct Folder(TempDir);

pub struct Run {
    pub status: Option<i32>,
    /// Each with its runs of spaces made one.
    pub lines: Vec<String>,
    pub messages: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Runs `program` with `words`, which spaces separate, and then `more`.
    pub fn run(&self, program: &str, words: &str, more: &[&str]) -> Run {
        let mut command = Command::new(program);
        command.current_dir(self.path()).env("HOME", self.path());
        let Output { status, stdout, stderr } =
            command.args(words.split_whitespace()).args(more).output().unwrap();
        let squeeze = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
        Run {
            status: status.code(),
            lines: String::from_utf8(stdout).unwrap().lines().map(squeeze).collect(),
            messages: String::from_utf8_lossy(&stderr).into(),
        }
    }

    pub fn trace(&self, words: &str) -> Run {
        self.run(TRACE, words, &[])
    }

    /// `trace show events`, with the binaries in the folder.
    #[track_caller]
    pub fn events(&self, options: &str) -> Vec<String> {
        self.trace(&format!("show events --symfs . {options}")).succeeded()
    }

    #[track_caller]
    pub fn perf(&self, words: &str) -> Vec<String> {
        self.run("perf", words, &[]).succeeded()
    }
}

pub const TRACE: &str = env!("CARGO_BIN_EXE_trace");

impl Run {
    #[track_caller]
    pub fn succeeded(self) -> Vec<String> {
        self.said(0, "");
        self.lines
    }

    #[track_caller]
    pub fn said(&self, status: i32, part: &str) {
        let Self { status: actual, messages, .. } = self;
        assert!(*actual == Some(status) && messages.contains(part), "{actual:?}: {messages}");
    }
}
