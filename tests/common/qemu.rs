//! Runs a program under qemu-user, one instruction at a time.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use auxtrace_synth::Arch;

pub fn program(arch: Arch) -> &'static str {
    match arch {
        Arch::A64 => "qemu-aarch64",
        Arch::X86_64 => "qemu-x86_64",
    }
}

/// The address of each instruction that `binary` runs. It must have one thread, and no `REP`.
pub fn instructions(arch: Arch, binary: &Path) -> Vec<u64> {
    let mut qemu = Command::new(program(arch))
        .args(["-d", "exec,nochain"])
        .arg(binary)
        // The setting's names before and since QEMU 8.1.
        .envs([("QEMU_SINGLESTEP", "1"), ("QEMU_ONE_INSN_PER_TB", "1")])
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // Trace 0: 0x7f0000000100 [0000000000000000/0000000000400580/00000001/00000201] _start
    let address = |line: String| u64::from_str_radix(line.split('/').nth(1)?, 16).ok();
    let log = BufReader::new(qemu.stderr.take().unwrap()).lines();
    let addresses = log.map(Result::unwrap).filter_map(address).collect();
    assert!(
        qemu.wait().unwrap().success(),
        "{} failed",
        binary.display()
    );
    addresses
}
