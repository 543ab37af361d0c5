//! The counts of one binary.

use std::fmt;
use std::sync::Arc;

use crate::file::printable;
use crate::image::{BuildId, Image};

/// A source in another binary. llvm-profgen counts such a branch as a call of its target.
pub const ELSEWHERE: u64 = u64::MAX;

/// A branch's source and target, and the source of the next branch.
pub type Trace = [u64; 3];

/// What tells one binary from another, on any machine.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Identity {
    BuildId(Vec<u8>),
    /// For want of a build id: the size and CRC-32 of the code.
    Checksum(Vec<u8>),
}

impl Identity {
    pub fn of(image: &Image) -> Self {
        if let Some(id) = image.build_id() {
            return Self::BuildId(id.as_bytes().into());
        }
        let (mut size, mut crc) = (0, crc32fast::Hasher::new());
        for range in image.executable() {
            size += range.end - range.start;
            crc.update(&image.code().bytes()[range.start as usize..range.end as usize]);
        }
        Self::Checksum([&size.to_le_bytes()[..], &crc.finalize().to_le_bytes()].concat())
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::BuildId(id) => write!(f, "build id {}", hex::encode(id)),
            Self::Checksum(_) => f.write_str("no build id"),
        }
    }
}

/// Counts by key. Once tidied, they are in order and each key comes once.
pub struct CountTable<K>(pub Vec<(K, u64)>);

impl<K> Default for CountTable<K> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: Copy + Ord> CountTable<K> {
    pub fn push(&mut self, key: K, count: u64) {
        self.0.push((key, count));
    }

    pub fn total(&self) -> u64 {
        self.0.iter().fold(0, |total, (_, count)| total.saturating_add(*count))
    }

    /// The count of `key`, once tidied.
    pub fn get_mut(&mut self, key: K) -> Option<&mut u64> {
        let index = self.0.binary_search_by_key(&key, |(key, _)| *key).ok()?;
        Some(&mut self.0[index].1)
    }

    pub fn tidy(&mut self) {
        // This sort merges runs that are already in order in linear time.
        self.0.sort_by_key(|(key, _)| *key);
        self.0.dedup_by(|(key, count), (kept, total)| {
            if key == kept {
                *total = total.saturating_add(*count);
            }
            key == kept
        });
    }
}

/// What ran in one binary, at the addresses that the binary itself gives its code.
pub struct Counted {
    pub identity: Identity,
    /// As recorded; of several, the first in byte order.
    pub path: String,
    /// Whether it was some capture's traced program.
    pub is_program: bool,
    /// Whether some capture had no build id to show that this is the build that ran.
    pub is_unverified: bool,
    /// The file, unless all its counts were saved ones.
    pub image: Option<Arc<Image>>,
    /// The first and last of consecutive instructions. Every one that ran is in one range.
    pub ranges: CountTable<(u64, u64)>,
    /// Those with both ends in this binary.
    pub branches: CountTable<(u64, u64)>,
    /// The sources of branches to other code.
    pub exits: CountTable<u64>,
    /// The targets of branches from other code.
    pub entries: CountTable<u64>,
    /// Only if they were asked for.
    pub traces: CountTable<Trace>,
}

impl Counted {
    pub fn new(path: &str, image: &Arc<Image>) -> Self {
        Self { image: Some(image.clone()), ..Self::named(Identity::of(image), path.into()) }
    }

    pub fn named(identity: Identity, path: String) -> Self {
        let (ranges, branches, exits, entries, traces) = Default::default();
        Self {
            identity,
            path,
            is_program: false,
            is_unverified: false,
            image: None,
            ranges,
            branches,
            exits,
            entries,
            traces,
        }
    }

    pub fn build_id(&self) -> Option<BuildId> {
        match &self.identity {
            Identity::BuildId(id) => BuildId::new(id),
            Identity::Checksum(_) => None,
        }
    }

    /// The result does not depend on which of the two is added to which.
    pub fn add(&mut self, other: Self) {
        self.path = std::mem::take(&mut self.path).min(other.path);
        self.is_program |= other.is_program;
        self.is_unverified |= other.is_unverified;
        self.image = self.image.take().or(other.image);
        self.ranges.0.extend(other.ranges.0);
        self.branches.0.extend(other.branches.0);
        self.exits.0.extend(other.exits.0);
        self.entries.0.extend(other.entries.0);
        self.traces.0.extend(other.traces.0);
        self.tidy();
    }

    pub fn tidy(&mut self) {
        self.ranges.tidy();
        self.branches.tidy();
        self.exits.tidy();
        self.entries.tidy();
        self.traces.tidy();
    }

    /// How many branches its code took.
    pub fn taken(&self) -> u64 {
        self.branches.total().saturating_add(self.exits.total())
    }

    /// Whether it has nothing that an optimiser could use.
    pub fn is_empty(&self) -> bool {
        self.branches.0.is_empty() && self.exits.0.is_empty()
    }
}

impl fmt::Display for Counted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({})", printable(&self.path), self.identity)
    }
}
