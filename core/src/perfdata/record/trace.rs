//! Records about the AUX area.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::perfdata::bytes::{Fields, Put};

/// The kernel's note of one run of the hardware. The trace itself is in an [`Auxtrace`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Aux {
    /// Where the run starts in its buffer's stream; under [`Aux::OVERWRITE`], where it ends.
    pub offset: u64,
    pub size: u64,
    pub flags: u64,
}

impl Aux {
    /// The buffer was full, and trace was lost.
    pub const TRUNCATED: u64 = 1;
    /// The buffer is a ring that overwrites itself, for snapshots.
    pub const OVERWRITE: u64 = 2;
    /// The run has holes.
    pub const PARTIAL: u64 = 4;
    /// The buffer wrapped, and trace may have been lost.
    pub const COLLISION: u64 = 8;
    /// CoreSight trace without formatter frames, as TRBE writes it.
    pub const CORESIGHT_RAW: u64 = 0x100;

    /// Whether any of `flags` is set.
    pub fn has(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }
}

/// A piece of one AUX buffer's stream. Its bytes follow the record, outside the header's size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Auxtrace {
    /// With zero padding to a multiple of eight. The writer fills this in.
    pub size: u64,
    /// Where it starts in the stream.
    pub offset: u64,
    /// For PT, the TSC when it was read.
    pub reference: u64,
    /// The number of the buffer.
    pub idx: u32,
    pub tid: u32,
    /// [`NONE`](crate::perfdata::NONE) for a buffer that follows `tid`.
    pub cpu: u32,
}

impl Auxtrace {
    pub(super) fn parse(mut fields: Fields) -> Option<Self> {
        let ([size, offset, reference], [idx, tid, cpu]) = (fields.get()?, fields.get()?);
        Some(Self { size, offset, reference, idx, tid, cpu })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.put([self.size, self.offset, self.reference]);
        out.put([self.idx, self.tid, self.cpu, 0]);
    }
}

/// AUX_OUTPUT_HW_ID. For CoreSight, the trace id of the CPU in the record's `sample_id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct HwId(pub u64);

impl HwId {
    pub fn major_version(self) -> u8 {
        (self.0 >> 60) as u8
    }

    pub fn trace_id(self) -> u8 {
        self.0 as u8 & 0x7f
    }

    pub fn sink(self) -> Option<u32> {
        (self.0 >> 56 & 0xf != 0).then_some((self.0 >> 8) as u32)
    }
}

/// Which buffer, CPU and thread one of an event's ids belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct IdIndexEntry {
    pub id: u64,
    pub idx: u64,
    pub cpu: i64,
    pub tid: i64,
}
