//! Shared bytes, mapped from a file or held in memory.

use std::fs::{self, File};
use std::io::{BufWriter, Read};
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use super::mapped::MappedFile;
use super::watch;

/// A file of up to this size is read into memory if it cannot be mapped.
const SMALL: u64 = 64 << 10;

/// Part of a mapped file or of a buffer. Cloning and slicing copy nothing.
#[derive(Clone)]
pub struct Bytes {
    storage: Arc<Storage>,
    range: Range<usize>,
}

enum Storage {
    Mapped(MappedFile),
    Heap(Vec<u8>),
}

impl Bytes {
    /// Maps a regular file. Anything else is refused unopened: a FIFO or a device could block.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let metadata = fs::metadata(&path)?;
        watch::note_read(path.as_ref(), &metadata);
        Self::load(path.as_ref(), &metadata)
    }

    /// Like [`Bytes::open`], for a search: the file does not count as an [input](super::Inputs).
    pub fn peek(path: &Path) -> io::Result<Self> {
        Self::load(path, &fs::metadata(path)?)
    }

    fn load(path: &Path, metadata: &fs::Metadata) -> io::Result<Self> {
        // So one descriptor is enough, for any number of threads.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

        if metadata.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        if !metadata.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
        }
        if metadata.len() == 0 {
            return Ok(Vec::new().into());
        }
        let _turn = ONE_AT_A_TIME.lock();
        let loaded = File::open(path).and_then(|file| match Self::map(&file) {
            Err(error) if error.kind() == io::ErrorKind::OutOfMemory && metadata.len() <= SMALL => {
                let mut bytes = Vec::with_capacity(metadata.len() as usize);
                file.take(metadata.len()).read_to_end(&mut bytes).map(|_| bytes.into())
            }
            mapped => mapped,
        });
        loaded.inspect_err(|error| watch::note_failure(path, error))
    }

    /// What `fill` writes, kept in a nameless temporary file so that it need not fit in memory.
    pub fn spool(fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> io::Result<Self> {
        let spool = || {
            let mut out = BufWriter::with_capacity(1 << 16, tempfile::tempfile()?);
            fill(&mut out)?;
            Self::map(&out.into_inner()?)
        };
        spool().map_err(|error| {
            let text = format!("copying it to a temporary file (TMPDIR says where): {error}");
            io::Error::new(error.kind(), text)
        })
    }

    /// Maps an open file, which may then be closed.
    pub fn map(file: &File) -> io::Result<Self> {
        let map = MappedFile::new(file)?;
        Ok(Self { range: 0..map.0.len(), storage: Arc::new(Storage::Mapped(map)) })
    }

    /// # Panics
    /// If `range` is out of bounds. Use [`Bytes::get_slice`] for sizes that come from a file.
    pub fn slice(&self, range: Range<usize>) -> Self {
        let len = self[range.clone()].len();
        let start = self.range.start + range.start;
        Self { storage: self.storage.clone(), range: start..start + len }
    }

    /// Lets the system drop these bytes from memory, if it can read them again from their file.
    #[allow(unsafe_code)]
    pub fn release(&self) {
        #[cfg(unix)]
        if let Storage::Mapped(MappedFile(map)) = &*self.storage {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            // SAFETY: the mapping is a read-only view of a file, so dropped pages come back the same.
            let _ = unsafe { map.unchecked_advise_range(advice, self.range.start, self.len()) };
        }
    }

    /// All from these bytes to `other`, if both are of one file. It starts a little earlier still,
    /// since touching a page also maps those around it.
    pub fn hull(&self, other: &Self) -> Option<Self> {
        const MAPPED_AROUND: usize = 2 << 20;
        let start = self.range.start.min(other.range.start.saturating_sub(MAPPED_AROUND));
        let range = start..self.range.end.max(other.range.end);
        Arc::ptr_eq(&self.storage, &other.storage)
            .then(|| Self { storage: self.storage.clone(), range })
    }

    /// `len` bytes from `offset`, if they are all there.
    pub fn get_slice(&self, offset: u64, len: u64) -> Option<Self> {
        let end = offset.checked_add(len)?;
        (end <= self.len() as u64).then(|| self.slice(offset as usize..end as usize))
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self { range: 0..bytes.len(), storage: Arc::new(Storage::Heap(bytes)) }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        let whole: &[u8] = match &*self.storage {
            Storage::Mapped(MappedFile(map)) => map,
            Storage::Heap(bytes) => bytes,
        };
        &whole[self.range.clone()]
    }
}

impl AsRef<[u8]> for Bytes {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}
