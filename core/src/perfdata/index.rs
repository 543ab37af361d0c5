//! Where a file's AUXTRACE records are, in memory that does not grow with their number.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use zerocopy::IntoBytes;

use super::header::Section;

/// How many entries move to the temporary file at a time.
const BATCH: usize = 1024;

#[derive(Default)]
pub struct Index {
    /// A file without a name, whose first `spilled` bytes are the older entries.
    file: Option<File>,
    spilled: u64,
    recent: Vec<Section>,
}

impl Index {
    pub fn push(&mut self, entry: Section) {
        self.recent.push(entry);
        if self.recent.len().is_multiple_of(BATCH) {
            // A full or missing temporary folder costs some memory, but must not end a recording.
            let _ = self.spill();
        }
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.seek(SeekFrom::Start(self.spilled))?;
        file.write_all(self.recent.as_bytes())?;
        self.spilled = self.size();
        self.recent.clear();
        Ok(())
    }

    pub fn len(&self) -> u64 {
        self.size() / size_of::<Section>() as u64
    }

    /// The bytes that [`write_to`](Self::write_to) writes.
    pub fn size(&self) -> u64 {
        self.spilled + self.recent.as_bytes().len() as u64
    }

    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        if let Some(mut file) = self.file.as_ref() {
            file.rewind()?;
            io::copy(&mut file.take(self.spilled), out)?;
        }
        out.write_all(self.recent.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks that all entries come back in order, and gives the most that were in memory.
    fn fill(mut index: Index) -> usize {
        let entries = (0..5 * BATCH as u64 + 7).map(|offset| Section { offset, size: 48 });
        let (entries, mut written) = (Vec::from_iter(entries), Vec::new());
        entries.iter().for_each(|&entry| index.push(entry));
        index.write_to(&mut written).unwrap();
        assert!(written == entries.as_bytes());
        assert_eq!((index.len(), index.size()), (entries.len() as u64, written.len() as u64));
        index.recent.capacity()
    }

    #[test]
    fn memory_holds_one_batch() {
        assert!(fill(Index::default()) <= BATCH);
    }

    #[test]
    fn nothing_is_lost_if_the_file_cannot_be_written() {
        let empty = tempfile::NamedTempFile::new().unwrap();
        let read_only = File::open(empty.path()).unwrap();
        assert!(fill(Index { file: Some(read_only), ..Index::default() }) > 5 * BATCH);
    }
}
