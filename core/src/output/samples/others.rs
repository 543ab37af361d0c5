//! The capture's own samples, written again with the stacks that the trace gives them.

use std::io::{self, Write};

use zerocopy::little_endian::U64;

use super::announce::Announcer;
use super::itrace::Itrace;
use super::layout::SampleLayout;
use super::lead_up::LeadUps;
use crate::capture::{Sampled, Samples};
use crate::perfdata::sample_type::{
    ADDR, BRANCH_STACK, CALLCHAIN, CPU, ID, IP, PERIOD, RAW, TID, TIME,
};
use crate::perfdata::{
    self, Attr, BranchEntry, NONE, RecordedEvent, SampleId, attr_flag, branch_sample_type,
};

/// The ids of these events follow those of the events that the trace makes.
const FIRST_ID: u64 = 1000;
/// What a record has room for, beside a sample's fixed fields.
const ROOM: usize = u16::MAX as usize - 128;

pub struct Others {
    pub samples: Samples,
    pub lead_ups: LeadUps,
}

impl Others {
    /// Adds the events that have samples. All get the same leading fields, since a reader must find
    /// every sample's id in the same place.
    pub fn add_events(&self, layout: &mut SampleLayout, itrace: &Itrace) {
        let flag = |set: bool, bits: u64| if set { bits } else { 0 };
        let mut all = layout.events.iter().chain(&self.samples.events);
        let addr = flag(all.any(|event| event.attr.samples(ADDR)), ADDR);
        layout.events.iter_mut().for_each(|event| event.attr.sample_type |= addr);
        let (sampled, _) = self.samples.sampled_and_lost();
        let event = |index: usize| {
            let RecordedEvent { attr: old, name, .. } = &self.samples.events[index];
            let sample_type = IP
                | TID
                | TIME
                | ID
                | CPU
                | PERIOD
                | addr
                | old.sample_type & (RAW | CALLCHAIN | BRANCH_STACK)
                | flag(itrace.other_stack_depth != 0, BRANCH_STACK)
                | flag(itrace.other_chain_depth != 0, CALLCHAIN);
            let attr = Attr {
                sample_type,
                flags: old.flags & !attr_flag::SAMPLE_ID_ALL,
                branch_sample_type: flag(sample_type & BRANCH_STACK != 0, branch_sample_type::ANY),
                read_format: 0,
                aux_sample_size: 0,
                ..*old
            };
            RecordedEvent { attr, ids: vec![FIRST_ID + index as u64], name: name.clone() }
        };
        layout.events.extend(sampled.into_iter().map(event));
    }

    /// Writes the samples, and gives their number. `layout` must hold their events.
    pub fn write(
        &self,
        layout: &SampleLayout,
        announcer: &mut Announcer,
        out: &mut impl Write,
    ) -> io::Result<u64> {
        let (mut count, mut bytes) = (0, Vec::new());
        for (index, sample) in self.samples.iter().enumerate() {
            let Sampled::Event { event, record, .. } = sample.what else {
                continue;
            };
            let id = FIRST_ID + event as u64;
            let Ok(event) = layout.events.binary_search_by_key(&id, |event| event.ids[0]) else {
                continue;
            };
            let (calls, branches) = self.lead_ups.stacks(index, &sample);
            let raw = &record.raw[..record.raw.len().min(ROOM)];
            let calls = calls.into_iter().take((ROOM - raw.len()) / 8);
            let callchain: Vec<U64> = calls.map(U64::new).collect();
            let room = (ROOM - raw.len() - 8 * callchain.len()) / size_of::<BranchEntry>();
            let record = perfdata::SampleRecord {
                id: SampleId { id, cpu: sample.cpu.unwrap_or(NONE), ..record.id },
                callchain: &callchain,
                branches: &branches[..branches.len().min(room)],
                raw,
                ..record
            };
            bytes.clear();
            let space = layout.capture.system.space_of(sample.thread, sample.time);
            announcer.announce(layout, sample.thread, space, &mut bytes);
            record.encode(&layout.events[event].attr, &mut bytes);
            out.write_all(&bytes)?;
            count += 1;
        }
        Ok(count)
    }
}
