//! A dump names no machine, so its samples take their architecture and mode from the flow.

use auxtrace_synth::{Arch, Program, etm, oracle};

use crate::support::{Scratch, flow};

#[test]
fn samples_and_their_mappings_have_the_same_mode() {
    if !oracle::available("perf") {
        return;
    }
    for (base, mode) in [(0x40_0000, "U"), (0xffff_8000_0800_0000, "K")] {
        let (scratch, programs) = (Scratch::new(), [Program::random(Arch::A64, base, 12, 1)]);
        scratch.write("dump", etm::encode(&flow(&programs, 1), etm::Options::default(), 1));
        scratch.write("code", &programs[0].code);
        let line = format!("decode dump --raw etm4 --image code@{base:x} --itrace=i100i -o out");
        assert_eq!(scratch.trace(&line).code, 0);
        let samples = scratch.tool("perf script -i out -F misc,ip,dso");
        let is_placed = |line: &str| line.starts_with(mode) && line.contains("code");
        assert_eq!(samples.lines().filter(|line| is_placed(line.trim())).count(), 30, "{samples}");
    }
}

#[test]
fn the_architecture_is_that_of_the_code_that_ran() {
    if !oracle::available("perf") {
        return;
    }
    let sync = [&etm::A_SYNC[..], &[0x01, 0x01, 0x00, 0x04]].concat();
    // A branch to itself, and a context of its width.
    for (code, context, name) in [(0x1400_0000_u32, 0x30, "aarch64"), (0xeaff_fffe, 0x20, "arm")] {
        let scratch = Scratch::new();
        scratch.write("code", code.to_le_bytes());
        scratch.write("dump", [&sync[..], &[0x81, context, 0x9a, 0, 0x40, 0, 0, 0xf7]].concat());
        let ran = scratch.trace("decode dump --raw etm4 --image code@8000 --itrace=i1i -o out");
        assert_eq!(ran.code, 0, "{}", ran.err);
        let header = scratch.tool("perf report --header-only -i out");
        assert!(header.contains(&format!("# arch : {name}\n")), "{header}");
    }
}
