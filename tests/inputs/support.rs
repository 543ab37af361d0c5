use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use auxtrace::internals::image::{BuildId, Images, Search};
use auxtrace_synth::{Arch, Expected, Odds, Program, Runner, Step};

/// A folder that is removed when the test ends.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Runs a tool in the folder. `line` is split at spaces.
    pub fn tool(&self, line: &str) -> String {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        let output = command.args(words).current_dir(self.path("")).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

pub fn program(seed: u64) -> Program {
    Program::random(Arch::A64, 0x40_0000, 12, seed)
}

pub fn id(program: &Program) -> Option<BuildId> {
    BuildId::new(&program.build_id())
}

pub fn under(symfs: &Path) -> Images {
    let symfs = vec![symfs.into()];
    Images::new(Search { symfs, ..Search::default() }).unwrap()
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

/// What a run of `trace` printed.
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Scratch {
    /// Runs `trace` in the folder, with `home` inside it as the home. `line` is split at spaces.
    pub fn trace(&self, line: &str) -> Ran {
        self.trace_fed(line, Vec::new())
    }

    pub fn trace_fed(&self, line: &str, input: Vec<u8>) -> Ran {
        let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_trace"));
        command.args(line.split_whitespace()).current_dir(self.path(""));
        let output = command.env("HOME", self.path("home")).write_stdin(input).output().unwrap();
        Ran {
            code: output.status.code().unwrap(),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// Asserts that the capture decodes to `flow`, with no gap.
    #[track_caller]
    pub fn assert_decodes(&self, arguments: &str, flow: &[Step]) {
        let ran = self.trace(&format!("show branches {arguments} --strict -F from,to"));
        assert_eq!(ran.code, 0, "{arguments}: {}", ran.err);
        assert!(ran.out == branches(flow), "{arguments}: other branches than the true ones");
    }

    /// Asserts that the command exits with `code` and says all of `parts`.
    #[track_caller]
    pub fn assert_fails(&self, line: &str, code: i32, parts: &[&str]) {
        let ran = self.trace(line);
        assert_eq!(ran.code, code, "{line}: {}", ran.err);
        assert_says(&ran.err, parts);
    }

    pub fn info(&self, arguments: &str) -> serde_json::Value {
        let ran = self.trace(&format!("info --json {arguments}"));
        assert_eq!(ran.code, 0, "{}", ran.err);
        serde_json::from_str(&ran.out).unwrap()
    }
}

pub fn flow(programs: &[Program], seed: u64) -> Vec<Step> {
    Runner::new(programs, Odds::BUSY, seed).flow(3000)
}

pub fn branches(flow: &[Step]) -> String {
    let branches = Expected::of(flow).branches;
    assert!(!branches.is_empty());
    branches.iter().map(|it| format!("{:x} {:x}\n", it.from, it.to)).collect()
}
