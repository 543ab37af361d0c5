//! The decoder's copy of the hardware's return stack.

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

    /// Pushes `link` if `change` is 1, and pops if it is -1, with no branch for a processor to guess.
    #[inline]
    pub fn shift(&mut self, change: isize, link: u64) {
        self.ring[self.top.wrapping_add(1) % RING] = link;
        self.top = self.top.wrapping_add_signed(change);
        self.ring[self.top.wrapping_sub(DEPTH) % RING] = Self::EMPTY;
    }

    pub fn push(&mut self, link: u64) {
        self.shift(1, link);
    }

    pub fn pop(&mut self) -> Option<u64> {
        let link = self.top();
        self.shift(-1, Self::EMPTY);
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

impl PartialEq for ReturnStack {
    fn eq(&self, other: &Self) -> bool {
        self.newest_first().eq(other.newest_first())
    }
}

/// What a step does to the stack: a push of an address near the step's start, a pop, or neither.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Effect(i32);

impl Effect {
    pub const NONE: Self = Self(0);
    pub const POP: Self = Self(-1);

    /// Nothing if `link` is too far from `start`.
    #[inline]
    pub fn push(start: u64, link: u64) -> Option<Self> {
        let offset = i32::try_from(link.wrapping_sub(start).cast_signed()).ok()?;
        Some(Self(offset.checked_mul(4)? | 1))
    }

    /// Of the stack's height.
    #[inline]
    pub fn change(self) -> isize {
        (self.0 << 30 >> 30) as isize
    }

    /// What is pushed, if anything is. Bit 0 is set for T32.
    #[inline]
    pub fn link(self, start: u64) -> u64 {
        start.wrapping_add_signed((self.0 >> 2).into())
    }
}
