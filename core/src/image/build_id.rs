//! GNU build ids.

use std::fmt;
use std::hash::{Hash, Hasher};

/// perf keeps this many bytes: it cuts a longer id, and before Linux 5.10 padded a shorter one.
const KEPT: usize = 20;

/// A GNU build id. Two are equal if perf could have recorded one for the other.
#[derive(Clone, Copy, Eq)]
pub struct BuildId {
    padded: [u8; KEPT],
    len: u8,
}

impl BuildId {
    /// `None` if `id` is empty or all zeros, which recorders write for a file that has none.
    pub fn new(id: &[u8]) -> Option<Self> {
        let len = id.len().min(KEPT);
        let mut padded = [0; KEPT];
        padded[..len].copy_from_slice(&id[..len]);
        (padded != [0; KEPT]).then_some(Self { padded, len: len as u8 })
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.padded[..self.len.into()]
    }

    /// The names under which a cache may hold it: as it is, and without what may be padding.
    pub(super) fn spellings(self) -> impl Iterator<Item = String> {
        let unpadded = [16, 8].into_iter().filter(move |&len| {
            len < usize::from(self.len) && self.padded[len..].iter().all(|&byte| byte == 0)
        });
        std::iter::once(self.len.into())
            .chain(unpadded)
            .map(move |len| hex::encode(&self.padded[..len]))
    }
}

impl PartialEq for BuildId {
    fn eq(&self, other: &Self) -> bool {
        self.padded == other.padded
    }
}

impl Hash for BuildId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.padded.hash(state);
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&hex::encode(self.as_bytes()))
    }
}

impl fmt::Debug for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
