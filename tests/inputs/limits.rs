//! Binaries that stand for far more than they hold, or lie at the end of memory.

use std::sync::Arc;

use auxtrace::internals::image::Image;
use auxtrace_synth::{Arch, Assembler, Op, Program, oracle};
use object::{Object, ObjectSection};

use crate::support::{Scratch, under};

fn open(scratch: &Scratch) -> Arc<Image> {
    under(&scratch.path("")).binary("/app", None).image().unwrap().clone()
}

#[test]
fn symbols_that_share_a_long_name_are_read_up_to_the_limit() {
    for (sharing, is_whole) in [(10, true), (1000, false)] {
        let (mut assembler, long) = (Assembler::new(Arch::A64, 0x1000), "x".repeat(50_000));
        assembler.function(&long).ret();
        (1..sharing).for_each(|index| _ = assembler.function(&format!("f{index}")).ret());
        assembler.function("last").ret();
        let mut elf = assembler.finish().elf();
        let table =
            object::File::parse(&*elf).unwrap().section_by_name(".symtab").unwrap().file_range();
        let symbols = elf[table.unwrap().0 as usize..].chunks_mut(24).skip(1);
        symbols.take(sharing).for_each(|symbol| symbol[..4].copy_from_slice(&[1, 0, 0, 0]));

        let scratch = Scratch::new();
        scratch.write("app", elf);
        let image = open(&scratch);
        let name = |index| Some(image.symbol(Program::FILE_OFFSET + 4 * index as u64)?.name());
        assert!(name(9) == Some(&long));
        assert_eq!(name(sharing), is_whole.then_some("last"));
        assert_eq!(image.address_of("last").is_some(), is_whole);
    }
}

/// Whether the function that comes after so many `units`, and so many `entries` of its own unit, is found.
fn is_declared_after(units: usize, entries: usize, entry: &str) -> bool {
    let source = format!(
        r#"
        .text
        first: .fill 4
        last: .fill 4
        .section .debug_abbrev
        .byte 1, 0x11, 1, 0x11, 1, 0x12, 7, 0, 0 /* a unit: start, size */
        .byte 2, 0x11, 0, 0x55, 0x17, 0, 0 /* a unit: ranges */
        .byte 3, 0x2e, 0, 0x55, 0x17, 0, 0 /* a function: ranges */
        .byte 4, 0x2e, 0, 3, 0xe, 0x11, 1, 0x12, 7, 0, 0 /* a function: name, start, size */
        .byte 5, 0x2e, 0, 0x3b, 0xb, 0x11, 1, 0x12, 7, 0, 0, 0 /* a function: line, start, size */
        .section .debug_str
        .fill 30000, 1, 120; .byte 0
        .section .debug_ranges
        .rept 2000; .quad first, first + 1; .endr; .quad 0, 0
        .section .debug_info
        .rept {units}; .long 12; .short 4; .long 0; .byte 8, 2; .long 0; .endr
        .long 2f - 1f
        1: .short 4; .long 0; .byte 8, 1; .quad first, 8
        .rept {entries}; {entry}; .endr
        .byte 5, 77; .quad last, 4; .byte 0
        2:
        "#
    );
    let scratch = Scratch::new();
    scratch.write("a.s", source);
    scratch.tool("gcc -shared -nostdlib a.s -o app");
    let image = open(&scratch);
    let last = image.offset(image.address_of("last").unwrap()).unwrap();
    image.frames(last).any(|frame| frame.first_line == 77)
}

#[test]
fn dwarf_that_shares_a_long_list_or_name_is_read_up_to_the_limit() {
    if !oracle::available("gcc") {
        return;
    }
    let (listed, named) = (".byte 3; .long 0", ".byte 4; .long 0; .quad first, 1");
    let found = |count| {
        [(count, 0, listed), (0, count, listed), (0, count, named)]
            .map(|(units, entries, entry)| is_declared_after(units, entries, entry))
    };
    assert_eq!([found(10), found(300)], [[true; 3], [false; 3]]);
}

#[test]
fn a_plt_stub_can_point_past_the_end_of_memory() {
    let mut assembler = Assembler::new(Arch::A64, 0xffff_ffff_ffff_f000);
    // adrp x16, .; ldr x17, [x16, 0x7ff8]
    for word in [0x9000_0010_u32, 0xf97f_fe11] {
        assembler.raw(Op::Plain, &word.to_le_bytes());
    }
    let mut elf = assembler.finish().elf();
    let name = memchr::memmem::find(&elf, b".text").unwrap();
    elf[name..][..5].copy_from_slice(b".plt\0");
    let scratch = Scratch::new();
    scratch.write("app", elf);
    assert_eq!(open(&scratch).symbol(Program::FILE_OFFSET).unwrap().name(), ".plt");
}
