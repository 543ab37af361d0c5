//! A place in a binary.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::capture::Mapping;
use crate::image::Binary;

/// A place in a binary, wherever that was loaded.
///
/// It is cheap to hash, and equal for all processes of one capture. Names are slower to look up, so
/// count by location first and name each one once.
#[derive(Clone, Debug)]
pub struct Location {
    binary: Arc<Binary>,
    offset: u64,
}

impl Location {
    pub(super) fn new(mapping: Mapping, address: u64) -> Self {
        let offset = address.wrapping_sub(mapping.addresses.start).wrapping_add(mapping.offset);
        Self { binary: mapping.binary, offset }
    }

    /// The binary's path, as recorded. Pass it through [`printable`](crate::printable) to show it.
    pub fn file(&self) -> &str {
        self.binary.path()
    }

    /// The address as the binary itself counts them, if its file was found.
    pub fn address(&self) -> Option<u64> {
        self.binary.image().ok()?.address(self.offset)
    }

    /// The function's name, demangled and safe to print.
    pub fn function(&self) -> Option<&str> {
        Some(self.binary.function(self.offset)?.0.name())
    }

    /// The source file, safe to print, and the line in it.
    pub fn line(&self) -> Option<(String, u32)> {
        let line = self.binary.image().ok()?.line(self.offset)?;
        Some((line.file, line.number))
    }

    fn key(&self) -> (*const Binary, u64) {
        (Arc::as_ptr(&self.binary), self.offset)
    }
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Location {}

impl Hash for Location {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}
