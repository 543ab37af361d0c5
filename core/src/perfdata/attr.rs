//! Events and their `perf_event_attr`.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::bytes::read_extensible;
use super::generic::TRACEPOINT;

/// One event of a recording.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecordedEvent {
    pub attr: Attr,
    /// The kernel's id of each of its file descriptors, by which records name it.
    pub ids: Vec<u64>,
    /// Such as `cs_etm//u`; empty if the file does not say.
    pub name: String,
}

/// The first 128 bytes of `perf_event_attr`. Files are written with no more, since perf 6.1, and
/// every tool that runs it, refuses longer ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Attr {
    /// `type`: the number of the PMU.
    pub kind: u32,
    /// The writer fills this in.
    pub size: u32,
    pub config: u64,
    /// A frequency under [`attr_flag::FREQ`].
    pub sample_period: u64,
    /// Bits of [`sample_type`].
    pub sample_type: u64,
    pub read_format: u64,
    /// Bits of [`attr_flag`].
    pub flags: u64,
    pub wakeup_events: u32,
    pub bp_type: u32,
    pub config1: u64,
    pub config2: u64,
    /// Bits of [`branch_sample_type`].
    pub branch_sample_type: u64,
    pub sample_regs_user: u64,
    pub sample_stack_user: u32,
    pub clockid: i32,
    pub sample_regs_intr: u64,
    pub aux_watermark: u32,
    pub sample_max_stack: u16,
    pub reserved: u16,
    pub aux_sample_size: u32,
    pub aux_action: u32,
    pub sig_data: u64,
}

impl Attr {
    /// Whether its samples hold a tracepoint's record.
    pub(crate) fn is_tracepoint(&self) -> bool {
        self.kind == TRACEPOINT && self.samples(sample_type::RAW)
    }

    /// Takes a `perf_event_attr` of any size.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        read_extensible(bytes)
    }

    /// Whether any of these [`attr_flag`] bits is set.
    pub fn has_flag(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }

    /// Whether any of these [`sample_type`] bits is set.
    #[inline]
    pub fn samples(&self, fields: u64) -> bool {
        self.sample_type & fields != 0
    }
}

/// The bit fields of `perf_event_attr`.
pub mod attr_flag {
    pub const EXCLUDE_KERNEL: u64 = 1 << 5;
    pub const MMAP: u64 = 1 << 8;
    pub const COMM: u64 = 1 << 9;
    pub const FREQ: u64 = 1 << 10;
    pub const ENABLE_ON_EXEC: u64 = 1 << 12;
    pub const TASK: u64 = 1 << 13;
    pub const SAMPLE_ID_ALL: u64 = 1 << 18;
    pub const MMAP2: u64 = 1 << 23;
    pub const USE_CLOCKID: u64 = 1 << 25;
}

/// `PERF_SAMPLE_*`: the fields that an event's samples have.
pub mod sample_type {
    pub const IP: u64 = 1 << 0;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const WEIGHT: u64 = 1 << 14;
    pub const DATA_SRC: u64 = 1 << 15;
    pub const IDENTIFIER: u64 = 1 << 16;
    pub const TRANSACTION: u64 = 1 << 17;
    pub const REGS_INTR: u64 = 1 << 18;
    pub const PHYS_ADDR: u64 = 1 << 19;
    pub const AUX: u64 = 1 << 20;
    pub const CGROUP: u64 = 1 << 21;
    pub const DATA_PAGE_SIZE: u64 = 1 << 22;
    pub const CODE_PAGE_SIZE: u64 = 1 << 23;
    pub const WEIGHT_STRUCT: u64 = 1 << 24;
}

/// `PERF_SAMPLE_BRANCH_*`: what an event's branch stacks hold.
pub mod branch_sample_type {
    pub const ANY: u64 = 1 << 3;
    pub const HW_INDEX: u64 = 1 << 17;
    pub const COUNTERS: u64 = 1 << 19;
}
