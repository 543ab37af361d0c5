//! Bytes to packets.

use std::fmt::Display;
use std::ops::Range;

use auxtrace_flow::{Context, Lister, Outcomes, Security};

use super::atoms;
use super::features::UnitFeatures;
use super::packet::{Address, Labelled, Packet, PeContext};
use super::payload::{Fault, Payload};
use crate::Config;
use crate::Protocol;
use crate::cut::{Boundary, extent};

const A_SYNC: [u8; 12] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80];
const IGNORE: u8 = 0x70;
const TRANSACTION_FAILURE: u16 = 0x18;

/// Where the first A-Sync packet starts.
pub fn find_sync(bytes: &[u8]) -> Option<usize> {
    memchr::memmem::find(bytes, &A_SYNC)
}

/// How many bytes certainly come before the first A-Sync. The last may be the start of one.
pub fn before_sync(bytes: &[u8]) -> usize {
    find_sync(bytes).unwrap_or(bytes.len().saturating_sub(A_SYNC.len() - 1))
}

/// Whether bytes outside synchronised trace are only filling.
pub fn is_padding(byte: u8) -> bool {
    byte == 0 || byte == IGNORE
}

/// What packets are compressed against.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct History {
    /// The newest first.
    pub addresses: [Address; 3],
    pub context: Option<PeContext>,
    timestamp: u64,
    cycle_threshold: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parser {
    pub features: UnitFeatures,
    pub history: History,
    /// Whether the packet boundaries are known.
    pub aligned: bool,
}

impl Parser {
    pub fn new(config: &Config) -> Self {
        Self { features: UnitFeatures::of(config), history: History::default(), aligned: false }
    }

    /// The packet at the start of `bytes` and its length; nothing if that takes more bytes. If
    /// they are `all`, no A-Sync is awaited to show that the packet was cut.
    pub fn next(&mut self, bytes: &[u8], all: bool) -> Option<(Packet, usize)> {
        if !self.aligned {
            let skipped = before_sync(bytes);
            if skipped != 0 {
                return Some((Packet::Unsynced, skipped));
            }
            self.aligned = bytes.starts_with(&A_SYNC);
            return self.aligned.then_some((Packet::ASync, A_SYNC.len()));
        }
        let (features, history) = (&self.features, self.history);
        let mut reading = PacketReader { features, history, payload: Payload(bytes) };
        match reading.packet() {
            Ok(packet) => {
                let size = bytes.len() - reading.payload.0.len();
                match extent(bytes, size, &A_SYNC, all) {
                    Boundary::Whole => self.history = reading.history,
                    Boundary::Cut(kept) => return Some(self.reject(kept)),
                    Boundary::Unsure => return None,
                }
                Some((packet, size))
            }
            Err(Fault::Incomplete) => None,
            Err(Fault::Bad) => Some(self.reject(1)),
        }
    }

    fn reject(&mut self, size: usize) -> (Packet, usize) {
        self.aligned = false;
        (Packet::Bad, size)
    }
}

impl Lister for Parser {
    fn list(&mut self, bytes: &[u8], each: &mut dyn FnMut(Range<usize>, &dyn Display)) -> usize {
        let mut position = 0;
        while let Some((packet, size)) = self.next(&bytes[position..], true) {
            let name = match packet {
                Packet::Exception { number, .. } => {
                    Protocol::Etm4.exception_name(self.features.profile, number)
                }
                _ => None,
            };
            each(position..position + size, &format_args!("{packet}{}", Labelled("name=", name)));
            position += size;
        }
        position
    }
}

/// One packet being read. Its changes to the history count only if it turns out whole.
struct PacketReader<'a> {
    features: &'a UnitFeatures,
    history: History,
    payload: Payload<'a>,
}

impl PacketReader<'_> {
    fn packet(&mut self) -> Result<Packet, Fault> {
        let UnitFeatures { ete, q_elements, .. } = *self.features;
        let header = self.payload.byte()?;
        Ok(match header {
            atoms::FIRST_HEADER.. => Packet::Atoms(atoms::of(header)),
            0x00 => self.extension()?,
            0x01 => self.trace_info()?,
            0x02..=0x03 => {
                let ticks = self.payload.timestamp(self.history.timestamp)?;
                self.history.timestamp = ticks;
                let cycles = self.count_if(header & 1 != 0)?.map(u64::from);
                Packet::Timestamp { ticks, cycles }
            }
            0x04 => Packet::TraceOn,
            0x05 if self.features.profile == crate::Profile::M8 => Packet::FunctionReturn,
            0x06 => self.exception()?,
            0x07 if !ete => Packet::ExceptionReturn,
            0x09 if ete => {
                let level = self.payload.byte()? & 3;
                Packet::Instrumentation { level, value: self.payload.fixed(8)? }
            }
            0x0a if ete => Packet::TransactionStart,
            0x0b if ete => Packet::TransactionCommit,
            0x0c..=0x1f => self.cycle_count(header)?,
            0x20..=0x2c if self.features.load_store_atoms => Packet::Auxiliary("Data Sync Mark"),
            0x2d => Packet::Commit(self.payload.count()?),
            0x2e..=0x3f => self.resolve(header)?,
            0x40..=0x6f if self.features.conditional_trace => self.conditional(header)?,
            IGNORE => Packet::Ignore,
            0x71..=0x7f => Packet::Event(header & 0xf),
            0x80 => Packet::Context(self.history.context),
            0x81 => Packet::Context(Some(self.context()?)),
            0x88 => Packet::TimestampMarker,
            0xa0..=0xaf if q_elements => {
                let address = match header & 0xf {
                    0xc | 0xf => None,
                    form @ (0..=2 | 5 | 6 | 0xa | 0xb) => Some(self.address(form)?),
                    _ => return Err(Fault::Bad),
                };
                Packet::Q { instructions: self.count_if(header != 0xaf)?, address }
            }
            0xb0..=0xb9 if ete => {
                const FORMS: [u8; 10] = [0, 1, 2, 3, 5, 6, 0xa, 0xb, 0xd, 0xe];
                Packet::SourceAddress(self.address(FORMS[usize::from(header & 0xf)])?)
            }
            _ => {
                let (address, context) = self.target_address(header)?;
                Packet::Address(address, context)
            }
        })
    }

    fn count_if(&mut self, present: bool) -> Result<Option<u32>, Fault> {
        present.then(|| self.payload.count()).transpose()
    }

    fn extension(&mut self) -> Result<Packet, Fault> {
        match self.payload.byte()? {
            0x03 => Ok(Packet::Discard),
            0x05 => Ok(Packet::Overflow),
            0x00 => {
                for expected in &A_SYNC[2..] {
                    if self.payload.byte()? != *expected {
                        return Err(Fault::Bad);
                    }
                }
                Ok(Packet::ASync)
            }
            _ => Err(Fault::Bad),
        }
    }

    fn trace_info(&mut self) -> Result<Packet, Fault> {
        let present = self.payload.count()?;
        let mut sections = [0; 5];
        for (index, section) in sections.iter_mut().enumerate() {
            *section = self.count_if(present >> index & 1 != 0)?.unwrap_or(0);
        }
        let [info, _key, speculative, cycle_threshold, _window] = sections;
        self.history =
            History { context: self.history.context, cycle_threshold, ..History::default() };
        Ok(Packet::TraceInfo { speculative, in_transaction: info >> 6 & 1 != 0 })
    }

    fn exception(&mut self) -> Result<Packet, Fault> {
        let info = self.payload.byte()?;
        let mut number = u16::from(info >> 1 & 0x1f);
        if info & 0x80 != 0 {
            number |= u16::from(self.payload.byte()? & 0x1f) << 5;
        }
        let (address, context) = match self.payload.byte()? {
            // ETE's way to say that the address is unknown.
            IGNORE if self.features.ete => {
                self.remember(Address::default());
                (None, None)
            }
            header => {
                self.target_address(header).map(|(address, context)| (Some(address), context))?
            }
        };
        if self.features.ete && number == TRANSACTION_FAILURE {
            return Ok(Packet::TransactionFailure);
        }
        Ok(Packet::Exception { number, address, context, is_target: info & 0x41 == 0x40 })
    }

    fn cycle_count(&mut self, header: u8) -> Result<Packet, Fault> {
        let commits = self.features.cycles_commit;
        let (commit, above) = match header {
            0x0c..=0x0d => {
                let byte = u32::from(self.payload.byte()?);
                let commit = match header & 1 {
                    0 => (byte >> 4) + 1,
                    _ => self.features.max_speculation.saturating_add(byte >> 4).saturating_sub(15),
                };
                (commit, Some(byte & 0xf))
            }
            0x0e..=0x0f => (self.count_if(commits)?.unwrap_or(0), self.count_if(header & 1 == 0)?),
            _ => (u32::from(header >> 2 & 3) + 1, Some(u32::from(header & 3))),
        };
        let cycles = above.map(|above| u64::from(above) + u64::from(self.history.cycle_threshold));
        Ok(Packet::CycleCount { cycles, commit: if commits { commit } else { 0 } })
    }

    fn resolve(&mut self, header: u8) -> Result<Packet, Fault> {
        const ATOMS: [Outcomes; 4] =
            [Outcomes::NONE, Outcomes::new(1, 1), Outcomes::new(3, 2), Outcomes::new(0, 1)];
        let (atoms, cancel) = match header {
            0x2e..=0x2f => (0, self.payload.count()?),
            0x30..=0x37 => (header & 3, u32::from(header >> 2 & 1)),
            _ => (header & 1, u32::from(header >> 1 & 3) + 2),
        };
        Ok(Packet::Resolve { atoms: ATOMS[usize::from(atoms)], cancel, mispredict: header != 0x2e })
    }

    fn conditional(&mut self, header: u8) -> Result<Packet, Fault> {
        let (name, counts, bytes) = match header {
            0x40..=0x42 => ("Conditional Instruction", 0, 0),
            0x43 => ("Conditional Flush", 0, 0),
            0x44..=0x46 | 0x48..=0x4a | 0x4c..=0x4e => ("Conditional Result", 0, 0),
            0x50..=0x5f => ("Conditional Result", 0, 1),
            0x68..=0x6b => ("Conditional Result", 2, 0),
            0x6c => ("Conditional Instruction", 1, 0),
            0x6d => ("Conditional Instruction", 0, 1),
            0x6e..=0x6f => ("Conditional Result", 1, 0),
            _ => return Err(Fault::Bad),
        };
        for _ in 0..counts {
            self.payload.count()?;
        }
        self.payload.fixed(bytes)?;
        Ok(Packet::Auxiliary(name))
    }

    /// An Address packet, with or without a context.
    fn target_address(&mut self, header: u8) -> Result<(Address, Option<PeContext>), Fault> {
        match header {
            0x82 | 0x83 | 0x85 | 0x86 => {
                let (is1, wide) = (matches!(header, 0x83 | 0x86), header >= 0x85);
                let address = self.payload.long_address(is1, if wide { 8 } else { 4 })?;
                let context = self.context()?;
                let address = if wide { address } else { self.widen(address) };
                Ok((self.remember(address), Some(context)))
            }
            0x90..=0x9f => Ok((self.address(header & 0xf)?, None)),
            _ => Err(Fault::Bad),
        }
    }

    /// An address in the form that the low four bits of an Address packet's header name.
    fn address(&mut self, form: u8) -> Result<Address, Fault> {
        let address = match form {
            0..=2 => self.history.addresses[usize::from(form)],
            5..=6 => self.payload.short_address(form == 6, self.history.addresses[0])?,
            0xa..=0xb => {
                let low = self.payload.long_address(form == 0xb, 4)?;
                self.widen(low)
            }
            0xd..=0xe => self.payload.long_address(form == 0xe, 8)?,
            _ => return Err(Fault::Bad),
        };
        Ok(self.remember(address))
    }

    /// In AArch64, a 32-bit address keeps the high half of the one before.
    fn widen(&self, low: Address) -> Address {
        let aarch32 = self.history.context.is_some_and(|context| !context.aarch64);
        Address(if aarch32 { low.0 } else { self.history.addresses[0].0 >> 32 << 32 | low.0 })
    }

    fn remember(&mut self, address: Address) -> Address {
        let [newest, older, _] = self.history.addresses;
        self.history.addresses = [address, newest, older];
        address
    }

    /// Ids that the packet leaves out have not changed.
    fn context(&mut self) -> Result<PeContext, Fault> {
        let info = self.payload.byte()?;
        let before = self.history.context.unwrap_or_default().software;
        let mut id = |bit: u8, size| {
            let present = info >> bit & 1 != 0 && size != 0;
            present.then(|| self.payload.fixed(size).map(|id| id as u32)).transpose()
        };
        let vmid = id(6, self.features.vmid_bytes)?.or(before.vmid);
        let context_id = id(7, self.features.context_id_bytes)?.or(before.context_id);
        let security = match (info >> 3 & 1, info >> 5 & 1) {
            (0, 0) => Security::Secure,
            (0, _) => Security::NonSecure,
            (_, 0) => Security::Root,
            (_, _) => Security::Realm,
        };
        let software =
            Context { context_id, vmid, level: Some(info & 3), security, ..Context::default() };
        Ok(*self.history.context.insert(PeContext { software, aarch64: info & 0x10 != 0 }))
    }
}
