//! The `sample_id` that ends each record of the kernel's.

use super::bytes::{Fields, Put};
use super::sample_type::{CPU, ID, IDENTIFIER, STREAM_ID, TID, TIME};
use super::{Attr, attr_flag};

/// Who caused a record, where and when. A field that the event does not sample is not written,
/// and reads as zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SampleId {
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    /// One of the event's [`ids`](super::RecordedEvent::ids).
    pub id: u64,
    pub cpu: u32,
}

impl SampleId {
    /// The trailer's size in the records of an event.
    pub fn size(attr: &Attr) -> usize {
        let fields = attr.sample_type & (TID | TIME | ID | STREAM_ID | CPU | IDENTIFIER);
        if attr.has_flag(attr_flag::SAMPLE_ID_ALL) { 8 * fields.count_ones() as usize } else { 0 }
    }

    pub(super) fn parse(attr: &Attr, trailer: &[u8]) -> Option<Self> {
        let mut fields = Fields(trailer);
        let [pid, tid] = fields.get_if(attr.samples(TID))?;
        let time = fields.get_if(attr.samples(TIME))?;
        let id = fields.get_if(attr.samples(ID))?;
        fields.get_if::<u64>(attr.samples(STREAM_ID))?;
        let [cpu, _] = fields.get_if::<[u32; 2]>(attr.samples(CPU))?;
        let id = if attr.samples(IDENTIFIER) { fields.get()? } else { id };
        Some(Self { pid, tid, time, id, cpu })
    }

    pub(super) fn encode(&self, attr: &Attr, out: &mut Vec<u8>) {
        if attr.has_flag(attr_flag::SAMPLE_ID_ALL) {
            out.put_if(attr.samples(TID), [self.pid, self.tid]);
            out.put_if(attr.samples(TIME), self.time);
            out.put_if(attr.samples(ID), self.id);
            out.put_if(attr.samples(STREAM_ID), self.id);
            out.put_if(attr.samples(CPU), [self.cpu, 0]);
            out.put_if(attr.samples(IDENTIFIER), self.id);
        }
    }
}
