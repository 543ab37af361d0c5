//! The decoder's copy of the hardware's return stack.

/// Intel PT keeps 64 addresses. Arm keeps fewer, and never refers to those that it dropped.
const DEPTH: usize = 64;

/// The newest return addresses; a push beyond the depth drops the oldest.
#[derive(Clone, Debug)]
pub(crate) struct ReturnStack {
    ring: [u64; DEPTH],
    top: usize,
    len: usize,
}

impl Default for ReturnStack {
    fn default() -> Self {
        Self { ring: [0; DEPTH], top: 0, len: 0 }
    }
}

impl ReturnStack {
    #[inline]
    pub fn push(&mut self, address: u64) {
        self.top = self.top.wrapping_add(1);
        self.ring[self.top % DEPTH] = address;
        self.len = DEPTH.min(self.len + 1);
    }

    #[inline]
    pub fn pop(&mut self) -> Option<u64> {
        self.len = self.len.checked_sub(1)?;
        let address = self.ring[self.top % DEPTH];
        self.top = self.top.wrapping_sub(1);
        Some(address)
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    fn newest_first(&self) -> impl Iterator<Item = u64> {
        (0..self.len).map(|age| self.ring[self.top.wrapping_sub(age) % DEPTH])
    }
}

impl PartialEq for ReturnStack {
    fn eq(&self, other: &Self) -> bool {
        self.newest_first().eq(other.newest_first())
    }
}
