//! The decoder's copy of the hardware's return stack.

use std::hint::select_unpredictable;

use crate::{Ending, Path, Step};

/// Intel PT keeps 64 addresses. Arm keeps fewer, and never refers to those that it dropped.
const DEPTH: usize = 64;
const RING: usize = 2 * DEPTH;

/// The newest return addresses; a push beyond the depth drops the oldest.
///
/// It keeps no count. Instead, all is [`EMPTY`](Self::EMPTY) from its bottom down to its depth.
#[derive(Clone, Debug)]
pub(crate) struct ReturnStack {
    ring: [u64; RING],
    top: usize,
}

impl Default for ReturnStack {
    fn default() -> Self {
        Self { ring: [Self::EMPTY; RING], top: 0 }
    }
}

impl ReturnStack {
    /// No call returns to this address.
    pub const EMPTY: u64 = 0;

    #[inline]
    pub fn top(&self) -> u64 {
        self.ring[self.top % RING]
    }

    /// Pushes for the call of a path from `start`, or pops for its return.
    #[inline(always)]
    pub fn follow(&mut self, start: u64, path: Path) {
        self.top = shift(&mut self.ring, self.top, path.stack_change(), path.link(start));
    }

    /// Follows steps that have run before. False, with no change, if a return would now go elsewhere.
    #[inline]
    pub fn follow_again(&mut self, steps: &[Step]) -> bool {
        let (ring, mut top, mut differences) = (self.ring, self.top, 0);
        for &Step { start, next, path } in steps {
            let is_return = path.ending() == Ending::CompressedReturn;
            differences |= select_unpredictable(is_return, self.ring[top % RING], next) ^ next;
            top = shift(&mut self.ring, top, path.stack_change(), path.link(start));
        }
        match differences {
            0 => self.top = top,
            _ => self.ring = ring,
        }
        differences == 0
    }

    pub fn push(&mut self, link: u64) {
        self.top = shift(&mut self.ring, self.top, 1, link);
    }

    pub fn pop(&mut self) -> Option<u64> {
        let link = self.top();
        self.top = shift(&mut self.ring, self.top, -1, Self::EMPTY);
        (link != Self::EMPTY).then_some(link)
    }

    pub fn clear(&mut self) {
        if self.top() != Self::EMPTY {
            *self = Self::default();
        }
    }

    fn newest_first(&self) -> impl Iterator<Item = u64> {
        (0..DEPTH).map(|age| self.ring[self.top.wrapping_sub(age) % RING])
    }
}

/// Pushes `link` if `change` is 1, and pops if it is -1, with no branch for a processor to guess.
/// Gives the new top.
#[inline(always)]
fn shift(ring: &mut [u64; RING], top: usize, change: isize, link: u64) -> usize {
    ring[top.wrapping_add(1) % RING] = link;
    let top = top.wrapping_add_signed(change);
    ring[top.wrapping_sub(DEPTH) % RING] = ReturnStack::EMPTY;
    top
}

impl PartialEq for ReturnStack {
    fn eq(&self, other: &Self) -> bool {
        self.newest_first().eq(other.newest_first())
    }
}
