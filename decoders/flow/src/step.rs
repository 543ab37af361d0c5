//! The unit of the tape.

use std::fmt;

use auxtrace_isa::Isa;

/// A stretch of flow through a few blocks.
///
/// Only the last may end in an indirect branch, unless that returns from a call in the same step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Step {
    /// The first instruction's address.
    pub start: u64,
    /// The last branch's target or, if the step ends otherwise, the address after it. Where the
    /// thread's next step starts elsewhere, the flow moved without a branch.
    pub next: u64,
    pub path: Path,
}

impl Step {
    /// Never zero. The last block is cut short if they run out within it.
    #[inline]
    pub fn instructions(&self) -> u16 {
        self.path.instructions()
    }

    /// Taken branches with a known target.
    #[inline]
    pub fn branches(&self) -> u8 {
        self.path.field(BRANCHES, ISA) as u8
    }

    #[inline]
    pub fn isa(&self) -> Isa {
        use Isa::*;
        [A64, A32, T32, X86_64, X86_32, X86_16, A64, A64][self.path.field(ISA, ENDING) as usize]
    }

    #[inline]
    pub fn ending(&self) -> Ending {
        self.path.ending()
    }

    /// The whole step, for hashing and comparing.
    #[inline]
    pub fn words(&self) -> [u64; 3] {
        [self.start, self.next, self.path.plain().0]
    }
}

/// The way that a step takes from its start, in one word. It holds no address.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Path(pub(crate) u64);

// Where the fields start. Below them is a bit for each block, oldest lowest: whether its last
// instruction was taken.
const INSTRUCTIONS: u32 = Path::MAX_BLOCKS;
const BRANCHES: u32 = INSTRUCTIONS + 11;
const ISA: u32 = BRANCHES + 5;
const ENDING: u32 = ISA + 3;
/// One more than the bytes of trace that the fast path has finished with, or zero.
const TRACE: u32 = ENDING + 3;
/// What it does to the return stack's height, and where the address that it pushes is from its start.
const CHANGE: u32 = TRACE + 8;
const LINK: u32 = CHANGE + 2;

impl Path {
    pub const MAX_BLOCKS: u32 = 16;

    /// Through instructions of which none is taken.
    #[inline]
    pub(crate) fn straight(isa: Isa, instructions: u16) -> Self {
        Self((isa as u64) << ISA | u64::from(instructions) << INSTRUCTIONS)
    }

    /// Goes on through the block with this index.
    #[inline]
    pub(crate) fn extend(&mut self, index: u32, instructions: u16, taken: bool, is_branch: bool) {
        self.0 += u64::from(taken) << index
            | u64::from(instructions) << INSTRUCTIONS
            | u64::from(taken & is_branch) << BRANCHES;
    }

    #[inline]
    pub(crate) fn end_with(&mut self, ending: Ending) {
        self.set(ENDING, TRACE, ending as u64);
    }

    /// As taken by the fast path, which is then done with so many more bytes of trace.
    #[inline(always)]
    pub(crate) fn routine(self, bytes: usize) -> Self {
        Self(self.0 | (bytes as u64 + 1) << TRACE)
    }

    /// What [`routine`](Self::routine) was told, or else more than any repeat holds.
    #[inline(always)]
    pub(crate) fn trace_bytes(self) -> usize {
        (self.field(TRACE, CHANGE) as u32).wrapping_sub(1) as usize
    }

    /// With no word of how it was taken.
    #[inline(always)]
    pub fn plain(mut self) -> Self {
        self.set(TRACE, CHANGE, 0);
        self
    }

    /// It pushes the address that is `link` bytes from its start if `change` is 1, and pops if that
    /// is -1. Bit 0 of the address is set for T32.
    #[inline]
    pub(crate) fn shift_stack(&mut self, change: i8, link: i16) {
        self.0 = self.0 & ((1 << CHANGE) - 1)
            | ((i64::from(link) << 2 | i64::from(change & 3)) << CHANGE) as u64;
    }

    #[inline(always)]
    pub(crate) fn stack_change(self) -> isize {
        ((self.0 << (u64::BITS - LINK)).cast_signed() >> (u64::BITS - 2)) as isize
    }

    #[inline(always)]
    pub(crate) fn link(self, start: u64) -> u64 {
        start.wrapping_add_signed(self.0.cast_signed() >> LINK)
    }

    /// Its last branch has no known target.
    pub(crate) fn forget_branch(&mut self) {
        self.0 -= 1 << BRANCHES;
    }

    #[inline]
    pub(crate) fn taken(self) -> u32 {
        self.field(0, INSTRUCTIONS) as u32
    }

    #[inline]
    pub(crate) fn instructions(self) -> u16 {
        self.field(INSTRUCTIONS, BRANCHES) as u16
    }

    #[inline]
    pub(crate) fn ending(self) -> Ending {
        match self.field(ENDING, TRACE) {
            0 => Ending::Known,
            1 => Ending::CompressedReturn,
            2 => Ending::IndirectJump,
            3 => Ending::IndirectCall,
            4 => Ending::Return,
            5 => Ending::Far,
            _ => Ending::Exchange,
        }
    }

    /// Whether the trace must give the target, or say that there is none.
    #[inline]
    pub(crate) fn needs_address(self) -> bool {
        self.field(ENDING, TRACE) > Ending::CompressedReturn as u64
    }

    #[inline]
    fn set(&mut self, start: u32, end: u32, value: u64) {
        self.0 = self.0 & !((1 << end) - (1 << start)) | value << start;
    }

    #[inline]
    fn field(self, start: u32, end: u32) -> u64 {
        self.0 >> start & ((1 << (end - start)) - 1)
    }
}

impl fmt::Debug for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (instructions, taken, ending) = (self.instructions(), self.taken(), self.ending());
        write!(f, "{instructions} instructions, taken {taken:#b}, {ending:?}")
    }
}

/// What it takes to go on from a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Ending {
    /// Nothing: the code gave the next address.
    #[default]
    Known,
    /// The return stack, since an outcome stood for the return's target.
    CompressedReturn,
    /// The target of an indirect jump.
    IndirectJump,
    /// The target of an indirect call.
    IndirectCall,
    /// The target of a return.
    Return,
    /// The target of a far transfer, which is not a branch.
    Far,
    /// A change between A32 and T32; the code gave the next address.
    Exchange,
}

impl Ending {
    /// Whether the step ends in a near branch whose target is in the next packet. It is one test,
    /// as a processor cannot guess which kind of branch comes.
    #[inline(always)]
    pub(crate) fn needs_target(self) -> bool {
        (Self::IndirectJump as u8..=Self::Return as u8).contains(&(self as u8))
    }

    /// Whether the step ends in a near branch whose target the code does not give.
    #[inline]
    pub fn is_indirect_branch(self) -> bool {
        use Ending::*;
        matches!(self, IndirectJump | IndirectCall | Return | CompressedReturn)
    }
}
