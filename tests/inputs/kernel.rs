//! Code that is not an ordinary program: kcore, modules and jitdump files.

use auxtrace::internals::file::Folder;
use auxtrace_isa::{Instructions, Isa};
use auxtrace_synth::{Arch, Program, oracle};

use crate::support::{Scratch, assert_says, under};

#[test]
fn kcore_takes_its_names_from_kallsyms() {
    let (scratch, base) = (Scratch::new(), 0xffff_8000_0801_0000);
    scratch.write("kcore", Program::random(Arch::A64, base, 4, 1).elf());
    let lines = "ffff800008010010 t probe\t[net]\nffff800008010000 T _stext\n\
                 ffff800008010000 T start\nffff800008010008 d table\nnot a symbol\n";
    scratch.write("kallsyms", lines);
    let kcore = under(&scratch.path("")).kcore(&Folder::new(scratch.path(""))).unwrap();
    assert_eq!(kcore.placements(0)[0].start, base);
    let name = |at: u64| kcore.symbol(kcore.offset(base + at).unwrap()).unwrap().name();
    assert_eq!([0, 12, 16].map(name), ["start", "start", "probe"]);
}

#[test]
fn a_module_is_linked_within_itself_and_has_no_code_where_it_calls_out() {
    let text = |call: &str| {
        format!(
            ".text\nentry: {call} cold\n{call} printk\nret\n.section .init.text,\"ax\"\nnop\n\
             .section .text.unlikely,\"ax\"\n.balign 64\n.globl cold\ncold: ret\n"
        )
    };
    for (assembler, isa, call, size) in [
        ("aarch64-linux-gnu-as", Isa::A64, "bl", 4),
        ("x86_64-linux-gnu-as", Isa::X86_64, "call", 5),
    ] {
        if !oracle::available(assembler) {
            continue;
        }
        let scratch = Scratch::new();
        scratch.write("m.s", text(call));
        scratch.tool(&format!("{assembler} m.s -o m.ko"));
        let binary = under(&scratch.path("")).binary("/m.ko", None);
        let module = binary.image().unwrap();
        let first = Instructions::new(isa, module.code().bytes(), 0, 0).next().unwrap().unwrap();
        assert_eq!(first.displacement, 64);
        assert_eq!(module.symbol(64).unwrap().name(), "cold");
        let [before, after] = module.executable() else { panic!("{:?}", module.executable()) };
        assert_eq!((before.end, after.start), (2 * size - 4, 2 * size));
    }
}

fn jit_record(id: u32, time: u64, fields: &[u64], tail: &[u8]) -> Vec<u8> {
    let size = 16 + 8 * fields.len() + tail.len();
    let words =
        [u64::from(id) | (size as u64) << 32, time].into_iter().chain(fields.iter().copied());
    words.flat_map(u64::to_le_bytes).chain(tail.iter().copied()).collect()
}

#[test]
fn a_jitdump_gives_loads_moves_and_names_up_to_a_torn_record() {
    let header = [0x1_4a69_5444, 40, 7 << 32, 0, 1].map(u64::to_le_bytes).concat();
    let load = jit_record(0, 100, &[7, 0x5000, 0x5000, 4, 1], b"hot\0CODE\0\0\0");
    let false_size = jit_record(0, 110, &[7, 0x6000, 0x6000, u64::MAX, 2], b"big\0CODE");
    let moved = jit_record(1, 200, &[7, 0x9000, 0x5000, 0x9000, 4, 1], b"");
    let unknown = jit_record(9, 150, &[], b"skipped");
    let scratch = Scratch::new();
    scratch
        .write("jit-7.dump", [&header, &load, &false_size, &unknown, &moved, &load[..60]].concat());
    scratch.write("jit-8.dump", &header[..20]);
    let images = under(&scratch.path(""));

    let binary = images.binary("/jit-7.dump", None);
    let image = binary.image().unwrap();
    let jit = image.jit().unwrap();
    let loads = jit.loads.iter().map(|it| (it.time, it.address, it.len, it.offset));
    assert_eq!(Vec::from_iter(loads), [(100, 0x5000, 4, 100), (200, 0x9000, 4, 100)]);
    assert!(jit.counter_time);
    assert_eq!(&image.code().bytes()[100..104], b"CODE");
    assert_eq!(image.symbol(103).unwrap().name(), "hot");
    assert_says(
        &images.binary("/jit-8.dump", None).image().unwrap_err().to_string(),
        &["cut short"],
    );
}
