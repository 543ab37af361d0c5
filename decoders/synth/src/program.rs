//! Machine code, with what each instruction does.

use std::collections::HashMap;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    A64,
    X86_64,
}

/// What an instruction does. The assembler says so, and not the decoder that is under test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Plain,
    /// A conditional direct jump, with its target.
    JumpIf(u64),
    Jump(u64),
    Call(u64),
    IndirectJump,
    IndirectCall,
    Return,
    /// `SVC` or `SYSCALL`.
    SystemCall,
    /// `ERET` or `IRETQ`.
    ExceptionReturn,
    /// `ISB`; on x86, `LFENCE`, which is traced like any plain instruction.
    Barrier,
    /// `WFI`; on x86, `PAUSE`, which is traced like any plain instruction.
    Wait,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub address: u64,
    pub size: u8,
    pub op: Op,
}

impl Instruction {
    /// The address of the instruction that follows it in memory.
    pub fn end(&self) -> u64 {
        self.address + u64::from(self.size)
    }
}

/// A function.
#[derive(Clone, Debug)]
pub struct Symbol {
    pub name: String,
    pub range: Range<u64>,
}

/// One binary's code, loaded at `base`.
#[derive(Clone, Debug)]
pub struct Program {
    pub arch: Arch,
    pub base: u64,
    pub code: Vec<u8>,
    /// In address order.
    pub instructions: Vec<Instruction>,
    /// In address order.
    pub symbols: Vec<Symbol>,
    pub(crate) labels: HashMap<String, u64>,
}

impl Program {
    /// The addresses of the code.
    pub fn range(&self) -> Range<u64> {
        self.base..self.base + self.code.len() as u64
    }

    /// The address of a label or function.
    pub fn address(&self, label: &str) -> u64 {
        match self.labels.get(label) {
            Some(&address) => address,
            None => panic!("no label {label}"),
        }
    }

    /// The instruction that starts at `address`.
    pub fn instruction(&self, address: u64) -> Option<Instruction> {
        self.index(address).map(|index| self.instructions[index])
    }

    pub(crate) fn index(&self, address: u64) -> Option<usize> {
        if !self.range().contains(&address) {
            return None;
        }
        match self.arch {
            Arch::A64 => Some((address - self.base) as usize / 4),
            Arch::X86_64 => self
                .instructions
                .binary_search_by_key(&address, |instruction| instruction.address)
                .ok(),
        }
    }
}
