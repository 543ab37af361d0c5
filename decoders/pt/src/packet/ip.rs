//! IP compression.

/// The payload of a TIP, TIP.PGE, TIP.PGD or FUP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ip {
    Suppressed,
    /// Replaces this many of the last IP's low bytes.
    Update {
        value: u64,
        bytes: u8,
    },
    Full(u64),
}

impl Ip {
    /// The address, given the last one that any packet held.
    pub fn resolve(self, last: u64) -> Option<u64> {
        match self {
            Ip::Suppressed => None,
            Ip::Update { value, bytes } => Some(last & u64::MAX << (8 * bytes) | value),
            Ip::Full(address) => Some(address),
        }
    }
}

/// What a header's IPBytes field means, in a form that takes no branch to apply.
#[derive(Clone, Copy)]
pub(crate) struct Compression {
    /// The bits that come from the last IP.
    kept: u64,
    /// The bits of a word that lie beyond the payload.
    excess: u8,
    /// The payload's size.
    pub bytes: u8,
}

impl Compression {
    pub const SUPPRESSED: Self = Self { kept: u64::MAX, excess: 0, bytes: 0 };

    pub const fn of(header: u8) -> Option<Self> {
        let (bytes, kept) = match header >> 5 {
            0 => return Some(Self::SUPPRESSED),
            1 => (2, u64::MAX << 16),
            2 => (4, u64::MAX << 32),
            3 => (6, 0),
            4 => (6, u64::MAX << 48),
            6 => (8, 0),
            _ => return None,
        };
        Some(Self { kept, excess: 64 - 8 * bytes, bytes })
    }

    /// The address that a payload gives, from the eight bytes at its start.
    #[inline(always)]
    pub fn expand(self, word: u64, last: u64) -> u64 {
        let extended = ((word << self.excess) as i64 >> self.excess) as u64;
        last & self.kept | extended & !self.kept
    }

    pub fn ip(self, word: u64) -> Ip {
        let (value, bytes) = (self.expand(word, 0), self.bytes);
        match self.kept {
            u64::MAX => Ip::Suppressed,
            0 => Ip::Full(value),
            _ => Ip::Update { value, bytes },
        }
    }
}
