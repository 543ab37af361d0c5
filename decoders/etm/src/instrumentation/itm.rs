//! The ITM's packets, which include the DWT's.

use std::ops::Range;

use super::{Fault, Packet, update};

const SYNC: [u8; 6] = [0, 0, 0, 0, 0, 0x80];
/// How much of the time a GTS1 packet can hold. GTS2 has the rest.
const LOW_TIME_BITS: u32 = 26;

#[derive(Clone, Debug)]
pub struct Parser {
    /// A local timestamp counts two to this power cycles at a time.
    prescale: u32,
    is_aligned: bool,
    /// Which 32 stimulus ports a header names.
    page: u8,
    time: u64,
    knows_low_time: bool,
    knows_high_time: bool,
}

impl Parser {
    pub fn new(control: u32, is_aligned: bool) -> Self {
        // ITMTCR.TSPrescale divides by 1, 4, 16 or 64.
        let prescale = 2 * (control >> 8 & 3);
        Self {
            prescale,
            is_aligned,
            page: 0,
            time: 0,
            knows_low_time: false,
            knows_high_time: false,
        }
    }

    pub fn parse(&mut self, bytes: &[u8], each: &mut dyn FnMut(Range<usize>, Packet)) -> usize {
        let mut at = 0;
        loop {
            let mut rest = &bytes[at..];
            let (packet, end) = match self.packet(&mut rest) {
                Ok(packet) => (packet, bytes.len() - rest.len()),
                Err(Fault::Incomplete) => return at,
                Err(Fault::Bad) => {
                    *self = Self { prescale: self.prescale, ..Self::new(0, false) };
                    (Packet::Bad, at + 1)
                }
            };
            each(at..end, packet);
            at = end;
        }
    }

    fn packet(&mut self, rest: &mut &[u8]) -> Result<Packet, Fault> {
        if rest.starts_with(&SYNC) {
            (self.is_aligned, self.page, *rest) = (true, 0, &rest[SYNC.len()..]);
            return Ok(Packet::Sync);
        } else if SYNC.starts_with(rest) {
            return Err(Fault::Incomplete);
        }
        // A sync packet can have any number of further zeros. The last five stay, to begin one.
        let zeros = rest.iter().take_while(|&&byte| byte == 0).count();
        if zeros > 5 {
            *rest = &rest[zeros - 5..];
            return Ok(Packet::Padding);
        } else if !self.is_aligned {
            let last_zeros = || rest.iter().rev().take(5).take_while(|&&byte| byte == 0).count();
            let found = rest.windows(SYNC.len()).position(|it| it == SYNC || it == [0; 6]);
            let end = found.unwrap_or_else(|| rest.len() - last_zeros());
            *rest = &rest[end..];
            return Ok(Packet::Unsynced);
        }
        let header = byte(rest)?;
        Ok(match header {
            _ if header & 3 != 0 => {
                let (id, size) = (header >> 3, 1 << ((header & 3) - 1));
                let mut value = 0;
                for index in 0..size {
                    value |= u32::from(byte(rest)?) << (8 * index);
                }
                match header & 4 {
                    0 => Packet::Stimulus { port: self.page << 5 | id, size, value },
                    _ => Packet::Hardware { id, size, value },
                }
            }
            0x70 => Packet::Overflow,
            0x10 | 0x20 | 0x30 | 0x40 | 0x50 | 0x60 => {
                Packet::LocalTimestamp { cycles: u64::from(header >> 4) << self.prescale, delay: 0 }
            }
            0xc0 | 0xd0 | 0xe0 | 0xf0 => {
                let cycles = continued(rest, 4)?.0 << self.prescale;
                Packet::LocalTimestamp { cycles, delay: header >> 4 & 3 }
            }
            0x94 => {
                let (value, bits) = continued(rest, 4)?;
                let low = value & ((1 << LOW_TIME_BITS) - 1);
                self.time = update(self.time, low, bits.min(LOW_TIME_BITS));
                self.knows_low_time |= bits > LOW_TIME_BITS;
                // The Wrap bit says that the upper bits have changed, and are yet to come.
                self.knows_high_time &= value >> 27 == 0;
                self.global_timestamp()
            }
            0xb4 => {
                let high = continued(rest, 6)?.0 << LOW_TIME_BITS;
                self.time = high | self.time & ((1 << LOW_TIME_BITS) - 1);
                self.knows_high_time = true;
                self.global_timestamp()
            }
            _ if header & 8 != 0 => self.extension(header, rest)?,
            _ => return Err(Fault::Bad),
        })
    }

    fn global_timestamp(&self) -> Packet {
        Packet::GlobalTimestamp((self.knows_low_time && self.knows_high_time).then_some(self.time))
    }

    fn extension(&mut self, header: u8, rest: &mut &[u8]) -> Result<Packet, Fault> {
        let (is_hardware, mut value, mut last) =
            (header & 4 != 0, u32::from(header >> 4 & 7), header);
        // The fourth byte has no continuation bit.
        for (shift, mask) in [(3, 0x7f), (10, 0x7f), (17, 0x7f), (24, 0xff)] {
            if last & 0x80 != 0 {
                last = byte(rest)?;
                value |= u32::from(last & mask) << shift;
            }
        }
        if header & 0x84 == 0 {
            self.page = value as u8;
        }
        Ok(Packet::Extension { is_hardware, value })
    }
}

fn byte(rest: &mut &[u8]) -> Result<u8, Fault> {
    rest.split_off_first().copied().ok_or(Fault::Incomplete)
}

/// Seven bits from each byte, the lowest first, and how many bits that made.
fn continued(rest: &mut &[u8], most: u32) -> Result<(u64, u32), Fault> {
    let mut value = 0;
    for index in 0..most {
        let byte = byte(rest)?;
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte & 0x80 == 0 {
            return Ok((value, 7 * (index + 1)));
        }
    }
    Err(Fault::Bad)
}
