//! Bytes to packets.

use auxtrace_flow::{Isa, Outcomes};

use super::{Compression, PSB, Packet};
use crate::{Errata, Erratum};

// The low five bits of the headers that carry an IP.
const TIP_PGD: u8 = 0x01;
pub const TIP: u8 = 0x0d;
const TIP_PGE: u8 = 0x11;
const FUP: u8 = 0x1d;

pub const PAD: u8 = 0x00;
/// The first byte of a longer header.
pub const ESCAPE: u8 = 0x02;
pub const MTC: u8 = 0x59;

/// Why some bytes do not start with a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Malformed {
    /// More bytes might make one.
    Incomplete,
    Invalid,
}

/// Reads packets, one after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parser {
    errata: Errata,
    /// The size of the items of the PEBS block that is open, where BIP takes over some TNT headers.
    item_size: Option<u8>,
}

impl Parser {
    pub fn new(errata: Errata) -> Self {
        Self { errata, item_size: None }
    }

    pub(crate) fn is_in_block(&self) -> bool {
        self.item_size.is_some()
    }

    /// The packet that `bytes` start with, and its size.
    #[inline(always)]
    pub fn parse(&mut self, bytes: &[u8]) -> Result<(Packet, usize), Malformed> {
        use Packet::*;
        let mut fields = Fields { bytes, size: 0 };
        let packet = self.packet(&mut fields)?;
        self.item_size = match packet {
            Bbp { item_size, .. } => Some(item_size),
            Bip { .. } | Pad | Fup(_) | Mnt(_) => self.item_size,
            Tsc(_) | Tma { .. } | CorruptTma | Mtc(_) | Cyc(_) | Cbr(_) => self.item_size,
            Exstop { .. } | Pwre { .. } | Pwrx { .. } => self.item_size,
            _ => None,
        };
        Ok((packet, fields.size))
    }

    #[inline(always)]
    fn packet(&self, fields: &mut Fields) -> Result<Packet, Malformed> {
        let header = fields.byte()?;
        if let (Some(size), 0b100) = (self.item_size, header & 0b111) {
            let (id, value) = (header >> 3, fields.number(size)?);
            return Ok(Packet::Bip { id, value });
        }
        Ok(match header {
            PAD => Packet::Pad,
            ESCAPE => self.extended(fields)?,
            0x19 => Packet::Tsc(fields.number(7)?),
            MTC => Packet::Mtc(fields.byte()?),
            0x99 => mode(fields.byte()?)?,
            0xd9 => {
                let (flags, triggers) = (fields.byte()?, fields.byte()?);
                let count = bit(flags, 6).then(|| fields.number(2)).transpose()?;
                Packet::Trig {
                    triggers,
                    instructions: count.map(|count| count as u16),
                    fup: bit(flags, 7),
                }
            }
            _ if !bit(header, 0) => Packet::Tnt(short_tnt(header)),
            _ if bit(header, 1) => self.cyc(header, fields)?,
            _ => {
                let compression = Compression::of(header).ok_or(Malformed::Invalid)?;
                let mut ip = || Ok(compression.ip(fields.number(compression.bytes)?));
                match header & 0x1f {
                    TIP => Packet::Tip(ip()?),
                    TIP_PGE => Packet::TipPge(ip()?),
                    TIP_PGD => Packet::TipPgd(ip()?),
                    FUP => Packet::Fup(ip()?),
                    _ => return Err(Malformed::Invalid),
                }
            }
        })
    }

    fn cyc(&self, header: u8, fields: &mut Fields) -> Result<Packet, Malformed> {
        let (mut cycles, mut shift, mut more) = (u64::from(header >> 3), 5, bit(header, 2));
        // OVF's bytes would read as the end of this CYC and another, which never comes so soon.
        if more && self.errata.has(Erratum::Skd007) {
            let mut ahead = *fields;
            if ahead.byte()? == 0x02 && ahead.byte()? == 0xf3 {
                *fields = ahead;
                return Ok(Packet::Ovf);
            }
        }
        while more {
            let byte = fields.byte()?;
            let bits = u64::from(byte >> 1).checked_shl(shift);
            cycles |= bits.ok_or(Malformed::Invalid)?;
            (shift, more) = (shift + 7, bit(byte, 0));
        }
        Ok(Packet::Cyc(cycles))
    }

    #[inline(always)]
    fn extended(&self, fields: &mut Fields) -> Result<Packet, Malformed> {
        let opcode = fields.byte()?;
        let fup = bit(opcode, 7);
        Ok(match opcode {
            0x03 => Packet::Cbr(fields.number(2)? as u8),
            0x12 | 0x92 | 0x32 | 0xb2 => {
                let value = fields.number(if bit(opcode, 5) { 8 } else { 4 })?;
                Packet::Ptw { value, fup }
            }
            0x13 => {
                let (flags, vector) = (fields.byte()?, fields.byte()?);
                let (kind, fup) = (flags & 0x1f, bit(flags, 7));
                Packet::Cfe { kind, vector, fup }
            }
            0x22 => {
                let (flags, states) = (fields.byte()?, fields.byte()?);
                Packet::Pwre {
                    state: c_state(states >> 4),
                    sub_state: states & 0xf,
                    hardware: bit(flags, 7),
                }
            }
            0x23 => Packet::PsbEnd,
            0x33 | 0xb3 => Packet::Bep { fup },
            0x43 => {
                let payload = fields.number(6)?;
                let (cr3, non_root) = (payload >> 1 << 5, payload & 1 != 0);
                Packet::Pip { cr3, non_root }
            }
            0x53 => {
                let (kind, value) = (fields.byte()? & 0x3f, fields.number(8)?);
                Packet::Evd { kind, value }
            }
            0x62 | 0xe2 => Packet::Exstop { fup },
            0x63 => {
                let flags = fields.byte()?;
                let (kind, item_size) = (flags & 0x1f, if bit(flags, 7) { 4 } else { 8 });
                Packet::Bbp { kind, item_size }
            }
            0x73 => self.tma(fields)?,
            0x82 if fields.bytes.starts_with(&PSB) => {
                fields.size = PSB.len();
                Packet::Psb
            }
            0x82 => {
                for &expected in &PSB[2..] {
                    fields.expect(expected)?;
                }
                Packet::Psb
            }
            0x83 => Packet::TraceStop,
            0xa2 => {
                let (states, reason) = (fields.byte()?, fields.number(4)? as u8);
                Packet::Pwrx {
                    last_state: c_state(states >> 4),
                    deepest_state: c_state(states),
                    wake_reason: reason & 0xf,
                }
            }
            0xa3 => match fields.number(6)? {
                0 => return Err(Malformed::Invalid),
                payload => Packet::Tnt(outcomes(payload)),
            },
            0xc2 => Packet::Mwait {
                hints: fields.number(4)? as u8,
                extensions: fields.number(4)? as u8 & 0b11,
            },
            0xc3 => {
                fields.expect(0x88)?;
                Packet::Mnt(fields.number(8)?)
            }
            0xc8 => Packet::Vmcs(fields.number(5)? << 12),
            0xf3 => Packet::Ovf,
            _ => return Err(Malformed::Invalid),
        })
    }

    fn tma(&self, fields: &mut Fields) -> Result<Packet, Malformed> {
        let ctc = fields.number(2)? as u16;
        let (reserved, fast_counter) = (fields.byte()?, fields.number(2)? as u16);
        if reserved == 0 && fast_counter < 1 << 9 {
            Ok(Packet::Tma { ctc, fast_counter })
        } else if self.errata.has(Erratum::Skz84) {
            fields.byte().map(|_| Packet::CorruptTma)
        } else {
            Err(Malformed::Invalid)
        }
    }
}

fn mode(payload: u8) -> Result<Packet, Malformed> {
    let exec = |isa| Packet::ModeExec { isa, interrupts: bit(payload, 2) };
    Ok(match (payload >> 5, payload & 0b11) {
        (0, 0) => exec(Isa::X86_16),
        (0, 1) => exec(Isa::X86_64),
        (0, 2) => exec(Isa::X86_32),
        (1, 0..=2) => Packet::ModeTsx { in_transaction: bit(payload, 0), abort: bit(payload, 1) },
        _ => return Err(Malformed::Invalid),
    })
}

/// The outcomes of a short TNT; none if the header is any other packet's.
pub const fn short_tnt(header: u8) -> Outcomes {
    if bit(header, 0) || header == 0 { Outcomes::NONE } else { outcomes(header as u64 >> 1) }
}

/// TNT has its oldest outcome highest, below a stop bit.
const fn outcomes(payload: u64) -> Outcomes {
    let count = payload.ilog2();
    Outcomes::new(payload.reverse_bits() >> 1 >> (63 - count), count)
}

/// Packets number C-states as MWAIT does: 0 is C1, and 15 is C0.
fn c_state(field: u8) -> u8 {
    field.wrapping_add(1) & 0xf
}

const fn bit(byte: u8, index: u8) -> bool {
    byte >> index & 1 != 0
}

/// A packet's bytes, and how many have been read.
#[derive(Clone, Copy)]
struct Fields<'a> {
    bytes: &'a [u8],
    size: usize,
}

impl Fields<'_> {
    #[inline(always)]
    fn number(&mut self, size: u8) -> Result<u64, Malformed> {
        let end = self.size + usize::from(size);
        let field = self.bytes.get(self.size..end);
        let field = field.ok_or(Malformed::Incomplete)?;
        let word = self.bytes[std::mem::replace(&mut self.size, end)..].first_chunk();
        Ok(match word {
            Some(&word) => u64::from_le_bytes(word) & !u64::MAX.unbounded_shl(8 * u32::from(size)),
            None => field.iter().rfold(0, |sum, &low| sum << 8 | u64::from(low)),
        })
    }

    #[inline]
    fn byte(&mut self) -> Result<u8, Malformed> {
        self.number(1).map(|byte| byte as u8)
    }

    fn expect(&mut self, byte: u8) -> Result<(), Malformed> {
        let found = self.byte()? == byte;
        found.then_some(()).ok_or(Malformed::Invalid)
    }
}
