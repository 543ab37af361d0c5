//! The captures in `testdata` decode to the runs that they were made from.

use std::path::Path;

use assert_cmd::cargo::cargo_bin_cmd;
use auxtrace_synth::{Arch, oracle};

use crate::qemu;

fn check(name: &str, arch: Arch) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata").join(name);
    let mut command = cargo_bin_cmd!("trace");
    command.current_dir(&folder).args(["show", "insns", "--symfs", ".", "--strict", "-F", "ip"]);
    let output = command.assert().success().get_output().stdout.clone();
    let lines = String::from_utf8(output).unwrap();
    let decoded: Vec<_> = lines.lines().map(|ip| u64::from_str_radix(ip, 16).unwrap()).collect();
    assert!(decoded.len() > 500_000);
    if oracle::available(qemu::program(arch)) {
        assert!(decoded == qemu::instructions(arch, &folder.join("demo")));
    }
}

#[test]
fn etm() {
    check("etm", Arch::A64);
}

#[test]
fn pt() {
    check("pt", Arch::X86_64);
}
