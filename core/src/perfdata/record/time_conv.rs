//! TIME_CONV.

use crate::perfdata::bytes::{Fields, Put};

/// How the CPU's counter converts to perf's clock; a copy of `perf_event_mmap_page`'s fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimeConv {
    pub shift: u64,
    pub mult: u64,
    pub zero: u64,
    pub cycles: u64,
    pub mask: u64,
    /// Whether the conversion holds at all.
    pub cap_user_time_zero: bool,
    /// Whether the counter is narrower than 64 bits, so that `cycles` and `mask` apply.
    pub cap_user_time_short: bool,
}

impl TimeConv {
    pub(super) fn parse(mut fields: Fields) -> Option<Self> {
        let [shift, mult, zero] = fields.get()?;
        // The old form ends here, and was only written when it held.
        let [cycles, mask] = fields.get().unwrap_or_default();
        let [cap_zero, cap_short] = fields.get().unwrap_or([1u8, 0]);
        let (cap_user_time_zero, cap_user_time_short) = (cap_zero != 0, cap_short != 0);
        Some(Self { shift, mult, zero, cycles, mask, cap_user_time_zero, cap_user_time_short })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.put([self.shift, self.mult, self.zero, self.cycles, self.mask]);
        out.put(u64::from(self.cap_user_time_zero) | u64::from(self.cap_user_time_short) << 8);
    }
}
