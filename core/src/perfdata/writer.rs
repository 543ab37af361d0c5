//! Writes a seekable perf.data file.

use std::io::{self, Seek, Write};

use zerocopy::IntoBytes;

use super::bytes::Put;
use super::header::{Header, MAGIC, Section};
use super::index::Index;
use super::{Attr, Auxtrace, Features, Record, RecordedEvent, SampleId, feature, sample_type};

/// Writes records in the order given, with no buffer of its own.
///
/// Until [`finish`](Self::finish) the header claims no data, as perf's does, so a reader knows
/// that the file is unfinished and reads it to its end.
pub struct PerfWriter<W> {
    out: W,
    header: Header,
    events: Vec<RecordedEvent>,
    index: Index,
    scratch: Vec<u8>,
}

impl<W: Write + Seek> PerfWriter<W> {
    /// Starts a file in `out`, which must be empty.
    ///
    /// # Panics
    /// If there is no event.
    pub fn new(mut out: W, mut events: Vec<RecordedEvent>) -> io::Result<Self> {
        assert!(!events.is_empty(), "a perf.data file has at least one event");
        let size = size_of::<Header>() as u64;
        let (mut ids, mut attrs) = (Vec::new(), Vec::new());
        for event in &mut events {
            event.attr.size = size_of::<Attr>() as u32;
            attrs.put(event.attr);
            attrs
                .put(Section { offset: size + ids.len() as u64, size: 8 * event.ids.len() as u64 });
            ids.extend_from_slice(event.ids.as_bytes());
        }
        let attrs_offset = size + ids.len() as u64;
        let header = Header {
            magic: MAGIC,
            size,
            attr_size: (size_of::<Attr>() + size_of::<Section>()) as u64,
            attrs: Section { offset: attrs_offset, size: attrs.len() as u64 },
            data: Section { offset: attrs_offset + attrs.len() as u64, size: 0 },
            ..Header::default()
        };
        out.write_all(&[header.as_bytes(), &ids, &attrs].concat())?;
        Ok(Self { out, header, events, index: Index::default(), scratch: Vec::new() })
    }

    /// The size of the file so far.
    pub fn position(&self) -> u64 {
        self.header.data.offset + self.header.data.size
    }

    /// Appends records that are already encoded, such as a ring's. One may span two calls.
    pub fn write_raw(&mut self, records: &[u8]) -> io::Result<()> {
        self.out.write_all(records)?;
        self.header.data.size += records.len() as u64;
        Ok(())
    }

    /// Appends a record, in the layout of the event that has `id.id` (for a sample, its own id).
    /// As in perf, an id that no event has stands for the first event.
    pub fn write_record(&mut self, record: &Record, id: &SampleId) -> io::Result<()> {
        let id = if let Record::Sample(sample) = record { &sample.id } else { id };
        let event = self.events.iter().find(|event| event.ids.contains(&id.id));
        self.scratch.clear();
        record.encode(&event.unwrap_or(&self.events[0]).attr, id, &mut self.scratch);
        self.out.write_all(&self.scratch)?;
        self.header.data.size += self.scratch.len() as u64;
        Ok(())
    }

    /// Appends an AUXTRACE record and its trace, which comes in `parts` since a ring can wrap.
    pub fn write_auxtrace(&mut self, record: Auxtrace, parts: &[&[u8]]) -> io::Result<()> {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        let padded = len.next_multiple_of(8);
        let offset = self.position();
        let record = Record::Auxtrace(Auxtrace { size: padded as u64, ..record });
        self.write_record(&record, &SampleId::default())?;
        self.index.push(Section { offset, size: self.position() - offset });
        parts.iter().try_for_each(|part| self.write_raw(part))?;
        self.write_raw(&[0; 8][..padded - len])
    }

    /// Ends the file with `features`, and with those that follow from what was written:
    /// EVENT_DESC, BRANCH_STACK and the AUXTRACE index.
    pub fn finish(mut self, mut features: Features) -> io::Result<W> {
        features.set_events(&self.events);
        if self.events.iter().any(|event| event.attr.samples(sample_type::BRANCH_STACK)) {
            features.set(feature::BRANCH_STACK, Vec::new());
        }
        if self.index.len() > 0 {
            features.set(feature::AUXTRACE, self.index.len().as_bytes().to_vec());
        }
        // The index's entries follow its count, without passing through memory.
        let tail = |feature| Some(&self.index).filter(|_| feature == feature::AUXTRACE);
        let mut table = Vec::new();
        let mut offset = self.position() + (features.0.len() * size_of::<Section>()) as u64;
        for (&feature, bytes) in &features.0 {
            self.header.features[usize::from(feature / 8)] |= 1 << (feature % 8);
            let size = bytes.len() as u64 + tail(feature).map_or(0, Index::size);
            table.put(Section { offset, size });
            offset += size;
        }
        self.out.write_all(&table)?;
        for (&feature, bytes) in &features.0 {
            self.out.write_all(bytes)?;
            tail(feature).map_or(Ok(()), |index| index.write_to(&mut self.out))?;
        }
        self.out.rewind()?;
        self.out.write_all(self.header.as_bytes())?;
        self.out.flush()?;
        Ok(self.out)
    }
}
