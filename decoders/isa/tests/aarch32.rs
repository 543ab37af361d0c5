//! A32 and T32 against capstone, and against cases written out here where capstone is too old.

use auxtrace_isa::{Error, Instruction, Instructions, Isa, Kind};
use capstone::arch::arm::{ArchMode, ArmCC};
use capstone::prelude::*;

/// Zeros before the instruction, so that T32 can see that no `IT` is there.
const LEAD: usize = 16;

fn decode(isa: Isa, before: &[u8], bytes: &[u8], address: u64) -> Instruction {
    let code = [&[0; LEAD], before, bytes].concat();
    let mut instructions = Instructions::new(isa, &code, LEAD + before.len(), address);
    instructions.next().unwrap().unwrap()
}

fn thumb(halfwords: &[u16]) -> Vec<u8> {
    halfwords.iter().flat_map(|h| h.to_le_bytes()).collect()
}

fn disassembler(mode: ArchMode) -> Capstone {
    let builder = Capstone::new().arm().mode(mode);
    builder.detail(true).build().unwrap()
}

/// The kind that an instruction's text implies; `None` if the architecture leaves it open.
fn kind_of(name: &str, operands: &str) -> Option<Kind> {
    let to_pc = operands.starts_with("pc");
    let data = "and eor sub rsb add adc sbc rsc orr mov bic mvn lsl lsr asr ror rrx adr";
    let is_data = |name: &str| data.split(' ').any(|known| known == name);
    Some(match name {
        "b" | "cbz" | "cbnz" => Kind::Jump,
        "bl" | "blx" if operands.starts_with('#') => Kind::Call,
        "blx" | "blxns" => Kind::IndirectCall,
        "bx" | "bxns" if operands == "lr" => Kind::Return,
        "bx" | "bxns" | "bxj" | "tbb" | "tbh" => Kind::IndirectJump,
        "eret" => Kind::FarReturn,
        "isb" => Kind::Barrier,
        "dsb" | "dmb" | "dfb" => Kind::DataBarrier,
        "wfi" | "wfe" => Kind::Wait,
        _ if name.starts_with("rfe") => Kind::FarReturn,
        "pop" if operands.contains("pc}") => Kind::Return,
        _ if name.starts_with("ldm") && operands.contains("pc}") => match operands {
            _ if to_pc => return None,
            _ if operands.ends_with('^') => Kind::FarReturn,
            _ if operands.starts_with("sp") => Kind::Return,
            _ => Kind::IndirectJump,
        },
        "ldr" if to_pc => Kind::IndirectJump,
        _ if to_pc && is_data(name) => Kind::IndirectJump,
        _ if to_pc && name.strip_suffix('s').is_some_and(is_data) => Kind::FarReturn,
        // Unpredictable, like most uses of the PC.
        _ if operands.contains("pc") => return None,
        _ => Kind::Plain,
    })
}

/// Compares one instruction, and returns its kind if capstone had an opinion.
fn compare(capstone: &Capstone, isa: Isa, bytes: &[u8], address: u64) -> Option<Kind> {
    let listing = capstone.disasm_count(bytes, address, 1).ok()?;
    let theirs = listing.first()?;
    let detail = capstone.insn_detail(theirs).unwrap();
    let arch = detail.arch_detail();
    let arm = arch.arm().unwrap();
    let always = matches!(arm.cc(), ArmCC::ARM_CC_AL | ArmCC::ARM_CC_INVALID);
    let name = theirs.mnemonic()?.split('.').next()?;
    let name = &name[..name.len() - if always { 0 } else { 2 }];
    let operands = theirs.op_str()?;
    let ours = decode(isa, &[], bytes, address);
    let about = format!("{bytes:02x?} {theirs}: {ours:?}");
    assert_eq!(usize::from(ours.size), theirs.len(), "{about}");

    let kind = kind_of(name, operands)?;
    // Wide T32 data processing cannot write the PC, save for an exception return.
    let is_wide = isa == Isa::T32 && ours.size == 4;
    if is_wide && operands.starts_with("pc") && name != "ldr" && ours.kind != Kind::FarReturn {
        return None;
    }
    // Which jumps count as returns is a convention, and has cases of its own.
    let loosely = |kind| match kind {
        Kind::Return => Kind::IndirectJump,
        other => other,
    };
    assert_eq!(loosely(ours.kind), loosely(kind), "{about}");
    if kind != Kind::Plain {
        assert_eq!(ours.conditional, !always || name.starts_with("cb"), "{about}");
        assert_eq!(ours.exchanges, kind == Kind::Call && name == "blx", "{about}");
    }
    if kind.is_direct() {
        let target = isa.wrap(address.wrapping_add_signed(ours.displacement));
        assert!(operands.ends_with(&format!("#{target:#x}")), "{about}");
    }
    Some(kind)
}

/// Compares `words`, and checks that every kind came up.
fn compare_all(isa: Isa, mode: ArchMode, words: impl Iterator<Item = u32>) {
    let capstone = disassembler(mode);
    let mut seen = std::collections::HashSet::new();
    for (index, word) in words.enumerate() {
        // Capstone would apply an `IT` to whatever it is given next.
        let is_it = word >> 24 == 0xbf && word >> 16 & 0xf != 0;
        seen.extend(match isa {
            Isa::A32 => compare(&capstone, isa, &word.to_le_bytes(), 0x4000_0000),
            _ if is_it => None,
            _ => {
                let address = 0x4000_0000 + 2 * (index as u64 & 1);
                compare(&capstone, isa, &word.rotate_left(16).to_le_bytes(), address)
            }
        });
    }
    assert_eq!(seen.len(), 10, "{seen:?}");
}

/// Each sample, and each word one bit away from it.
fn around(samples: &[u32]) -> impl Iterator<Item = u32> {
    let flips = || (0..32).map(|bit| 1 << bit).chain([0]);
    (samples.iter()).flat_map(move |sample| flips().map(move |flip| sample ^ flip))
}

#[test]
fn a32_agrees_with_capstone() {
    let samples = [
        0xe12f_ff1e,
        0xe12f_ff23,
        0xe12f_ff33,
        0xe160_006e,
        0xe320_f002,
        0xe320_f003,
        0xe8bd_8010,
        0xe49d_f004,
        0xe79f_f100,
        0xe1a0_f00e,
        0xe25e_f004,
        0xf8bd_0a00,
        0xf57f_f06f,
        0xf57f_f05b,
        0xf57f_f04f,
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let words = (0..60_000).map(|index| random.u32(..) | [0, 0xf000][index % 2]);
    compare_all(Isa::A32, ArchMode::Arm, around(&samples).chain(words));
}

#[test]
fn t32_agrees_with_capstone() {
    let samples = [
        0xe8bd_8010,
        0xe910_8010,
        0xf85d_fb04,
        0xf8d1_f008,
        0xf851_f022,
        0xf85f_f008,
        0xe8df_f001,
        0xe8df_f011,
        0xf3c1_8f00,
        0xf3de_8f04,
        0xe81d_c000,
        0xe99d_c000,
        0xf3bf_8f6f,
        0xf3bf_8f5b,
        0xf3bf_8f4f,
        0xf3af_8002,
        0xf3af_8003,
    ];
    let mut random = fastrand::Rng::with_seed(2);
    let narrow = (0..0xe800).map(|first| first << 16);
    let wide = (0..60_000).map(|index| random.u32(0xe800_0000..) | [0, 0xf000][index % 2]);
    let words = around(&samples).chain(narrow).chain(wide);
    compare_all(Isa::T32, ArchMode::Thumb, words);
}

#[test]
fn returns_are_told_from_other_jumps() {
    for (word, kind) in [
        (0xe1a0_f00e_u32, Kind::Return),   // mov pc, lr
        (0xe1a0_f003, Kind::IndirectJump), // mov pc, r3
        (0xe49d_f004, Kind::Return),       // pop {pc}
        (0xe59d_f004, Kind::IndirectJump), // ldr pc, [sp, #4]
        (0xe89d_a800, Kind::Return),       // ldm sp, {fp, sp, pc}
        (0xe91b_a800, Kind::Return),       // ldmdb fp, {fp, sp, pc}
        (0xe890_8002, Kind::IndirectJump), // ldm r0, {r1, pc}
        (0xe12f_ff1e, Kind::Return),       // bx lr
        (0xe12f_ff1c, Kind::IndirectJump), // bx ip
    ] {
        assert_eq!(decode(Isa::A32, &[], &word.to_le_bytes(), 0).kind, kind);
    }
    for (halfwords, kind) in [
        (&[0x4770_u16][..], Kind::Return),       // bx lr
        (&[0x4760], Kind::IndirectJump),         // bx ip
        (&[0x46f7], Kind::Return),               // mov pc, lr
        (&[0xbd10], Kind::Return),               // pop {r4, pc}
        (&[0xe8bd, 0x8100], Kind::Return),       // pop.w {r8, pc}
        (&[0xf85d, 0xfb04], Kind::Return),       // ldr pc, [sp], #4
        (&[0xe890, 0x8002], Kind::IndirectJump), // ldm r0, {r1, pc}
    ] {
        assert_eq!(decode(Isa::T32, &[], &thumb(halfwords), 0).kind, kind);
    }
}

#[test]
fn coprocessor_barriers_are_barriers() {
    for (word, kind) in [
        (0xee07_0f95_u32, Kind::Barrier),
        (0xee07_3f9a, Kind::DataBarrier),
        (0xee07_0fba, Kind::DataBarrier),
        (0xee07_0f15, Kind::Plain), // ICIALLU
    ] {
        assert_eq!(decode(Isa::A32, &[], &word.to_le_bytes(), 0).kind, kind);
        let swapped = word.rotate_left(16).to_le_bytes();
        assert_eq!(decode(Isa::T32, &[], &swapped, 0).kind, kind);
    }
}

/// The encodings are LLVM's.
#[test]
fn armv8_m_branches_and_loops() {
    for (halfwords, kind, conditional, displacement) in [
        (&[0x4774_u16][..], Kind::Return, false, 0), // bxns lr
        (&[0x4794], Kind::IndirectCall, false, 0),   // blxns r2
        (&[0xfb5e, 0xcf1d], Kind::Return, false, 0), // bxaut ip, lr, sp
        (&[0xfb52, 0x1f13], Kind::IndirectJump, false, 0), // bxaut r1, r2, r3
        (&[0xf041, 0xc00d], Kind::Jump, true, 28),   // wls lr, r1
        (&[0xf011, 0xc00b], Kind::Jump, true, 24),   // wlstp.16 lr, r1
        (&[0xf00f, 0xc007], Kind::Jump, true, -8),   // le lr
        (&[0xf00f, 0xc807], Kind::Jump, true, -10),  // le lr
        (&[0xf02f, 0xc009], Kind::Jump, false, -12), // le
        (&[0xf01f, 0xc00b], Kind::Jump, true, -16),  // letp lr
        (&[0xf040, 0xe001], Kind::Plain, false, 0),  // dls lr, r0
        (&[0xf002, 0xe001], Kind::Plain, false, 0),  // dlstp.8 lr, r2
        (&[0xf00f, 0xe001], Kind::Plain, false, 0),  // lctp
        (&[0xf0c0, 0xe003], Kind::Plain, false, 0),  // bf
        (&[0xfb52, 0x1f03], Kind::Plain, false, 0),  // autg r1, r2, r3
        (&[0xe89f, 0x8001], Kind::Plain, false, 0),  // clrm {r0, apsr}
        (&[0xe97f, 0xe97f], Kind::Plain, false, 0),  // sg
        (&[0xe841, 0xf000], Kind::Plain, false, 0),  // tt r0, r1
    ] {
        let ours = decode(Isa::T32, &[], &thumb(halfwords), 0x100);
        let found = (ours.kind, ours.conditional, ours.displacement);
        assert_eq!(found, (kind, conditional, displacement), "{halfwords:x?}");
    }
}

#[test]
fn an_it_block_makes_exactly_its_instructions_conditional() {
    let fillers = [&[0x4608_u16][..], &[0xf04f, 0x0001]]; // mov r0, r1; mov.w r0, #1
    for (mask, length) in [(0, 0), (0b1000, 1), (0b1100, 2), (0b0010, 3), (0b0111, 4)] {
        for (count, widths) in (0..5).flat_map(|count| (0..16).map(move |w| (count, w))) {
            let mut before = vec![0xbf10 | mask];
            (0..count).for_each(|index| before.extend(fillers[widths >> index & 1]));
            let ours = decode(Isa::T32, &thumb(&before), &thumb(&[0x4770]), 0);
            assert_eq!(ours.conditional, count < length, "{before:x?}");
        }
    }
}

#[test]
fn the_ends_of_t32_code_are_not_guessed_at() {
    let code = thumb(&[0x4770, 0xf000]);
    let mut instructions = Instructions::new(Isa::T32, &code, 0, 0);
    // The code may have been cut out of an `IT` block.
    assert!(instructions.next().unwrap().unwrap().conditional);
    assert_eq!(instructions.next(), Some(Err(Error::Truncated)));
}
