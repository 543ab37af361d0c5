//! Memory dumps, which are nothing but code.

use std::path::{Path, PathBuf};

use super::binary_file::BinaryFile;
use super::elf::{CodeSegment, Headers};
use super::{Image, ImageKind, Placement};
use crate::file::Bytes;

impl Image {
    /// All of it is code, and its addresses are its offsets.
    pub fn flat(path: impl Into<PathBuf>, bytes: Bytes) -> Self {
        Self::dump(vec![path.into()], Headers::flat(bytes.len()), bytes)
    }

    /// Parts of dumps, in order of address, with the addresses that the first dump would give them
    /// if it went on that far.
    pub(crate) fn of_pieces(pieces: &[Placement]) -> Self {
        let origin = pieces.first().map_or(0, |first| first.start.wrapping_sub(first.offset));
        let (mut headers, mut bytes) = (Headers::default(), Vec::new());
        for Placement { start, len, offset, image } in pieces {
            let address = start.wrapping_sub(origin);
            headers.code.push(CodeSegment { address, offset: bytes.len() as u64, size: *len });
            bytes.extend_from_slice(&image.code.bytes()[*offset as usize..][..*len as usize]);
        }
        Self::dump(pieces.iter().map(|it| it.image.path.clone()).collect(), headers, bytes.into())
    }

    pub(crate) fn is_flat(&self) -> bool {
        matches!(self.kind, ImageKind::Flat { .. })
    }

    /// Whether it is the dump in this file, or has a piece of it.
    pub(crate) fn is_dump_of(&self, file: &Path) -> bool {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        matches!(&self.kind, ImageKind::Flat { files } if files.iter().any(|it| real(it) == real(file)))
    }

    fn dump(files: Vec<PathBuf>, headers: Headers, bytes: Bytes) -> Self {
        let path = files.first().cloned().unwrap_or_default();
        Self::new(
            BinaryFile { path, headers, bytes: bytes.clone() },
            bytes,
            ImageKind::Flat { files },
        )
    }
}
