//! Records: [`RawRecord`] as it lies in a file or ring, and [`Record`] once it is parsed.

mod code;
mod header;
mod sample;
mod task;
mod time_conv;
mod trace;

pub use code::{BuildIdRecord, FileIdentity, Ksymbol, Mmap, TextPoke};
pub(super) use header::encode_record;
pub use header::{RecordHeader, kind, misc};
pub use sample::{BranchEntry, SampleRecord};
pub use task::{Comm, Switch, Task, Thread};
pub use time_conv::TimeConv;
pub use trace::{Aux, Auxtrace, HwId, IdIndexEntry};

use super::bytes::{Fields, Put};
use super::{Attr, AuxtraceInfo, Error, SampleId};

/// A record that has not been parsed yet.
#[derive(Clone, Copy, Debug)]
pub struct RawRecord<'a> {
    pub header: RecordHeader,
    /// What follows the header, with the `sample_id`.
    pub body: &'a [u8],
    /// The attr of the event that wrote it, which gives its layout.
    pub attr: &'a Attr,
    /// That event's index in [`PerfReader::events`](super::PerfReader::events).
    pub event: usize,
    /// Where it starts in the file; if it was compressed, where the record that held it does.
    pub offset: u64,
    /// Whether it was compressed, so that `body` is not a part of the file.
    pub compressed: bool,
    /// The trace after an AUXTRACE record; less than it claims if the file is cut there.
    pub payload: &'a [u8],
}

/// The records that matter to trace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record<'a> {
    /// MMAP or MMAP2; always written as MMAP2.
    Mmap(Mmap<'a>),
    /// The ring of records overflowed.
    Lost {
        id: u64,
        count: u64,
    },
    Comm(Comm<'a>),
    Exit(Task),
    Fork(Task),
    Sample(SampleRecord<'a>),
    Aux(Aux),
    /// Tracing started, in this thread.
    ItraceStart(Thread),
    /// SWITCH or SWITCH_CPU_WIDE.
    Switch(Switch),
    Ksymbol(Ksymbol<'a>),
    TextPoke(TextPoke<'a>),
    HwId(HwId),
    BuildId(BuildIdRecord<'a>),
    FinishedRound,
    IdIndex(Vec<IdIndexEntry>),
    AuxtraceInfo(AuxtraceInfo),
    /// Only the record: [`write_auxtrace`](super::PerfWriter::write_auxtrace) adds the trace.
    Auxtrace(Auxtrace),
    TimeConv(TimeConv),
    FinishedInit,
    /// Any other kind; `body` is without the `sample_id`.
    Other {
        kind: u32,
        misc: u16,
        body: &'a [u8],
    },
}

impl<'a> RawRecord<'a> {
    /// The record at the start of `bytes`, if it is whole, as the event of `attr` wrote it.
    pub fn new(bytes: &'a [u8], attr: &'a Attr) -> Option<Self> {
        let header = RecordHeader::parse(bytes)?;
        let body = bytes.get(RecordHeader::SIZE..header.record_size())?;
        Some(Self { header, body, attr, event: 0, offset: 0, compressed: false, payload: &[] })
    }

    /// The body, and the `sample_id` after it.
    fn split(&self) -> Option<(&'a [u8], &'a [u8])> {
        let size =
            if kind::has_sample_id(self.header.kind) { SampleId::size(self.attr) } else { 0 };
        Some(self.body.split_at(self.body.len().checked_sub(size)?))
    }

    /// Its `sample_id`, if it ends in one. A [`SampleRecord`] has these fields within it instead.
    pub fn sample_id(&self) -> Option<SampleId> {
        let (_, trailer) = self.split().filter(|(_, trailer)| !trailer.is_empty())?;
        SampleId::parse(self.attr, trailer)
    }

    pub fn parse(&self) -> Result<Record<'a>, Error> {
        if self.header.kind == kind::AUXTRACE_INFO {
            return AuxtraceInfo::parse(self.body).map(Record::AuxtraceInfo);
        }
        self.parse_fields().ok_or(Error::Malformed("record"))
    }

    fn parse_fields(&self) -> Option<Record<'a>> {
        let RecordHeader { kind, misc, .. } = self.header;
        let (body, _) = self.split()?;
        let mut fields = Fields(body);
        Some(match kind {
            kind::MMAP | kind::MMAP2 => Record::Mmap(Mmap::parse(kind, misc, fields)?),
            kind::LOST => Record::Lost { id: fields.get()?, count: fields.get()? },
            kind::COMM => Record::Comm(Comm::parse(misc, fields)?),
            kind::EXIT => Record::Exit(fields.get()?),
            kind::FORK => Record::Fork(fields.get()?),
            kind::SAMPLE => {
                Record::Sample(SampleRecord::parse(self.attr, misc & misc::CPUMODE, body)?)
            }
            kind::AUX => Record::Aux(fields.get()?),
            kind::ITRACE_START => Record::ItraceStart(fields.get()?),
            kind::SWITCH | kind::SWITCH_CPU_WIDE => {
                Record::Switch(Switch::parse(kind, misc, fields)?)
            }
            kind::KSYMBOL => Record::Ksymbol(Ksymbol::parse(fields)?),
            kind::TEXT_POKE => Record::TextPoke(TextPoke::parse(fields)?),
            kind::AUX_OUTPUT_HW_ID => Record::HwId(fields.get()?),
            kind::BUILD_ID => Record::BuildId(BuildIdRecord::parse(misc, fields)?),
            kind::FINISHED_ROUND => Record::FinishedRound,
            kind::ID_INDEX => {
                let count: u64 = fields.get()?;
                Record::IdIndex((0..count).map(|_| fields.get()).collect::<Option<_>>()?)
            }
            kind::AUXTRACE => Record::Auxtrace(Auxtrace::parse(fields)?),
            kind::TIME_CONV => Record::TimeConv(TimeConv::parse(fields)?),
            kind::FINISHED_INIT => Record::FinishedInit,
            _ => Record::Other { kind, misc, body },
        })
    }
}

impl Record<'_> {
    /// Appends the record as the event of `attr` would write it. `id` is the trailer of the kinds
    /// that have one: the kernel's, but for samples.
    ///
    /// # Panics
    /// If it takes more than the 65,535 bytes that a record can have.
    pub fn encode(&self, attr: &Attr, id: &SampleId, out: &mut Vec<u8>) {
        if let Self::Sample(sample) = self {
            return sample.encode(attr, out);
        }
        encode_record(self.kind(), out, |out| {
            let misc = self.encode_fields(out);
            if kind::has_sample_id(self.kind()) {
                id.encode(attr, out);
            }
            misc
        });
    }

    fn kind(&self) -> u32 {
        match self {
            Self::Mmap(_) => kind::MMAP2,
            Self::Lost { .. } => kind::LOST,
            Self::Comm(_) => kind::COMM,
            Self::Exit(_) => kind::EXIT,
            Self::Fork(_) => kind::FORK,
            Self::Sample(_) => kind::SAMPLE,
            Self::Aux(_) => kind::AUX,
            Self::ItraceStart(_) => kind::ITRACE_START,
            Self::Switch(Switch { other: None, .. }) => kind::SWITCH,
            Self::Switch(_) => kind::SWITCH_CPU_WIDE,
            Self::Ksymbol(_) => kind::KSYMBOL,
            Self::TextPoke(_) => kind::TEXT_POKE,
            Self::HwId(_) => kind::AUX_OUTPUT_HW_ID,
            Self::BuildId(_) => kind::BUILD_ID,
            Self::FinishedRound => kind::FINISHED_ROUND,
            Self::IdIndex(_) => kind::ID_INDEX,
            Self::AuxtraceInfo(_) => kind::AUXTRACE_INFO,
            Self::Auxtrace(_) => kind::AUXTRACE,
            Self::TimeConv(_) => kind::TIME_CONV,
            Self::FinishedInit => kind::FINISHED_INIT,
            Self::Other { kind, .. } => *kind,
        }
    }

    /// Returns the header's `misc`.
    fn encode_fields(&self, out: &mut Vec<u8>) -> u16 {
        match self {
            Self::Mmap(mmap) => return mmap.encode(out),
            Self::Comm(comm) => return comm.encode(out),
            Self::Switch(switch) => return switch.encode(out),
            Self::BuildId(build_id) => return build_id.encode(out),
            Self::Other { misc, body, .. } => {
                out.extend_from_slice(body);
                return *misc;
            }
            Self::Lost { id, count } => out.put([*id, *count]),
            Self::Exit(task) | Self::Fork(task) => out.put(*task),
            Self::Aux(aux) => out.put(*aux),
            Self::ItraceStart(thread) => out.put(*thread),
            Self::Ksymbol(symbol) => symbol.encode(out),
            Self::TextPoke(poke) => poke.encode(out),
            Self::HwId(id) => out.put(*id),
            Self::IdIndex(entries) => {
                out.put(entries.len() as u64);
                entries.iter().for_each(|entry| out.put(*entry));
            }
            Self::AuxtraceInfo(info) => info.encode(out),
            Self::Auxtrace(auxtrace) => auxtrace.encode(out),
            Self::TimeConv(conv) => conv.encode(out),
            Self::Sample(_) | Self::FinishedRound | Self::FinishedInit => {}
        }
        0
    }
}
