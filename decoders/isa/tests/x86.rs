//! The x86 classes against capstone, and by literal encodings where capstone is too old: `UIRET`,
//! `ERETS` and `ERETU`.

use std::collections::HashSet;

use auxtrace_isa::{Error, Instruction, Instructions, Isa, Kind};
use capstone::arch::x86::ArchMode;
use capstone::prelude::*;

const ADDRESS: u64 = 0x8000;

fn decode(isa: Isa, code: &[u8]) -> Result<Instruction, Error> {
    Instructions::new(isa, code, 0, ADDRESS).next().unwrap()
}

/// The kind that an instruction's text implies, and whether it is conditional.
fn kind_of(name: &str, operand: &str, direct: bool) -> (Kind, bool) {
    let kind = match name {
        "jmp" if direct => Kind::Jump,
        "call" if direct => Kind::Call,
        // A pointer with a segment has no size's name.
        "jmp" if operand.starts_with("ptr") => Kind::FarJump,
        "call" if operand.starts_with("ptr") => Kind::FarCall,
        "jmp" => Kind::IndirectJump,
        "call" => Kind::IndirectCall,
        "ret" => Kind::Return,
        "ljmp" | "vmlaunch" | "vmresume" => Kind::FarJump,
        "lcall" | "syscall" | "sysenter" | "int" | "int1" | "int3" => Kind::FarCall,
        "retf" | "retfq" | "iret" | "iretd" | "iretq" | "rsm" => Kind::FarReturn,
        "sysret" | "sysretq" | "sysexit" | "sysexitq" => Kind::FarReturn,
        _ if name.starts_with('j') || name.starts_with("loop") => return (Kind::Jump, true),
        _ => Kind::Plain,
    };
    (kind, false)
}

/// Every one- and two-byte opcode under the prefixes that branches take, with random operands.
fn codes(isa: Isa) -> Vec<Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut prefixes = vec![&[][..], &[0xf2], &[0xf3], &[0x3e], &[0x67]];
    // Capstone follows AMD, whose near branches heed 0x66 in 64-bit code. Intel's do not.
    prefixes.extend(match isa {
        Isa::X86_64 => [&[0x41][..], &[0x48]],
        _ => [&[0x66][..], &[0x2e]],
    });
    let one_byte = (0..=255).map(|opcode| vec![opcode]);
    let escapes = [&[0x0f][..], &[0xff], &[0x0f, 0x01]];
    let longer =
        escapes.into_iter().flat_map(|escape| (0..=255).map(move |b| [escape, &[b]].concat()));
    let mut codes = Vec::new();
    for opcode in one_byte.chain(longer) {
        for prefix in &prefixes {
            let mut operands = [0; 14];
            rng.fill(&mut operands);
            codes.push([prefix, &opcode[..], &operands].concat());
        }
    }
    codes
}

fn compare(isa: Isa, mode: ArchMode) {
    let capstone = Capstone::new().x86().mode(mode).build().unwrap();
    let mut seen = HashSet::new();
    for code in codes(isa) {
        let listing = capstone.disasm_count(&code, ADDRESS, 1).unwrap();
        let Some(theirs) = listing.first() else {
            continue;
        };
        // The last word is the name, after any `bnd`, `notrack` or `repz`.
        let name = theirs.mnemonic().unwrap().rsplit(' ').next().unwrap();
        let operand = theirs.op_str().unwrap();
        let target = u64::from_str_radix(operand.trim_start_matches("0x"), 16).ok();
        let (kind, conditional) = kind_of(name, operand, target.is_some());
        // Capstone gives these no operand, or overlooks a prefix that changes them.
        let prefixed = code[0] != 0x0f && matches!(name, "clac" | "vmlaunch" | "vmresume");
        if prefixed || matches!(name, "ud0" | "ud1") {
            continue;
        }
        let about = format!("{code:02x?} {theirs}");
        let Ok(ours) = decode(isa, &code) else {
            assert_eq!(kind, Kind::Plain, "{about}");
            continue;
        };
        let decoded = (ours.kind, ours.conditional, ours.size.into());
        assert_eq!(decoded, (kind, conditional, theirs.len()), "{about}");
        if kind.is_direct() {
            // Under a size prefix, capstone cuts narrow targets at the wrong width.
            let mask = match (isa, code[0]) {
                (Isa::X86_64, _) => u64::MAX,
                (Isa::X86_16, _) | (_, 0x66 | 0x67) => 0xffff,
                _ => 0xffff_ffff,
            };
            let ours = ADDRESS.wrapping_add_signed(ours.displacement);
            assert_eq!(ours & mask, target.unwrap() & mask, "{about}");
        }
        seen.insert((kind, conditional));
    }
    assert_eq!(seen.len(), 10, "{seen:?}");
}

#[test]
fn agrees_with_capstone_on_64_bit_code() {
    compare(Isa::X86_64, ArchMode::Mode64);
}

#[test]
fn agrees_with_capstone_on_32_bit_code() {
    compare(Isa::X86_32, ArchMode::Mode32);
}

#[test]
fn agrees_with_capstone_on_16_bit_code() {
    compare(Isa::X86_16, ArchMode::Mode16);
}

#[test]
fn what_capstone_cannot_judge() {
    for (code, kind, text) in [
        (&[0xf3, 0x0f, 0x01, 0xec][..], Kind::FarReturn, "uiret"),
        (&[0xf2, 0x0f, 0x01, 0xca], Kind::FarReturn, "erets"),
        (&[0xf3, 0x0f, 0x01, 0xca], Kind::FarReturn, "eretu"),
        (&[0x66, 0xe9, 1, 0, 0, 0], Kind::Jump, "data16 jmp"),
        (&[0xff, 0x28], Kind::FarJump, "jmp far [rax]"),
        (&[0xff, 0x18], Kind::FarCall, "call far [rax]"),
        (&[0xc7, 0xf8, 1, 0, 0, 0], Kind::Plain, "xbegin"),
        (&[0xc6, 0xf8, 1], Kind::Plain, "xabort"),
    ] {
        let decoded = decode(Isa::X86_64, code).unwrap();
        assert_eq!((decoded.kind, decoded.size.into()), (kind, code.len()), "{text}");
    }
}

#[test]
fn cut_and_invalid_code_are_told_apart() {
    assert_eq!(decode(Isa::X86_64, &[]), Err(Error::Truncated));
    assert_eq!(decode(Isa::X86_64, &[0xe8, 0, 0]), Err(Error::Truncated));
    assert_eq!(decode(Isa::X86_64, &[0x06; 16]), Err(Error::Invalid));
}

/// The sizes that LLVM 19's assembler gives.
#[test]
fn apx_has_its_true_sizes() {
    use Kind::*;
    let cases = [
        ("d5 18 b8 88 77 66 55 44 33 22 11", Plain, "movabsq $0x1122334455667788, %r16"),
        ("d5 d8 af c1", Plain, "imulq %r17, %r16"),
        ("66 f0 d5 32 81 44 b8 08 34 12", Plain, "lock addw $0x1234, 8(%r16,%r31,4)"),
        ("d5 08 50", Plain, "pushp %rax"),
        ("d5 18 59", Plain, "popp %r17"),
        ("d5 90 28 0c 24", Plain, "movaps (%r20), %xmm1"),
        ("d5 10 ff e0", IndirectJump, "jmpq *%r16"),
        ("d5 10 ff 95 00 01 00 00", IndirectCall, "callq *0x100(%r21)"),
        ("d5 00 a1 88 77 66 55 44 33 22 11", IndirectJump, "jmpabs $0x1122334455667788"),
        ("62 f4 7c 18 ff f1", Plain, "push2 %rcx, %rax"),
        ("62 f4 fc 18 81 c1 78 56 34 12", Plain, "addq $0x12345678, %rcx, %rax"),
        ("62 f4 7d 18 81 04 24 34 12", Plain, "addw $0x1234, (%rsp), %ax"),
        ("62 e4 7d 0c 6b 0d 00 10 00 00 03", Plain, "{nf} imulw $3, 0x1000(%rip), %r17w"),
        ("62 f4 e8 10 24 04 45 10 00 00 00 03", Plain, "shldq $3, %rax, 0x10(,%r16,2), %r18"),
        ("62 f4 0c 04 f7 c0 78 56 34 12", Plain, "ctestel {dfv=cf} $0x12345678, %eax"),
        ("62 f4 0c 04 f6 45 00 01", Plain, "ctesteb {dfv=cf} $1, (%rbp)"),
        ("62 f4 94 04 39 c3", Plain, "ccmpeq {dfv=zf} %rax, %rbx"),
        ("62 fc 7c 0c f7 98 00 04 00 00", Plain, "{nf} negl 0x400(%r16)"),
        ("62 fc e4 1c 42 00", Plain, "cfcmovbq (%r16), %rax, %rbx"),
        ("62 f4 7f 18 40 c0", Plain, "setzuo %al"),
        ("62 ea f4 00 f2 d0", Plain, "andnq %r16, %r17, %r18"),
        ("62 eb ff 08 f0 08 03", Plain, "rorxq $3, (%r16), %r17"),
        ("62 e1 7c 08 93 c1", Plain, "kmovw %k1, %r16d"),
        ("62 f9 79 48 70 44 08 01 01", Plain, "vpshufd $1, 64(%r16,%r17), %zmm0"),
        ("62 ff 7f 08 f8 c0 01 00 00 00", Plain, "urdmsr $1, %r16"),
    ];
    let parse = |text: &str| -> Vec<u8> {
        text.split(' ').map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect()
    };
    let all: Vec<u8> = cases.iter().flat_map(|case| parse(case.0)).collect();
    let mut in_a_row = Instructions::new(Isa::X86_64, &all, 0, ADDRESS);
    for (text, kind, name) in cases {
        let (code, decoded) = (parse(text), in_a_row.next().unwrap().unwrap());
        assert_eq!((decoded.kind, decoded.size.into()), (kind, code.len()), "{name}");
        for cut in 0..code.len() {
            assert_eq!(decode(Isa::X86_64, &code[..cut]), Err(Error::Truncated), "{name}");
        }
    }
    // REX2 on a direct branch or a prefix; and outside 64-bit code, the byte is `AAD`.
    for text in ["d5 10 e8 00 00 00 00", "d5 90 84 00 00 00 00", "d5 10 66 90"] {
        assert_eq!(decode(Isa::X86_64, &parse(text)), Err(Error::Invalid), "{text}");
    }
    assert_eq!(decode(Isa::X86_32, &parse("d5 10 ff e0")).unwrap().size, 2);
}
