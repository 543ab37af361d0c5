//! What the tests need to know of a perf.data file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;
use std::path::Path;

use auxtrace::internals::perfdata::{
    Aux, Auxtrace, AuxtraceInfo, FileIdentity, PerfReader, Record, RecordedEvent,
};

#[derive(Default)]
pub struct Recording {
    pub is_finished: bool,
    pub events: Vec<RecordedEvent>,
    pub info: Option<AuxtraceInfo>,
    pub pieces: Vec<(Auxtrace, Vec<u8>)>,
    /// Each with its thread.
    pub runs: Vec<(Aux, u32)>,
    /// The last name of each thread.
    pub names: BTreeMap<u32, String>,
    pub mappings: Vec<Mapping>,
    /// The CPUs whose trace id was announced.
    pub identified: BTreeSet<u32>,
}

pub struct Mapping {
    pub path: String,
    pub addresses: Range<u64>,
    pub build_id: Option<Vec<u8>>,
}

impl Recording {
    pub fn read(path: &Path) -> Self {
        let bytes = fs::read(path).or(fs::read(path.join("data"))).unwrap();
        let reader = PerfReader::new(&bytes).unwrap();
        let mut all = Self {
            is_finished: !reader.is_unfinished(),
            events: reader.events().to_vec(),
            ..Self::default()
        };
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let mut records = reader.records();
        while let Some(raw) = records.read().unwrap() {
            let id = raw.sample_id().unwrap_or_default();
            match raw.parse().unwrap() {
                Record::AuxtraceInfo(info) => all.info = Some(info),
                Record::Auxtrace(record) => all.pieces.push((record, raw.payload.to_vec())),
                Record::Aux(aux) => all.runs.push((aux, id.tid)),
                Record::HwId(_) => drop(all.identified.insert(id.cpu)),
                Record::Comm(comm) => drop(all.names.insert(comm.tid, text(comm.name))),
                Record::Mmap(mmap) => all.mappings.push(Mapping {
                    path: text(mmap.path),
                    addresses: mmap.start..mmap.start + mmap.len,
                    build_id: match mmap.identity {
                        FileIdentity::BuildId(id) => Some(id.to_vec()),
                        FileIdentity::Inode { .. } => None,
                    },
                }),
                _ => {}
            }
        }
        all
    }

    /// The names of the threads that gave trace.
    pub fn traced(&self) -> BTreeSet<&str> {
        let names = self.runs.iter().filter_map(|(_, tid)| self.names.get(tid));
        names.map(String::as_str).collect()
    }

    #[track_caller]
    pub fn mapping(&self, path: &str) -> &Mapping {
        let found = self.mappings.iter().rfind(|mapping| mapping.path == path);
        found.unwrap_or_else(|| panic!("{path} is not mapped"))
    }

    pub fn trace_bytes(&self) -> u64 {
        self.pieces.iter().map(|(_, bytes)| bytes.len() as u64).sum()
    }

    /// Where the stand-in counts, each u64 is its own position. These are the unbroken stretches
    /// of positions in each buffer.
    pub fn stretches(&self) -> BTreeMap<u32, Vec<Range<u64>>> {
        let mut buffers: BTreeMap<u32, Vec<Range<u64>>> = BTreeMap::new();
        for (record, bytes) in &self.pieces {
            let stretches = buffers.entry(record.idx).or_default();
            for position in bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes) {
                match stretches.last_mut() {
                    Some(last) if last.end == position => last.end += 8,
                    _ => stretches.push(position..position + 8),
                }
            }
        }
        buffers
    }

    /// Checks that every byte that the kernel announced is there, once and in order.
    #[track_caller]
    pub fn assert_complete(&self) {
        assert!(self.trace_bytes() > 0);
        for stretches in self.stretches().values() {
            assert!(stretches.len() == 1 && stretches[0].start == 0, "{stretches:?}");
        }
        assert_eq!(self.trace_bytes(), self.runs.iter().map(|(aux, _)| aux.size).sum::<u64>());
    }
}
