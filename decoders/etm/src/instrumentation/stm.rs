//! The STM's packets, in MIPI's System Trace Protocol, version 2.

use std::ops::Range;

use super::{Fault, Packet, update};

/// ASYNC is this many nibbles of 0xf, and then a 0.
const ASYNC_ONES: usize = 21;

#[derive(Clone, Debug, Default)]
pub struct Parser {
    is_aligned: bool,
    /// Whether the low nibble of the next byte has been read.
    is_mid_byte: bool,
    master: Option<u8>,
    channel: u16,
    /// Whether timestamps are in Gray code, once a VERSION packet has said.
    is_gray: Option<bool>,
    /// As it was traced, so perhaps in Gray code.
    timestamp: u64,
}

/// The low nibble of each byte comes first. Within a value, the highest nibble does.
#[derive(Clone, Copy)]
struct Nibbles<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Iterator for Nibbles<'_> {
    type Item = u8;

    fn next(&mut self) -> Option<u8> {
        let nibble = self.bytes.get(self.at / 2)? >> (self.at % 2 * 4) & 0xf;
        self.at += 1;
        Some(nibble)
    }
}

impl Nibbles<'_> {
    fn value(&mut self, nibbles: u8) -> Result<u64, Fault> {
        let more = |value, _| Some(value << 4 | u64::from(self.next()?));
        (0..nibbles).try_fold(0, more).ok_or(Fault::Incomplete)
    }
}

impl Parser {
    pub fn parse(&mut self, bytes: &[u8], each: &mut dyn FnMut(Range<usize>, Packet)) -> usize {
        let mut at = usize::from(self.is_mid_byte);
        loop {
            let mut rest = Nibbles { bytes, at };
            let packet =
                if self.is_aligned { self.packet(&mut rest) } else { self.seek(&mut rest) };
            let (packet, end) = match packet {
                Ok(packet) => (packet, rest.at),
                Err(Fault::Incomplete) => break,
                Err(Fault::Bad) => {
                    *self = Self::default();
                    (Packet::Bad, at + 1)
                }
            };
            each(at / 2..end.div_ceil(2), packet);
            at = end;
        }
        self.is_mid_byte = at % 2 == 1;
        at / 2
    }

    /// Reads an ASYNC, the ones that lengthen it, or all that comes before where those can start.
    fn seek(&mut self, rest: &mut Nibbles) -> Result<Packet, Fault> {
        let (start, mut length) = (*rest, 0);
        let is_found = rest.any(|nibble| {
            let is_last = length == ASYNC_ONES && matches!(nibble, 0 | 0xf);
            length = if nibble == 0xf || is_last { length + 1 } else { 0 };
            is_last
        });
        if rest.at - length > start.at {
            rest.at -= length;
            return Ok(Packet::Unsynced);
        } else if !is_found {
            return Err(Fault::Incomplete);
        }
        let further = start.take_while(|&nibble| nibble == 0xf).count() - ASYNC_ONES;
        if further != 0 {
            rest.at = start.at + further;
            return Ok(Packet::Padding);
        }
        self.is_aligned = true;
        Ok(Packet::Sync)
    }

    fn packet(&mut self, rest: &mut Nibbles) -> Result<Packet, Fault> {
        let start = *rest;
        let mut opcode = rest.value(1)?;
        if opcode == 0xf {
            opcode = 0xf0 | rest.value(1)?;
        }
        if opcode == 0xf0 {
            opcode = 0xf00 | rest.value(1)?;
        }
        // In each group of four data opcodes, the sizes are 8, 16, 32 and 64 bits.
        let nibbles = 2 << (opcode & 3);
        Ok(match opcode {
            0x0 => Packet::Padding,
            0x1 => {
                let master = rest.value(2)? as u8;
                (self.master, self.channel) = (Some(master), 0);
                Packet::Master(master)
            }
            0x2 | 0xf2 => {
                let value = rest.value(2)? as u8;
                // After GERR, as against MERR, the master is unknown too.
                (self.master, self.channel) = (self.master.filter(|_| opcode == 0x2), 0);
                Packet::Error { master: self.master, value }
            }
            0x3 | 0xf3 => {
                let nibbles = if opcode == 0x3 { 2 } else { 4 };
                let low = rest.value(nibbles)?;
                self.channel = update(self.channel.into(), low, 4 * u32::from(nibbles)) as u16;
                Packet::Channel(self.channel)
            }
            0x4..=0x7 => self.data(rest, nibbles, false, false)?,
            0x8..=0xb => self.data(rest, nibbles, true, true)?,
            0xf4..=0xf7 => self.data(rest, nibbles, false, true)?,
            0xf8..=0xfb => self.data(rest, nibbles, true, false)?,
            0xc => self.data(rest, 1, false, false)?,
            0xd => self.data(rest, 1, true, true)?,
            0xfc => self.data(rest, 1, false, true)?,
            0xfd => self.data(rest, 1, true, false)?,
            0xe => self.data(rest, 0, true, true)?,
            0xfe => self.data(rest, 0, true, false)?,
            0xff => {
                *rest = start;
                match start.take(ASYNC_ONES).all(|nibble| nibble == 0xf) {
                    true => match self.seek(rest)? {
                        Packet::Unsynced => return Err(Fault::Bad),
                        packet => packet,
                    },
                    false => return Err(Fault::Bad),
                }
            }
            0xf00 => {
                let version @ (3 | 4) = rest.value(1)? as u8 else { return Err(Fault::Bad) };
                (self.is_gray, self.master, self.channel) = (Some(version == 4), Some(0), 0);
                Packet::Version(version)
            }
            0xf01 => Packet::Timestamp(self.time(rest)?),
            0xf06 | 0xf07 => {
                let value = rest.value(2)? as u8;
                let time = (opcode == 0xf07).then(|| self.time(rest)).transpose()?;
                Packet::Trigger { value, time }
            }
            0xf08 => Packet::Frequency(rest.value(8)? as u32),
            _ => return Err(Fault::Bad),
        })
    }

    fn data(
        &mut self,
        rest: &mut Nibbles,
        nibbles: u8,
        marked: bool,
        timed: bool,
    ) -> Result<Packet, Fault> {
        let value = rest.value(nibbles)?;
        let time = timed.then(|| self.time(rest)).transpose()?;
        let (master, channel) = (self.master, self.channel);
        Ok(Packet::Data { master, channel, bits: 4 * nibbles, value, marked, time })
    }

    /// A timestamp holds its length, and only the low nibbles that have changed.
    fn time(&mut self, rest: &mut Nibbles) -> Result<u64, Fault> {
        let nibbles = match rest.value(1)? as u8 {
            0xd => 14,
            0xe => 16,
            0xf => return Err(Fault::Bad),
            nibbles => nibbles,
        };
        self.timestamp = update(self.timestamp, rest.value(nibbles)?, 4 * u32::from(nibbles));
        Ok(match self.is_gray.ok_or(Fault::Bad)? {
            true => [1, 2, 4, 8, 16, 32].iter().fold(self.timestamp, |it, by| it ^ it >> by),
            false => self.timestamp,
        })
    }
}
