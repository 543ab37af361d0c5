//! What a file holds of one AUX buffer.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::capture::{Origin, Span};
use crate::file::Bytes;
use crate::perfdata::Aux;

/// AUXTRACE records and AUX samples are padded with zeros to a multiple of this.
pub(super) const ALIGNMENT: usize = 8;

#[derive(Default)]
pub(super) struct AuxBuffer {
    /// In the order of the file.
    pub pieces: Vec<AuxData>,
    pub auxes: Vec<AuxRecord>,
    /// The moments of the overflows after which code may have run with no trace.
    pub untraced_after: BTreeSet<u64>,
}

/// Trace that was saved in one go.
#[derive(Clone)]
pub(super) struct AuxData {
    pub bytes: Bytes,
    /// Where `bytes` are in the file; if they were compressed, where that was.
    pub file_offset: u64,
    pub place: SavedAt,
    /// Whether the file ends inside it.
    pub cut: bool,
}

#[derive(Clone, Copy)]
pub(super) enum SavedAt {
    /// From an AUXTRACE record, at this position in the buffer's stream.
    Stream(u64),
    /// From a sample of this thread.
    Sample { moment: u64, tid: Option<u32> },
}

/// An AUX record.
#[derive(Clone, Copy)]
pub(super) struct AuxRecord {
    pub aux: Aux,
    pub moment: u64,
    pub cpu: Option<u32>,
    pub file_offset: u64,
}

impl AuxRecord {
    /// Its positions in the stream.
    pub fn range(&self) -> Range<u64> {
        let Aux { offset, size, .. } = self.aux;
        match self.aux.has(Aux::OVERWRITE) {
            true => offset.saturating_sub(size)..offset,
            false => offset..offset.saturating_add(size),
        }
    }
}

impl AuxData {
    /// Its positions in the stream, with any padding.
    pub fn range(&self) -> Option<Range<u64>> {
        match self.place {
            SavedAt::Stream(start) => Some(start..start.checked_add(self.bytes.len() as u64)?),
            SavedAt::Sample { .. } => None,
        }
    }

    /// The file offset of the byte at `index`.
    pub fn offset(&self, index: usize) -> u64 {
        self.file_offset + index as u64
    }

    pub fn span(&self, range: Range<usize>) -> Span {
        Span { origin: Origin::At(self.offset(range.start)), bytes: self.bytes.slice(range) }
    }
}
