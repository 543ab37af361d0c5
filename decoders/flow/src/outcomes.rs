//! Taken and not-taken bits: ETM's atoms, PT's TNT.

/// A queue of outcomes: the oldest in bit 0, with a stop bit above the newest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcomes(u64);

impl Outcomes {
    pub const NONE: Self = Self(1);
    pub const CAPACITY: u32 = 63;

    /// The lowest `count` bits of `bits`, where 1 is taken.
    #[inline]
    pub const fn new(bits: u64, count: u32) -> Self {
        Self(bits & ((1 << count) - 1) | 1 << count)
    }

    /// From bits that already have their stop bit.
    #[inline]
    pub const fn from_stopped(bits: u64) -> Self {
        debug_assert!(bits != 0);
        Self(bits)
    }

    /// The bits with their stop bit.
    #[inline]
    pub const fn stopped(self) -> u64 {
        self.0
    }

    #[inline]
    pub const fn len(self) -> u32 {
        63 - (self.0 | 1).leading_zeros()
    }

    #[inline]
    pub const fn is_empty(self) -> bool {
        self.0 == 1
    }

    /// Removes the oldest outcome.
    #[inline]
    pub fn pop(&mut self) -> Option<bool> {
        let taken = (!self.is_empty()).then_some(self.0 & 1 != 0)?;
        self.0 >>= 1;
        Some(taken)
    }

    /// All but the oldest `count`, of which there must be that many.
    #[inline]
    pub const fn skip(self, count: u32) -> Self {
        Self(self.0 >> count)
    }

    /// At most the oldest `count`.
    #[inline]
    pub const fn take(self, count: u32) -> Self {
        if self.0 >> count > 1 { Self::new(self.0, count) } else { self }
    }

    /// These, and then `later`. Together they must fit [`Self::CAPACITY`].
    #[inline]
    pub const fn then(self, later: Self) -> Self {
        let count = self.len();
        Self(self.0 ^ 1 << count | later.0 << count)
    }
}

impl Default for Outcomes {
    fn default() -> Self {
        Self::NONE
    }
}
