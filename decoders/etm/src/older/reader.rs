//! Cuts bytes into packets.

use std::fmt::{self, Display, Formatter};

use super::Dialect;
use super::fields::{Fault, Fields, History};
use super::packet::{Packet, optional};
use crate::Config;
use crate::cut::{Boundary, extent};

const A_SYNC: [u8; 6] = [0, 0, 0, 0, 0, 0x80];
const ZEROS: usize = A_SYNC.len() - 1;

pub fn find_sync(bytes: &[u8]) -> Option<usize> {
    memchr::memmem::find(bytes, &A_SYNC)
}

/// A packet as it was found.
pub struct Parsed {
    pub packet: Packet,
    pub size: usize,
    pub cycles: u32,
}

impl Display for Parsed {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}", self.packet)?;
        optional(f, "cycles=", (self.cycles != 0).then_some(self.cycles))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parser {
    pub config: Config,
    synced: bool,
    history: History,
}

impl Parser {
    pub fn new(config: &Config) -> Self {
        Self { config: *config, synced: false, history: History::default() }
    }

    pub fn knows_time(&self) -> bool {
        self.history.timestamp.is_some()
    }

    /// The packet that `bytes` start with; `None` if that takes more bytes. If they are `all`, no
    /// A-Sync is awaited to show that the packet was cut.
    #[inline]
    pub fn read<D: Dialect>(&mut self, bytes: &[u8], all: bool) -> Option<Parsed> {
        let (&header, rest) = bytes.split_first()?;
        if header == 0 || !self.synced {
            return self.seek(bytes);
        }
        let mut fields = Fields { config: &self.config, rest, history: self.history, cycles: 0 };
        let packet = match header {
            0x0c => Ok(Packet::Trigger),
            0x3c => fields.byte().map(Packet::Vmid),
            0x66 => Ok(Packet::Ignore),
            0x6e => {
                (fields.context_id()).and_then(|id| id.map(Packet::ContextId).ok_or(Fault::Bad))
            }
            0x76 => Ok(Packet::ExceptionReturn),
            _ => D::parse(header, &mut fields),
        };
        match packet {
            Ok(packet) => {
                let (size, cycles) = (bytes.len() - fields.rest.len(), fields.cycles);
                match extent(bytes, size, &A_SYNC, all) {
                    Boundary::Whole => self.history = fields.history,
                    Boundary::Cut(size) => return Some(Parsed { size, ..self.reject() }),
                    Boundary::Unsure => return None,
                }
                Some(Parsed { packet, size, cycles })
            }
            Err(Fault::Incomplete) => None,
            Err(Fault::Bad) => Some(self.reject()),
        }
    }

    /// Reads an A-Sync, or what comes before one.
    fn seek(&mut self, bytes: &[u8]) -> Option<Parsed> {
        let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
        let (packet, size) = if zeros > ZEROS {
            (Packet::Padding, zeros - ZEROS)
        } else if zeros == bytes.len() {
            return None;
        } else if bytes.starts_with(&A_SYNC) {
            self.synced = true;
            (Packet::ASync, A_SYNC.len())
        } else if self.synced {
            return Some(self.reject());
        } else {
            // Zeros at the end may be the start of one.
            let tail = bytes.iter().rev().take(ZEROS).take_while(|&&byte| byte == 0);
            let size = find_sync(bytes).unwrap_or(bytes.len() - tail.count());
            (Packet::Unsynced, size)
        };
        Some(Parsed { packet, size, cycles: 0 })
    }

    fn reject(&mut self) -> Parsed {
        *self = Self::new(&self.config);
        Parsed { packet: Packet::Bad, size: 1, cycles: 0 }
    }
}
