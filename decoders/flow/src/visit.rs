//! What a step is spelt out into.

use auxtrace_isa::{Isa, Kind};

/// Consecutive instructions that ran: a block, or as much of it as came before an exception.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Visit {
    pub start: u64,
    /// The last instruction's address.
    pub last: u64,
    /// Exclusive.
    pub end: u64,
    pub instructions: u16,
    pub isa: Isa,
    /// Of the last instruction.
    pub kind: Kind,
    /// Whether the last instruction was taken.
    pub taken: bool,
    /// Where it went, if it counts as a branch.
    pub target: Option<u64>,
}

impl Visit {
    #[inline]
    pub fn branch(&self) -> Option<Branch> {
        self.target.map(|to| Branch { from: self.last, to, kind: self.kind })
    }
}

/// A taken branch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Branch {
    /// The branch instruction's address.
    pub from: u64,
    /// Its target.
    pub to: u64,
    /// A jump, a call or a return.
    pub kind: Kind,
}
