//! Random machine code: first A32, then T32.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::{Instruction, Op};

/// Code in which any instruction may lead to any other.
pub struct Code {
    /// Loaded at [`Code::BASE`].
    pub bytes: Vec<u8>,
    /// Each with whether it can fail its condition.
    instructions: BTreeMap<u64, (Instruction, bool)>,
    /// Where a branch may go: anywhere but into an `IT` block.
    entries: Vec<u64>,
}

const LENGTH: usize = 200;
const T32_BASE: u64 = Code::BASE + 4 * LENGTH as u64;

/// Targets are filled in later.
const OPS: [Op; 9] = [
    Op::JumpIf(0),
    Op::JumpIf(0),
    Op::Jump(0),
    Op::Call(0),
    Op::IndirectJump,
    Op::IndirectCall,
    Op::Return,
    Op::ExceptionReturn,
    Op::Barrier,
];

impl Code {
    /// Just below a carry into the top bits, so that addresses of every length are traced.
    pub const BASE: u64 = 0x7fff_fe80;

    pub(super) fn is_t32(address: u64) -> bool {
        address >= T32_BASE
    }

    pub(super) fn random(random: &mut Rng) -> Self {
        let mut code =
            Self { bytes: Vec::new(), instructions: BTreeMap::new(), entries: Vec::new() };
        // Each with whether it is conditional, and whether an `IT` comes before it.
        let mut layout = Vec::new();
        let mut address = Self::BASE;
        for index in 0..2 * LENGTH {
            let is_last = index % LENGTH == LENGTH - 1;
            let op = match random.usize(..3 * OPS.len()) {
                _ if is_last => Op::IndirectJump,
                dice => OPS.get(dice).copied().unwrap_or(Op::Plain),
            };
            let may_fail = !is_last && !matches!(op, Op::Barrier | Op::JumpIf(_));
            let (conditional, is_t32) = (may_fail && random.u8(..4) == 0, Self::is_t32(address));
            code.entries.push(address);
            layout.push((address, op, conditional));
            address += 2 * u64::from(conditional && is_t32);
            address += if is_t32 && is_narrow(op, address) { 2 } else { 4 };
        }
        for (address, op, conditional) in layout {
            code.assemble(address, op, conditional, random);
        }
        // OpenCSD always reads four bytes.
        code.bytes.extend([0; 2]);
        code
    }

    pub(super) fn at(&self, address: u64) -> (Instruction, bool) {
        self.instructions[&address]
    }

    /// The addresses of the instructions from `start` up to `end`.
    pub fn between(&self, start: u64, end: u64) -> impl Iterator<Item = u64> {
        self.instructions.range(start..end).map(|(&at, _)| at)
    }

    pub(super) fn anywhere(&self, random: &mut Rng) -> u64 {
        self.entries[random.usize(..self.entries.len())]
    }

    fn assemble(&mut self, mut address: u64, op: Op, conditional: bool, random: &mut Rng) {
        let is_t32 = Self::is_t32(address);
        let near = self.entries[random.usize(..LENGTH) + LENGTH * usize::from(is_t32)];
        let op = match op {
            Op::JumpIf(_) => Op::JumpIf(near),
            Op::Jump(_) => Op::Jump(near),
            // A32's BLX has no condition.
            Op::Call(_) if conditional && !is_t32 => Op::Call(near),
            Op::Call(_) => Op::Call(self.anywhere(random)),
            other => other,
        };
        if is_t32 && conditional {
            self.push(address, Op::Plain, false, &0xbf18_u16.to_le_bytes()); // it ne
            address += 2;
        }
        let conditional = conditional || matches!(op, Op::JumpIf(_));
        let bytes = if is_t32 {
            let word = t32(op, address);
            let size = if is_narrow(op, address) { 2 } else { 4 };
            word.rotate_left(if size == 2 { 0 } else { 16 }).to_le_bytes()[..size].to_vec()
        } else {
            a32(op, address, conditional).to_le_bytes().to_vec()
        };
        self.push(address, op, conditional, &bytes);
    }

    fn push(&mut self, address: u64, op: Op, conditional: bool, bytes: &[u8]) {
        let size = bytes.len() as u8;
        let instruction = Instruction { address, size, op };
        self.instructions.insert(address, (instruction, conditional));
        self.bytes.extend(bytes);
    }
}

/// Where there are two encodings, the address picks one.
fn is_narrow(op: Op, address: u64) -> bool {
    match op {
        Op::IndirectCall => true,
        Op::Plain | Op::IndirectJump | Op::Return => !address.is_multiple_of(3),
        _ => false,
    }
}

fn a32(op: Op, address: u64, conditional: bool) -> u32 {
    let offset = |target: u64| target.wrapping_sub(address + 8) as u32;
    let words = |target| offset(target) >> 2 & 0xff_ffff;
    let either = |pair: [u32; 2]| pair[address as usize / 4 % 2];
    let condition = if conditional { 0x1 } else { 0xe } << 28;
    condition
        | match op {
            Op::Call(to) if Code::is_t32(to) => 0xfa00_0000 | (offset(to) & 2) << 23 | words(to),
            Op::Call(to) => 0x0b00_0000 | words(to),
            Op::Jump(to) | Op::JumpIf(to) => 0x0a00_0000 | words(to),
            Op::IndirectJump => either([0x012f_ff13, 0x079f_f100]), // bx r3; ldr pc, [pc, r0, lsl #2]
            Op::IndirectCall => 0x012f_ff33,                        // blx r3
            Op::Return => either([0x012f_ff1e, 0x08bd_8010]),       // bx lr; pop {r4, pc}
            Op::ExceptionReturn => 0x025e_f004,                     // subs pc, lr, #4
            Op::Barrier => 0xf57f_f06f,                             // isb
            _ => 0x0280_0001,                                       // add r0, r0, #1
        }
}

/// A wide instruction has its first halfword on top. No offset here needs more than 12 bits.
fn t32(op: Op, address: u64) -> u32 {
    let branch = |base: u32, backwards: u32, to: u64, from: u64| {
        let offset = to.wrapping_sub(from + 4) as i32;
        base | (offset >> 31) as u32 & backwards | offset as u32 >> 1 & 0x7ff
    };
    let either = |narrow, wide| if is_narrow(op, address) { narrow } else { wide };
    match op {
        Op::JumpIf(to) => branch(0xf040_8000, 0x043f_2800, to, address),
        Op::Jump(to) => branch(0xf000_b800, 0x07ff_0000, to, address),
        Op::Call(to) if Code::is_t32(to) => branch(0xf000_f800, 0x07ff_0000, to, address),
        Op::Call(to) => branch(0xf000_e800, 0x07ff_0000, to, address & !3),
        Op::IndirectJump => either(0x4718, 0xf8d3_f000), // bx r3; ldr.w pc, [r3]
        Op::IndirectCall => 0x4798,                      // blx r3
        Op::Return => either(0xbd10, 0xe8bd_8100),       // pop {r4, pc}; pop.w {r8, pc}
        Op::ExceptionReturn => 0xf3de_8f04,              // subs pc, lr, #4
        Op::Barrier => 0xf3bf_8f6f,                      // isb
        _ => either(0x4608, 0xf100_0001),                // mov r0, r1; add.w r0, r0, #1
    }
}
