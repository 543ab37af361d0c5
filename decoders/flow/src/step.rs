//! The unit of the tape.

use auxtrace_isa::Isa;

/// A stretch of flow through a few blocks.
///
/// Only the last may end in an indirect branch, unless that returns from a call in the same step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Step {
    /// The first instruction's address.
    pub start: u64,
    /// The last branch's target or, if the step ends otherwise, the address after it. Where the
    /// thread's next step starts elsewhere, the flow moved without a branch.
    pub next: u64,
    /// One bit for each block, oldest lowest: whether its last instruction was taken.
    pub(crate) path: u16,
    /// Never zero. The last block is cut short if they run out within it.
    pub instructions: u16,
    /// Taken branches with a known target.
    pub branches: u8,
    pub isa: Isa,
    /// How many outcomes the step used up.
    pub used: u8,
    pub ending: Ending,
}

impl Step {
    pub(crate) const MAX_BLOCKS: u32 = u16::BITS;

    /// The whole step as three words, which are quicker to hash and compare than its fields.
    #[inline]
    pub fn words(&self) -> [u64; 3] {
        let rest = u64::from(self.path)
            | u64::from(self.instructions) << 16
            | u64::from(self.branches) << 32
            | (self.isa as u64) << 40
            | u64::from(self.used) << 48
            | (self.ending as u64) << 56;
        [self.start, self.next, rest]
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
    /// Whether the step ends in a near branch whose target the code does not give.
    #[inline]
    pub fn is_indirect_branch(self) -> bool {
        use Ending::*;
        matches!(self, IndirectJump | IndirectCall | Return | CompressedReturn)
    }
}
