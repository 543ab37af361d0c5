//! T32: short tables of masks, for the A, R and M profiles at once.
//!
//! An instruction is matched as one word, with its first halfword on top.

use crate::{Error, Instruction, Kind, signed};

/// How a direct branch encodes its offset.
#[derive(Clone, Copy, PartialEq)]
enum Displacement {
    Imm8,
    Imm11,
    Compare,
    Imm20,
    Imm24,
    /// As `Imm24`, from the word-aligned program counter, into A32.
    Exchange,
    LoopStart,
    LoopEnd,
}

/// Direct branches: mask, value, kind, conditional, offset. The first match wins.
const DIRECT: [(u32, u32, Kind, bool, Displacement); 13] = [
    // The last two conditions encode other instructions.
    (0xfe00_0000, 0xde00_0000, Kind::Plain, false, Displacement::Imm8), // UDF, SVC
    (0xfb80_d000, 0xf380_8000, Kind::Plain, false, Displacement::Imm20), // miscellaneous control
    (0xf000_0000, 0xd000_0000, Kind::Jump, true, Displacement::Imm8),   // B<c>
    (0xf800_d000, 0xf000_8000, Kind::Jump, true, Displacement::Imm20),  // B<c>.W
    (0xf800_0000, 0xe000_0000, Kind::Jump, false, Displacement::Imm11), // B
    (0xf500_0000, 0xb100_0000, Kind::Jump, true, Displacement::Compare), // CBZ, CBNZ
    (0xf800_d000, 0xf000_9000, Kind::Jump, false, Displacement::Imm24), // B.W
    (0xf800_d000, 0xf000_d000, Kind::Call, false, Displacement::Imm24), // BL
    (0xf800_d001, 0xf000_c000, Kind::Call, false, Displacement::Exchange), // BLX
    (0xffef_f001, 0xf00f_c001, Kind::Jump, true, Displacement::LoopEnd), // LE LR, LETP
    (0xffff_f001, 0xf02f_c001, Kind::Jump, false, Displacement::LoopEnd), // LE
    (0xfff0_f001, 0xf040_c001, Kind::Jump, true, Displacement::LoopStart), // WLS
    (0xffc0_f001, 0xf000_c001, Kind::Jump, true, Displacement::LoopStart), // WLSTP
];

/// The other 16-bit instructions that are not plain: mask, value, kind.
const NARROW: [(u32, u32, Kind); 7] = [
    (0xfff8, 0x4770, Kind::Return),       // BX LR, BXNS LR
    (0xff80, 0x4700, Kind::IndirectJump), // BX, BXNS
    (0xff80, 0x4780, Kind::IndirectCall), // BLX, BLXNS
    (0xff00, 0xbd00, Kind::Return),       // POP {PC}
    (0xffff, 0x46f7, Kind::Return),       // MOV PC, LR
    (0xfd87, 0x4487, Kind::IndirectJump), // MOV PC, ADD PC
    (0xffef, 0xbf20, Kind::Wait),         // WFE, WFI
];

/// The other 32-bit ones.
const WIDE: [(u32, u32, Kind); 21] = [
    (0xffff_0000, 0xe89f_0000, Kind::Plain), // CLRM, whose bit 15 is not the PC
    (0xffdf_8000, 0xe89d_8000, Kind::Return), // LDM SP, {PC}
    (0xffd0_8000, 0xe890_8000, Kind::IndirectJump), // LDM {PC}
    (0xffd0_8000, 0xe910_8000, Kind::IndirectJump), // LDMDB {PC}
    (0xffff_ff00, 0xf85d_fb00, Kind::Return), // LDR PC, [SP], #imm
    (0xfff0_f000, 0xf8d0_f000, Kind::IndirectJump), // LDR PC (12-bit immediate)
    (0xfff0_f800, 0xf850_f800, Kind::IndirectJump), // LDR PC (8-bit immediate)
    (0xfff0_ffc0, 0xf850_f000, Kind::IndirectJump), // LDR PC (register)
    (0xffff_f000, 0xf85f_f000, Kind::IndirectJump), // LDR PC (literal)
    (0xfff0_ffe0, 0xe8d0_f000, Kind::IndirectJump), // TBB, TBH
    (0xfff0_d000, 0xf3c0_8000, Kind::IndirectJump), // BXJ
    (0xffff_0ff0, 0xfb5e_0f10, Kind::Return), // BXAUT LR
    (0xfff0_0ff0, 0xfb50_0f10, Kind::IndirectJump), // BXAUT
    (0xfff0_d000, 0xf3d0_8000, Kind::FarReturn), // SUBS PC, LR; ERET
    (0xffd0_0000, 0xe810_0000, Kind::FarReturn), // RFEDB
    (0xffd0_0000, 0xe990_0000, Kind::FarReturn), // RFEIA
    (0xffff_fff0, 0xf3bf_8f60, Kind::Barrier), // ISB
    (0xffff_0fff, 0xee07_0f95, Kind::Barrier), // CP15ISB
    (0xffff_ffe0, 0xf3bf_8f40, Kind::DataBarrier), // DSB, DMB
    (0xffff_0fdf, 0xee07_0f9a, Kind::DataBarrier), // CP15DSB, CP15DMB
    (0xffff_fffe, 0xf3af_8002, Kind::Wait),  // WFE.W, WFI.W
];

/// The farthest that an `IT` can be from an instruction in its block: itself and three wide ones.
const IT_REACH: usize = 14;

/// Decodes the instruction at `code[offset]`, which is loaded at `address`.
pub fn decode(code: &[u8], offset: usize, address: u64) -> Result<Instruction, Error> {
    let first = halfword(code, offset)?;
    let size = size_of(first);
    let (word, kind) = if size == 2 {
        (first << 16, Kind::look_up(&NARROW, first))
    } else {
        let word = first << 16 | halfword(code, offset + 2)?;
        (word, Kind::look_up(&WIDE, word))
    };
    let other = Instruction {
        size,
        kind,
        conditional: may_be_in_it_block(code, offset),
        ..Instruction::default()
    };
    Ok(match DIRECT.iter().find(|row| word & row.0 == row.1) {
        None | Some((_, _, Kind::Plain, ..)) => other,
        Some(&(_, _, kind, conditional, form)) => Instruction {
            size,
            kind,
            conditional: conditional || other.conditional,
            exchanges: form == Displacement::Exchange,
            displacement: 4 + form.of(word, address),
        },
    })
}

impl Displacement {
    /// From the program counter, which reads four bytes ahead.
    fn of(self, word: u32, address: u64) -> i64 {
        let bits = |low: u32, width: u32| i64::from(word >> low & ((1 << width) - 1));
        let (sign, j1, j2) = (signed(word, 26, 1), bits(13, 1), bits(11, 1));
        match self {
            Displacement::Imm8 => 2 * signed(word, 16, 8),
            Displacement::Imm11 => 2 * signed(word, 16, 11),
            Displacement::Compare => bits(25, 1) << 6 | bits(19, 5) << 1,
            Displacement::Imm20 => {
                sign << 20 | j2 << 19 | j1 << 18 | bits(16, 6) << 12 | bits(0, 11) << 1
            }
            Displacement::Imm24 => {
                let (i1, i2) = (!(j1 ^ sign) & 1, !(j2 ^ sign) & 1);
                sign << 24 | i1 << 23 | i2 << 22 | bits(16, 10) << 12 | bits(0, 11) << 1
            }
            Displacement::Exchange => Displacement::Imm24.of(word, address) - (address & 2) as i64,
            Displacement::LoopStart => bits(1, 10) << 2 | bits(11, 1) << 1,
            Displacement::LoopEnd => -Displacement::LoopStart.of(word, address),
        }
    }
}

/// T32 cannot be read backwards with certainty, so this believes any halfword that looks like an
/// `IT` and whose block would hold `offset`, and allows for one just before the code starts.
fn may_be_in_it_block(code: &[u8], offset: usize) -> bool {
    let Some(earliest) = offset.checked_sub(IT_REACH) else {
        return true;
    };
    let read = |at| halfword(code, at).unwrap_or_default();
    (earliest..offset).step_by(2).any(|it| {
        // The mask's lowest set bit ends the block. With none, this is a hint and has no block.
        let length = 4_u32.saturating_sub(read(it).trailing_zeros()) as usize;
        let next = |&at: &usize| Some(at + usize::from(size_of(read(at))));
        let block = std::iter::successors(Some(it + 2), next);
        read(it) >> 8 == 0xbf && block.take(length).any(|at| at == offset)
    })
}

fn size_of(first: u32) -> u8 {
    if first >= 0xe800 { 4 } else { 2 }
}

fn halfword(code: &[u8], offset: usize) -> Result<u32, Error> {
    let bytes = code.get(offset..).and_then(<[u8]>::first_chunk);
    Ok(u16::from_le_bytes(*bytes.ok_or(Error::Truncated)?).into())
}
