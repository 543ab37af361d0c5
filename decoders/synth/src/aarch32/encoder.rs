//! Writes the packets, picking at random wherever a trace unit has a choice.

use fastrand::Rng;

use super::Protocol::{Etm3, Etm4, Ptm};
use super::{Code, Options};
use crate::{Instruction, Op};

const IRQ: u8 = 14;
const RETURN_STACK_DEPTH: usize = 4;

/// An I-Sync's reason.
#[derive(Clone, Copy, PartialEq)]
pub enum Restart {
    Periodic,
    TraceOn,
    Overflow,
}

pub struct Encoder {
    options: Options,
    random: Rng,
    bytes: Vec<u8>,
    atoms: Vec<bool>,
    /// The latest that was traced.
    address: u64,
    /// The latest instruction, if it was no waypoint.
    untraced: Option<u64>,
    returns: Vec<u64>,
    times: Vec<u64>,
}

impl Encoder {
    pub fn new(options: Options, random: Rng) -> Self {
        Self {
            options,
            random,
            bytes: Vec::new(),
            atoms: Vec::new(),
            address: 0,
            untraced: None,
            returns: Vec::new(),
            times: Vec::new(),
        }
    }

    /// The trace, and the times in it.
    pub fn finish(mut self) -> (Vec<u8>, Vec<u64>) {
        self.flush();
        (self.bytes, self.times)
    }

    pub fn run(&mut self, instruction: Instruction, passed: bool, target: Option<u64>) {
        let Instruction { address, op, .. } = instruction;
        let Options { protocol, .. } = self.options;
        self.untraced = (op == Op::Plain && protocol != Etm3).then_some(address);
        if self.untraced.is_some() {
            return;
        }
        let traced = target.filter(|&target| match op {
            Op::Jump(_) | Op::JumpIf(_) | Op::Call(_) => {
                let exchanges = Code::is_t32(target) != Code::is_t32(address);
                self.options.broadcast || exchanges && protocol == Etm3
            }
            Op::ExceptionReturn => true,
            _ => self.returns.pop_if(|top| *top == target).is_none(),
        });
        if passed && self.options.return_stack && matches!(op, Op::Call(_) | Op::IndirectCall) {
            self.returns.push(instruction.end());
            self.returns.drain(..self.returns.len().saturating_sub(RETURN_STACK_DEPTH));
        }
        if traced.is_none() || protocol != Ptm {
            self.atoms.push(passed);
        }
        if let Some(target) = traced {
            self.flush();
            self.branch(target, None);
        }
    }

    pub fn interrupt(&mut self, before: u64, handler: u64) {
        let cancel = self.options.protocol == Etm3 && self.random.bool();
        if cancel && self.options.for_opencsd {
            self.flush();
            self.bytes.push(0x66);
        }
        self.atoms.extend(cancel.then_some(true));
        self.flush();
        match (self.options.protocol, self.untraced.take()) {
            (Etm4, _) => {
                self.bytes.extend([0x06, IRQ << 1 | 1]);
                self.long_address(0x9a, before);
            }
            (Ptm, Some(last)) => {
                self.bytes.push(0x72);
                self.compressed_address(last, false);
            }
            _ => {}
        }
        self.branch(handler, Some(u8::from(cancel) << 5 | IRQ << 1 | 1));
    }

    pub fn sync(&mut self, address: u64, reason: Restart) {
        self.flush();
        self.returns.clear();
        self.address = address;
        if self.options.protocol == Etm4 {
            self.bytes.extend(&[0x00, 0x05][..2 * usize::from(reason == Restart::Overflow)]);
            self.bytes.extend(crate::etm::A_SYNC);
            self.bytes.extend([0x01, 0x00]);
            self.bytes.extend((reason != Restart::Periodic).then_some(0x04));
            self.long_address(0x82, address);
            return self.bytes.push(0x20);
        }
        self.bytes.extend([0, 0, 0, 0, 0, 0x80]);
        let word = (address as u32 | u32::from(Code::is_t32(address))).to_le_bytes();
        let information = (reason as u8) << 5 | 0x09;
        let counts = self.options.cycle_accurate && reason != Restart::Periodic;
        if self.options.protocol == Ptm {
            self.bytes.push(0x08);
            self.bytes.extend(word.into_iter().chain([information]));
            if counts {
                self.cycle_count(0);
            }
            self.context_id();
        } else {
            self.bytes.extend(if counts { &[0x70, 0x85, 0x01][..] } else { &[0x08] });
            self.context_id();
            self.bytes.extend([information].into_iter().chain(word));
        }
        self.timestamp(true);
    }

    /// Something that leaves the flow alone.
    pub fn aside(&mut self) {
        self.flush();
        match self.random.u8(..5) {
            _ if self.options.protocol == Etm4 => {}
            0 => self.bytes.push(0x66),
            1 => self.bytes.push(0x0c),
            2 if self.options.context_id_size != 0 => {
                self.bytes.push(0x6e);
                self.context_id();
            }
            // Normal Data with an address and four bytes, then Value Not Traced with an address.
            3 if self.options.data => self.bytes.extend([0x2e, 0x81, 1, 8, 0, 0x70, 1, 0x7a, 5]),
            _ => self.timestamp(false),
        }
    }

    fn context_id(&mut self) {
        let size = [0, 1, 2, 4][self.options.context_id_size as usize];
        self.bytes.extend(&[0x11, 0x22, 0x33, 0x44][..size]);
    }

    fn timestamp(&mut self, whole: bool) {
        if !self.options.timestamps {
            return;
        }
        let long = self.options.long_timestamps;
        let encode = |time: u64| if long { time } else { time ^ time >> 1 };
        let old = self.times.last().copied().unwrap_or(if long { 1 << 60 } else { 1 << 46 });
        let new = old + (1 << self.random.u32(..30));
        self.times.push(new);
        let changed = (encode(old) ^ encode(new)).ilog2() / 7 + 1;
        let count = [changed, if long { 9 } else { 7 }][usize::from(whole)];
        self.bytes.push(0x42);
        self.groups(encode(new), count);
        if self.options.protocol == Ptm && self.options.cycle_accurate {
            self.cycle_count(0);
        }
    }

    /// `count` bytes of seven bits each, all but the last with a continuation bit.
    fn groups(&mut self, value: u64, count: u32) {
        let group = |at: u32| (value >> (7 * at)) as u8 & 0x7f | u8::from(at + 1 < count) << 7;
        self.bytes.extend((0..count).map(group));
    }

    /// PTM's, whose first byte also holds `flags`.
    fn cycle_count(&mut self, flags: u8) {
        let (low, more) = (self.random.u8(..16), self.random.u32(..5));
        self.bytes.push(flags | u8::from(more != 0) << 6 | low << 2);
        self.groups(0x123_4567, more);
    }

    fn branch(&mut self, target: u64, exception: Option<u8>) {
        if self.options.protocol == Etm4 {
            return self.long_address(0x9a, target);
        }
        self.compressed_address(target, exception.is_some());
        self.bytes.extend(exception);
        if self.options.protocol == Ptm && self.options.cycle_accurate {
            self.cycle_count(0);
        }
    }

    fn compressed_address(&mut self, address: u64, has_exception: bool) {
        let (old, is_t32) = (self.address, Code::is_t32(address));
        self.address = address;
        let (shift, marker) = if is_t32 { (1, 0x10) } else { (2, 0x08) };
        let widths = match (self.options.alternative_encoding, has_exception) {
            _ if is_t32 != Code::is_t32(old) => [None; 4],
            (false, true) => [None; 4],
            (false, false) => [6, 13, 20, 27].map(Some),
            (true, _) => [(!has_exception).then_some(6), Some(12), Some(19), Some(26)],
        };
        let least = self.random.usize(..16).saturating_sub(11);
        let fits = |at: &usize| widths[*at].is_some_and(|w| (old ^ address) >> (shift + w) == 0);
        let last = (least..4).find(fits).unwrap_or(4);
        let bits = widths.get(last).copied().flatten().unwrap_or(32);
        let value = address >> shift & ((1 << bits) - 1);
        self.groups(value << 1 | 1, last as u32 + 1);
        let flags = u8::from(has_exception) << 6 | if last == 4 { marker } else { 0 };
        *self.bytes.last_mut().expect("an address has bytes") |= flags;
    }

    /// ETMv4's, of 32 bits. The header for T32 is the one after that for A32.
    fn long_address(&mut self, header: u8, address: u64) {
        let byte = |low: u32| (address >> low) as u8;
        self.bytes.extend(if Code::is_t32(address) {
            [header + 1, byte(1) & 0x7f, byte(8)]
        } else {
            [header, byte(2) & 0x7f, byte(9) & 0x7f]
        });
        self.bytes.extend([byte(16), byte(24)]);
    }

    fn flush(&mut self) {
        let atoms = std::mem::take(&mut self.atoms);
        let mut rest = &atoms[..];
        while let [first, ..] = *rest {
            let used = match (self.options.protocol, self.options.cycle_accurate) {
                (Etm3, _) => self.p_header(rest),
                (Etm4, _) => {
                    self.bytes.push(0xf6 | u8::from(first));
                    1
                }
                (Ptm, true) => {
                    self.cycle_count(0x80 | u8::from(!first) << 1);
                    1
                }
                (Ptm, false) => {
                    let some = &rest[..rest.len().min(self.random.usize(1..=5))];
                    let marker = u8::from(some.len() > 1);
                    let bits = some.iter().fold(marker, |bits, &e| bits << 1 | u8::from(!e));
                    self.bytes.push(0x80 | bits << 1);
                    some.len()
                }
            };
            rest = &rest[used..];
        }
    }

    /// Writes one, and says how many atoms it holds.
    fn p_header(&mut self, atoms: &[bool]) -> usize {
        let (timed, waits) = (self.options.cycle_accurate, self.random.u8(..8) << 2);
        let (header, used) = match (self.random.u8(..6), atoms) {
            (0, &[first, second, ..]) => (0x82 | u8::from(!first) << 3 | u8::from(!second) << 2, 2),
            (1, _) if timed => (0xa0 | waits, 0),
            (2, [true, ..]) if timed => (0xe0 | waits, 1),
            (3, &[first, ..]) if timed => (0x92 | u8::from(!first) << 2, 1),
            _ => {
                let most = if timed { 7 } else { 15 };
                let executed = atoms.iter().take(most).take_while(|&&e| e).count();
                let failed = atoms.get(executed) == Some(&false);
                let header = 0x80 | u8::from(failed) << 6 | (executed as u8) << 2;
                (header, executed + usize::from(failed))
            }
        };
        self.bytes.push(header);
        used
    }
}
