//! One pass over the records, which sorts them into trace and sideband.

use std::collections::BTreeMap;

use auxtrace_flow::Reason;
use foldhash::HashMap;

use super::buffer::{AuxBuffer, AuxData, AuxRecord, SavedAt};
use super::{Error, MAX_BUFFERS, loss};
use crate::capture::Loss;
use crate::file::Bytes;
use crate::perfdata::sample_type::{AUX, CPU, TID, TIME};
use crate::perfdata::{
    self, Attr, Aux, Auxtrace, AuxtraceInfo, HwId, NONE, PerfReader, RawRecord, Record, Records,
    SampleId, SampleRecord, Stop, Thread, TimeConv, attr_flag, feature, kind,
};
use crate::sideband::{BufferId, RecordLog, TooMany};
use crate::tracepoint::{Decoder, TracingData, Value};

/// The system maps the pages around each one that is read. They are dropped after this many bytes.
const RELEASE_STEP: usize = 32 << 20;

#[derive(Default)]
pub(super) struct Scan {
    pub info: Option<AuxtraceInfo>,
    pub time_conv: Option<TimeConv>,
    pub buffers: BTreeMap<BufferId, AuxBuffer>,
    /// The last HW_ID of each CPU.
    pub hw_ids: HashMap<u32, HwId>,
    pub log: RecordLog,
    /// Whether moments are times, and not positions in the file.
    pub has_times: bool,
    /// The first AUXTRACE record's `reference`.
    pub reference: Option<u64>,
    /// The thread that the recorder was aimed at.
    pub target: Option<u32>,
    /// Why the records ended early, where, and how many bytes that cost.
    pub stop: Option<(Stop, u64, u64)>,
    pub unfinished: bool,
    pub samples: u64,
    pub lost_records: u64,
    /// perf ends its file with totals of these, which include `lost_records`.
    pub lost_samples: u64,
    /// The bytes of records that could not be read.
    pub corrupt: u64,
    /// AUX records with their threads, until it is known what the buffers follow.
    auxes: Vec<(AuxRecord, Option<u32>)>,
    tracepoints: Option<Decoder>,
    /// Whether simpleperf wrote the file, and how much of its trace has been decompressed.
    simpleperf: bool,
    decompressed: u64,
    count: u64,
}

/// A record's `sample_id`, without the fields that its event does not have.
#[derive(Clone, Copy, Default)]
struct RecordId {
    moment: u64,
    thread: Option<Thread>,
    cpu: Option<u32>,
}

impl Scan {
    /// `files` are the one that `reader` reads, and then its other parts.
    pub fn of(reader: &PerfReader, files: &[Bytes]) -> Result<Self, Error> {
        let timed = |attr: &Attr| attr.samples(TIME) && attr.has_flag(attr_flag::SAMPLE_ID_ALL);
        // The first event also lays out what the recorder made up.
        let tracking = attr_flag::MMAP | attr_flag::MMAP2 | attr_flag::COMM | attr_flag::TASK;
        let mut attrs = reader.events().iter().map(|event| &event.attr).enumerate();
        let simpleperf = reader.features().get(feature::SIMPLEPERF_META_INFO).is_some();
        let mut scan = Self {
            has_times: attrs
                .all(|(index, attr)| timed(attr) || index > 0 && !attr.has_flag(tracking)),
            unfinished: reader.is_unfinished(),
            tracepoints: tracepoints(reader),
            simpleperf,
            ..Self::default()
        };
        reader.features().build_ids().for_each(|entry| scan.log.add_build_id(entry));
        if let Some(records) = reader.initial_records() {
            scan.read(records, &files[0])?;
            // Damage there costs mappings, and no trace.
            scan.corrupt += scan.stop.take().map_or(0, |(_, _, bytes)| bytes.max(1));
        }
        scan.read(reader.records(), &files[0])?;
        for part in &files[1..] {
            scan.read(reader.records_of(part), part)?;
        }
        scan.pair_auxes()?;
        scan.find_untraced();
        Ok(scan)
    }

    pub fn is_per_cpu(&self) -> bool {
        !matches!(self.buffers.last_key_value(), Some((BufferId::Thread(_), _)))
    }

    /// The loss of a buffer's last trace, which only the AUX record at `offset` tells of.
    pub fn unsaved(&self, offset: u64) -> Loss {
        match self.stop {
            Some((_, end, _)) => loss(Reason::Truncated, end),
            None if self.unfinished => loss(Reason::Truncated, offset),
            None => loss(Reason::LostData, offset),
        }
    }

    fn read(&mut self, mut records: Records, file: &Bytes) -> Result<(), Error> {
        let mut released = 0;
        while let Some(raw) = records.read()? {
            self.count += 1;
            self.take(&raw, file)?;
            let offset = raw.offset as usize;
            if offset - released >= RELEASE_STEP {
                file.slice(released..offset).release();
                released = offset;
            }
        }
        if released > 0 {
            file.slice(released..file.len()).release();
        }
        let stop = records.stop().map(|(stop, bytes)| (stop, records.position(), bytes));
        self.stop = self.stop.or(stop);
        self.corrupt += records.skipped();
        Ok(())
    }

    fn record_id(&self, attr: &Attr, id: Option<SampleId>) -> RecordId {
        let field = |field| id.filter(|_| attr.samples(field));
        RecordId {
            moment: if self.has_times { id.map_or(0, |id| id.time) } else { self.count },
            thread: field(TID).map(|SampleId { pid, tid, .. }| Thread { pid, tid }),
            cpu: field(CPU).map(|id| id.cpu).filter(|&cpu| cpu != NONE),
        }
    }

    fn take(&mut self, raw: &RawRecord, file: &Bytes) -> Result<(), Error> {
        self.samples += u64::from(raw.header.kind == kind::SAMPLE);
        if raw.header.kind == kind::SAMPLE && !raw.attr.is_tracepoint() && !raw.attr.samples(AUX) {
            return Ok(());
        }
        let record = match raw.parse() {
            Ok(record) => record,
            Err(error) if raw.header.kind == kind::AUXTRACE_INFO => return Err(error.into()),
            Err(_) => {
                self.corrupt += raw.header.record_size() as u64;
                return Ok(());
            }
        };
        let RecordId { moment, thread, cpu } = self.record_id(raw.attr, raw.sample_id());
        self.log.add(&record, raw.header.misc, moment, thread, cpu)?;
        match record {
            Record::AuxtraceInfo(info) => self.info = self.info.take().or(Some(info)),
            Record::TimeConv(conv) => self.time_conv = Some(conv),
            Record::Lost { count, .. } => {
                self.lost_records = self.lost_records.saturating_add(count)
            }
            // With a bit in `misc`'s high byte, a filter of the user's dropped them.
            Record::Other { kind: kind::LOST_SAMPLES, misc: ..0x100, body } => {
                let count = body.first_chunk().copied().map_or(0, u64::from_le_bytes);
                self.lost_samples = self.lost_samples.saturating_add(count);
            }
            Record::HwId(id) if id.major_version() == 0 => self.hw_ids.extend(cpu.zip(Some(id))),
            Record::Aux(aux) => {
                let aux = AuxRecord { aux, moment, cpu, file_offset: raw.offset };
                self.auxes.push((aux, thread.map(|thread| thread.tid)));
            }
            Record::Auxtrace(auxtrace) => self.take_auxtrace(&auxtrace, raw, file)?,
            Record::Sample(sample) => self.take_sample(&sample, raw, file)?,
            _ => {}
        }
        Ok(())
    }

    fn take_auxtrace(
        &mut self,
        record: &Auxtrace,
        raw: &RawRecord,
        file: &Bytes,
    ) -> Result<(), Error> {
        self.reference.get_or_insert(record.reference);
        self.target = self.target.or(Some(record.tid).filter(|&tid| tid != NONE && tid != 0));
        let cut = (raw.payload.len() as u64) < record.size;
        let mut piece = piece(raw.payload, raw, file, SavedAt::Stream(record.offset), cut);
        let limit = perfdata::decompression_limit(file.len());
        if self.simpleperf
            && let Some(trace) =
                perfdata::decompress_trace(raw.payload, &mut self.decompressed, limit)?
        {
            piece.bytes = trace.into();
        }
        let buffer_id = if record.cpu == NONE {
            BufferId::Thread(record.tid)
        } else {
            BufferId::Cpu(record.cpu)
        };
        self.buffer(buffer_id)?.pieces.push(piece);
        Ok(())
    }

    fn take_sample(
        &mut self,
        sample: &SampleRecord,
        raw: &RawRecord,
        file: &Bytes,
    ) -> Result<(), Error> {
        let RecordId { moment, thread, cpu } = self.record_id(raw.attr, Some(sample.id));
        if let (Some(tracepoints), Some(cpu)) = (&self.tracepoints, cpu)
            && let Some(next) = next_thread(tracepoints, sample.raw)
        {
            self.log.switch(moment, cpu, thread, Some(next));
        }
        if !sample.aux.is_empty() {
            let tid = thread.map(|thread| thread.tid);
            let per_cpu = matches!(&self.info, Some(AuxtraceInfo::IntelPt(it)) if it.per_cpu_mmaps);
            let buffer_id = cpu
                .filter(|_| per_cpu)
                .map_or(BufferId::Thread(tid.unwrap_or(NONE)), BufferId::Cpu);
            self.log.see(moment, thread);
            let piece = piece(sample.aux, raw, file, SavedAt::Sample { moment, tid }, false);
            self.buffer(buffer_id)?.pieces.push(piece);
        }
        Ok(())
    }

    fn buffer(&mut self, buffer_id: BufferId) -> Result<&mut AuxBuffer, TooMany> {
        if self.buffers.len() >= MAX_BUFFERS as usize && !self.buffers.contains_key(&buffer_id) {
            return Err(TooMany { what: "traced CPUs or threads", limit: MAX_BUFFERS });
        }
        Ok(self.buffers.entry(buffer_id).or_default())
    }

    /// Gives each AUX record to its buffer, of which the file may hold nothing.
    fn pair_auxes(&mut self) -> Result<(), TooMany> {
        let per_cpu = self.is_per_cpu();
        let only = self.buffers.keys().next().copied().filter(|_| self.buffers.len() == 1);
        for (aux, tid) in std::mem::take(&mut self.auxes) {
            let by_thread = tid.map(BufferId::Thread);
            let buffer_id = if per_cpu { aux.cpu.map(BufferId::Cpu) } else { by_thread };
            if let Some(buffer_id) = buffer_id.or(only).or(by_thread) {
                self.buffer(buffer_id)?.auxes.push(aux);
            }
        }
        Ok(())
    }

    /// An overflow turns the event off until the recorder turns it on again.
    fn find_untraced(&mut self) {
        let mut untraced = None;
        for (&buffer_id, AuxBuffer { auxes, untraced_after, .. }) in &mut self.buffers {
            for &AuxRecord { moment, .. } in auxes.iter().filter(|it| it.aux.has(Aux::TRUNCATED)) {
                if untraced.get_or_insert_with(|| self.log.untraced()).after(buffer_id, moment) {
                    untraced_after.insert(moment);
                }
            }
        }
    }
}

/// `trace` is a part of `raw`.
fn piece(trace: &[u8], raw: &RawRecord, file: &Bytes, place: SavedAt, cut: bool) -> AuxData {
    if raw.compressed {
        return AuxData { bytes: trace.to_vec().into(), file_offset: raw.offset, place, cut };
    }
    let start = trace.as_ptr().addr() - file.as_ptr().addr();
    AuxData { bytes: file.slice(start..start + trace.len()), file_offset: start as u64, place, cut }
}

/// Reads tracepoints' samples, if the file has any.
fn tracepoints(reader: &PerfReader) -> Option<Decoder> {
    reader.events().iter().find(|event| event.attr.is_tracepoint())?;
    let data = TracingData::from_bytes(reader.features().get(feature::TRACING_DATA)?).ok()?;
    Some(Decoder::new(&data))
}

/// The thread that a `sched_switch` sample switches to.
fn next_thread(tracepoints: &Decoder, raw: &[u8]) -> Option<Thread> {
    let record = tracepoints.decode(raw).filter(|it| it.format.name == "sched_switch")?;
    let tid = match record.get("next_pid")?.value {
        Value::Signed(tid) => tid as u32,
        Value::Unsigned(tid) => tid as u32,
        _ => return None,
    };
    Some(Thread { pid: NONE, tid })
}
