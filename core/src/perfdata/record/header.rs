//! What every record starts with.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::perfdata::bytes::Fields;

/// `perf_event_header`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct RecordHeader {
    /// One of [`kind`].
    pub kind: u32,
    /// Bits of [`misc`].
    pub misc: u16,
    pub size: u16,
}

impl RecordHeader {
    pub const SIZE: usize = size_of::<Self>();

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        Fields(bytes).get()
    }

    /// The size of the record, with this header.
    pub fn record_size(&self) -> usize {
        let high = if kind::SIMPLEPERF.contains(&self.kind) { self.misc } else { 0 };
        usize::from(high) << 16 | usize::from(self.size)
    }
}

/// Appends a record whose `body` writes its fields and returns its `misc`.
#[inline]
pub(in crate::perfdata) fn encode_record(
    kind: u32,
    out: &mut Vec<u8>,
    body: impl FnOnce(&mut Vec<u8>) -> u16,
) {
    let start = out.len();
    out.extend_from_slice(&[0; RecordHeader::SIZE]);
    let misc = body(out);
    let size = u16::try_from(out.len() - start).expect("a record has at most 65,535 bytes");
    out[start..][..RecordHeader::SIZE]
        .copy_from_slice(RecordHeader { kind, misc, size }.as_bytes());
}

/// `PERF_RECORD_*`. Those from 64 on are written by the recorder, not the kernel.
pub mod kind {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const AUX: u32 = 11;
    pub const ITRACE_START: u32 = 12;
    pub const LOST_SAMPLES: u32 = 13;
    pub const SWITCH: u32 = 14;
    pub const SWITCH_CPU_WIDE: u32 = 15;
    pub const KSYMBOL: u32 = 17;
    pub const TEXT_POKE: u32 = 20;
    pub const AUX_OUTPUT_HW_ID: u32 = 21;
    pub const ATTR: u32 = 64;
    pub const TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const ID_INDEX: u32 = 69;
    pub const AUXTRACE_INFO: u32 = 70;
    pub const AUXTRACE: u32 = 71;
    pub const TIME_CONV: u32 = 79;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const FINISHED_INIT: u32 = 82;
    pub const COMPRESSED2: u32 = 83;

    /// simpleperf's own kinds, which keep the high half of their size in `misc`.
    pub(in crate::perfdata) const SIMPLEPERF: std::ops::Range<u32> = 0x8001..0x8100;

    pub(in crate::perfdata) fn has_sample_id(kind: u32) -> bool {
        kind < ATTR && kind != SAMPLE
    }
}

/// `PERF_RECORD_MISC_*`. The high bits mean something else in each kind of record.
pub mod misc {
    /// The mask of the mode: [`KERNEL`], [`USER`], or a hypervisor's or guest's.
    pub const CPUMODE: u16 = 7;
    pub const KERNEL: u16 = 1;
    pub const USER: u16 = 2;
    pub const GUEST_KERNEL: u16 = 4;
    pub const MMAP_DATA: u16 = 1 << 13;
    pub const COMM_EXEC: u16 = 1 << 13;
    /// On a FORK that the recorder made up for a thread that was already running.
    pub const FORK_EXEC: u16 = 1 << 13;
    pub const SWITCH_OUT: u16 = 1 << 13;
    pub const MMAP_BUILD_ID: u16 = 1 << 14;
    pub const BUILD_ID_SIZE: u16 = 1 << 15;
}
