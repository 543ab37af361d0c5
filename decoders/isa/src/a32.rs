//! A32: a short table of masks.

use crate::{Instruction, Kind, signed};

/// Instructions with a condition field: mask, value, kind. The first match wins.
const CONDITIONED: [(u32, u32, Kind); 22] = [
    (0x0f00_0000, 0x0a00_0000, Kind::Jump),         // B
    (0x0f00_0000, 0x0b00_0000, Kind::Call),         // BL
    (0x0ff0_00ff, 0x0120_001e, Kind::Return),       // BX LR
    (0x0ff0_00f0, 0x0120_0010, Kind::IndirectJump), // BX
    (0x0ff0_00f0, 0x0120_0020, Kind::IndirectJump), // BXJ
    (0x0ff0_00f0, 0x0120_0030, Kind::IndirectCall), // BLX
    (0x0ff0_00f0, 0x0160_0060, Kind::FarReturn),    // ERET
    (0x0fff_fffe, 0x0320_f002, Kind::Wait),         // WFE, WFI
    (0x0e50_8000, 0x0850_8000, Kind::FarReturn),    // LDM {PC}^
    (0x0e1f_8000, 0x081d_8000, Kind::Return),       // LDM SP, {PC}
    (0x0e1f_a000, 0x081b_a000, Kind::Return),       // LDM FP, {SP, PC}
    (0x0e10_8000, 0x0810_8000, Kind::IndirectJump), // LDM {PC}
    (0x0fff_f000, 0x049d_f000, Kind::Return),       // LDR PC, [SP], #imm
    (0x0e50_f000, 0x0410_f000, Kind::IndirectJump), // LDR PC (immediate)
    (0x0e50_f010, 0x0610_f000, Kind::IndirectJump), // LDR PC (register)
    (0x0fff_0fff, 0x0e07_0f95, Kind::Barrier),      // CP15ISB
    (0x0fff_0fdf, 0x0e07_0f9a, Kind::DataBarrier),  // CP15DSB, CP15DMB
    // These two lie among data processing, but their bits 15:12 are no destination.
    (0x0d80_0000, 0x0100_0000, Kind::Plain), // comparisons, MSR, hints and others
    (0x0e00_0090, 0x0000_0090, Kind::Plain), // multiplies, extra loads and stores
    (0x0fff_ffff, 0x01a0_f00e, Kind::Return), // MOV PC, LR
    (0x0c10_f000, 0x0010_f000, Kind::FarReturn), // SUBS PC, LR and its like
    (0x0c00_f000, 0x0000_f000, Kind::IndirectJump), // data processing
];

/// Instructions with 0b1111 in place of a condition.
const UNCONDITIONED: [(u32, u32, Kind); 4] = [
    (0xfe00_0000, 0xfa00_0000, Kind::Call),        // BLX
    (0xfe50_0000, 0xf810_0000, Kind::FarReturn),   // RFE
    (0xfff0_00f0, 0xf570_0060, Kind::Barrier),     // ISB
    (0xfff0_00e0, 0xf570_0040, Kind::DataBarrier), // DSB, DMB
];

const ALWAYS: u32 = 0b1110;

pub fn decode(word: u32) -> Instruction {
    let condition = word >> 28;
    let kind = if condition > ALWAYS {
        Kind::look_up(&UNCONDITIONED, word)
    } else {
        Kind::look_up(&CONDITIONED, word)
    };
    let exchanges = kind == Kind::Call && condition > ALWAYS;
    let halfword = i64::from(exchanges && word >> 24 & 1 != 0);
    Instruction {
        size: 4,
        kind,
        conditional: condition < ALWAYS,
        exchanges,
        displacement: if kind.is_direct() { 8 + 4 * signed(word, 0, 24) + 2 * halfword } else { 0 },
    }
}
