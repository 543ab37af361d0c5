//! Kernel trace, through the command.

use assert_cmd::assert::Assert;
use assert_cmd::cargo::cargo_bin_cmd;
use auxtrace::internals::perfdata::*;
use auxtrace_synth::{Arch, Assembler, Program, Script, etm};

use crate::file::*;
use crate::kernel::{LINKED, MOVED, kernel_by};

/// A loop with a static key, which is a jump as it was built and a no-op once it is `patched`.
fn kernel(base: u64, patched: bool) -> Program {
    let mut code = Assembler::new(Arch::A64, base);
    code.function("_text").plain(1);
    if patched {
        code.plain(1)
    } else {
        code.jump("slow")
    };
    code.jump_if("_text").function("slow").plain(1).jump_if("_text").system_call();
    code.finish()
}

/// The kernel at `base` goes round its loop twice. Beside the capture is vmlinux as it was built.
fn capture(base: u64, patched: bool) -> Saved {
    anchored(base, patched, "_text", 0)
}

/// The same, with a mapping that gives the address of `symbol`, at `offset` in the kernel.
fn anchored(base: u64, patched: bool, symbol: &str, offset: u64) -> Saved {
    let programs = [kernel(base, patched)];
    let mut script = Script::new(&programs);
    script.on("_text").taken().taken().interrupt();
    let options = etm::Options::default();
    let trace = etm::frames(0x10, &etm::encode(&script.finish(), options, 1));

    let etm::Registers { trcconfigr, trcidr0, trcidr1, trcidr2, .. } = options.registers();
    let registers = CsEtmRegisters::Etm4(Etm4Registers {
        trctraceidr: 0x10,
        trcconfigr,
        trcidr0,
        trcidr1,
        trcidr2,
        ..Default::default()
    });
    let cpus = vec![CsEtmCpu { cpu: 0, registers }];
    let info = CsEtmInfo { version: 1, pmu_type: PMU, snapshot: false, cpus };
    let mut file = kernel_by(symbol, base + offset, AuxtraceInfo::CsEtm(info));
    file.save("vmlinux", &kernel(LINKED, false).elf());
    file.save("kcore_dir/kcore", &programs[0].elf());
    file.aux(0, trace.len() as u64, 0).trace(0, &trace);
    file.finish()
}

fn trace(saved: &Saved, line: &str) -> Assert {
    let mut command = cargo_bin_cmd!("trace");
    command.current_dir(&saved.folder).args(line.split(' ')).args(["--vmlinux", "vmlinux"]).assert()
}

fn warns_of_patches(run: &Assert) -> bool {
    String::from_utf8_lossy(&run.get_output().stderr).contains("patches its code")
}

#[test]
fn a_patched_kernel_needs_its_copy_and_vmlinux_comes_with_a_warning() {
    let saved = capture(MOVED, true);
    let branches = format!("{:x} {MOVED:x}\n", MOVED + 8).repeat(2);
    let folder = trace(&saved, "show branches . --strict -F from,to").success().stdout(branches);
    assert!(!warns_of_patches(&folder));
    assert!(warns_of_patches(&trace(&saved, "show branches data")));
}

#[test]
fn a_moved_kernel_gives_the_same_profile_in_the_addresses_of_vmlinux() {
    let [text, jump, slow, back] = [0, 4, 12, 16].map(|offset| format!("{:x}", LINKED + offset));
    let profile =
        format!("B {jump} {slow} 2 0\nB {back} {text} 2 0\nF {text} {jump} 2\nF {slow} {back} 2\n");
    for base in [LINKED, MOVED] {
        let saved = capture(base, false);
        for capture in ["data", "."] {
            let line = format!("profile {capture} --strict --format bolt --binary vmlinux");
            trace(&saved, &line).success().stdout(profile.clone());
        }
    }
}

#[test]
fn decoded_output_keeps_the_symbol_that_anchors_the_kernel() {
    let saved = anchored(MOVED, false, "slow", 12);
    trace(&saved, "decode data --strict --itrace=i1i -o out").success();
    let bytes = std::fs::read(saved.folder.path().join("out")).unwrap();
    let (reader, mut anchors) = (PerfReader::new(&bytes).unwrap(), Vec::new());
    let mut records = reader.records();
    while let Some(raw) = records.read().unwrap() {
        if let Ok(Record::Mmap(mmap)) = raw.parse() {
            anchors.push((mmap.path.to_vec(), mmap.pgoff));
        }
    }
    assert_eq!(anchors, [(b"[kernel.kallsyms]slow".to_vec(), MOVED + 12)]);
}

#[test]
fn an_archive_keeps_a_given_vmlinux_beside_kcore() {
    let saved = capture(MOVED, false);
    trace(&saved, "archive . --strict -o run.tar").success();
    let wanted = trace(&saved, "profile . --format bolt --binary vmlinux").success();
    let mut command = cargo_bin_cmd!("trace");
    command.current_dir(&saved.folder).args(["profile", "run.tar", "--format=bolt"]);
    command.arg("--binary=vmlinux").assert().success().stdout(wanted.get_output().stdout.clone());
}

#[test]
fn a_profile_from_kcore_alone_says_that_it_is_of_no_use() {
    let saved = capture(MOVED, false);
    let warns = |options: &[&str]| {
        let mut command = cargo_bin_cmd!("trace");
        let command = command.current_dir(&saved.folder).args(["profile", ".", "--format=bolt"]);
        let run = command.args(options).assert().success();
        String::from_utf8_lossy(&run.get_output().stderr).contains("no tool can use")
    };
    assert!(warns(&["--binary=kcore"]));
    assert!(!warns(&["--binary=vmlinux", "--vmlinux=vmlinux"]));
}
