//! The routine packets: short TNTs and TIPs, with the PADs between them.

use auxtrace_flow::{Burst, History, Lookahead, Outcomes, Routine, Walker, word_at};

use super::{Binding, Decoder, PacketContext, Phase, Tracing, WINDOW};
use crate::Packet;
use crate::packet::{Compression, ESCAPE, MTC, PAD, TIP, short_tnt};

/// TNT, PAD and the escape to longer headers are the even bytes.
const ODD: u64 = 0x0101_0101_0101_0101;
/// The outcomes in a full short TNT.
const FULL: usize = 6;
/// The most TNTs in a burst, as their outcomes share one queue.
const MAX_TNTS: usize = Outcomes::CAPACITY as usize / FULL;

/// By header: a short TNT's outcomes with their stop bit, and no outcomes for any other packet.
static OUTCOMES: [u8; 256] = {
    let mut table = [0; _];
    let mut header = 0;
    while header < table.len() {
        table[header] = short_tnt(header as u8).stopped() as u8;
        header += 1;
    }
    table
};

/// By a header's IPBytes field.
static COMPRESSIONS: [Compression; 8] = {
    let mut table = [Compression::SUPPRESSED; _];
    let mut field = 0;
    while field < table.len() {
        if let Some(compression) = Compression::of((field as u8) << 5) {
            table[field] = compression;
        }
        field += 1;
    }
    table
};

struct Packets;

impl Routine for Packets {
    const STRIDE: u32 = 8;
    const LONG_BURSTS: bool = true;
    const HISTORY: usize = 1;

    /// Full TNTs, and then perhaps one that is not full and PADs. Where it ends takes arithmetic and
    /// no table, so the processor can read on ahead.
    #[inline(always)]
    fn burst(bytes: &Lookahead) -> Option<Burst> {
        let outcomes = |header: u8| u64::from(OUTCOMES[usize::from(header)]);
        let (mut bits, mut full) = (0, 0);
        while full < MAX_TNTS - 1 && bytes[full] & 0x81 == 0x80 {
            bits |= (outcomes(bytes[full]) & ((1 << FULL) - 1)) << (FULL * full);
            full += 1;
        }
        let (word, last) = (word_at(bytes, full), bytes[full]);
        let outcomes = Outcomes::from_stopped(bits | outcomes(last) << (FULL * full));
        // The first byte that is odd or, after the last TNT, no PAD.
        let size = full + (word & (ODD | !0xff)).trailing_zeros() as usize / 8;
        let tip = tip_size(bytes[size]);
        let is_tip = bytes[size] & 0x1f == TIP && tip != 0 && last != ESCAPE;
        if !is_tip || may_be_in_psb(word_at(bytes, size + tip - 1) as u16) {
            let size = full + usize::from(last & 1 == 0 && last > ESCAPE);
            return (size != 0).then_some(Burst { outcomes, size, onward: false });
        }
        Some(Burst { outcomes, size, onward: true })
    }

    fn outcomes(byte: u8) -> Outcomes {
        short_tnt(byte)
    }

    #[inline(always)]
    fn target(bytes: &Lookahead, burst: &Burst, history: &History) -> Option<(u64, usize)> {
        let header = bytes[burst.size % 32];
        let target = COMPRESSIONS[usize::from(header >> 5)]
            .expand(word_at(bytes, burst.size + 1), history[0]);
        burst.onward.then_some((target, burst.size + tip_size(header)))
    }
}

/// Zero if a TIP with this header has no address.
#[inline(always)]
fn tip_size(header: u8) -> usize {
    // A nibble for each value of the IPBytes field.
    0x0907_7530 >> (4 * (header >> 5)) & 0xf
}

/// Whether a packet's last byte and the next are like two of a PSB's.
#[inline(always)]
fn may_be_in_psb(bytes: u16) -> bool {
    matches!(bytes, 0x8202 | 0x0282)
}

impl Decoder {
    /// Decodes from `position` up to the first packet that takes more care, and gives its position.
    #[inline]
    pub(super) fn fast_path(
        &mut self,
        bytes: &[u8],
        mut position: usize,
        walker: &mut Walker,
    ) -> usize {
        let flow = &self.flow;
        let is_routine = matches!(self.phase, Phase::Synced)
            && flow.tracing.is_on()
            && flow.binding == Binding::Interrupt
            && flow.next_isa.is_none()
            && flow.control_event.is_none()
            && !flow.doubt.is_open()
            && !self.config.no_tnt
            && !self.parser.is_in_block()
            && !self.doubts_branches();
        while is_routine && walker.address().is_some() {
            let mut history = [self.last_ip, 0, 0];
            let (end, unused) = walker.fast_path::<Packets>(bytes, position, &mut history);
            if bytes[position..end].iter().any(|&byte| byte != PAD) {
                (self.last_ip, self.flow.tracing) = (history[0], Tracing::On);
                self.clock.update(Packet::Tnt(Outcomes::NONE));
            }
            if !unused.is_empty() {
                self.flow.outcomes = unused;
                self.follow(&mut PacketContext { walker, packet: end - 1..end, ahead: &[] });
                return end;
            }
            position = match bytes[end..].first_chunk::<WINDOW>() {
                Some([PAD, ..]) => end + 1,
                Some(&[MTC, count, next, ..])
                    if !may_be_in_psb(u16::from_le_bytes([count, next])) =>
                {
                    self.keep_time(Packet::Mtc(count), walker);
                    end + 2
                }
                _ => return end,
            };
        }
        position
    }
}
