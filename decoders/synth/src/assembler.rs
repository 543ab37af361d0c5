//! Writes a program, one instruction at a time.

use std::collections::HashMap;

use crate::{Arch, Instruction, Op, Program, Symbol};

const A64_PLAIN: [u32; 6] = [
    0x9100_0400, // add x0, x0, #1
    0xd503_201f, // nop
    0xf940_0021, // ldr x1, [x1]
    0xeb01_001f, // cmp x0, x1
    0xd503_3bbf, // dmb ish
    0xaa02_03e3, // mov x3, x2
];

const X86_PLAIN: [&[u8]; 8] = [
    &[0x90],                                                 // nop
    &[0x48, 0x89, 0xc8],                                     // mov rax, rcx
    &[0xb8, 0xc3, 0xe8, 0xeb, 0x74],                         // mov eax, (opcodes of branches)
    &[0x48, 0xb9, 1, 2, 3, 4, 5, 6, 7, 8],                   // movabs rcx
    &[0xf3, 0xa4],                                           // rep movsb
    &[0xf3, 0x0f, 0x1e, 0xfa],                               // endbr64
    &[0xc5, 0xf9, 0xef, 0xc0],                               // vpxor
    &[0x48, 0xc7, 0x84, 0x24, 0x80, 0, 0, 0, 1, 0, 0, 0x00], // mov qword [rsp + 0x80], 1
];

/// ```
/// use auxtrace_synth::{Arch, Assembler};
///
/// let mut code = Assembler::new(Arch::X86_64, 0x40_0000);
/// code.function("main").label("loop").plain(2).call("f").jump_if("loop").system_call();
/// code.function("f").plain(1).ret();
/// let program = code.finish();
/// assert_eq!(program.instructions.len(), 7);
/// ```
pub struct Assembler {
    program: Program,
    /// Direct branches, by index, and their labels.
    unresolved: Vec<(usize, String)>,
}

impl Assembler {
    /// `base` is on a page boundary.
    pub fn new(arch: Arch, base: u64) -> Self {
        assert_eq!(base % 0x1000, 0, "code starts on a page boundary");
        Self {
            program: Program {
                arch,
                base,
                code: Vec::new(),
                instructions: Vec::new(),
                symbols: Vec::new(),
                labels: HashMap::new(),
            },
            unresolved: Vec::new(),
        }
    }

    /// The next instruction's address.
    pub fn here(&self) -> u64 {
        self.program.range().end
    }

    /// A label that is also a symbol, which lasts until the next one.
    pub fn function(&mut self, name: &str) -> &mut Self {
        let range = self.here()..self.here();
        let symbol = Symbol { name: name.into(), range };
        self.program.symbols.push(symbol);
        self.label(name)
    }

    pub fn label(&mut self, name: &str) -> &mut Self {
        let earlier = self.program.labels.insert(name.into(), self.here());
        assert_eq!(earlier, None, "{name} is defined twice");
        self
    }

    /// `count` instructions that only run on; on x86, of mixed lengths.
    pub fn plain(&mut self, count: usize) -> &mut Self {
        for _ in 0..count {
            let a64 = A64_PLAIN[self.variant(A64_PLAIN.len())];
            self.either(Op::Plain, a64, X86_PLAIN[self.variant(X86_PLAIN.len())]);
        }
        self
    }

    pub fn jump_if(&mut self, label: &str) -> &mut Self {
        let condition = self.variant(14) as u8;
        // B.cond, CBZ and CBNZ all have the same offset field.
        let a64 = [0x5400_0000 | u32::from(condition), 0xb400_0000, 0x3500_0001][self.variant(3)];
        let behind = self.program.labels.get(label);
        if behind.is_some_and(|target| self.here() - target < 126) {
            self.direct(Op::JumpIf(0), a64, &[0x70 | condition, 0], label)
        } else {
            let x86 = [0x0f, 0x80 | condition, 0, 0, 0, 0];
            self.direct(Op::JumpIf(0), a64, &x86, label)
        }
    }

    pub fn jump(&mut self, label: &str) -> &mut Self {
        self.direct(Op::Jump(0), 0x1400_0000, &[0xe9, 0, 0, 0, 0], label)
    }

    pub fn call(&mut self, label: &str) -> &mut Self {
        self.direct(Op::Call(0), 0x9400_0000, &[0xe8, 0, 0, 0, 0], label)
    }

    pub fn indirect_jump(&mut self) -> &mut Self {
        self.either(Op::IndirectJump, 0xd61f_0200, &[0xff, 0xe0])
    }

    pub fn indirect_call(&mut self) -> &mut Self {
        self.either(Op::IndirectCall, 0xd63f_0100, &[0x41, 0xff, 0xd3])
    }

    pub fn ret(&mut self) -> &mut Self {
        self.either(Op::Return, 0xd65f_03c0, &[0xc3])
    }

    pub fn system_call(&mut self) -> &mut Self {
        self.either(Op::SystemCall, 0xd400_0001, &[0x0f, 0x05])
    }

    pub fn exception_return(&mut self) -> &mut Self {
        self.either(Op::ExceptionReturn, 0xd69f_03e0, &[0x48, 0xcf])
    }

    /// `ERET`, or `VMRESUME`.
    pub fn vm_entry(&mut self) -> &mut Self {
        self.either(Op::ExceptionReturn, 0xd69f_03e0, &[0x0f, 0x01, 0xc3])
    }

    pub fn barrier(&mut self) -> &mut Self {
        self.either(Op::Barrier, 0xd503_3fdf, &[0x0f, 0xae, 0xe8])
    }

    pub fn wait(&mut self) -> &mut Self {
        self.either(Op::Wait, 0xd503_207f, &[0xf3, 0x90])
    }

    /// Any instruction, by its bytes.
    pub fn raw(&mut self, op: Op, bytes: &[u8]) -> &mut Self {
        let instruction = Instruction { address: self.here(), size: bytes.len() as u8, op };
        self.program.instructions.push(instruction);
        self.program.code.extend(bytes);
        if let Some(function) = self.program.symbols.last_mut() {
            function.range.end = instruction.end();
        }
        self
    }

    pub fn finish(&self) -> Program {
        let mut program = self.program.clone();
        for (index, label) in &self.unresolved {
            let target = program.address(label);
            let instruction = &mut program.instructions[*index];
            if let Op::JumpIf(to) | Op::Jump(to) | Op::Call(to) = &mut instruction.op {
                *to = target;
            }
            let start = (instruction.address - program.base) as usize;
            let bytes = &mut program.code[start..][..instruction.size.into()];
            match program.arch {
                Arch::A64 => aim_a64(bytes, instruction, target),
                Arch::X86_64 => aim_x86(bytes, instruction, target),
            }
        }
        program
    }

    fn direct(&mut self, op: Op, a64: u32, x86: &[u8], label: &str) -> &mut Self {
        let index = self.program.instructions.len();
        self.unresolved.push((index, label.into()));
        self.either(op, a64, x86)
    }

    fn either(&mut self, op: Op, a64: u32, x86: &[u8]) -> &mut Self {
        match self.program.arch {
            Arch::A64 => self.raw(op, &a64.to_le_bytes()),
            Arch::X86_64 => self.raw(op, x86),
        }
    }

    /// Picks among equivalent encodings, by position.
    fn variant(&self, count: usize) -> usize {
        fastrand::Rng::with_seed(self.program.instructions.len() as u64).usize(..count)
    }
}

fn aim_a64(bytes: &mut [u8], instruction: &Instruction, target: u64) {
    let words = target.wrapping_sub(instruction.address) as i64 / 4;
    let (low, width) = match instruction.op {
        Op::JumpIf(_) => (5, 19),
        _ => (0, 26),
    };
    assert!(words.abs() < 1 << (width - 1), "{target:#x} is too far");
    let field = (words as u32 & ((1 << width) - 1)) << low;
    for (byte, bits) in bytes.iter_mut().zip(field.to_le_bytes()) {
        *byte |= bits;
    }
}

fn aim_x86(bytes: &mut [u8], instruction: &Instruction, target: u64) {
    let displacement = target.wrapping_sub(instruction.end()).to_le_bytes();
    let width = if bytes.len() == 2 { 1 } else { 4 };
    let field = bytes.len() - width;
    bytes[field..].copy_from_slice(&displacement[..width]);
}
