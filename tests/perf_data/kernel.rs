//! The kernel's code.

use std::process::Command;

use auxtrace::internals::perfdata::*;
use auxtrace_flow::Reason::{AmbiguousCode, MissingCode, NoMapping};
use auxtrace_flow::{CodeReader, Isa};
use auxtrace_synth::{Arch, Assembler, Op, oracle};

use crate::file::*;

pub const LINKED: u64 = 0xffff_8000_0800_0000;
pub const MOVED: u64 = LINKED + 0x4c0_0000;

/// A kernel at `start`, whose vmlinux is marked 1.
pub fn kernel_at(start: u64, info: AuxtraceInfo) -> File {
    kernel_by("_text", start, info)
}

/// The same, with `symbol` at `start`.
pub fn kernel_by(symbol: &str, start: u64, info: AuxtraceInfo) -> File {
    let mut file = File::new(&[Attr { flags: attr_flag::SAMPLE_ID_ALL, ..attr(true) }], info);
    let path = format!("[kernel.kallsyms]{symbol}");
    let (cpumode, path) = (misc::KERNEL, path.as_bytes());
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

fn bpf(file: &mut File, offset: u64, unregister: bool) {
    let (address, kind, name) = (MOVED + offset, Ksymbol::BPF, b"bpf_prog_1");
    file.add(Record::Ksymbol(Ksymbol { address, len: 16, kind, unregister, name }));
}

#[test]
fn kcore_has_the_programs_from_before_the_run() {
    let mut file = with_kcore(AuxtraceInfo::IntelPt(pt_info()));
    bpf(file.run(0), 0x100, false);
    bpf(file.at(10), 0x200, false);
    bpf(file.at(30), 0x100, true);
    bpf(file.at(40), 0x100, false);
    let opened = file.open();
    let code = |time| [0x100, 0x200].map(|offset| opened.code(opened.at(time), MOVED + offset));
    assert_eq!([code(5), code(20)], [[Ok(2), Err(MissingCode)]; 2]);
    assert_eq!(code(40), [Err(MissingCode); 2]);
}

#[test]
fn without_times_the_recorder_lists_those_under_no_thread() {
    let attr = Attr { flags: attr_flag::SAMPLE_ID_ALL, ..attr(false) };
    let mut file = File::new(&[attr], etm_info(1));
    file.save("kcore_dir/kcore", &file.marked(2, MOVED).elf());
    bpf(file.by(0, 0), 0x100, false);
    bpf(file.by(TID_A, TID_A), 0x200, false);
    file.start().run(0);
    let opened = file.open();
    let code = [0x100, 0x200].map(|at| opened.code(opened.within(0, 0, TID_A), MOVED + at));
    assert_eq!(code, [Ok(2), Err(MissingCode)]);
}

#[test]
fn a_page_that_was_free_when_kcore_was_copied_is_no_code() {
    let (mut file, modules) = (kernel_at(MOVED, etm_info(1)), MOVED + 0x10_0000);
    let mut code = Assembler::new(Arch::A64, modules);
    for mark in [2, 0, 3] {
        (0..1024).for_each(|_| _ = code.raw(Op::Plain, &[mark; 4]));
    }
    file.save("kcore_dir/kcore", &code.finish().elf());
    file.run(0);
    let opened = file.open();
    let code = [0xfff, 0x1000, 0x2000].map(|at| opened.code(opened.within(0, 0, 9), modules + at));
    assert_eq!(code, [Ok(2), Err(NoMapping), Ok(3)]);
}

#[test]
fn the_kernel_is_not_lacking_if_its_copy_starts_after_its_mapping() {
    let mut file = kernel_at(MOVED, etm_info(1));
    file.search.vmlinux = None;
    file.save("kcore_dir/kcore", &file.marked(2, MOVED + 0x1000).elf());
    file.run(0);
    assert!(file.open().capture.system.binaries().is_empty());
}

#[test]
fn a_call_out_of_a_module_is_missing_code() {
    const MODULE: u64 = MOVED + 0x10_0000;
    for (assembler, isa, call, info) in [
        ("aarch64-linux-gnu-as", Isa::A64, "bl", etm_info(1)),
        ("x86_64-linux-gnu-as", Isa::X86_64, "call", AuxtraceInfo::IntelPt(pt_info())),
    ] {
        if !oracle::available(assembler) {
            continue;
        }
        let mut file = kernel_at(MOVED, info);
        let source = file.save("m.s", format!("nop\n{call} printk\nret\n").as_bytes());
        let mut command = Command::new(assembler);
        assert!(command.arg(source).arg("-o").arg(file.path("m.ko")).status().unwrap().success());
        let mmap = Mmap { cpumode: misc::KERNEL, pid: NONE, path: b"/m.ko", ..Mmap::default() };
        file.add(Record::Mmap(Mmap { start: MODULE, len: 0x1000, ..mmap })).run(0);
        let opened = file.open();
        let (code, space) = (CodeReader::new(&*opened.capture.system), opened.at(0).space);
        let nop = code.block(space, isa, MODULE).unwrap();
        assert_eq!(nop.instructions(), 1);
        assert_eq!(code.block(space, isa, nop.end(MODULE)), Err(MissingCode.at(nop.end(MODULE))));
    }
}
