//! Writes the recording: what was there before it began, what the rings hold, and the features.

pub mod binaries;
mod binary;
pub mod features;
pub mod history;
pub mod kcore;
pub mod output;
pub mod tally;

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;

use self::binaries::Binaries;
use self::history::RingState;
use self::tally::RecordCounts;
use super::buffers::{RingBuffer, RingBuffers};
use super::perf::descriptor::file_attr;
use super::plan::EventPlan;
use super::system::kernel;
use super::system::procfs::{self, Maps};
use super::trigger::Breakpoints;
use super::{Mode, Warning};
use crate::perfdata::{
    Attr, Aux, Auxtrace, Comm, Features, FileIdentity, IdIndexEntry, Mmap, NONE, PerfWriter,
    RawRecord, Record, RecordedEvent, SampleId, kind, misc, sample_type,
};

/// As many as fit one record.
const IDS_IN_A_RECORD: usize = 2000;

/// A file that is being recorded to. Nothing is buffered, so it survives the recorder.
pub struct RecordFile {
    writer: PerfWriter<File>,
    /// The first event's. Only in samples do the events' layouts differ.
    attr: Attr,
    /// The attr for each id, where samples hold trace that is to be counted.
    with_trace: HashMap<u64, Attr>,
    /// Where the last round ended.
    round: u64,
    records: Vec<u8>,
    binaries: Binaries,
    pub tally: RecordCounts,
    pub trigger: Option<Breakpoints>,
    /// Each process and address at which the trigger's function has appeared.
    pub sightings: Vec<(u32, u64)>,
}

impl RecordFile {
    pub fn start(
        file: File,
        plan: &EventPlan,
        buffers: &RingBuffers,
        binaries: Binaries,
    ) -> io::Result<Self> {
        let (mut events, mut index, mut with_trace) = (Vec::new(), Vec::new(), HashMap::new());
        for (event, descriptors) in plan.events.iter().zip(&buffers.events) {
            let (attr, mut ids) = (file_attr(&event.attr), Vec::new());
            for descriptor in descriptors {
                let (id, place) = (descriptor.id()?, descriptor.place);
                let [cpu, tid] = [place.cpu, place.tid].map(|it| it.map_or(-1, i64::from));
                let idx =
                    buffers.rings.partition_point(|it| it.place().ring() < place.ring()) as u64;
                index.push(IdIndexEntry { id, idx, cpu, tid });
                ids.push(id);
                if matches!(plan.mode, Mode::Samples { .. }) {
                    with_trace.insert(id, attr);
                }
            }
            let name = event.name.clone();
            events.push(RecordedEvent { attr, ids, name });
        }
        let mut file = Self {
            attr: events[0].attr,
            writer: PerfWriter::new(file, events)?,
            with_trace,
            round: 0,
            records: Vec::new(),
            binaries,
            tally: RecordCounts::default(),
            trigger: None,
            sightings: Vec::new(),
        };

        let clock = buffers.rings[0].ring.clock();
        if clock.cap_user_time_zero {
            file.write(&Record::TimeConv(clock))?;
        }
        for entries in index.chunks(IDS_IN_A_RECORD) {
            file.write(&Record::IdIndex(entries.to_vec()))?;
        }
        if let Some(unit) = &plan.unit {
            let info = unit.describe(clock, plan.switches, plan.describe_filters());
            file.write(&Record::AuxtraceInfo(info))?;
        }
        Ok(file)
    }

    /// Writes a record of the recorder's own. It has no time, which puts it before the kernel's.
    fn write(&mut self, record: &Record) -> io::Result<()> {
        self.writer.write_record(record, &SampleId::default())
    }

    pub fn add_kernel(&mut self, parts: &[kernel::KernelObject]) -> io::Result<()> {
        for part in parts {
            (self.binaries).list(misc::KERNEL, part.name.as_bytes(), part.build_id);
            let path = [&part.name, part.anchor.unwrap_or_default()].concat();
            let id = part.build_id.as_ref().map(|id| id.as_bytes());
            self.write(&Record::Mmap(Mmap {
                cpumode: misc::KERNEL,
                pid: NONE,
                start: part.range.start,
                len: part.range.end - part.range.start,
                pgoff: part.anchor.map_or(0, |_| part.range.start),
                identity: id.map_or(FileIdentity::UNKNOWN, FileIdentity::BuildId),
                path: path.as_bytes(),
                ..Mmap::default()
            }))?;
        }
        Ok(())
    }

    pub fn add_threads(&mut self, pid: u32) -> io::Result<()> {
        for tid in procfs::threads(pid) {
            if let Some(name) = &procfs::thread_name(tid) {
                self.write(&Record::Comm(Comm { pid, tid, name, exec: false }))?;
            }
        }
        Ok(())
    }

    pub fn add_mappings(&mut self, pid: u32, with_data: bool) -> io::Result<()> {
        for mmap in Maps::of(pid).iter().flat_map(Maps::all) {
            if mmap.is_executable() {
                let record = self.identify(mmap, &SampleId::default());
                self.writer.write_raw(&record)?;
            } else if with_data {
                self.write(&Record::Mmap(mmap))?;
            }
        }
        Ok(())
    }

    /// Keeps a mapping's file, and gives its record with the build id in it. There it outlasts a
    /// killed recorder, and tells apart two builds at one path.
    fn identify(&mut self, mmap: Mmap, id: &SampleId) -> Vec<u8> {
        let build_id = self.binaries.keep(&mmap);
        let identity = build_id.as_ref().map(|it| FileIdentity::BuildId(it.as_bytes()));
        let mmap = Mmap { identity: identity.unwrap_or(mmap.identity), ..mmap };
        let addresses = self.trigger.iter().flat_map(|it| it.addresses(&mmap));
        self.sightings.extend(addresses.map(|address| (mmap.pid, address)));
        let mut record = Vec::new();
        Record::Mmap(mmap).encode(&self.attr, id, &mut record);
        record
    }

    /// Saves a ring's records. Below the position `crowded_from`, its AUX area had room.
    pub fn save_records(
        &mut self,
        buffer: &mut RingBuffer,
        history: &mut RingState,
        crowded_from: u64,
    ) -> io::Result<()> {
        let (mut records, attr) = (std::mem::take(&mut self.records), self.attr);
        records.clear();
        buffer.ring.take_records(&mut records);
        self.tally.fullest = self.tally.fullest.max(records.len());
        let (mut at, mut written) = (0, 0);
        while let Some(raw) = RawRecord::new(&records[at..], &attr) {
            let end = at + raw.header.record_size();
            if raw.header.kind == kind::SAMPLE {
                self.count_sample(raw);
            } else if let Ok(record) = raw.parse() {
                self.tally.count(&record, crowded_from);
                history.see_record(&record);
                if let Record::Mmap(mmap) = record
                    && mmap.is_executable()
                {
                    let record = self.identify(mmap, &raw.sample_id().unwrap_or_default());
                    self.writer.write_raw(&records[written..at])?;
                    self.writer.write_raw(&record)?;
                    written = end;
                }
            }
            if end == records.len() {
                history.latest = whose(raw).unwrap_or(history.latest);
            }
            at = end;
        }
        self.writer.write_raw(&records[written..at])?;
        self.records = records;
        Ok(())
    }

    /// Writes an AUX record that the kernel did not.
    pub fn save_loss_of_trace(
        &mut self,
        loss: Aux,
        buffer: &RingBuffer,
        history: &mut RingState,
    ) -> io::Result<()> {
        let record = Record::Aux(loss);
        self.tally.count(&record, 0);
        history.see_record(&record);
        self.writer.write_record(&record, &now_in(buffer, history)?)
    }

    /// Writes the losses that no record has told of, as the kernel writes LOST only before the next
    /// record that fits. If the rings always `had_room`, they are samples that were dropped.
    pub fn save_last_losses(
        &mut self,
        buffers: &RingBuffers,
        histories: &[RingState],
        had_room: bool,
    ) -> io::Result<()> {
        let time = histories.iter().map(|it| it.latest.time).max().unwrap_or(0);
        for (buffer, history) in buffers.rings.iter().zip(histories) {
            let all: u64 = buffer.writers.iter().filter_map(|it| it.lost()).sum();
            let (count, id) = (all.saturating_sub(history.lost), now_in(buffer, history)?);
            let record = match had_room {
                _ if count == 0 => continue,
                true => {
                    Record::Other { kind: kind::LOST_SAMPLES, misc: 0, body: &count.to_ne_bytes() }
                }
                false => Record::Lost { id: id.id, count },
            };
            self.writer.write_record(&record, &SampleId { time, ..id })?;
        }
        Ok(())
    }

    fn count_sample(&mut self, raw: RawRecord) {
        self.tally.report.samples += 1;
        let id = raw.body.first_chunk().copied().map(u64::from_ne_bytes);
        if let Some(attr) = id.and_then(|id| self.with_trace.get(&id))
            && let Ok(Record::Sample(sample)) = (RawRecord { attr, ..raw }).parse()
        {
            self.tally.report.trace_bytes += sample.aux.len() as u64;
        }
    }

    /// Saves trace straight from the AUX area of the `idx`th ring.
    pub fn save_trace(
        &mut self,
        idx: usize,
        buffer: &RingBuffer,
        positions: Range<u64>,
        plan: &EventPlan,
    ) -> io::Result<()> {
        let record = Auxtrace {
            size: 0,
            offset: positions.start,
            reference: plan.unit.as_ref().map_or(0, |unit| unit.reference()),
            idx: idx as u32,
            tid: buffer.place().tid.unwrap_or(NONE),
            cpu: buffer.place().cpu.unwrap_or(NONE),
        };
        self.tally.report.trace_bytes += positions.end - positions.start;
        self.writer.write_auxtrace(record, &buffer.ring.trace(positions))
    }

    /// Says that every ring has been read once more, which lets a reader sort as it goes.
    pub fn end_round(&mut self) -> io::Result<()> {
        if self.writer.position() != self.round {
            self.write(&Record::FinishedRound)?;
            self.round = self.writer.position();
        }
        Ok(())
    }

    /// Ends the file with `features`. Without them it stays as a killed recorder leaves it.
    pub fn finish(
        mut self,
        features: Option<Features>,
        warn: &mut dyn FnMut(Warning),
    ) -> (io::Result<()>, RecordCounts) {
        let written = features.map_or(Ok(()), |mut features| {
            self.binaries.add_to(&mut features);
            self.tally.report.file_bytes = self.writer.finish(features)?.metadata()?.len();
            Ok(())
        });
        self.binaries.finish(warn);
        (written, self.tally)
    }
}

/// The thread and time of any record, since all samples start with the same fields.
fn whose(raw: RawRecord) -> Option<SampleId> {
    use sample_type::{IDENTIFIER, IP, TID, TIME};
    let start =
        Attr { sample_type: raw.attr.sample_type & (IDENTIFIER | IP | TID | TIME), ..*raw.attr };
    raw.sample_id().or_else(|| match (RawRecord { attr: &start, ..raw }).parse() {
        Ok(Record::Sample(sample)) => Some(sample.id),
        _ => None,
    })
}

/// What ends a record that follows the newest in a ring.
fn now_in(buffer: &RingBuffer, history: &RingState) -> io::Result<SampleId> {
    let (latest, place) = (history.latest, buffer.place());
    let (tid, cpu) = match place.cpu {
        Some(cpu) => (latest.tid, cpu),
        None => (place.tid.unwrap_or(latest.tid), latest.cpu),
    };
    Ok(SampleId { tid, cpu, id: buffer.writers[0].id()?, ..latest })
}
