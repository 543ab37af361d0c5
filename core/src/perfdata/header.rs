//! The start of a file.

use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(super) const MAGIC: [u8; 8] = *b"PERFILE2";

/// In pipe mode the header ends after its `size`.
pub(super) const PIPE_HEADER_SIZE: u64 = 16;

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Header {
    pub magic: [u8; 8],
    pub size: u64,
    /// The size of an attr together with the section of its ids.
    pub attr_size: u64,
    pub attrs: Section,
    /// Its size stays zero until the recorder ends cleanly.
    pub data: Section,
    pub event_types: Section,
    /// One bit for each section in the table that follows the data.
    pub features: [u8; 32],
}

/// A part of the file.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Section {
    pub offset: u64,
    pub size: u64,
}

impl Section {
    /// Its bytes, if `file` has them all.
    pub fn of(self, file: &[u8]) -> Option<&[u8]> {
        file.get(self.offset.try_into().ok()?..)?.get(..self.size.try_into().ok()?)
    }
}
