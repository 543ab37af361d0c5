//! Reads a perf.data file, seekable or from a pipe, in place.

use foldhash::HashMap;
use zerocopy::little_endian::U64;

use super::bytes::Fields;
use super::framing::frame;
use super::header::{Header, MAGIC, PIPE_HEADER_SIZE, Section};
use super::sample_type::{ADDR, CPU, ID, IDENTIFIER, IP, STREAM_ID, TID, TIME};
use super::{Attr, Error, Features, RecordHeader, RecordedEvent, feature, kind};

/// A file's events and features, and the way to its records.
#[derive(Clone)]
pub struct PerfReader<'a> {
    pub(super) file: &'a [u8],
    events: Vec<RecordedEvent>,
    event_by_id: HashMap<u64, usize>,
    features: Features<'a>,
    pub(super) data_offset: usize,
    /// Where the header says that the records end, if it does.
    pub(super) data_end: Option<u64>,
    unfinished: bool,
    lost_features: bool,
}

impl<'a> PerfReader<'a> {
    /// Reads the header, the events and the list of features, and none of the other records.
    pub fn new(file: &'a [u8]) -> Result<Self, Error> {
        let mut fields = Fields(file);
        match &fields.get::<[u8; 8]>().ok_or(Error::NotPerfData)? {
            &MAGIC => {}
            b"2ELIFREP" => return Err(Error::BigEndian),
            b"PERFFILE" => return Err(Error::Ancient),
            _ => return Err(Error::NotPerfData),
        }
        let mut reader = Self {
            file,
            events: Vec::new(),
            event_by_id: HashMap::default(),
            features: Features::default(),
            data_offset: PIPE_HEADER_SIZE as usize,
            data_end: None,
            unfinished: false,
            lost_features: false,
        };
        if fields.get() == Some(PIPE_HEADER_SIZE) {
            reader.read_pipe_prelude();
        } else {
            reader.read_sections()?;
        }
        if reader.events.is_empty() {
            return Err(Error::Malformed("list of events"));
        }
        let mut names = reader.features.event_names().unwrap_or_default().into_iter();
        for (index, event) in reader.events.iter_mut().enumerate() {
            event.name = names.next().unwrap_or_default();
            reader.event_by_id.extend(event.ids.iter().map(|&id| (id, index)));
        }
        Ok(reader)
    }

    /// At least one event.
    pub fn events(&self) -> &[RecordedEvent] {
        &self.events
    }

    pub fn features(&self) -> &Features<'a> {
        &self.features
    }

    /// Whether the recorder was killed before it could write the features.
    pub fn is_unfinished(&self) -> bool {
        self.unfinished
    }

    /// Whether some feature sections that the header lists are not in the file.
    pub fn has_lost_features(&self) -> bool {
        self.lost_features
    }

    fn read_sections(&mut self) -> Result<(), Error> {
        let header: Header = Fields(self.file).get().ok_or(Error::Malformed("header"))?;
        self.events = read_events(&header, self.file).ok_or(Error::Malformed("list of events"))?;
        self.data_offset = usize::try_from(header.data.offset)
            .ok()
            .filter(|&offset| offset <= self.file.len())
            .ok_or(Error::Malformed("header"))?;
        let end = header.data.offset.saturating_add(header.data.size);
        let mut table =
            Fields(self.file.get(end.try_into().unwrap_or(usize::MAX)..).unwrap_or(&[]));
        // A finished file without records has the table there. Its first word is an offset in
        // the file, which a record's header, with a size in its top bits, cannot be.
        let has_table = RecordHeader::parse(table.0).is_some_and(|header| header.size == 0);
        self.unfinished = header.data.size == 0 && !has_table;
        if self.unfinished {
            return Ok(());
        }
        self.data_end = Some(end);
        for feature in 0..=u8::MAX {
            if header.features[usize::from(feature / 8)] >> (feature % 8) & 1 != 0
                && let Some(bytes) = table.get().and_then(|at: Section| at.of(self.file))
            {
                self.features.set(feature, bytes);
            }
        }
        let listed: u32 = header.features.iter().map(|bits| bits.count_ones()).sum();
        self.lost_features = self.features.0.len() < listed as usize;
        Ok(())
    }

    /// In pipe mode, events and features come as records, ahead of all the kernel's.
    fn read_pipe_prelude(&mut self) {
        let mut rest = &self.file[self.data_offset..];
        while let Ok((header, body, payload)) = frame(&mut rest) {
            let mut fields = Fields(body);
            match header.kind {
                kind::ATTR => self.events.extend(parse_attr_record(fields)),
                kind::TRACING_DATA => self.features.set(feature::TRACING_DATA, payload),
                kind::FEATURE => {
                    if let Some(Ok(feature)) = fields.get::<u64>().map(u8::try_from) {
                        self.features.set(feature, fields.0);
                    }
                }
                kind::AUXTRACE | kind::COMPRESSED | kind::COMPRESSED2 | ..kind::ATTR => break,
                _ => {}
            }
        }
    }

    /// The index of the event that wrote a record. Events may differ in layout, but must agree on
    /// where the id is. Records that the recorder made up have none, and belong to the first.
    pub(super) fn event_of(&self, kind: u32, body: &[u8]) -> usize {
        if self.events.len() == 1 || kind >= kind::ATTR {
            return 0;
        }
        let attr = &self.events[0].attr;
        let size_of = |fields: u64| 8 * (attr.sample_type & fields).count_ones() as usize;
        let position = match (kind, attr.samples(IDENTIFIER)) {
            (_, false) if !attr.samples(ID) => None,
            (kind::SAMPLE, true) => Some(0),
            (kind::SAMPLE, false) => Some(size_of(IP | TID | TIME | ADDR)),
            (_, true) => body.len().checked_sub(8),
            (_, false) => body.len().checked_sub(size_of(ID | STREAM_ID | CPU)),
        };
        let id = position.and_then(|position| Fields(body.get(position..)?).get::<u64>());
        id.and_then(|id| self.event_by_id.get(&id).copied()).unwrap_or(0)
    }
}

fn read_events(header: &Header, file: &[u8]) -> Option<Vec<RecordedEvent>> {
    /// The size of the first `perf_event_attr`.
    const MIN_ATTR_SIZE: usize = 64;
    let entry_size = usize::try_from(header.attr_size).ok()?;
    let attr_size = entry_size.checked_sub(size_of::<Section>()).filter(|&n| n >= MIN_ATTR_SIZE)?;
    // Sections of ids do not overlap, so together they fit in the file.
    let mut room = file.len();
    let event = |entry: &[u8]| {
        let (attr, ids) = entry.split_at(attr_size);
        let ids = Fields(ids).get::<Section>()?.of(file)?;
        room = room.checked_sub(ids.len())?;
        new_event(attr, ids)
    };
    header.attrs.of(file)?.chunks_exact(entry_size).map(event).collect()
}

fn parse_attr_record(mut fields: Fields) -> Option<RecordedEvent> {
    let attr = fields.bytes(Attr::from_bytes(fields.0).size)?;
    new_event(attr, fields.0)
}

fn new_event(attr: &[u8], ids: &[u8]) -> Option<RecordedEvent> {
    let ids = Fields(ids).array::<U64>(ids.len() / 8)?.iter().map(|id| id.get()).collect();
    Some(RecordedEvent { attr: Attr::from_bytes(attr), ids, name: String::new() })
}
