//! What the processor does, and how it was programmed.

use std::ops::Range;

use fastrand::Rng;

/// Which timing packets there are. Each includes the ones before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timing {
    None,
    Tsc,
    Mtc,
    Cyc,
}

/// The default is what perf asks of a Core processor.
#[derive(Clone, Debug)]
pub struct Options {
    /// Bytes between PSBs.
    pub psb_period: usize,
    pub timing: Timing,
    pub return_compression: bool,
    /// Whether returns from older calls are still compressed after one that went elsewhere. libipt
    /// cannot follow that, as it pops only at compressed returns.
    pub compress_after_miss: bool,
    /// Whether there are TNT packets at all.
    pub tnt: bool,
    pub long_tnt: bool,
    pub deferred_tips: bool,
    /// Whether to add padding, and to compress addresses less than is possible.
    pub loose: bool,
    /// Whether PADs align TIPs as on silicon: one of 3 or 5 bytes crosses no multiple of 8, and the
    /// address in a longer one starts at such a multiple.
    pub aligned_tips: bool,
    /// Whether transactions begin and commit at random. An interrupt in one becomes its abort.
    pub transactions: bool,
    /// Whether power and maintenance packets come at random.
    pub power: bool,
    /// Whether PEBS blocks come at random.
    pub pebs: bool,
    /// The addresses that are traced. The flow may leave them only by a branch.
    pub filter: Option<Range<u64>>,
    /// Erratum SKL014: a direct branch that leaves the filter gives no target.
    pub skl014: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            psb_period: 16 << 10,
            timing: Timing::Mtc,
            return_compression: true,
            compress_after_miss: true,
            tnt: true,
            long_tnt: false,
            deferred_tips: false,
            loose: false,
            aligned_tips: false,
            transactions: false,
            power: false,
            pebs: false,
            filter: None,
            skl014: false,
        }
    }
}

impl Options {
    /// Any mixture, but with TNT and no filter.
    pub fn random(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            psb_period: 32 << rng.u32(..8),
            timing: [Timing::None, Timing::Tsc, Timing::Mtc, Timing::Cyc][rng.usize(..4)],
            return_compression: rng.u32(..4) != 0,
            compress_after_miss: rng.bool(),
            long_tnt: rng.bool(),
            deferred_tips: rng.bool(),
            loose: rng.bool(),
            transactions: rng.bool(),
            power: rng.bool(),
            pebs: rng.bool(),
            aligned_tips: rng.bool(),
            ..Self::default()
        }
    }
}
