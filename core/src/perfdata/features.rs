//! Feature sections: what a file says about its machine and its binaries.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::bytes::{Fields, Put};
use super::header::Section;
use super::record::encode_record;
use super::{Attr, BuildIdRecord, RecordHeader, RecordedEvent};

/// `HEADER_*`: the numbers of the feature sections.
pub mod feature {
    pub const TRACING_DATA: u8 = 1;
    pub const BUILD_ID: u8 = 2;
    pub const HOSTNAME: u8 = 3;
    pub const OSRELEASE: u8 = 4;
    pub const VERSION: u8 = 5;
    /// As `uname -m` prints it.
    pub const ARCH: u8 = 6;
    pub const NRCPUS: u8 = 7;
    pub const CPUDESC: u8 = 8;
    /// On x86, such as `GenuineIntel,6,85,4`: vendor, family, model and stepping.
    pub const CPUID: u8 = 9;
    pub const CMDLINE: u8 = 11;
    pub const EVENT_DESC: u8 = 12;
    pub const BRANCH_STACK: u8 = 15;
    pub const PMU_MAPPINGS: u8 = 16;
    pub const AUXTRACE: u8 = 18;
    pub const SIMPLEPERF_META_INFO: u8 = 129;
    pub const SIMPLEPERF_INIT_MAP: u8 = 134;
}

/// A file's feature sections. One that is cut or corrupt reads as absent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Features<'a>(pub(super) BTreeMap<u8, Cow<'a, [u8]>>);

impl<'a> Features<'a> {
    /// The bytes of a [`feature`].
    pub fn get(&self, feature: u8) -> Option<&[u8]> {
        self.0.get(&feature).map(|bytes| &**bytes)
    }

    pub fn set(&mut self, feature: u8, bytes: impl Into<Cow<'a, [u8]>>) {
        self.0.insert(feature, bytes.into());
    }

    /// A feature that is one string: HOSTNAME, OSRELEASE, VERSION, ARCH, CPUDESC or CPUID.
    pub fn string(&self, feature: u8) -> Option<String> {
        Fields(self.get(feature)?).counted_string()
    }

    pub fn set_string(&mut self, feature: u8, text: &str) {
        let mut out = Vec::new();
        out.put_counted_string(text);
        self.set(feature, out);
    }

    /// The recorder's arguments.
    pub fn command_line(&self) -> Option<Vec<String>> {
        let mut fields = Fields(self.get(feature::CMDLINE)?);
        (0..fields.get::<u32>()?).map(|_| fields.counted_string()).collect()
    }

    pub fn set_command_line(&mut self, arguments: &[impl AsRef<str>]) {
        let mut out = Vec::new();
        out.put(arguments.len() as u32);
        arguments.iter().for_each(|argument| out.put_counted_string(argument.as_ref()));
        self.set(feature::CMDLINE, out);
    }

    /// How many CPUs the machine can have, and how many were online.
    pub fn set_cpu_counts(&mut self, available: u32, online: u32) {
        self.set(feature::NRCPUS, [available.to_le_bytes(), online.to_le_bytes()].concat());
    }

    /// The type and name of each PMU.
    pub fn set_pmu_mappings(&mut self, pmus: &[(u32, &str)]) {
        let mut out = Vec::new();
        out.put(pmus.len() as u32);
        for &(kind, name) in pmus {
            out.put(kind);
            out.put_counted_string(name);
        }
        self.set(feature::PMU_MAPPINGS, out);
    }

    pub fn build_ids(&self) -> impl Iterator<Item = BuildIdRecord<'_>> {
        let mut fields = Fields(self.get(feature::BUILD_ID).unwrap_or_default());
        std::iter::from_fn(move || {
            let header: RecordHeader = fields.get()?;
            let body = fields.bytes(usize::from(header.size).checked_sub(RecordHeader::SIZE)?)?;
            BuildIdRecord::parse(header.misc, Fields(body))
        })
    }

    pub fn add_build_id(&mut self, build_id: BuildIdRecord) {
        let out = self.0.entry(feature::BUILD_ID).or_default().to_mut();
        encode_record(0, out, |out| build_id.encode(out));
    }

    /// Where the AUXTRACE records are. simpleperf leaves out the count that perf starts with.
    pub(super) fn auxtrace_offsets(&self) -> Vec<u64> {
        let index = self.get(feature::AUXTRACE).unwrap_or_default();
        let mut fields = Fields(&index[index.len() % size_of::<Section>()..]);
        std::iter::from_fn(|| fields.get().map(|entry: Section| entry.offset)).collect()
    }

    /// The events' names, in their order.
    pub(super) fn event_names(&self) -> Option<Vec<String>> {
        let mut fields = Fields(self.get(feature::EVENT_DESC)?);
        let [count, attr_size] = fields.get::<[u32; 2]>()?;
        let name = |_| {
            fields.bytes(attr_size)?;
            let ids: u32 = fields.get()?;
            let name = fields.counted_string()?;
            fields.bytes(u64::from(ids) * 8).map(|_| name)
        };
        (0..count).map(name).collect()
    }

    pub(super) fn set_events(&mut self, events: &[RecordedEvent]) {
        let mut out = Vec::new();
        out.put([events.len() as u32, size_of::<Attr>() as u32]);
        for event in events {
            out.put(event.attr);
            out.put(event.ids.len() as u32);
            out.put_counted_string(&event.name);
            event.ids.iter().for_each(|&id| out.put(id));
        }
        self.set(feature::EVENT_DESC, out);
    }
}
