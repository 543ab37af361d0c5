//! A64 against capstone, and by literal encodings where capstone is too old: `BC.cond`,
//! compare-and-branch, the returns of FEAT_PAuth_LR, `TEXIT`, `TSTART`, `WFET` and `WFIT`.

use std::collections::BTreeSet;

use auxtrace_isa::{Error, Instruction, Instructions, Isa, Kind};
use capstone::arch::arm64::ArchMode;
use capstone::prelude::*;

const ADDRESS: u64 = 0x1_0000_0000;

/// Capstone's name for each instruction that is not plain. `b.` stands for every condition.
const KINDS: [(Kind, &str); 8] = [
    (Kind::Jump, "b b. cbz cbnz tbz tbnz"),
    (Kind::Call, "bl"),
    (Kind::IndirectJump, "br braa brab braaz brabz"),
    (Kind::IndirectCall, "blr blraa blrab blraaz blrabz"),
    (Kind::Return, "ret retaa retab"),
    (Kind::FarReturn, "eret eretaa eretab"),
    (Kind::Barrier, "isb"),
    (Kind::Wait, "wfi wfe"),
];

fn decode(word: u32) -> Instruction {
    let code = word.to_le_bytes();
    Instructions::new(Isa::A64, &code, 0, ADDRESS).next().unwrap().unwrap()
}

/// Random words, more from the group that holds branches, and all that crowd its corners.
fn words() -> impl Iterator<Item = u32> {
    let mut rng = fastrand::Rng::with_seed(1);
    let random = (0..60_000).map(move |index| match index % 2 {
        0 => rng.u32(..),
        _ => rng.u32(..) & !(0b111 << 26) | 0b101 << 26,
    });
    // Every opcode of "branch (register)", with the registers that select among them.
    let registers = [0, 1, 30, 31];
    let indirect = (0..1 << 10).flat_map(move |opcode: u32| {
        let word = 0xd61f_0000 | opcode >> 6 << 21 | (opcode & 0x3f) << 10;
        registers.into_iter().flat_map(move |rn| registers.map(|rm| word | rn << 5 | rm))
    });
    let hints_and_barriers = 0xd503_1000..0xd503_4000;
    let transactions = 0xd523_3000..0xd523_3200;
    random.chain(indirect).chain(hints_and_barriers).chain(transactions)
}

#[test]
fn agrees_with_capstone() {
    let capstone = Capstone::new().arm64().mode(ArchMode::Arm).build().unwrap();
    let mut seen = BTreeSet::new();
    for word in words() {
        let ours = decode(word);
        let listing = capstone.disasm_all(&word.to_le_bytes(), ADDRESS).unwrap();
        let Some(theirs) = listing.first() else {
            assert!(ours.kind == Kind::Plain || is_new(word), "{word:08x}: {ours:?}");
            continue;
        };
        let name = theirs.mnemonic().unwrap().split_inclusive('.').next().unwrap();
        if is_new(word) {
            continue;
        }
        let about = format!("{word:08x} {theirs}: {ours:?}");
        let listed = KINDS.iter().find(|(_, names)| names.split(' ').any(|known| known == name));
        let kind = listed.map_or(Kind::Plain, |&(kind, _)| kind);
        let conditional = kind == Kind::Jump && name != "b";
        assert_eq!((ours.kind, ours.conditional, ours.size), (kind, conditional, 4), "{about}");
        if kind.is_direct() {
            let target = format!("#{:#x}", ADDRESS.wrapping_add_signed(ours.displacement));
            assert!(theirs.op_str().unwrap().ends_with(&target), "{about}");
        }
        seen.insert(name.to_owned());
    }
    for name in KINDS.iter().flat_map(|(_, names)| names.split(' ')) {
        assert!(seen.contains(name), "{name} never came up");
    }
}

/// Whether the word lies in an encoding that is newer than capstone.
fn is_new(word: u32) -> bool {
    let bc_cond = word & 0xff00_0010 == 0x5400_0010;
    let compare_and_branch = word >> 25 & 0x3f == 0b11_1010;
    let return_with_label = word >> 22 == 0x154 && word & 0x1f == 0x1f;
    let return_with_register = word & !0x41f == 0xd65f_0be0 && word & 0x1f != 0x1f;
    let texit = word & !0x400 == 0xd6ff_03e0;
    let tstart = word & !0x1f == 0xd523_3060;
    let timed_wait = word & !0x3f == 0xd503_1000;
    bc_cond
        || tstart
        || timed_wait
        || compare_and_branch
        || return_with_label
        || return_with_register
        || texit
}

#[test]
fn newer_conditional_jumps() {
    for (word, displacement, text) in [
        (0x5400_0050, 8, "bc.eq"),
        (0x54ff_fffb, -4, "bc.lt"),
        (0x7401_0040, 8, "cbgt w0, w1"),
        (0xf4e1_3fe0, -4, "cbne x0, x1"),
        (0x74c1_9fe0, 1020, "cbbeq w0, w1"),
        (0x7421_e000, -1024, "cbhge w0, w1"),
        (0x751f_8060, 12, "cbgt w0, #63"),
        (0xf5c0_3fc3, -8, "cbeq x3, #0"),
    ] {
        let jump = decode(word);
        let decoded = (jump.kind, jump.conditional, jump.displacement);
        assert_eq!(decoded, (Kind::Jump, true, displacement), "{text}");
    }
}

#[test]
fn other_newer_instructions() {
    for (word, kind, text) in [
        (0x5500_005f, Kind::Return, "retaasppc"),
        (0x5520_003f, Kind::Return, "retabsppc"),
        (0xd65f_0be3, Kind::Return, "retaasppcr x3"),
        (0xd65f_0ffe, Kind::Return, "retabsppcr x30"),
        (0xd6ff_03e0, Kind::FarReturn, "texit"),
        (0xd503_1001, Kind::Wait, "wfet x1"),
        (0xd503_103e, Kind::Wait, "wfit x30"),
        (0xd523_3062, Kind::Barrier, "tstart x2"),
        (0xd503_307f, Kind::Plain, "tcommit"),
        (0xd503_30ff, Kind::Plain, "sb"),
    ] {
        let decoded = decode(word);
        assert_eq!((decoded.kind, decoded.conditional), (kind, false), "{text}");
    }
}

#[test]
fn a_cut_word_is_no_instruction() {
    for offset in [1, 4, usize::MAX] {
        let decoded = Instructions::new(Isa::A64, &[0; 4], offset, 0).next();
        assert_eq!(decoded, Some(Err(Error::Truncated)));
    }
}
