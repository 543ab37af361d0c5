//! How Intel PT was programmed, and on what.

use std::ops::Range;

use crate::{Cpu, Errata};

/// All that decoding needs to know besides the trace. The default suits a bare dump.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// Selects the errata.
    pub cpu: Option<Cpu>,
    /// Errata to allow for besides the processor's own.
    pub more_errata: Errata,
    /// Whether TSC packets were switched on.
    pub tsc: bool,
    /// Whether BranchEn was off, so that the trace holds events but no flow.
    pub no_branches: bool,
    /// Whether DisRETC was on.
    pub no_return_compression: bool,
    /// Whether DisTNT was on, so that conditional branches left no trace.
    pub no_tnt: bool,
    /// MTCFreq, if MTC packets were switched on.
    pub mtc_period: Option<u8>,
    /// TSC ticks to crystal clock ticks, as numerator and denominator (CPUID leaf 0x15).
    pub tsc_ctc_ratio: Option<(u32, u32)>,
    /// The maximum non-turbo ratio, by which CYC packets convert to TSC ticks.
    pub nominal_ratio: Option<u8>,
    /// The address ranges that were traced, if filters chose some and their addresses are known.
    pub filters: Vec<Range<u64>>,
    /// Whether the traced system is itself a guest, so that PIP's non-root bit means nothing.
    #[doc(hidden)]
    pub within_guest: bool,
}

impl Config {
    /// All the errata that apply.
    #[doc(hidden)]
    pub fn errata(&self) -> Errata {
        Errata::of(self.cpu).union(self.more_errata)
    }
}
