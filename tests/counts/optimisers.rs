//! The whole way: a PIE and its library, linked by lld, run under qemu-user; that run becomes trace;
//! and BOLT, clang and AutoFDO are given its profiles.

use std::fs;
use std::path::Path;
use std::process::Command;

use auxtrace_synth::{Arch, oracle};
use object::{Object, ObjectSection, ObjectSymbol};
use tempfile::TempDir;

use crate::maker::{Maker, Setup, Unit};
use crate::qemu::{self, Loaded};
use crate::support::profile;

const TOOLS: [&str; 6] =
    ["clang-19", "ld.lld-19", "llvm-bolt-19", PERF2BOLT, "llvm-profgen-19", "create_llvm_prof"];
/// It goes by the name that it is called by, so Debian's `perf2bolt-19` acts as `llvm-bolt`.
const PERF2BOLT: &str = "/usr/lib/llvm-19/bin/perf2bolt";
const NUMBERS: u32 = 200;

/// A binary, with a function that is called a known number of times.
struct Part {
    file: &'static str,
    source: &'static str,
    flags: &'static str,
    hot: &'static str,
    calls: u32,
}

/// In the order in which they are linked.
fn parts() -> [Part; 2] {
    let next = |&n: &u32| Some(if n % 2 == 1 { 3 * n + 1 } else { n / 2 });
    let path = |start| std::iter::successors(Some(start), next).take_while(|&n| n != 1);
    let climbs = (1..=NUMBERS).flat_map(path).filter(|n| n % 2 == 1).count() as u32;
    let (library, app) = ("-shared -fPIC", "-pie -fPIE -L. -lsteps -Wl,-rpath,$ORIGIN");
    [
        Part {
            file: "libsteps.so",
            source: "library.c",
            flags: library,
            hot: "climb",
            calls: climbs,
        },
        Part { file: "app", source: "app.c", flags: app, hot: "digit_sum", calls: NUMBERS / 4 },
    ]
}

struct Bench {
    folder: TempDir,
    arch: Arch,
}

impl Bench {
    fn target(&self) -> &str {
        match self.arch {
            Arch::A64 => "aarch64-linux-gnu",
            Arch::X86_64 => "x86_64-linux-gnu",
        }
    }

    /// Runs a command line in a subfolder, and gives all that it printed.
    #[track_caller]
    fn run(&self, within: &str, line: &str) -> String {
        let (folder, mut words) = (self.folder.path().join(within), line.split_whitespace());
        fs::create_dir_all(&folder).unwrap();
        let output = Command::new(words.next().unwrap()).args(words).current_dir(folder).output();
        let output = output.unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into();
        assert!(output.status.success(), "{line}: {text}");
        text
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    fn compile(&self, within: &str, part: &Part, more: &str) {
        let (target, Part { file, source, flags, .. }) = (self.target(), part);
        let common = "-O2 -gdwarf-4 -fdebug-info-for-profiling -fuse-ld=lld";
        let linker = "-Wl,--build-id,--emit-relocs,-z,now";
        let line =
            format!("clang-19 --target={target} {common} {linker} ../{source} {flags} {more}");
        self.run(within, &format!("{line} -o {file}"));
    }

    fn qemu(&self, within: &str) -> Command {
        let mut qemu = Command::new(qemu::program(self.arch));
        qemu.arg("-L").arg(Path::new("/usr").join(self.target()));
        qemu.arg(self.folder.path().join(within).join("app"));
        qemu
    }

    /// The number that the program in a subfolder works out.
    fn answer(&self, within: &str) -> String {
        let output = self.qemu(within).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().split(' ').next().unwrap().into()
    }

    /// Builds `plain/`, and traces its run from `main` until that calls the C library.
    fn new(unit: Unit) -> Self {
        let bench = Self { folder: TempDir::new().unwrap(), arch: unit.arch() };
        fs::write(bench.folder.path().join("app.c"), include_str!("app.c")).unwrap();
        fs::write(bench.folder.path().join("library.c"), include_str!("library.c")).unwrap();
        parts().iter().for_each(|part| bench.compile("plain", part, ""));

        let (addresses, printed) = qemu::log(&mut bench.qemu("plain"));
        let plain = bench.folder.path().join("plain");
        let load = |(file, base): (&str, &str)| {
            let base = u64::from_str_radix(base.trim_start_matches("0x"), 16).unwrap();
            Loaded::new(&plain.join(file), base).unwrap()
        };
        let bases = printed.split_whitespace().skip(1);
        let loaded: Vec<_> = ["app", "libsteps.so"].into_iter().zip(bases).map(load).collect();
        let is_foreign = |address: &u64| !loaded.iter().any(|it| it.addresses.contains(address));
        let traced = addresses.split(is_foreign).max_by_key(|run| run.len()).unwrap();
        let mut maker = Maker::new(&plain, Setup::per_cpu(unit, 2));
        qemu::record_run(bench.arch, &loaded, traced, &mut maker).unwrap();
        maker.finish();
        bench
    }

    fn profile(&self, part: &Part, format: &str) {
        let rest = format!("--binary plain/{0} --format {format} -o {0}.{format}", part.file);
        profile(self.folder.path(), &format!("plain/perf.data --symfs plain --strict {rest}"))
            .success();
    }

    fn section_of(&self, file: &str, function: &str) -> String {
        let bytes = fs::read(self.folder.path().join(file)).unwrap();
        let elf = object::File::parse(&*bytes).unwrap();
        let index = elf.symbol_by_name(function).unwrap().section_index().unwrap();
        elf.section_by_index(index).unwrap().name().unwrap().into()
    }

    fn bolt(&self) {
        for part @ Part { file, hot, calls, .. } in &parts() {
            self.profile(part, "bolt");
            let log =
                self.run(".", &format!("{PERF2BOLT} --pa -p {file}.bolt -o fdata plain/{file}"));
            // BOLT has no blocks for PLT stubs. It must match every other range.
            let stubs = if *file == "app" { NUMBERS + 2 } else { 0 };
            let unmatched = log.split("mismatching disassembled function contents:").nth(1);
            assert_eq!(unmatched.unwrap().split_whitespace().next(), Some(&*stubs.to_string()));
            let layout = "--reorder-blocks=ext-tsp --reorder-functions=cdsort";
            let report = format!("--print-cfg --print-only={hot}.*");
            let line = format!("../plain/{file} -o {file} --data ../fdata {layout} {report}");
            let log = self.run("bolted", &format!("llvm-bolt-19 {line}"));
            assert!(log.contains(&format!("Exec Count  : {calls}\n")), "{log}");
            assert!(!log.contains("invalid (possibly stale) profile"), "{log}");
        }
        assert_eq!(self.section_of("bolted/app", "digit_sum"), ".text");
        assert_ne!(self.section_of("bolted/app", "never_called"), ".text");
        assert_eq!(self.answer("bolted"), self.answer("plain"));
    }

    fn clang(&self) {
        for part @ Part { file, hot, calls, .. } in &parts() {
            self.profile(part, "llvm");
            let input = format!("--unsymbolized-profile={file}.llvm --use-offset=0");
            let output = format!("--format=text --output={file}.prof");
            self.run(".", &format!("llvm-profgen-19 --binary=plain/{file} {input} {output}"));
            assert_eq!(head_count(&self.read(&format!("{file}.prof")), hot), *calls);

            let used = format!("-fprofile-sample-use=../{file}.prof");
            self.compile("guided", part, &used);
            self.compile("ir", part, &format!("{used} -S -emit-llvm"));
            // LLVM adds one, to tell a function that was never seen from one that has no profile.
            let entry_count = format!("!\"function_entry_count\", i64 {}}}", calls + 1);
            let ir = self.read(&format!("ir/{file}"));
            assert!(ir.contains(&entry_count) && ir.contains("!\"branch_weights\""), "{ir}");
        }
        // A call from another binary counts too.
        assert_eq!(head_count(&self.read("libsteps.so.prof"), "collatz"), NUMBERS);
        assert_eq!(self.answer("guided"), self.answer("plain"));
    }

    /// Debian's is 0.19.
    fn autofdo(&self) {
        for part @ Part { file, hot, calls, .. } in &parts() {
            self.profile(part, "autofdo-0.19");
            let input = format!("--profiler=text --profile={file}.autofdo-0.19");
            let output = "--format=text --out=afdo";
            self.run(".", &format!("create_llvm_prof --binary=plain/{file} {input} {output}"));
            assert_eq!(head_count(&self.read("afdo"), hot), *calls);
        }
    }
}

/// How often a function was entered, by a sample profile's line `name:total:head`.
#[track_caller]
fn head_count(profile: &str, function: &str) -> u32 {
    let line = profile.lines().find(|line| line.starts_with(&format!("{function}:")));
    line.expect(profile).rsplit(':').next().unwrap().parse().unwrap()
}

fn whole_way(unit: Unit) {
    let compiler = format!("{}-linux-gnu-gcc", &qemu::program(unit.arch())["qemu-".len()..]);
    if TOOLS.into_iter().chain([qemu::program(unit.arch()), &compiler]).all(oracle::available) {
        let bench = Bench::new(unit);
        bench.bolt();
        bench.clang();
        bench.autofdo();
    }
}

/// Here segments are aligned to 64 KiB and mapped in pages of 4, at addresses unlike their offsets.
#[test]
fn etm() {
    whole_way(Unit::etm());
}

#[test]
fn pt() {
    whole_way(Unit::pt());
}
