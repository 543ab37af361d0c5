//! Time: TSC, TMA, MTC, CBR and CYC packets to TSC ticks.

use crate::{Config, Packet};

/// Keeps the time of one stream, in TSC ticks.
///
/// A TSC packet sets it, whatever came before. From there it only goes forward: exactly at each
/// MTC, and by estimate at each CYC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    /// An MTC comes every two to this power crystal ticks.
    mtc_period: u8,
    tsc_ctc_ratio: Option<(u32, u32)>,
    nominal_ratio: Option<u8>,
    /// From CBR; 0 until there is one.
    core_ratio: u8,
    reading: Option<SinceTsc>,
}

/// What is known since the last TSC packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct SinceTsc {
    tsc: u64,
    now: u64,
    crystal: Option<Crystal>,
    /// The core has run `cycles` since the time `cycles_from`.
    cycles_from: u64,
    cycles: u64,
    /// Whether the last packet was a CYC, which then counted up to this one.
    after_cyc: bool,
}

/// Ties MTC packets to the TSC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Crystal {
    /// The TSC at some crystal tick, and how far into an MTC period that tick was.
    origin: u64,
    phase: u64,
    /// The periods that have begun since.
    periods: u64,
    /// The latest period's MTC payload. TMA may give only the bits of it that `known` has.
    mtc: u8,
    known: u8,
}

impl Clock {
    pub fn new(config: &Config) -> Self {
        let ratio = config.mtc_period.and(config.tsc_ctc_ratio);
        Self {
            mtc_period: config.mtc_period.unwrap_or(0) & 0xf,
            tsc_ctc_ratio: ratio.filter(|&(tsc, crystal)| tsc != 0 && crystal != 0),
            nominal_ratio: config.nominal_ratio,
            core_ratio: 0,
            reading: None,
        }
    }

    /// The time, once a TSC packet has given it.
    pub fn now(&self) -> Option<u64> {
        self.reading.map(|reading| reading.now)
    }

    /// The core's frequency, as a multiple of the bus clock's.
    pub fn core_ratio(&self) -> Option<u8> {
        (self.core_ratio != 0).then_some(self.core_ratio)
    }

    /// Takes the stream's next packet, of any kind.
    #[inline]
    pub fn update(&mut self, packet: Packet) {
        match (packet, &mut self.reading) {
            (Packet::Pad, _) => return,
            (Packet::Tsc(tsc), _) => self.reading = Some(SinceTsc::new(tsc)),
            (Packet::Cbr(ratio), reading) if ratio != self.core_ratio => {
                self.core_ratio = ratio;
                reading.iter_mut().for_each(SinceTsc::restart_cycles);
            }
            (Packet::Tma { ctc, fast_counter }, Some(reading)) => {
                reading.crystal = Some(Crystal {
                    origin: reading.tsc.saturating_sub(fast_counter.into()),
                    phase: u64::from(ctc) % (1 << self.mtc_period),
                    periods: 0,
                    mtc: (ctc >> self.mtc_period) as u8,
                    known: (u16::MAX >> self.mtc_period) as u8,
                });
            }
            (Packet::Mtc(mtc), Some(reading)) => {
                if let Some(ratio) = self.tsc_ctc_ratio {
                    reading.mtc(mtc, self.mtc_period, ratio);
                }
            }
            (Packet::Cyc(cycles), Some(reading)) => {
                if let (Some(nominal), core @ 1..) = (self.nominal_ratio, self.core_ratio) {
                    reading.cycles = reading.cycles.saturating_add(cycles);
                    let ticks = reading.cycles.saturating_mul(nominal.into()) / u64::from(core);
                    reading.advance(reading.cycles_from.saturating_add(ticks));
                }
            }
            _ => {}
        }
        if let Some(reading) = &mut self.reading {
            reading.after_cyc = matches!(packet, Packet::Cyc(_));
        }
    }
}

impl SinceTsc {
    fn new(tsc: u64) -> Self {
        Self { tsc, now: tsc, crystal: None, cycles_from: tsc, cycles: 0, after_cyc: false }
    }

    fn mtc(&mut self, mtc: u8, period: u8, (numerator, denominator): (u32, u32)) {
        // With no TMA, the first MTC is only known to come no earlier than now.
        let crystal = self.crystal.get_or_insert(Crystal {
            origin: self.now,
            phase: 0,
            periods: 0,
            mtc,
            known: u8::MAX,
        });
        let passed = match mtc.wrapping_sub(crystal.mtc) & crystal.known {
            // It is the MTC of the period that the TMA was in.
            0 if crystal.periods == 0 => return,
            0 => 256,
            passed => u64::from(passed),
        };
        (crystal.mtc, crystal.known) = (mtc, u8::MAX);
        crystal.periods += passed;
        let elapsed = crystal.periods.saturating_mul(1 << period) - crystal.phase;
        let ticks = elapsed.saturating_mul(numerator.into()) / u64::from(denominator);
        let time = crystal.origin.saturating_add(ticks);
        self.advance(time);
        if self.after_cyc {
            (self.cycles_from, self.cycles) = (time, 0);
        }
    }

    fn advance(&mut self, time: u64) {
        self.now = self.now.max(time);
    }

    fn restart_cycles(&mut self) {
        (self.cycles_from, self.cycles) = (self.now, 0);
    }
}
