//! Walks the records of a file.

use super::compressed::Inflater;
use super::framing::{Stop, frame, payload_size};
use super::{Error, PerfReader, RawRecord, RecordHeader, feature, kind};

/// The records of a file, in order, with compressed ones unpacked. The trace after an AUXTRACE
/// record is stepped over and not read.
pub struct Records<'a> {
    reader: &'a PerfReader<'a>,
    rest: &'a [u8],
    /// The file offset of the end of `rest`.
    end: u64,
    /// How much more there should be after `rest`.
    missing: u64,
    inflater: Inflater<'a>,
    /// The file offset of the last record that was not inside another.
    offset: u64,
    stop: Option<Stop>,
    /// The offsets of the AUXTRACE records that are still to come, the nearest last.
    index: Vec<u64>,
    skipped: u64,
}

impl PerfReader<'_> {
    pub fn records(&self) -> Records<'_> {
        let mut index = self.features().auxtrace_offsets();
        index.sort_unstable();
        index.reverse();
        Records { index, ..Records::new(self, self.file, self.data_offset, self.data_end) }
    }

    /// The names and mappings that were there before a system-wide recording by simpleperf. They
    /// come before all other records, and if they are compressed, are a stream of their own.
    pub fn initial_records(&self) -> Option<Records<'_>> {
        let section = self.features().get(feature::SIMPLEPERF_INIT_MAP)?;
        let start = section.as_ptr().addr() - self.file.as_ptr().addr();
        Some(Records::new(self, self.file, start, Some((start + section.len()) as u64)))
    }

    /// The records of a `data.N` file beside this one, which has no header of its own.
    pub fn records_of<'b>(&'b self, part: &'b [u8]) -> Records<'b> {
        Records::new(self, part, 0, None)
    }
}

impl<'a> Records<'a> {
    fn new(reader: &'a PerfReader, file: &'a [u8], start: usize, end: Option<u64>) -> Self {
        let claimed = end.unwrap_or(file.len() as u64);
        let end = claimed.min(file.len() as u64);
        Self {
            reader,
            rest: &file[start..end as usize],
            end,
            missing: claimed - end,
            inflater: Inflater::new(file.len()),
            offset: start as u64,
            stop: None,
            index: Vec::new(),
            skipped: 0,
        }
    }

    /// The next record. When there is none, [`stop`](Self::stop) tells whether all were read.
    pub fn read(&mut self) -> Result<Option<RawRecord<'_>>, Error> {
        let ((header, body, payload), compressed) = loop {
            if self.inflater.has_record()? {
                break (self.inflater.take_record(), true);
            }
            if self.inflater.is_corrupt() {
                self.stop = Some(Stop::Corrupt);
            }
            if self.rest.is_empty() || self.stop.is_some() {
                if self.missing > 0 || self.inflater.is_inside_record() {
                    self.stop.get_or_insert(Stop::Cut);
                }
                return Ok(None);
            }
            self.offset = self.position();
            let before = self.rest;
            let framed = frame(&mut self.rest);
            let end = if framed.is_ok() { self.position() } else { self.end };
            if let Some(next) = self.overrun(before, end) {
                self.rest = &before[next..];
                self.skipped += next as u64;
                continue;
            }
            match framed {
                Ok((header, body, _)) if is_compressed(header.kind) => {
                    self.inflater.feed(header.kind, body);
                }
                Ok((header, body, payload)) => {
                    if (payload.len() as u64) < payload_size(header.kind, body) {
                        self.stop = Some(Stop::Cut);
                    }
                    break ((header, body, payload), false);
                }
                Err(stop) => self.stop = Some(stop),
            }
        };
        let event = self.reader.event_of(header.kind, body);
        let attr = &self.reader.events()[event].attr;
        Ok(Some(RawRecord { header, body, attr, event, offset: self.offset, compressed, payload }))
    }

    /// A record at the start of `bytes` claims to reach the file offset `end`. If the index has
    /// another before that, the first is corrupt: gives the distance to that other.
    fn overrun(&mut self, bytes: &[u8], end: u64) -> Option<usize> {
        const AUXTRACE: RecordHeader = RecordHeader { kind: kind::AUXTRACE, misc: 0, size: 48 };
        std::iter::from_fn(|| self.index.pop_if(|offset| *offset < end))
            .filter_map(|offset| Some(offset.checked_sub(self.offset)? as usize))
            .find(|&next| next > 0 && RecordHeader::parse(&bytes[next..]) == Some(AUXTRACE))
    }

    /// The bytes of corrupt records that were stepped over with the help of the file's index.
    pub fn skipped(&self) -> u64 {
        self.skipped
    }

    /// The file offset up to which it has read.
    pub fn position(&self) -> u64 {
        self.end - self.rest.len() as u64
    }

    /// Why the records ended early, and how many bytes from [`position`](Self::position) on are
    /// unreadable or are known to be missing.
    pub fn stop(&self) -> Option<(Stop, u64)> {
        self.stop.map(|stop| (stop, self.rest.len() as u64 + self.missing))
    }
}

fn is_compressed(kind: u32) -> bool {
    matches!(kind, kind::COMPRESSED | kind::COMPRESSED2)
}
