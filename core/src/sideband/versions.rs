//! What a [`Space`] stands for.

use auxtrace_flow::Space;

const BITS: u32 = 21;
const MASK: u32 = (1 << BITS) - 1;

/// The most changes to code that a capture can have: mappings, execs, JIT loads and patches.
pub const MAX_CHANGES: u32 = MASK;

/// The most processes that a capture can have.
pub const MAX_PROCESSES: u32 = MASK;

/// A process over a stretch of its history. A *version* counts the changes to code so far.
#[derive(Clone, Copy)]
pub(super) struct Versions {
    pub process: u32,
    pub from: u32,
    pub to: u32,
    /// Whether `from` is in force, and later versions only fill in where it has no code.
    /// Otherwise any version from `from` to `to` may be.
    pub timed: bool,
}

impl Versions {
    /// The last version that is known to have come about.
    pub fn settled(self) -> u32 {
        if self.timed { self.from } else { self.to }
    }
}

impl From<Versions> for Space {
    fn from(versions: Versions) -> Self {
        let fields = [versions.timed.into(), versions.process, versions.from, versions.to];
        Self(fields.into_iter().fold(0, |packed, field| packed << BITS | u64::from(field)))
    }
}

impl From<Space> for Versions {
    fn from(space: Space) -> Self {
        let field = |index: u32| (space.0 >> (index * BITS)) as u32 & MASK;
        Self { timed: field(3) != 0, process: field(2), from: field(1), to: field(0) }
    }
}
