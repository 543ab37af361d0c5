//! A64: a short table of masks.

use crate::{Instruction, Kind, signed};

/// Direct branches: mask, value, kind, conditional, and the word offset's lowest bit and width.
const DIRECT: [(u32, u32, Kind, bool, u32, u32); 8] = [
    (0xff00_0000, 0x5400_0000, Kind::Jump, true, 5, 19), // B.cond, BC.cond
    (0x7e00_0000, 0x3400_0000, Kind::Jump, true, 5, 19), // CBZ, CBNZ
    (0xfc00_0000, 0x1400_0000, Kind::Jump, false, 0, 26), // B
    (0xfc00_0000, 0x9400_0000, Kind::Call, false, 0, 26), // BL
    (0x7e00_0000, 0x3600_0000, Kind::Jump, true, 5, 14), // TBZ, TBNZ
    (0x7f00_c000, 0x7400_0000, Kind::Jump, true, 5, 9),  // CB<cc> (register)
    (0xff00_8000, 0x7400_8000, Kind::Jump, true, 5, 9),  // CBB<cc>, CBH<cc>
    (0x7f00_4000, 0x7500_0000, Kind::Jump, true, 5, 9),  // CB<cc> (immediate)
];

/// Everything else that is not plain: mask, value, kind.
const OTHER: [(u32, u32, Kind); 16] = [
    (0xffff_fc1f, 0xd65f_0000, Kind::Return),       // RET
    (0xffff_fc1f, 0xd61f_0000, Kind::IndirectJump), // BR
    (0xffff_fc1f, 0xd63f_0000, Kind::IndirectCall), // BLR
    (0xffff_fbe0, 0xd65f_0be0, Kind::Return),       // RETAA, RETAB, RETA<k>SPPCR
    (0xffc0_001f, 0x5500_001f, Kind::Return),       // RETA<k>SPPC
    (0xffff_f81f, 0xd61f_081f, Kind::IndirectJump), // BRAAZ, BRABZ
    (0xffff_f81f, 0xd63f_081f, Kind::IndirectCall), // BLRAAZ, BLRABZ
    (0xffff_f800, 0xd71f_0800, Kind::IndirectJump), // BRAA, BRAB
    (0xffff_f800, 0xd73f_0800, Kind::IndirectCall), // BLRAA, BLRAB
    (0xffff_ffff, 0xd69f_03e0, Kind::FarReturn),    // ERET
    (0xffff_fbff, 0xd69f_0bff, Kind::FarReturn),    // ERETAA, ERETAB
    (0xffff_fbff, 0xd6ff_03e0, Kind::FarReturn),    // TEXIT
    (0xffff_f0ff, 0xd503_30df, Kind::Barrier),      // ISB
    (0xffff_ffe0, 0xd523_3060, Kind::Barrier),      // TSTART
    (0xffff_ffdf, 0xd503_205f, Kind::Wait),         // WFE, WFI
    (0xffff_ffc0, 0xd503_1000, Kind::Wait),         // WFET, WFIT
];

#[inline]
pub fn decode(word: u32) -> Instruction {
    let plain = Instruction { size: 4, ..Instruction::default() };
    // Bits 28:26 pick the group "branches, exception generating and system instructions".
    if word >> 26 & 0b111 != 0b101 {
        return plain;
    }
    for (mask, value, kind, conditional, low, width) in DIRECT {
        if word & mask == value {
            let displacement = 4 * signed(word, low, width);
            return Instruction { kind, conditional, displacement, ..plain };
        }
    }
    let kind = Kind::look_up(&OTHER, word);
    Instruction { kind, ..plain }
}
