//! The `jit-PID.dump` files in which a JIT compiler logs the code that it makes.

use std::ops::Range;

use foldhash::HashMap;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, KnownLayout};

use super::Unusable;
use super::symbols::{SymbolEntry, Symbols};

const MAGIC: u32 = 0x4a69_5444;
const ARCH_TIMESTAMP: u64 = 1;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;

/// The code in a jitdump file. A torn last record is left out.
#[derive(Debug)]
pub struct Jitdump {
    /// Whether times are the CPU's counter, and not the perf clock.
    pub counter_time: bool,
    /// In the order of the file. Moved code is loaded again at its new address.
    pub loads: Vec<JitLoad>,
    /// Where each function's name and code are in the file.
    functions: Vec<(Range<usize>, Range<u64>)>,
}

/// From `time` on, the `len` bytes at `offset` in the file are the code at `address`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JitLoad {
    pub time: u64,
    pub address: u64,
    pub len: u64,
    pub offset: u64,
}

#[derive(FromBytes, KnownLayout, Immutable)]
#[repr(C)]
struct DumpHeader {
    _magic_and_version: [U32; 2],
    size: U32,
    _machine_pad_and_pid: [U32; 3],
    _time: U64,
    flags: U64,
}

#[derive(FromBytes, KnownLayout, Immutable)]
#[repr(C)]
struct RecordPrefix {
    id: U32,
    size: U32,
    time: U64,
}

#[derive(FromBytes, KnownLayout, Immutable)]
#[repr(C)]
struct CodeLoad {
    _pid_tid_and_vma: [U64; 2],
    address: U64,
    len: U64,
    index: U64,
}

#[derive(FromBytes, KnownLayout, Immutable)]
#[repr(C)]
struct CodeMove {
    _pid_tid_vma_and_old_address: [U64; 3],
    address: U64,
    _len: U64,
    index: U64,
}

pub(super) fn is_jitdump(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC.to_le_bytes()) || bytes.starts_with(&MAGIC.to_be_bytes())
}

impl Jitdump {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, Unusable> {
        if bytes.starts_with(&MAGIC.to_be_bytes()) {
            return Err(Unusable::Unsupported("a big-endian jitdump file"));
        }
        let (header, _) = DumpHeader::ref_from_prefix(bytes).map_err(|_| Unusable::CutShort)?;
        let mut dump = Self {
            counter_time: header.flags.get() & ARCH_TIMESTAMP != 0,
            loads: Vec::new(),
            functions: Vec::new(),
        };
        let mut by_index = HashMap::default();
        let mut at = (header.size.get() as usize).max(size_of::<DumpHeader>());
        while let Some((prefix, body)) = record(bytes, at) {
            let time = prefix.time.get();
            at += prefix.size.get() as usize;
            if prefix.id == CODE_LOAD
                && let Ok((load, rest)) = CodeLoad::ref_from_prefix(body)
                && let Some(name_len) = memchr::memchr(0, rest)
                && (1..(rest.len() - name_len) as u64).contains(&load.len.get())
            {
                // Some compilers pad the record, so the code is found from the name's end.
                let name = at - rest.len()..at - rest.len() + name_len;
                let loaded = JitLoad {
                    time,
                    address: load.address.get(),
                    len: load.len.get(),
                    offset: name.end as u64 + 1,
                };
                dump.functions.push((name, loaded.offset..loaded.offset + loaded.len));
                dump.loads.push(loaded);
                by_index.insert(load.index.get(), loaded);
            } else if prefix.id == CODE_MOVE
                && let Ok((moved, _)) = CodeMove::ref_from_prefix(body)
                && let Some(&loaded) = by_index.get(&moved.index.get())
            {
                let address = moved.address.get();
                dump.loads.push(JitLoad { time, address, ..loaded });
            }
        }
        dump.loads.retain(|it| it.address.checked_add(it.len).is_some());
        Ok(dump)
    }

    pub(super) fn symbols(&self, bytes: &[u8]) -> Symbols {
        let entry = |(name, code): &(Range<usize>, Range<u64>)| {
            SymbolEntry::sized(code.clone(), String::from_utf8_lossy(&bytes[name.clone()]))
        };
        Symbols::new(self.functions.iter().map(entry).collect())
    }
}

fn record(bytes: &[u8], at: usize) -> Option<(&RecordPrefix, &[u8])> {
    let (prefix, rest) = RecordPrefix::ref_from_prefix(bytes.get(at..)?).ok()?;
    let len = (prefix.size.get() as usize).checked_sub(size_of::<RecordPrefix>())?;
    Some((prefix, rest.get(..len)?))
}
