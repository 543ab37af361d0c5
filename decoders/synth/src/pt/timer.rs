//! Timing packets.

use super::{Packets, Timing};

/// TSC ticks to a tick of the crystal clock.
pub const TSC_PER_CTC: u32 = 100;
/// MTCFreq.
pub const MTC_PERIOD: u8 = 3;
/// Both the nominal ratio and the actual one, so that a cycle is a TSC tick.
pub const CORE_RATIO: u8 = 24;

const TSC_PER_MTC: u64 = (TSC_PER_CTC as u64) << MTC_PERIOD;

pub(super) struct Timer {
    timing: Timing,
    now: u64,
    /// What the TSC reads more than the time, as it does in a guest.
    pub offset: u64,
}

impl Timer {
    pub fn new(timing: Timing) -> Self {
        Self { timing, now: 0, offset: 0 }
    }

    /// Sets the time, with no packet.
    pub fn set(&mut self, now: u64) {
        self.now = now;
    }

    /// The timing packets of PSB+.
    pub fn status(&self, packets: &mut Packets) {
        if self.timing >= Timing::Tsc {
            packets.tsc(self.now.wrapping_add(self.offset));
        }
        if self.timing >= Timing::Mtc {
            let ratio = u64::from(TSC_PER_CTC);
            packets.tma((self.now / ratio) as u16, (self.now % ratio) as u16);
        }
        packets.cbr(CORE_RATIO);
    }

    /// What a processor sends while time passes. It sleeps through any long while.
    pub fn advance(&mut self, time: u64, packets: &mut Packets) {
        assert!(time >= self.now, "time goes forward");
        let periods = self.now / TSC_PER_MTC + 1..time / TSC_PER_MTC + 1;
        if self.timing == Timing::Tsc || periods.end - periods.start > 32 {
            self.count_to(time, packets);
            return self.status(packets);
        }
        if self.timing >= Timing::Mtc {
            for period in periods {
                self.count_to(period * TSC_PER_MTC, packets);
                packets.mtc(period as u8);
            }
        }
        self.count_to(time, packets);
    }

    fn count_to(&mut self, time: u64, packets: &mut Packets) {
        if self.timing == Timing::Cyc {
            packets.cyc(time - self.now);
        }
        self.now = time;
    }
}
