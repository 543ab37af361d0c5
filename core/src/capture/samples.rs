//! What a recording holds beside its trace: samples, tracepoints, context switches and losses,
//! or the events of an ITM or STM.

use auxtrace_etm::instrumentation::Value;
use auxtrace_flow::Thread;

use super::Capture;
use super::instrumentation::InstrumentationEvent;
use crate::file::Bytes;
use crate::perfdata::generic;
use crate::perfdata::sample_type::{CPU, PERIOD, TID, TIME};
use crate::perfdata::{
    self, NONE, PerfReader, RawRecord, Record, RecordedEvent, SampleRecord, Switch, attr_flag,
    feature, kind,
};
use crate::tracepoint::{self, Decoder, FieldValue, TracingData};

/// A capture's samples in order of time. Those of a snapshot or a raw dump are
/// the events of its ITMs and STMs.
///
/// They are read on request, so that decoding the trace alone pays nothing for them.
#[derive(Default)]
pub struct Samples {
    /// The recording's events, each with a name.
    pub(crate) events: Vec<RecordedEvent>,
    /// The recording's tracepoint formats, as it stores them.
    pub(crate) tracing_data: Option<Vec<u8>>,
    /// What the user should know about them.
    pub warnings: Vec<String>,
    /// Whether the trace is on their clock, so that they can be placed in it.
    pub(crate) are_placed: bool,
    /// Whether the kernel recorded the context switches.
    pub(crate) has_switches: bool,
    decoder: Decoder,
    /// The capture's files, and last the records that were compressed in them.
    parts: Vec<Bytes>,
    instrumentation: Vec<InstrumentationEvent>,
    index: Vec<RecordPosition>,
}

/// Where a sample is in `parts`. In a capture with none, `offset` indexes `instrumentation`.
struct RecordPosition {
    time: u64,
    event: usize,
    part: usize,
    offset: usize,
    is_hit: bool,
}

/// Something that the kernel, an ITM or an STM recorded at one moment.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Sample<'a> {
    /// The event's name, such as `sched:sched_switch`; or `switch-in`, `switch-out` or `lost`.
    pub name: &'a str,
    /// The thread that was running.
    pub thread: Thread,
    /// The CPU that it was on.
    pub cpu: Option<u32>,
    /// Nanoseconds on the recording's clock; for an ITM or STM, ticks of the trace's.
    pub time: Option<u64>,
    pub(crate) what: Sampled<'a>,
}

/// The kinds of [`Sample`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Sampled<'a> {
    /// A counter overflowed or a tracepoint was hit.
    Event {
        /// An index into [`Samples::events`].
        event: usize,
        record: SampleRecord<'a>,
        tracepoint: Option<tracepoint::Record<'a>>,
    },
    Switch(Switch),
    /// The kernel dropped this many records.
    Lost(u64),
    Instrumentation(&'a InstrumentationEvent),
}

impl Samples {
    /// Finds the samples. Each is parsed only when it is looked at.
    pub(crate) fn read(capture: &Capture) -> Result<Self, perfdata::Error> {
        let mut samples = match capture.system.perf_data().first() {
            Some(file) => Self::of_records(capture, file)?,
            None => Self::of_instrumentation(capture),
        };
        samples.index.sort_by_key(|entry| entry.time);
        Ok(samples)
    }

    fn of_records(capture: &Capture, file: &Bytes) -> Result<Self, perfdata::Error> {
        let mut samples = Self::default();
        let reader = PerfReader::new(file)?;
        samples.tracing_data = reader.features().get(feature::TRACING_DATA).map(Vec::from);
        match samples.tracing_data.as_deref().map(TracingData::from_bytes) {
            Some(Ok(data)) => samples.decoder = Decoder::new(&data),
            Some(Err(error)) => samples.warnings.push(error.to_string()),
            None => {}
        }
        samples.events = reader.events().to_vec();
        for event in samples.events.iter_mut().filter(|e| e.name.is_empty()) {
            event.name = name_of(&event.attr, &samples.decoder);
        }
        samples.index_records(&reader, capture.system.perf_data())?;
        samples.are_placed = !capture.sources.is_empty()
            && capture.is_merged_by_time()
            && capture.system.clock().is_some()
            && !samples.events.iter().any(|event| event.attr.has_flag(attr_flag::USE_CLOCKID))
            && samples.index.iter().all(|entry| entry.time != 0);
        Ok(samples)
    }

    fn of_instrumentation(capture: &Capture) -> Self {
        let (instrumentation, unread) = capture.instrumentation.events();
        let are_placed = capture.sources.iter().all(|source| source.unit.has_timestamps())
            && instrumentation.iter().any(|event| event.time.is_some());
        // A clock may step back, but no source's events change places.
        let mut latest = [0; 128];
        let position = |(offset, event): (usize, &InstrumentationEvent)| {
            let time = &mut latest[usize::from(event.trace_id.unwrap_or(0))];
            *time = event.time.filter(|_| are_placed).unwrap_or(0).max(*time);
            RecordPosition { time: *time, event: 0, part: 0, offset, is_hit: false }
        };
        let index = instrumentation.iter().enumerate().map(position).collect();
        let warnings = Vec::from_iter((unread != 0).then(|| {
            format!(
                "{unread} bytes of ITM or STM trace come before a sync packet or after a bad one, \
                 and were not read; `trace show packets` shows where"
            )
        }));
        Self { instrumentation, index, are_placed, warnings, ..Self::default() }
    }

    fn index_records(
        &mut self,
        reader: &PerfReader,
        files: &[Bytes],
    ) -> Result<(), perfdata::Error> {
        let mut unpacked = Vec::new();
        let (mut damaged, mut unknown) = (0, 0);
        for (part, file) in files.iter().enumerate() {
            let mut records = match part {
                0 => reader.records(),
                _ => reader.records_of(file),
            };
            while let Some(raw) = records.read()? {
                use kind::{LOST, SAMPLE, SWITCH, SWITCH_CPU_WIDE};
                if !matches!(raw.header.kind, SAMPLE | SWITCH | SWITCH_CPU_WIDE | LOST) {
                    continue;
                }
                let Some(sample) = self.parse(&raw, raw.event) else {
                    damaged += 1;
                    continue;
                };
                let is_bare = matches!(sample.what, Sampled::Event { tracepoint: None, .. });
                unknown += usize::from(is_bare && raw.attr.is_tracepoint());
                let (part, offset) = match raw.compressed {
                    true => (files.len(), unpacked.len()),
                    false => (part, raw.offset as usize),
                };
                if raw.compressed {
                    unpacked
                        .extend([zerocopy::IntoBytes::as_bytes(&raw.header), raw.body].concat());
                }
                let (time, is_hit) = (sample.time.unwrap_or(0), raw.header.kind == SAMPLE);
                self.has_switches |= matches!(sample.what, Sampled::Switch(_));
                self.index.push(RecordPosition { time, event: raw.event, part, offset, is_hit });
            }
        }
        self.parts = [files, &[unpacked.into()]].concat();
        let warnings = [
            (damaged > 0).then(|| format!("{damaged} damaged samples were left out")),
            (unknown > 0).then(|| {
                format!("{unknown} tracepoint records come as bytes: the file lacks their format")
            }),
        ];
        self.warnings.extend(warnings.into_iter().flatten());
        Ok(())
    }

    /// Drops those that are not wanted.
    pub(crate) fn retain(&mut self, wanted: impl Fn(&Sample) -> bool) {
        let mut index = std::mem::take(&mut self.index);
        index.retain(|entry| self.sample(entry).is_some_and(|sample| wanted(&sample)));
        self.index = index;
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    /// How many are of counters and tracepoints.
    pub(crate) fn hits(&self) -> usize {
        self.index.iter().filter(|entry| entry.is_hit).count()
    }

    /// The indexes of the events that have samples, and how many records the kernel dropped.
    pub(crate) fn sampled_and_lost(&self) -> (Vec<usize>, u64) {
        let (mut is_sampled, mut lost) = (vec![false; self.events.len()], 0_u64);
        for sample in self.iter() {
            match sample.what {
                Sampled::Event { event, .. } => is_sampled[event] = true,
                Sampled::Lost(count) => lost = lost.saturating_add(count),
                Sampled::Switch(_) | Sampled::Instrumentation(_) => {}
            }
        }
        ((0..is_sampled.len()).filter(|&event| is_sampled[event]).collect(), lost)
    }

    /// All of them, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = Sample<'_>> {
        self.index.iter().filter_map(|entry| self.sample(entry))
    }

    /// The one at this place in [`iter`](Self::iter).
    pub(crate) fn get(&self, index: usize) -> Option<Sample<'_>> {
        self.sample(self.index.get(index)?)
    }

    /// Its time, or 0 if it has none.
    pub(crate) fn time(&self, index: usize) -> Option<u64> {
        Some(self.index.get(index)?.time)
    }

    fn sample(&self, entry: &RecordPosition) -> Option<Sample<'_>> {
        if self.parts.is_empty() {
            let event @ &InstrumentationEvent { packet, cpu, time, .. } =
                &self.instrumentation[entry.offset];
            let (name, what) = (packet.describe().0, Sampled::Instrumentation(event));
            return Some(Sample { name, thread: Thread::UNKNOWN, cpu, time, what });
        }
        let bytes = &self.parts[entry.part][entry.offset..];
        let raw = RawRecord::new(bytes, &self.events[entry.event].attr)?;
        self.parse(&raw, entry.event)
    }

    fn parse<'a>(&'a self, raw: &RawRecord<'a>, event: usize) -> Option<Sample<'a>> {
        let attr = raw.attr;
        let (name, id, what) = match raw.parse().ok()? {
            Record::Sample(mut record) => {
                if !attr.samples(PERIOD) && !attr.has_flag(attr_flag::FREQ) {
                    record.period = attr.sample_period;
                }
                let bytes = Some(record.raw).filter(|_| attr.is_tracepoint());
                let what = Sampled::Event {
                    event,
                    record,
                    tracepoint: bytes.and_then(|bytes| self.decoder.decode(bytes)),
                };
                (self.events[event].name.as_str(), Some(record.id), what)
            }
            Record::Switch(switch) => {
                let name = ["switch-in", "switch-out"][usize::from(switch.out)];
                (name, raw.sample_id(), Sampled::Switch(switch))
            }
            Record::Lost { count, .. } => ("lost", raw.sample_id(), Sampled::Lost(count)),
            _ => return None,
        };
        let with = |field| id.filter(|_| attr.samples(field));
        Some(Sample {
            name,
            thread: with(TID)
                .map_or(Thread::UNKNOWN, |id| Thread { pid: id.pid as i32, tid: id.tid as i32 }),
            cpu: with(CPU).map(|id| id.cpu).filter(|cpu| *cpu != NONE),
            time: with(TIME).map(|id| id.time),
            what,
        })
    }
}

/// A name for an event whose file gives none, as that of a killed recorder does not.
fn name_of(attr: &perfdata::Attr, decoder: &Decoder) -> String {
    let id = attr.config.to_le_bytes();
    match decoder.decode(&id).filter(|_| attr.is_tracepoint()) {
        Some(record) => format!("{}:{}", record.format.system, record.format.name),
        None => generic::name(attr.kind, attr.config)
            .unwrap_or_else(|| format!("type{}/config={:#x}/", attr.kind, attr.config)),
    }
}

impl<'a> Sample<'a> {
    /// The instruction that the sample interrupted.
    pub fn ip(&self) -> Option<u64> {
        match self.what {
            Sampled::Event { record, .. } => Some(record.ip).filter(|ip| *ip != 0),
            _ => self.instrumentation()?.packet.address(),
        }
    }

    /// The event of an ITM or STM, if it is one.
    pub(crate) fn instrumentation(&self) -> Option<&'a InstrumentationEvent> {
        match self.what {
            Sampled::Instrumentation(event) => Some(event),
            _ => None,
        }
    }

    /// How many occurrences of its event the sample stands for.
    pub fn period(&self) -> Option<u64> {
        match self.what {
            Sampled::Event { record, .. } => Some(record.period),
            _ => None,
        }
    }

    /// The tracepoint's record, if it is one whose format the file has.
    pub fn tracepoint(&self) -> Option<tracepoint::Record<'a>> {
        match self.what {
            Sampled::Event { tracepoint, .. } => tracepoint,
            _ => None,
        }
    }

    /// A tracepoint's fields, or what else is known: a counter's period, the other thread of a
    /// switch, the number of lost records.
    pub fn fields(&self) -> Vec<FieldValue<'a>> {
        use tracepoint::Value::{Pointer, Signed, Text, Unsigned};
        let values = match self.what {
            Sampled::Event { tracepoint: Some(record), .. } => return record.fields().collect(),
            Sampled::Event { record, .. } => vec![
                Some(("period", Unsigned(record.period))),
                (record.addr != 0).then_some(("addr", Pointer(record.addr))),
                (record.raw.iter().any(|b| *b != 0))
                    .then(|| ("raw", Text(hex::encode(record.raw)))),
            ],
            Sampled::Switch(Switch { out, other }) => {
                let name = if out { "next_tid" } else { "prev_tid" };
                vec![other.map(|other| (name, Signed((other.tid as i32).into())))]
            }
            Sampled::Lost(count) => vec![Some(("records", Unsigned(count)))],
            Sampled::Instrumentation(event) => {
                let convert = |value| match value {
                    Value::Decimal(value) => Unsigned(value),
                    Value::Hex(value) => Pointer(value),
                    Value::Name(_) | Value::Word(_) => Text(value.to_string()),
                };
                let fields = event.packet.describe().1.into_iter();
                fields.map(|(name, value)| Some((name, convert(value)))).collect()
            }
        };
        let field = |(name, value)| FieldValue { name, value, label: None };
        values.into_iter().flatten().map(field).collect()
    }
}
