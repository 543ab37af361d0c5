//! What a protocol supplies for its routine packets to go by the fast path.

use crate::Outcomes;

/// The fast path reads packets only when this many bytes are at hand.
pub const LOOKAHEAD: usize = 56;

pub type Lookahead = [u8; LOOKAHEAD];

/// The latest addresses that packets gave, the newest first. Later ones are compressed against them.
pub type History = [u64; 3];

/// The outcomes of a few packets in a row.
pub struct Burst {
    pub outcomes: Outcomes,
    /// In bytes, with any padding. At most 18.
    pub size: usize,
    /// Whether the flow is known to go on from them to an indirect branch, whose target is next.
    pub onward: bool,
}

/// The packets that make up most of a trace: outcomes in one byte, and targets of indirect branches.
pub trait Routine {
    /// The most outcomes in one look-up. More take fewer steps, but more room in the memo.
    const STRIDE: u32;
    /// Whether a burst can be longer than that, or onward.
    const LONG_BURSTS: bool;
    /// How much of the [`History`] is kept.
    const HISTORY: usize;

    /// The burst that `bytes` start with, if they do. It and its target owe nothing to what
    /// follows that, but for one byte, which may show that a sync point overlaps a cut packet.
    fn burst(bytes: &Lookahead) -> Option<Burst>;

    /// The outcomes of one byte of a burst.
    fn outcomes(byte: u8) -> Outcomes;

    /// The target that follows a burst, if one does, and where it ends.
    fn target(bytes: &Lookahead, burst: &Burst, history: &History) -> Option<(u64, usize)>;
}

/// The eight bytes at `index`, the first lowest.
#[inline(always)]
pub fn word_at(bytes: &Lookahead, index: usize) -> u64 {
    u64::from_le_bytes(bytes[index % 32..].first_chunk().copied().unwrap_or_default())
}

#[inline(always)]
pub(crate) fn lookahead(bytes: &[u8], position: usize) -> Option<&Lookahead> {
    bytes.get(position..position.wrapping_add(LOOKAHEAD))?.try_into().ok()
}
