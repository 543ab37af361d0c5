//! `PERF_RECORD_SAMPLE`, whose fields the event's attr selects.

use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{encode_record, kind};
use crate::perfdata::branch_sample_type::{COUNTERS, HW_INDEX};
use crate::perfdata::bytes::{Fields, Put};
use crate::perfdata::sample_type::*;
use crate::perfdata::{Attr, SampleId};

/// A sample. A field that the event does not sample is not written, and reads as zero or empty.
/// Those that are not here (counters, registers, weights) are skipped, and written as zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SampleRecord<'a> {
    /// [`misc::USER`](super::misc::USER) or [`misc::KERNEL`](super::misc::KERNEL).
    pub cpumode: u16,
    pub id: SampleId,
    pub ip: u64,
    pub addr: u64,
    pub period: u64,
    /// Innermost first, with the kernel's context markers.
    pub callchain: &'a [U64],
    /// A tracepoint's fields.
    pub raw: &'a [u8],
    /// Newest first.
    pub branches: &'a [BranchEntry],
    /// The trace that led up to the sample.
    pub aux: &'a [u8],
}

/// `perf_branch_entry`.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
    Unaligned,
)]
#[repr(C)]
pub struct BranchEntry {
    pub from: U64,
    pub to: U64,
    pub flags: U64,
}

impl BranchEntry {
    /// A branch marked as predicted: BOLT warns of one that is neither that nor mispredicted.
    #[inline]
    pub fn new(from: u64, to: u64) -> Self {
        const PREDICTED: u64 = 1 << 1;
        Self { from: from.into(), to: to.into(), flags: PREDICTED.into() }
    }
}

/// The bytes of the one-word fields among `fields` that the event samples.
fn words(attr: &Attr, fields: u64) -> usize {
    8 * (attr.sample_type & fields).count_ones() as usize
}

const BEFORE_REGS_INTR: u64 = WEIGHT | WEIGHT_STRUCT | DATA_SRC | TRANSACTION;
const BEFORE_AUX: u64 = PHYS_ADDR | CGROUP | DATA_PAGE_SIZE | CODE_PAGE_SIZE;

/// The shape of `struct read_format`.
struct ReadFormat {
    group: bool,
    times_size: usize,
    counter_size: usize,
}

impl ReadFormat {
    fn of(attr: &Attr) -> Self {
        const TIMES: u64 = 0b11;
        const ID_AND_LOST: u64 = 0b1_0100;
        const GROUP: u64 = 0b1000;
        let size = |bits: u64| 8 * (attr.read_format & bits).count_ones() as usize;
        Self {
            group: attr.read_format & GROUP != 0,
            times_size: size(TIMES),
            counter_size: 8 + size(ID_AND_LOST),
        }
    }
}

impl<'a> SampleRecord<'a> {
    pub(super) fn parse(attr: &Attr, cpumode: u16, body: &'a [u8]) -> Option<Self> {
        let mut fields = Fields(body);
        let identifier: u64 = fields.get_if(attr.samples(IDENTIFIER))?;
        let ip = fields.get_if(attr.samples(IP))?;
        let [pid, tid] = fields.get_if(attr.samples(TID))?;
        let time = fields.get_if(attr.samples(TIME))?;
        let addr = fields.get_if(attr.samples(ADDR))?;
        let id = if attr.samples(ID) { fields.get()? } else { identifier };
        fields.bytes(words(attr, STREAM_ID))?;
        let [cpu, _] = fields.get_if::<[u32; 2]>(attr.samples(CPU))?;
        let period = fields.get_if(attr.samples(PERIOD))?;
        if attr.samples(READ) {
            let format = ReadFormat::of(attr);
            let counters: u64 = if format.group { fields.get()? } else { 1 };
            fields.bytes(format.times_size)?;
            fields.bytes(counters.checked_mul(format.counter_size as u64)?)?;
        }
        let depth: u64 = fields.get_if(attr.samples(CALLCHAIN))?;
        let callchain = fields.array(depth)?;
        let size: u32 = fields.get_if(attr.samples(RAW))?;
        let raw = fields.bytes(size)?;
        let mut branches: &[BranchEntry] = &[];
        if attr.samples(BRANCH_STACK) {
            let depth: u64 = fields.get()?;
            fields.get_if::<u64>(attr.branch_sample_type & HW_INDEX != 0)?;
            branches = fields.array(depth)?;
            if attr.branch_sample_type & COUNTERS != 0 {
                fields.array::<U64>(depth)?;
            }
        }
        let aux = if attr.samples(AUX) { parse_aux(attr, fields)? } else { &[] };
        let id = SampleId { pid, tid, time, id, cpu };
        Some(Self { cpumode, id, ip, addr, period, callchain, raw, branches, aux })
    }

    /// Appends the whole record, laid out as `attr` says.
    ///
    /// # Panics
    /// If it takes more than the 65,535 bytes that a record can have.
    #[inline]
    pub fn encode(&self, attr: &Attr, out: &mut Vec<u8>) {
        let zeros = |out: &mut Vec<u8>, count: usize| out.resize(out.len() + count, 0);
        encode_record(kind::SAMPLE, out, |out| {
            out.put_if(attr.samples(IDENTIFIER), self.id.id);
            out.put_if(attr.samples(IP), self.ip);
            out.put_if(attr.samples(TID), [self.id.pid, self.id.tid]);
            out.put_if(attr.samples(TIME), self.id.time);
            out.put_if(attr.samples(ADDR), self.addr);
            out.put_if(attr.samples(ID), self.id.id);
            out.put_if(attr.samples(STREAM_ID), self.id.id);
            out.put_if(attr.samples(CPU), [self.id.cpu, 0]);
            out.put_if(attr.samples(PERIOD), self.period);
            if attr.samples(READ) {
                let format = ReadFormat::of(attr);
                zeros(out, format.times_size + if format.group { 8 } else { format.counter_size });
            }
            if attr.samples(CALLCHAIN) {
                out.put(self.callchain.len() as u64);
                out.extend_from_slice(self.callchain.as_bytes());
            }
            if attr.samples(RAW) {
                let size = (self.raw.len() + 4).next_multiple_of(8) - 4;
                out.put(size as u32);
                out.extend_from_slice(self.raw);
                zeros(out, size - self.raw.len());
            }
            if attr.samples(BRANCH_STACK) {
                out.put(self.branches.len() as u64);
                out.put_if(attr.branch_sample_type & HW_INDEX != 0, u64::MAX);
                out.extend_from_slice(self.branches.as_bytes());
                if attr.branch_sample_type & COUNTERS != 0 {
                    zeros(out, 8 * self.branches.len());
                }
            }
            let empty = REGS_USER | STACK_USER | BEFORE_REGS_INTR | REGS_INTR | BEFORE_AUX;
            if attr.samples(empty) {
                zeros(out, words(attr, empty));
            }
            if attr.samples(AUX) {
                let size = self.aux.len().next_multiple_of(8);
                out.put(size as u64);
                out.extend_from_slice(self.aux);
                zeros(out, size - self.aux.len());
            }
            self.cpumode
        });
    }
}

/// Skips from the end of the branch stack to the trace, which is the last field.
fn parse_aux<'a>(attr: &Attr, mut fields: Fields<'a>) -> Option<&'a [u8]> {
    let skip_registers = |fields: &mut Fields<'a>, field: u64, mask: u64| {
        let abi: u64 = fields.get_if(attr.samples(field))?;
        fields.array::<U64>(if abi == 0 { 0 } else { mask.count_ones() })
    };
    skip_registers(&mut fields, REGS_USER, attr.sample_regs_user)?;
    let stack_size: u64 = fields.get_if(attr.samples(STACK_USER))?;
    fields.bytes(stack_size)?;
    fields.get_if::<u64>(stack_size != 0)?;
    fields.bytes(words(attr, BEFORE_REGS_INTR))?;
    skip_registers(&mut fields, REGS_INTR, attr.sample_regs_intr)?;
    fields.bytes(words(attr, BEFORE_AUX))?;
    let size: u64 = fields.get()?;
    fields.bytes(size)
}
