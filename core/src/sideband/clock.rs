//! From the trace's ticks to perf's nanoseconds, and back.

use crate::perfdata::TimeConv;

/// A TSC packet holds only this much of the counter.
const TSC_PACKET_BITS: u32 = 56;

#[derive(Clone, Copy, Debug)]
pub(crate) struct PerfClock {
    shift: u32,
    mult: u32,
    /// The time at tick zero, which is usually before the clock's own zero.
    zero: i64,
    /// Ticks hold the bits of `mask`, and stand for the first such count from `base` on.
    base: u64,
    mask: u64,
}

impl PerfClock {
    /// `None` if the counter does not convert.
    pub fn new(conv: &TimeConv) -> Option<Self> {
        let short = conv.cap_user_time_short;
        let clock = Self {
            shift: conv.shift.try_into().ok().filter(|&shift| shift < 64)?,
            mult: conv.mult.try_into().ok().filter(|&mult| mult > 0)?,
            zero: conv.zero.cast_signed(),
            base: if short { conv.cycles } else { 0 },
            mask: if short { conv.mask } else { u64::MAX },
        };
        conv.cap_user_time_zero.then_some(clock)
    }

    /// The clock for TSC packets from about when the whole TSC read `reference`. It outgrows
    /// them after some nine months of uptime.
    pub fn for_tsc_packets(self, reference: u64) -> Self {
        let base = reference.saturating_sub(1 << (TSC_PACKET_BITS - 1));
        Self { base, mask: (1 << TSC_PACKET_BITS) - 1, ..self }
    }

    fn count(self, ticks: u64) -> u64 {
        self.base.wrapping_add(ticks.wrapping_sub(self.base) & self.mask)
    }

    pub fn nanoseconds(self, ticks: u64) -> u64 {
        let elapsed = (i128::from(self.count(ticks)) * i128::from(self.mult)) >> self.shift;
        (elapsed + i128::from(self.zero)).clamp(0, u64::MAX.into()) as u64
    }

    /// The first tick from `now` on at which it is `time`; for `u64::MAX`, never.
    pub fn reaches(self, time: u64, now: u64) -> u64 {
        if time == u64::MAX {
            return u64::MAX;
        }
        let elapsed = (i128::from(time) - i128::from(self.zero)).max(0).cast_unsigned();
        let count = (elapsed << self.shift).div_ceil(self.mult.into());
        let ahead = count.saturating_sub(self.count(now).into());
        now.saturating_add(ahead.try_into().unwrap_or(u64::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock() -> PerfClock {
        let (shift, mult, zero) = (31, 0x3555_5555, 5000u64.wrapping_neg());
        let conv = TimeConv { shift, mult, zero, cap_user_time_zero: true, ..Default::default() };
        PerfClock::new(&conv).unwrap()
    }

    #[test]
    fn reaches_gives_the_first_such_tick() {
        for time in (1..1000).map(|n| n * 987_654_321_987) {
            let tick = clock().reaches(time, 7);
            assert!(clock().nanoseconds(tick) >= time && clock().nanoseconds(tick - 1) < time);
        }
    }

    #[test]
    fn tsc_packets_regain_their_top_bits() {
        let tsc = (3 << 56) - 100;
        let (short, packet) = (clock().for_tsc_packets(tsc + 500), tsc & ((1 << 56) - 1));
        assert_eq!(short.nanoseconds(packet), clock().nanoseconds(tsc));
    }
}
