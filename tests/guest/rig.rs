//! Boots each guest once, with the files that the scenarios need.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

use auxtrace_synth::{Arch, Branch, Expected, Odds, Program, Runner, etm, pt};

use crate::recording::Recording;

/// The stand-in's trace id for CPU 0.
const TRACE_ID: u8 = 0x10;

pub struct Guest {
    pub is_etm: bool,
    /// What went in, and `out`, which came back.
    pub folder: PathBuf,
    /// The branches in `first.trace` and `second.trace`, which run through the file `flow`.
    pub flows: [Vec<Branch>; 2],
    /// What the guest printed, if it failed.
    failure: Option<String>,
}

impl Guest {
    pub fn etm() -> &'static Self {
        static GUEST: OnceLock<Guest> = OnceLock::new();
        GUEST.get_or_init(|| Self::boot(true)).checked()
    }

    pub fn pt() -> &'static Self {
        static GUEST: OnceLock<Guest> = OnceLock::new();
        GUEST.get_or_init(|| Self::boot(false)).checked()
    }

    fn checked(&self) -> &Self {
        assert!(self.failure.is_none(), "{}", self.failure.as_ref().unwrap());
        self
    }

    fn boot(is_etm: bool) -> Self {
        let (name, compiler, arch) = match is_etm {
            true => ("arm64", "aarch64-linux-gnu-gcc", Arch::A64),
            false => ("amd64", "gcc", Arch::X86_64),
        };
        let setting = |name: &str| env::var_os(name).unwrap_or_else(|| panic!("{name} is not set"));
        let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/guest");
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("guest-{name}"));
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();

        let builds = [
            ("workload", "-O1"),
            ("contained", "-O0"),
            ("stripped", "-s"),
            // Code on pages of its own, as is GNU ld's way on x86-64, and packed as by lld.
            ("layout-apart", "-Wl,-z,separate-code,-z,max-page-size=4096"),
            ("layout-packed", &format!("-T{}", sources.join("packed.ld").display())),
        ];
        for (file, option) in builds {
            let mut compile = Command::new(compiler);
            compile.args([option, "-fPIE", "-pie", "-pthread", "-Wl,--build-id", "-o"]);
            compile.args([folder.join(file), sources.join("workload.c")]);
            assert!(compile.status().unwrap().success());
        }
        let programs = [Program::random(arch, 0x1000_0000, 30, 1)];
        fs::write(folder.join("flow"), programs[0].elf()).unwrap();
        let flows = [("first.trace", 1), ("second.trace", 2)].map(|(file, seed)| {
            let flow = Runner::new(&programs, Odds::BUSY, seed).flow(200_000);
            let trace = if is_etm {
                let options = etm::Options { sync_period: 1024, ..Default::default() };
                // As hardware does, it repeats the id, so that a wrapped ring has it too.
                let mut formatter = etm::Formatter::new(Some(8));
                formatter.write(TRACE_ID, &etm::encode(&flow, options, seed));
                formatter.take()
            } else {
                pt::encode(&flow, pt::Options { psb_period: 1024, ..Default::default() }, seed)
            };
            fs::write(folder.join(file), trace).unwrap();
            Expected::of(&flow).branches
        });
        let recorder = match is_etm {
            true => setting("TRACE_GUEST_ARM64_BUILD"),
            false => env!("CARGO_BIN_EXE_trace").into(),
        };
        fs::copy(recorder, folder.join("trace")).unwrap();

        let files = builds.iter().map(|it| it.0).chain(["trace", "first.trace", "second.trace"]);
        // A file, so that a guest that hangs can be watched.
        let console = fs::File::create(folder.join("console")).unwrap();
        let status = Command::new(setting("TRACE_GUEST_RIG"))
            .arg("run")
            .arg(Path::new(&setting("TRACE_GUEST_CACHE")).join(format!("guest-{name}")))
            .args([sources.join("scenarios.sh"), folder.join("out")])
            .args(files.map(|file| folder.join(file)))
            .stdout(console.try_clone().unwrap())
            .stderr(console)
            .status()
            .unwrap();
        let printed = fs::read(folder.join("console")).unwrap();
        let failure = (!status.success()).then(|| String::from_utf8_lossy(&printed).into());
        Self { is_etm, folder, flows, failure }
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.join("out").join(file)
    }

    #[track_caller]
    pub fn text(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap_or_else(|error| panic!("{file}: {error}"))
    }

    /// Checks a scenario's exit status, and that its messages have all of `parts`.
    #[track_caller]
    pub fn said(&self, scenario: &str, status: u8, parts: &[&str]) {
        let messages = self.text(&format!("{scenario}.err"));
        let actual = self.text(&format!("{scenario}.status"));
        assert_eq!(actual.trim(), status.to_string(), "{scenario}: {messages}");
        for part in parts {
            assert!(messages.contains(part), "{scenario}: no `{part}` in: {messages}");
        }
    }

    /// Checks that a scenario failed with `parts`, without a file and before its command ran.
    #[track_caller]
    pub fn refused(&self, scenario: &str, parts: &[&str]) {
        self.said(scenario, 1, parts);
        assert!(!self.path(&format!("{scenario}.data")).exists());
        assert!(!self.path("ran").exists());
    }

    pub fn file(&self, scenario: &str) -> Recording {
        Recording::read(&self.path(&format!("{scenario}.data")))
    }

    /// The file of a scenario that succeeded.
    #[track_caller]
    pub fn recorded(&self, scenario: &str) -> Recording {
        self.said(scenario, 0, &[]);
        let recording = self.file(scenario);
        assert!(recording.is_finished);
        recording
    }

    /// What `trace show` prints for a scenario that played a known flow.
    pub fn shown(&self, scenario: &str, view: &str, fields: &str) -> String {
        let output = Command::new(env!("CARGO_BIN_EXE_trace"))
            .args(["show", view, "-F", fields])
            .arg(self.path(&format!("{scenario}.data")))
            .args([Path::new("--image"), &self.folder.join("flow")])
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn branches(&self, scenario: &str) -> Vec<Branch> {
        let branch = |line: &str| {
            let (from, to) = line.split_once(' ').unwrap();
            Branch { from: hex(from), to: hex(to) }
        };
        self.shown(scenario, "branches", "from,to").lines().map(branch).collect()
    }
}

pub fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim(), 16).unwrap()
}
