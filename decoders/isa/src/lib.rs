//! What an Arm or x86 instruction does to the flow of control.
//!
//! Only [`Isa`] and [`Kind`] are promised. The rest is for the other `auxtrace` crates.

#![warn(missing_docs)]

mod a32;
mod a64;
mod apx;
mod t32;
mod x86;

/// An instruction set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u8)]
#[non_exhaustive]
pub enum Isa {
    /// AArch64's.
    #[default]
    A64,
    /// AArch32's, once called Arm.
    A32,
    /// AArch32's Thumb.
    T32,
    /// x86 in 64-bit mode.
    X86_64,
    /// x86 in 32-bit mode.
    X86_32,
    /// x86 in 16-bit mode.
    X86_16,
}

impl Isa {
    /// Cuts an address to the width at which this instruction set's program counter wraps.
    #[inline]
    #[doc(hidden)]
    pub fn wrap(self, address: u64) -> u64 {
        if self.bits() == 64 { address } else { address & u64::from(u32::MAX) }
    }

    /// The width of the processor's mode.
    #[inline]
    #[doc(hidden)]
    pub fn bits(self) -> u32 {
        match self {
            Isa::A64 | Isa::X86_64 => 64,
            Isa::A32 | Isa::T32 | Isa::X86_32 => 32,
            Isa::X86_16 => 16,
        }
    }
}

/// The classes of instruction that some trace protocol tells apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u8)]
#[non_exhaustive]
pub enum Kind {
    /// Runs on to the next instruction. Arm's `SVC` is one: its exception is traced separately.
    #[default]
    Plain,
    /// A jump, conditional or not, whose target is in the code.
    Jump,
    /// A call whose target is in the code.
    Call,
    /// A jump through a register or memory.
    IndirectJump,
    /// A call through a register or memory.
    IndirectCall,
    /// A return from a function.
    Return,
    /// `SYSCALL`, `SYSENTER`, `INT` and far calls.
    FarCall,
    /// `ERET`, `IRET`, `SYSRET`, `SYSEXIT` and far returns.
    FarReturn,
    /// Far jumps and VM entries.
    FarJump,
    /// `ISB` and `TSTART`, which Arm traces like branches.
    Barrier,
    /// AArch32's `DMB` and `DSB`, which some PTMs trace like branches.
    DataBarrier,
    /// `WFI` and `WFE`, which some ETMs trace like branches.
    Wait,
}

impl Kind {
    /// Whether the instruction is a branch when it is taken. Far transfers are not.
    #[inline]
    #[doc(hidden)]
    pub fn is_branch(self) -> bool {
        self.is_direct() || matches!(self, Kind::IndirectJump | Kind::IndirectCall | Kind::Return)
    }

    /// Whether the code alone gives the target.
    #[inline]
    pub fn is_direct(self) -> bool {
        matches!(self, Kind::Jump | Kind::Call)
    }

    /// Whether only the trace can give the target.
    #[inline]
    #[doc(hidden)]
    pub fn is_indirect(self) -> bool {
        self.is_far() || matches!(self, Kind::IndirectJump | Kind::IndirectCall | Kind::Return)
    }

    #[inline]
    #[doc(hidden)]
    pub fn is_far(self) -> bool {
        matches!(self, Kind::FarCall | Kind::FarReturn | Kind::FarJump)
    }

    /// Whether it is a near call, direct or not.
    #[inline]
    pub fn is_call(self) -> bool {
        matches!(self, Kind::Call | Kind::IndirectCall)
    }

    /// The kind in the first row of mask, value and kind that `word` matches.
    #[inline]
    fn look_up(table: &[(u32, u32, Kind)], word: u32) -> Kind {
        let row = table.iter().find(|(mask, value, _)| word & mask == *value);
        row.map_or(Kind::Plain, |&(_, _, kind)| kind)
    }
}

/// One instruction, as far as trace is concerned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[doc(hidden)]
pub struct Instruction {
    /// In bytes.
    pub size: u8,
    pub kind: Kind,
    /// Whether it can be not taken or, in A32 and T32, fail its condition. In doubt, T32 says yes.
    pub conditional: bool,
    /// Whether a direct branch changes between A32 and T32.
    pub exchanges: bool,
    /// A direct branch's target, from the instruction's first byte.
    pub displacement: i64,
}

/// Why there is no instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Error {
    /// The code ends before the instruction does.
    Truncated,
    /// The bytes are no instruction, so their length is unknown.
    Invalid,
}

/// Consecutive instructions. The iterator never ends: past the code it gives [`Error::Truncated`].
///
/// ```
/// use auxtrace_isa::{Instructions, Isa, Kind};
///
/// let code = 0x9400_0004_u32.to_le_bytes(); // bl .+16
/// let call = Instructions::new(Isa::A64, &code, 0, 0x1000).next().unwrap().unwrap();
/// assert_eq!((call.kind, call.displacement), (Kind::Call, 16));
/// ```
#[doc(hidden)]
pub struct Instructions<'a> {
    code: &'a [u8],
    offset: usize,
    address: u64,
    isa: Isa,
    x86: Option<x86::Decoder<'a>>,
}

#[doc(hidden)]
impl<'a> Instructions<'a> {
    /// Starts at `code[offset]`, which is loaded at `address`.
    #[inline]
    pub fn new(isa: Isa, code: &'a [u8], offset: usize, address: u64) -> Self {
        let x86 = x86::Decoder::new(isa, code.get(offset..).unwrap_or_default());
        Self { code, offset, address, isa, x86 }
    }
}

impl Iterator for Instructions<'_> {
    type Item = Result<Instruction, Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let rest = self.code.get(self.offset..).unwrap_or_default();
        let decoded = match (&mut self.x86, self.isa) {
            (Some(decoder), _) => decoder.decode(),
            (None, Isa::A64) => word(rest).map(a64::decode),
            (None, Isa::A32) => word(rest).map(a32::decode),
            (None, Isa::T32) => t32::decode(self.code, self.offset, self.address),
            (None, Isa::X86_64 | Isa::X86_32 | Isa::X86_16) => Err(Error::Truncated),
        };
        if let Ok(instruction) = decoded {
            self.offset += usize::from(instruction.size);
            self.address = self.address.wrapping_add(instruction.size.into());
        }
        Some(decoded)
    }
}

#[inline]
fn word(code: &[u8]) -> Result<u32, Error> {
    let bytes = code.first_chunk().ok_or(Error::Truncated)?;
    Ok(u32::from_le_bytes(*bytes))
}

/// The signed field of `width` bits that starts at bit `low`.
#[inline]
fn signed(word: u32, low: u32, width: u32) -> i64 {
    i64::from((word << (32 - low - width)) as i32 >> (32 - width))
}
