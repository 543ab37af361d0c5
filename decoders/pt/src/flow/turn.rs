//! What the tight loop reads at a time: some short TNTs, and the TIP after them if there is one.

use std::hint::select_unpredictable;

use auxtrace_flow::Outcomes;

use crate::packet::{Compression, TIP, short_tnt};

/// The outcomes in a full short TNT.
const FULL: usize = 6;
/// The most TNTs in a turn, as their outcomes share one queue.
pub const MAX_TNTS: usize = Outcomes::CAPACITY as usize / FULL;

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

/// By header: a TIP's compression, and no payload for any other packet.
static TIPS: [Compression; 256] = {
    let mut table = [Compression::SUPPRESSED; _];
    let mut header = TIP as usize;
    while header < table.len() {
        if let Some(compression) = Compression::of(header as u8) {
            table[header] = compression;
        }
        header += 1 << 5;
    }
    table
};

/// The size of a TIP with an address, in a nibble for each value of its IPBytes field.
const TIP_SIZES: u32 = 0x0907_7530;

/// Where the next turn starts takes arithmetic and no table, so the processor can read on ahead.
pub struct Turn {
    pub outcomes: Outcomes,
    pub tnts: usize,
    pub has_tip: bool,
    header: u8,
    payload: u64,
}

impl Turn {
    /// Nothing if `window` starts with another packet. It must hold the longest turn.
    #[inline(always)]
    pub fn read(window: &[u8]) -> Option<Self> {
        let outcomes = |header: u8| u64::from(OUTCOMES[usize::from(header)]);
        let (mut bits, mut full) = (0, 0);
        while full < MAX_TNTS - 1 && window[full] & 0x81 == 0x80 {
            bits |= (outcomes(window[full]) & ((1 << FULL) - 1)) << (FULL * full);
            full += 1;
        }
        let last = window[full];
        let outcomes = Outcomes::from_stopped(bits | outcomes(last) << (FULL * full));
        // PAD and the escape to longer headers are the other even bytes.
        let (is_even, is_other) = (last & 1 == 0, last & !2 == 0);
        let header = select_unpredictable(is_even, window[full + 1], last);
        let tnts = full + usize::from(is_even);
        if is_other || TIPS[usize::from(header)].bytes == 0 {
            let tnts = tnts - usize::from(is_other);
            return (tnts != 0).then_some(Self {
                outcomes,
                tnts,
                has_tip: false,
                header,
                payload: 0,
            });
        }
        let payload = u64::from_le_bytes(*window[tnts + 1..].first_chunk()?);
        Some(Self { outcomes, tnts, has_tip: true, header, payload })
    }

    #[inline(always)]
    pub fn target(&self, last_ip: u64) -> u64 {
        TIPS[usize::from(self.header)].expand(self.payload, last_ip)
    }

    #[inline(always)]
    pub fn tip_size(&self) -> usize {
        (TIP_SIZES >> (4 * (self.header >> 5)) & 0xf) as usize
    }
}
