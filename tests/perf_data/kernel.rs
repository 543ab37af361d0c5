//! The kernel's code.

use auxtrace::internals::perfdata::*;
use auxtrace_flow::Reason::{AmbiguousCode, MissingCode};

use crate::file::*;

pub const LINKED: u64 = 0xffff_8000_0800_0000;
pub const MOVED: u64 = LINKED + 0x4c0_0000;

/// A kernel at `start`, whose vmlinux is marked 1.
pub fn kernel_at(start: u64, info: AuxtraceInfo) -> File {
    let mut file = File::new(&[Attr { flags: attr_flag::SAMPLE_ID_ALL, ..attr(true) }], info);
    let (cpumode, path) = (misc::KERNEL, b"[kernel.kallsyms]_text");
    let mmap =
        Mmap { cpumode, pid: NONE, start, len: 0x4000, pgoff: start, path, ..Mmap::default() };
    file.add(Record::Mmap(mmap)).start();
    file.search.vmlinux = Some(file.save("vmlinux", &file.marked(1, LINKED).elf()));
    file
}

fn with_kcore(info: AuxtraceInfo) -> File {
    let file = kernel_at(MOVED, info);
    file.save("kcore_dir/kcore", &file.marked(2, MOVED).elf());
    file
}

fn poke(file: &mut File, old: u8, new: u8) {
    file.add(Record::TextPoke(TextPoke { address: MOVED + 8, old: &[old; 4], new: &[new; 4] }));
}

#[test]
fn the_random_offset_comes_from_the_capture() {
    for start in [LINKED, MOVED] {
        let mut file = kernel_at(start, etm_info(1));
        file.run(0);
        let opened = file.open();
        // No record names this thread, and yet the kernel is in its process.
        let scope = opened.within(0, 0, 999);
        assert_eq!(opened.code(scope, start + 0x40), Ok(1));
        let mapping = opened.capture.system.mapping(scope.space, start + 0x40).unwrap();
        let offset = mapping.offset + (start + 0x40 - mapping.addresses.start);
        assert_eq!(mapping.binary.image().unwrap().address(offset), Some(LINKED + 0x40));
        assert!(mapping.kernel && opened.capture.warnings[0].contains("--kcore"));
    }
}

#[test]
fn the_copy_of_the_running_kernel_beats_vmlinux() {
    let mut file = with_kcore(etm_info(1));
    file.run(0);
    let opened = file.open();
    assert_eq!(opened.code(opened.within(0, 0, TID_A), MOVED), Ok(2));
    assert_eq!(opened.capture.warnings, [""; 0]);
    assert!(opened.capture.system.binaries().is_empty());
}

#[test]
fn a_hidden_kernel_address_is_not_guessed() {
    let mut file = kernel_at(0, etm_info(1));
    file.run(0);
    let opened = file.open();
    assert!(opened.code(opened.within(0, 0, TID_A), LINKED).is_err());
    assert!(opened.capture.warnings[0].contains("kptr_restrict"));
}

#[test]
fn patches_apply_from_their_time() {
    let mut file = with_kcore(AuxtraceInfo::IntelPt(pt_info()));
    poke(file.run(0).at(100), 3, 4);
    poke(file.at(200), 4, 2);
    let opened = file.open();
    let code = |time, offset| opened.code(opened.at(time), MOVED + offset).unwrap();
    assert_eq!([code(99, 8), code(100, 8), code(200, 8), code(100, 12)], [3, 4, 2, 2]);
    let before = opened.capture.system.region(opened.at(99).space, MOVED).ok().unwrap();
    assert_eq!(before.addresses, MOVED..MOVED + 8);
}

#[test]
fn without_time_a_patch_within_a_run_is_a_gap() {
    let mut file = with_kcore(etm_info(1));
    poke(file.at(100), 3, 4);
    file.at(200).run(0).at(300).start().at(400).run(1);
    let opened = file.open();
    let code = [0, 1].map(|run| opened.code(opened.within(run, 0, TID_A), MOVED + 8));
    assert_eq!(code, [Err(AmbiguousCode), Ok(4)]);
}

#[test]
fn kcore_does_not_stand_in_for_a_program_that_was_freed() {
    let mut file = with_kcore(AuxtraceInfo::IntelPt(pt_info()));
    let symbol = Ksymbol {
        address: MOVED + 0x100,
        len: 16,
        kind: Ksymbol::BPF,
        unregister: false,
        name: b"bpf_prog_1",
    };
    file.run(0).at(10).add(Record::Ksymbol(symbol));
    file.add(Record::Ksymbol(Ksymbol { address: MOVED + 0x200, ..symbol }));
    file.at(30).add(Record::Ksymbol(Ksymbol { unregister: true, ..symbol }));
    let opened = file.open();
    let code = [0x100, 0x200].map(|offset| opened.code(opened.at(20), MOVED + offset));
    assert_eq!(code, [Err(MissingCode), Ok(2)]);
}
