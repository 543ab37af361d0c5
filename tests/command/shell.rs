//! Runs command lines in a folder that holds the ETM test capture, `perf.data`, and its `demo`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

pub struct Shell(tempfile::TempDir);

/// What a command line printed.
#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Shell {
    pub fn new() -> Self {
        let shell = Self(tempfile::tempdir().unwrap());
        let testdata = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata");
        for (from, to) in
            [("etm/perf.data", "perf.data"), ("etm/demo", "demo"), ("pt/demo", "other")]
        {
            fs::copy(testdata.join(from), shell.path(to)).unwrap();
        }
        shell
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The name and content of each file in the folder.
    pub fn files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let paths = fs::read_dir(self.0.path()).unwrap().map(|entry| entry.unwrap().path());
        let mut files: Vec<_> =
            paths.map(|path| (path.clone(), fs::read(path).unwrap_or_default())).collect();
        files.sort();
        files
    }

    pub fn command(&self, line: &str) -> Command {
        let build = Path::new(env!("CARGO_BIN_EXE_trace")).parent().unwrap().display();
        let mut bash = Command::new("bash");
        bash.args(["-o", "pipefail", "-c", line]).current_dir(self.0.path()).stdin(Stdio::null());
        bash.env_clear().env("PATH", format!("{build}:{}", env::var("PATH").unwrap()));
        bash.env("HOME", self.0.path()).env("TERM", "xterm");
        bash
    }

    pub fn run(&self, line: &str) -> Ran {
        let output = self.command(line).output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        Ran { status: output.status.code().unwrap(), out, err }
    }

    /// Runs a line that must succeed, and gives its standard output.
    #[track_caller]
    pub fn output(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.status, 0, "{line}: {}", ran.err);
        ran.out
    }
}
