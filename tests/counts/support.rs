//! The right counts, worked out an instruction at a time, and small captures.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use assert_cmd::assert::Assert;
use assert_cmd::cargo::cargo_bin_cmd;
use auxtrace::{Capture, Opener};
use auxtrace_synth::{Instruction, Odds, Program, Runner, Step};

use crate::maker::{Maker, Setup, Thread, Unit};

pub const PROCESS: Thread = Thread { pid: 100, tid: 100 };

/// The lines of a profile for BOLT: the count of each `B from to` and `F start end`.
#[derive(Debug, Default, PartialEq)]
pub struct Lines(pub BTreeMap<String, u64>);

impl Lines {
    pub fn parse(text: &str) -> Self {
        let line = |line: &str| {
            let words: Vec<_> = line.split(' ').collect();
            (words[..3].join(" "), words[3].parse().unwrap())
        };
        let lines: BTreeMap<_, _> = text.lines().map(line).collect();
        assert_eq!(lines.len(), text.lines().count(), "a line comes twice");
        Self(lines)
    }

    pub fn read(path: impl AsRef<Path>) -> Self {
        Self::parse(&fs::read_to_string(path).unwrap())
    }

    /// Adds one thread's flow through the code that ran at `loaded`, and is linked at `linked`.
    pub fn add(&mut self, flow: &[Step], loaded: Range<u64>, linked: u64) -> &mut Self {
        let own = |address| {
            loaded.contains(&address).then(|| format!("{:x}", address - loaded.start + linked))
        };
        let mut count = |line| *self.0.entry(line).or_default() += 1;
        // The instructions of each range.
        let mut ranges = vec![Vec::<Instruction>::new()];
        for step in flow {
            let Step::Run { instruction, taken, next } = *step else {
                ranges.extend((*step == Step::Overflow).then(Vec::new));
                continue;
            };
            let last = ranges.last().unwrap().last();
            ranges.extend(last.filter(|it| it.end() != instruction.address).map(|_| Vec::new()));
            ranges.last_mut().unwrap().push(instruction);
            if let Some(to) = next.filter(|_| taken) {
                ranges.push(Vec::new());
                let ends = [instruction.address, to].map(own);
                if ends != [None, None] {
                    let [from, to] = ends.map(|end| end.unwrap_or("X:0".into()));
                    count(format!("B {from} {to}"));
                }
            }
        }
        for range in ranges {
            let ends = [range.first(), range.last()].map(|end| own(end?.address));
            if let [Some(start), Some(end)] = ends {
                count(format!("F {start} {end}"));
            }
        }
        self
    }

    /// Those of a flow through a program that ran where it is linked.
    pub fn of(flow: &[Step], program: &Program) -> Self {
        std::mem::take(Self::default().add(flow, program.range(), program.base))
    }
}

/// Records a run of `programs`, as `/app` and `/lib1.so` on, in `folder/NAME`.
pub fn record(folder: &Path, name: &str, unit: Unit, programs: &[Program], seed: u64) -> Vec<Step> {
    let mut maker = Maker::new(folder, Setup::per_cpu(unit, 2));
    maker.exec(PROCESS, "app");
    for (index, program) in programs.iter().enumerate() {
        let path = if index == 0 { "/app".into() } else { format!("/lib{index}.so") };
        maker.map(PROCESS, &path, program);
    }
    let flow = Runner::new(programs, Odds::BUSY, seed).flow(3000);
    maker.run(PROCESS, 0, &flow);
    fs::rename(maker.finish(), folder.join(name)).unwrap();
    flow
}

/// A program and a library.
pub fn programs(unit: &Unit) -> [Program; 2] {
    [(0x40_0000, 1), (0x7f00_0000_0000, 2)]
        .map(|(base, seed)| Program::random(unit.arch(), base, 12, seed))
}

pub fn open(folder: &Path, name: impl AsRef<Path>) -> Capture {
    Opener::new().symfs(folder).open(folder.join(name)).unwrap()
}

/// Runs `trace profile` in `folder`, with no other place for files.
pub fn profile(folder: &Path, arguments: &str) -> Assert {
    let mut trace = cargo_bin_cmd!("trace");
    trace.current_dir(folder).env("TMPDIR", folder.join("absent")).env("HOME", folder);
    trace.arg("profile").args(arguments.split(' ')).assert()
}

/// What `trace` prints, and what it says, as it exits with `code`.
#[track_caller]
pub fn trace(folder: &Path, line: &str, code: i32) -> (String, String) {
    let mut trace = cargo_bin_cmd!("trace");
    let outcome = trace.current_dir(folder).args(line.split(' ')).assert().code(code);
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    (text(&outcome.get_output().stdout), text(&outcome.get_output().stderr))
}

/// What a successful `trace profile` prints.
#[track_caller]
pub fn printed(folder: &Path, arguments: &str) -> String {
    String::from_utf8(profile(folder, arguments).success().get_output().stdout.clone()).unwrap()
}

/// Asserts that `trace profile` exits with 1, says all of `phrases` and leaves nothing behind.
#[track_caller]
pub fn refuses(folder: &Path, arguments: &str, phrases: &[&str]) {
    let before = listing(folder);
    let outcome = profile(folder, &format!("{arguments} -o out")).code(1);
    let message = String::from_utf8_lossy(&outcome.get_output().stderr);
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{message}");
    assert_eq!(listing(folder), before);
}

pub fn listing(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into()).collect();
    names.sort();
    names
}
