//! Runs GDB on a capture.

use std::path::Path;
use std::process::Command;

/// `trace gdb` with these words, in `folder`.
pub fn trace_gdb(folder: &Path, words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_trace"));
    command.current_dir(folder).env_remove("GDB").env_remove("DEBUGINFOD_URLS");
    command.arg("gdb").args(words.split(' '));
    command
}

/// What a command printed, and the program counter after it.
#[derive(Debug)]
pub struct Outcome {
    pub text: String,
    pub pc: u64,
}

impl Outcome {
    /// The functions in a backtrace.
    pub fn frames(&self) -> Vec<&str> {
        let frames = self.text.lines().filter(|line| line.starts_with('#'));
        frames.filter_map(|line| line.split(" (").next()?.rsplit(' ').next()).collect()
    }

    #[track_caller]
    pub fn says(&self, phrase: &str) {
        assert!(self.text.contains(phrase), "no `{phrase}` in:\n{}", self.text);
    }
}

/// Gives the outcome of each command. The first also has what was printed at the start.
#[track_caller]
pub fn gdb<const N: usize>(folder: &Path, words: &str, commands: [&str; N]) -> [Outcome; N] {
    let mut trace = trace_gdb(folder, words);
    trace.args(["--", "-nx", "-batch"]);
    for command in commands {
        trace.args(["-ex", command, "-ex", "frame 0", "-ex", r#"printf "@@%lx@@", $pc"#]);
    }
    let (reader, writer) = std::io::pipe().unwrap();
    let mut child = trace.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
    drop(trace);
    let printed = std::io::read_to_string(reader).unwrap();
    let parts: Vec<_> = printed.split("@@").collect();
    assert!(child.wait().unwrap().success() && parts.len() == 2 * N + 1, "{printed}");
    std::array::from_fn(|at| {
        let (text, _) = parts[2 * at].rsplit_once("#0 ").unwrap();
        Outcome { text: text.into(), pc: u64::from_str_radix(parts[2 * at + 1], 16).unwrap() }
    })
}
