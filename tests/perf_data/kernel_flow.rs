//! Kernel trace, through the command.

use assert_cmd::assert::Assert;
use assert_cmd::cargo::cargo_bin_cmd;
use auxtrace::internals::perfdata::*;
use auxtrace_synth::{Arch, Assembler, Program, Script, etm};

use crate::file::*;
use crate::kernel::{LINKED, MOVED, kernel_at};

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
    let mut file = kernel_at(base, AuxtraceInfo::CsEtm(info));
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
