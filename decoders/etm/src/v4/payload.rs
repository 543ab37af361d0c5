//! The field encodings that packets share.

use super::packet::Address;

/// Why there is no packet.
pub enum Fault {
    /// The bytes end first.
    Incomplete,
    Bad,
}

/// The bytes of a packet that are still to be read.
pub struct Payload<'a>(pub &'a [u8]);

impl Payload<'_> {
    pub fn byte(&mut self) -> Result<u8, Fault> {
        self.0.split_off_first().copied().ok_or(Fault::Incomplete)
    }

    /// A little-endian number of `size` bytes.
    pub fn fixed(&mut self, size: usize) -> Result<u64, Fault> {
        let bytes = self.0.split_off(..size).ok_or(Fault::Incomplete)?;
        Ok(bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// Up to five bytes of seven bits, each with a bit that says whether another follows.
    pub fn count(&mut self) -> Result<u32, Fault> {
        let mut value = 0;
        for index in 0..5 {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << (7 * index);
            if byte & 0x80 == 0 {
                return value.try_into().map_err(|_| Fault::Bad);
            }
        }
        Err(Fault::Bad)
    }

    /// Like [`count`](Self::count), but the bits that it does not give are those of `previous`.
    pub fn timestamp(&mut self, previous: u64) -> Result<u64, Fault> {
        let mut value = 0;
        for index in 0..8 {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << (7 * index);
            if byte & 0x80 == 0 {
                return Ok(value | previous & u64::MAX << (7 * index + 7));
            }
        }
        Ok(value | self.fixed(1)? << 56)
    }

    /// A short address, which replaces the low bits of `previous`.
    pub fn short_address(&mut self, is1: bool, previous: Address) -> Result<Address, Fault> {
        let shift = if is1 { 1 } else { 2 };
        let first = self.byte()?;
        let (mut value, mut width) = (u64::from(first & 0x7f), 7);
        if first & 0x80 != 0 {
            (value, width) = (value | self.fixed(1)? << 7, 15);
        }
        Ok(Address(previous.0 & u64::MAX << (width + shift) | value << shift | u64::from(is1)))
    }

    /// A long address of `size` bytes.
    pub fn long_address(&mut self, is1: bool, size: usize) -> Result<Address, Fault> {
        let raw = self.fixed(size)?;
        // The manual has these bits as zero, so they show up corrupt trace.
        if raw & if is1 { 0x80 } else { 0x8080 } != 0 {
            return Err(Fault::Bad);
        }
        let low = if is1 { raw & 0xff00 | (raw & 0x7f) << 1 | 1 } else { is0_low_half(raw) };
        Ok(Address(raw & !0xffff | low))
    }
}

/// Bits 15:0 of a long IS0 address, whose first two bytes hold seven bits each.
#[inline]
pub fn is0_low_half(raw: u64) -> u64 {
    (raw & 0x7f) << 2 | (raw & 0x7f00) << 1
}
