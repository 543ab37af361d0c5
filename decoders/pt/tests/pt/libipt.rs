//! The same traces through Intel's own decoder.

use std::fs;
use std::process::Command;

use auxtrace_pt::Config;
use auxtrace_synth::pt::{self, Options};
use auxtrace_synth::{Odds, Program, Runner, oracle};
use tempfile::TempDir;

use crate::harness::{assert_same, config, decode, memory};
use crate::paths::mode_changes;
use crate::round_trip::{filtered, programs};

/// A folder that holds the compiled `libipt.c`.
struct Libipt(TempDir);

impl Libipt {
    fn compile() -> Option<Self> {
        if !oracle::available("cc") {
            return None;
        }
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("main.c"), include_str!("libipt.c")).unwrap();
        let mut cc = Command::new("cc");
        cc.current_dir(&folder).args(["main.c", "-o", "libipt", "-lipt"]);
        let output = cc.output().unwrap();
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            oracle::skip(&format!("libipt cannot be built against: {complaint}"));
            return None;
        }
        Some(Self(folder))
    }

    /// Asserts that both decoders find the same instructions and overflows, and nothing amiss.
    fn compare(&self, config: &Config, trace: &[u8], programs: &[Program]) {
        let folder = self.0.path();
        let filter = config.filters.first().cloned().unwrap_or_default();
        let mut command = Command::new(folder.join("libipt"));
        fs::write(folder.join("trace"), trace).unwrap();
        command.current_dir(folder).arg("trace");
        command.args([filter.start, filter.end].map(|it| it.to_string()));
        for program in programs {
            let name = program.base.to_string();
            fs::write(folder.join(&name), &program.code).unwrap();
            command.args([&name, &name]);
        }
        let output = command.output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        let theirs: Vec<u64> = text.lines().filter_map(|it| it.parse().ok()).collect();
        let ours = decode(config, trace, &memory(programs));
        assert_same(&ours.instructions, &theirs);
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        assert_eq!(ours.gaps.len(), text.matches("overflow").count());
    }
}

#[test]
fn libipt_finds_the_same_flow() {
    let Some(libipt) = Libipt::compile() else {
        return;
    };
    for seed in 0..60 {
        let programs = programs(seed);
        let (options, odds) = match seed % 3 {
            0 => (filtered(&programs, seed), Odds::BUSY),
            _ => (Options::random(seed), Odds::WILD),
        };
        // libipt knows no PEBS blocks.
        let options = Options { compress_after_miss: false, pebs: false, ..options };
        let flow = Runner::new(&programs, odds, seed).flow(8000);
        let trace = pt::encode(&flow, options.clone(), seed);
        println!("{seed}: {options:?}");
        libipt.compare(&config(&options), &trace, &programs);
    }
    let (scene, mut trace, _) = mode_changes();
    libipt.compare(&scene.config, &trace.take(), &[scene.program]);
}
