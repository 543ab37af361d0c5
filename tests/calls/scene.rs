//! Small programs and flows, written out in tests, and the command's view of them.

use std::path::{Path, PathBuf};
use std::process::Output;

use assert_cmd::cargo::cargo_bin_cmd;
use auxtrace_synth::pt::{self, Packets};
use auxtrace_synth::{Assembler, Program, Script};
use tempfile::TempDir;

use crate::maker::{Maker, Setup, Thread, Unit};

pub const THREAD: Thread = Thread { pid: 100, tid: 100 };

pub const RAW: &str = "--raw pt --image app --reg IA32_RTIT_CTL=0x3400";

/// They have time only where a [`Setup`] turns it on.
pub fn units() -> [Unit; 2] {
    [Unit::etm(), Unit::Pt(pt::Options { timing: pt::Timing::None, ..pt::Options::default() })]
}

/// Each unit, with time and without.
pub fn setups() -> impl Iterator<Item = Setup> {
    units().into_iter().flat_map(|unit| [Setup::per_cpu(unit.clone(), 2), Setup::per_thread(unit)])
}

/// A folder with `perf.data` and its binaries.
pub struct Scene(pub TempDir);

impl Scene {
    /// `/app` is mapped in `THREAD`, and `run` records the rest.
    pub fn new(
        setup: Setup,
        code: impl FnOnce(&mut Assembler),
        run: impl FnOnce(&mut Maker, &[Program]),
    ) -> Self {
        let mut assembler = Assembler::new(setup.unit.arch(), 0x40_0000);
        code(&mut assembler);
        let programs = [assembler.finish()];
        Self::record(setup, |maker, _| {
            maker.exec(THREAD, "app");
            maker.map(THREAD, "/app", &programs[0]);
            run(maker, &programs);
        })
    }

    /// One time slice.
    pub fn of(
        setup: Setup,
        code: impl FnOnce(&mut Assembler),
        flow: impl FnOnce(&mut Script),
    ) -> Self {
        Self::new(setup, code, |maker, programs| {
            let mut script = Script::new(programs);
            flow(&mut script);
            maker.run(THREAD, 0, &script.finish());
        })
    }

    /// Bare Intel PT, to be read with [`RAW`].
    pub fn raw(program: &Program, packets: &mut Packets) -> Self {
        let scene = Self(TempDir::new().unwrap());
        std::fs::write(scene.path("perf.data"), packets.take()).unwrap();
        std::fs::write(scene.path("app"), program.elf()).unwrap();
        scene
    }

    pub fn record(setup: Setup, run: impl FnOnce(&mut Maker, &Path)) -> Self {
        let folder = TempDir::new().unwrap();
        let mut maker = Maker::new(folder.path(), setup);
        run(&mut maker, folder.path());
        maker.finish();
        Self(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn run(&self, arguments: &str) -> Output {
        let mut trace = cargo_bin_cmd!("trace");
        trace.current_dir(&self.0).args(arguments.split_whitespace());
        trace.args(["--symfs", "."]).output().unwrap()
    }

    /// What a command that must succeed prints.
    #[track_caller]
    pub fn text(&self, arguments: &str) -> String {
        let output = self.run(arguments);
        assert!(output.status.success(), "{arguments}: {}", errors(&output));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The calls, as `main(f(g) h)`.
    #[track_caller]
    pub fn tree(&self, options: &str) -> String {
        let lines = self.text(&format!("show calls -F kind,sym {options}"));
        nested(lines.lines().map(|line| line.strip_prefix("call ")))
    }
}

pub fn errors(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

/// Each call is a name, and each return is none.
pub fn nested<'a>(changes: impl Iterator<Item = Option<&'a str>>) -> String {
    let text: String =
        changes.map(|name| name.map_or(")".into(), |it| format!(" {it}("))).collect();
    text.replace("()", "").replace("( ", "(").trim().into()
}

pub fn seconds(nanoseconds: u64) -> String {
    format!("{}.{:09}", nanoseconds / 1_000_000_000, nanoseconds % 1_000_000_000)
}

/// `main` calls `f`, which calls `g`; and then `h`. It goes round again if its jump is taken.
pub fn plain(code: &mut Assembler) {
    code.function("main").call("f").label("after_f").call("h");
    code.label("after_h").jump_if("main").system_call();
    code.function("f").plain(2).call("g").label("after_g").ret();
    code.function("g").plain(3).label("in_g").jump_if("g").label("end_g").ret();
    code.function("h").plain(1).ret();
}

/// The flow of `plain` from the jump in `g` to the program's end.
pub fn rest(script: &mut Script) {
    script.not_taken().to("after_g").to("after_f").to("after_h").not_taken().leave();
}

/// `main` calls `setjmp` and then five nested functions, the last of which calls `longjmp`.
pub fn longjmp(setup: Setup, rounds: usize) -> Scene {
    let code = |code: &mut Assembler| {
        code.function("main").call("setjmp").label("landing").jump_if("done").call("a");
        code.label("done").system_call();
        for pair in ["a", "b", "c", "d", "e", "longjmp"].windows(2) {
            code.function(pair[0]).plain(1).call(pair[1]).ret();
        }
        code.function("longjmp").indirect_jump().function("setjmp").ret();
    };
    Scene::of(setup, code, |script| {
        script.on("main").to("landing");
        for _ in 0..rounds {
            script.not_taken().to("landing");
        }
        script.taken().leave();
    })
}
