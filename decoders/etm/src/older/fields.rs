//! The fields that packets are made of.

use auxtrace_flow::Security;

use super::packet::{Branch, ISync, InstructionSet, PeState, SyncReason, Target};
use crate::{Config, Profile, Protocol};

/// Why there is no packet.
pub enum Fault {
    /// Its bytes have not all come yet.
    Incomplete,
    Bad,
}

/// What compressed fields are relative to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct History {
    pub target: Target,
    /// As it was traced, so perhaps in Gray code.
    pub timestamp: Option<u64>,
}

/// Reads the fields of one packet.
pub struct Fields<'a> {
    pub config: &'a Config,
    pub rest: &'a [u8],
    pub history: History,
    /// The cycles that the packet counts.
    pub cycles: u32,
}

impl Fields<'_> {
    pub fn is_cycle_accurate(&self) -> bool {
        self.config.is_cycle_accurate()
    }

    pub fn byte(&mut self) -> Result<u8, Fault> {
        self.rest.split_off_first().copied().ok_or(Fault::Incomplete)
    }

    /// A little-endian number, of a size in the usual code: 0, 1, 2 or 4 bytes.
    pub fn sized(&mut self, code: u32) -> Result<u32, Fault> {
        let size = [0, 1, 2, 4][code as usize & 3];
        (0..size).try_fold(0, |sum, at| Ok(sum | u32::from(self.byte()?) << (8 * at)))
    }

    /// Up to `most` bytes, of seven bits and a continuation bit; the last possible has eight.
    /// Gives the value and the number of bytes.
    pub fn continued(&mut self, most: u32) -> Result<(u64, u32), Fault> {
        let mut value = 0;
        for count in 1..most {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << (7 * (count - 1));
            if byte & 0x80 == 0 {
                return Ok((value, count));
            }
        }
        Ok((value | u64::from(self.byte()?) << (7 * (most - 1)), most))
    }

    pub fn context_id(&mut self) -> Result<Option<u32>, Fault> {
        match self.config.etmcr >> 14 & 3 {
            0 => Ok(None),
            code => self.sized(code).map(Some),
        }
    }

    pub fn timestamp(&mut self) -> Result<Option<u64>, Fault> {
        // PFT 1.0 has neither option, and reads both bits as zero.
        let (is_long, is_binary) = (self.config.etmccer >> 29 & 1, self.config.etmccer >> 28 & 1);
        let (most, width) = if is_long != 0 { (9, 64) } else { (7, 48) };
        let (value, count) = self.continued(most)?;
        self.history.timestamp = if count == most {
            Some(value & u64::MAX >> (64 - width))
        } else {
            let low = 7 * count;
            self.history.timestamp.map(|old| old >> low << low | value)
        };
        let from_gray = |gray| [1, 2, 4, 8, 16, 32].iter().fold(gray, |n, by| n ^ n >> by);
        let known = self.history.timestamp.filter(|&traced| traced != 0);
        Ok(known.map(|traced| if is_binary != 0 { traced } else { from_gray(traced) }))
    }

    /// Makes an I-Sync of its information byte and its address word.
    pub fn i_sync(&mut self, information: u8, word: Option<u32>) -> ISync {
        use SyncReason::*;
        let bit = |number: u32| information >> number & 1 != 0;
        let target = word.map(|word| {
            let (address, set) = match (bit(4) && self.is_etm3(), word & 1 != 0, bit(2)) {
                (true, ..) => (word, InstructionSet::Jazelle),
                (_, true, true) => (word & !1, InstructionSet::ThumbEE),
                (_, true, false) => (word & !1, InstructionSet::T32),
                (_, false, _) => (word, InstructionSet::A32),
            };
            Target { address, set }
        });
        self.history.target = target.unwrap_or_default();
        let has_hyp = self.config.etmccer >> 26 & 1 != 0;
        ISync {
            reason: [Periodic, TraceOn, Overflow, DebugExit][usize::from(information >> 5 & 3)],
            target,
            in_progress: None,
            context_id: None,
            state: PeState { security: security(bit(3)), hyp: Some(has_hyp && bit(1)) },
        }
    }

    /// A compressed address that starts with `first`, and its last byte if that has flags.
    pub fn address(&mut self, first: u8) -> Result<(Target, Option<u8>), Fault> {
        let Target { address, mut set } = self.history.target;
        let (mut value, mut width) = (u64::from(first >> 1 & 0x3f), 6);
        let (mut last, mut flags) = (first, None);
        while last & 0x80 != 0 && flags.is_none() {
            last = self.byte()?;
            let mut bits = 7;
            if width == 27 {
                (set, bits) = match last {
                    0x80.. if self.is_etm3() => (InstructionSet::A32, 3),
                    _ if last & 0x20 != 0 => (InstructionSet::Jazelle, 5),
                    _ if last & 0x10 != 0 && set == InstructionSet::ThumbEE => (set, 4),
                    _ if last & 0x10 != 0 => (InstructionSet::T32, 4),
                    _ if last & 0x08 != 0 => (InstructionSet::A32, 3),
                    _ => return Err(Fault::Bad),
                };
                flags = Some(last);
            } else if last & 0x80 == 0 && self.has_alternative_encoding() {
                (bits, flags) = (6, Some(last));
            }
            value |= u64::from(last & ((1 << bits) - 1)) << width;
            width += bits;
        }
        let shift = match set {
            InstructionSet::A32 => 2,
            InstructionSet::T32 | InstructionSet::ThumbEE => 1,
            InstructionSet::Jazelle => 0,
        };
        let kept = u64::from(address) >> (width + shift) << (width + shift);
        let address = (kept | value << shift) as u32;
        self.history.target = Target { address, set };
        Ok((self.history.target, flags))
    }

    /// A Branch Address packet, up to the end of its exception information.
    pub fn branch(&mut self, header: u8) -> Result<Branch, Fault> {
        let (target, flags) = self.address(header)?;
        let mut branch = Branch { target, exception: None, cancel: false, state: None };
        match flags.unwrap_or_default() {
            // The deprecated form, with numbers of its own. The vector tells which exception 0 is.
            flags @ 0x80.. if self.is_etm3() => {
                let by_vector = [8, 9, 10, 11, 12, 3, 14, 15][target.address as usize >> 2 & 7];
                let numbers = [by_vector, 14, 6, 7, 5, 15, 4, 1];
                branch.exception = Some(numbers[usize::from(flags >> 3 & 7)]);
                branch.cancel = flags & 0x40 != 0;
            }
            flags if flags & 0x40 != 0 => self.exception_information(&mut branch)?,
            _ => {}
        }
        Ok(branch)
    }

    fn exception_information(&mut self, branch: &mut Branch) -> Result<(), Fault> {
        let first = self.byte()?;
        let (mut number, mut hyp) = (u16::from(first >> 1 & 0xf), None);
        if first & 0x80 != 0 {
            let second = self.byte()?;
            // ETMv3 can add, or skip to, a byte that says where a paused instruction resumes.
            if second & 0x40 == 0 || !self.is_etm3() {
                number |= u16::from(second & 0x1f) << 4;
                hyp = Some(second & 0x20 != 0);
                if second & 0x80 != 0 && self.is_etm3() {
                    self.byte()?;
                }
            }
        }
        branch.target = self.alternative_set(first);
        branch.exception = (number != 0).then_some(number);
        branch.cancel = first & 0x20 != 0 && self.is_etm3();
        let security = security(first & 1 != 0);
        branch.state = Some(PeState { security, hyp });
        Ok(())
    }

    /// Applies the AltISA bit of `information` to the latest address.
    pub fn alternative_set(&mut self, information: u8) -> Target {
        let set = &mut self.history.target.set;
        if matches!(set, InstructionSet::T32 | InstructionSet::ThumbEE) {
            *set = match information & 0x40 {
                0 => InstructionSet::T32,
                _ => InstructionSet::ThumbEE,
            };
        }
        self.history.target
    }

    /// Whether a short address can be followed by exception information. Every Cortex-M's can.
    fn has_alternative_encoding(&self) -> bool {
        let Config { etmidr, profile, .. } = *self.config;
        let says_so = etmidr >> 20 & 1 != 0 && etmidr >> 4 & 0xf >= 4;
        says_so || profile != Profile::A || !self.is_etm3()
    }

    fn is_etm3(&self) -> bool {
        self.config.protocol == Protocol::Etm3
    }
}

fn security(non_secure: bool) -> Security {
    if non_secure { Security::NonSecure } else { Security::Secure }
}
