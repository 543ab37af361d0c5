//! The routine packets. Nearly all of an A64 trace is atoms, and the addresses of indirect branches.

use auxtrace_flow::{Burst, History, Isa, Lookahead, Outcomes, Plan, Routine, Walker, word_at};

use super::packet::{Address, Packet};
use super::payload::is0_low_half;
use super::{Decoder, atoms};

/// The most packets that are joined in a burst.
const MAX_PACKETS: usize = 4;

/// The atoms of each header, with their stop bit, and their number; none if they are too many.
static ATOMS: [(u16, u8); 256] = {
    let mut table = [(1, 0); 256];
    let mut header = 0;
    while header < 256 {
        let atoms = atoms::of(header as u8);
        if atoms.len() <= Plan::MAX_OUTCOMES {
            table[header] = (atoms.stopped() as u16, atoms.len() as u8);
        }
        header += 1;
    }
    table
};

struct Packets;

impl Routine for Packets {
    const STRIDE: u32 = 12;
    const LONG_BURSTS: bool = false;
    const HISTORY: usize = 3;

    #[inline(always)]
    fn burst(bytes: &Lookahead) -> Option<Burst> {
        let (first, mut count @ 1..) = ATOMS[usize::from(bytes[0])] else { return None };
        let (mut atoms, mut size) = (u64::from(first), 1);
        while size < MAX_PACKETS
            && let (more, more_count @ 1..) = ATOMS[usize::from(bytes[size])]
            && u32::from(count + more_count) <= Self::STRIDE
        {
            atoms = atoms ^ 1 << count | u64::from(more) << count;
            (count, size) = (count + more_count, size + 1);
        }
        Some(Burst { outcomes: Outcomes::from_stopped(atoms), size, onward: false })
    }

    fn outcomes(byte: u8) -> Outcomes {
        atoms::of(byte)
    }

    /// An IS0 Address packet's.
    #[inline(always)]
    fn target(bytes: &Lookahead, burst: &Burst, history: &History) -> Option<(u64, usize)> {
        let (header, payload) = (bytes[burst.size % 32], word_at(bytes, burst.size + 1));
        let (newest, low) = (history[0], is0_low_half(payload));
        let (target, size) = match header {
            0x90 => (newest, 1),
            0x91 => (history[1], 1),
            0x92 => (history[2], 1),
            0x95 if payload & 0x80 == 0 => (newest & !0x1ff | low & 0x1ff, 2),
            0x95 => (newest & !0x1_ffff | low | (payload & 0x8000) << 1, 3),
            0x9a if payload & 0x8080 == 0 => {
                (newest & !0xffff_ffff | payload & 0xffff_0000 | low, 5)
            }
            0x9d if payload & 0x8080 == 0 => (payload & !0xffff | low, 9),
            _ => return None,
        };
        // A zero may be part of an A-Sync that began within the packet.
        let end = burst.size + size;
        (bytes[end % 32] != 0).then_some((target, end))
    }
}

impl Decoder {
    /// Decodes from `position` up to the first packet that takes more care, and gives its position.
    #[inline]
    pub(super) fn fast_path(
        &mut self,
        bytes: &[u8],
        position: usize,
        walker: &mut Walker,
    ) -> usize {
        let addresses = &mut self.parser.history.addresses;
        let is_routine = bytes.get(position).is_some_and(|&header| header >= atoms::FIRST_HEADER)
            && self.parser.features.max_speculation == 0
            && self.progress.is_routine()
            && walker.isa() == Isa::A64
            && !addresses.iter().any(|address| address.is_t32());
        if !is_routine {
            return position;
        }
        let mut history = addresses.map(|address| address.0);
        let (end, unused) = walker.fast_path::<Packets>(bytes, position, &mut history);
        *addresses = history.map(Address);
        if !unused.is_empty() {
            self.follow(Packet::Atoms(unused), end - 1, walker);
        }
        end
    }
}
