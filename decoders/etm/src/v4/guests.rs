//! Tells a guest's trace from that of a host whose kernel runs at EL2.
//!
//! EL1 is then always a guest's. Both have an EL0, which the context does not tell apart: a guest's
//! is entered from EL1, or from EL2 at the place where an exception took it away.

use auxtrace_flow::{Context, HostOrGuest};

/// How many virtual CPUs can wait at EL0 on one core.
const WAITING: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Guests {
    host_at_el2: bool,
    running: bool,
    /// Whether the next address at EL0 is where that is entered.
    entering: bool,
    /// The host's thread, which is traced as the VMID.
    thread: Option<u32>,
    /// Each thread whose guest was taken away at EL0, and where; the newest first.
    waiting: [Option<(Option<u32>, u64)>; WAITING],
}

impl Guests {
    pub fn new(host_at_el2: bool) -> Self {
        Self { host_at_el2, ..Self::default() }
    }

    /// Whose code runs in `context`, at `address` if that is known yet.
    pub fn enter(&mut self, context: &Context, address: Option<u64>) -> HostOrGuest {
        // Only with the host extensions does EL2 have an upper half.
        self.host_at_el2 |= context.level == Some(2) && address.is_some_and(|it| it >> 63 != 0);
        if !self.host_at_el2 {
            return HostOrGuest::Host;
        }
        let same_thread = std::mem::replace(&mut self.thread, context.vmid) == context.vmid;
        let own = self.waiting.iter().position(|it| it.is_some_and(|it| it.0 == context.vmid));
        let left = own.and_then(|index| self.waiting[index]).map(|it| it.1);
        // The host steps over an instruction that it has emulated.
        let entry = address.filter(|_| self.entering);
        let resumes = entry.zip(left).is_some_and(|(now, left)| now.wrapping_sub(left) <= 4);
        self.entering = context.level != Some(0) || self.entering && address.is_none();
        self.running = match context.level {
            Some(0) => self.running && same_thread || resumes,
            level => level == Some(1),
        };
        if let Some(index) = own.filter(|_| self.running) {
            self.waiting[index] = None;
            self.waiting[index..].rotate_left(1);
        }
        if self.running { HostOrGuest::Guest } else { HostOrGuest::Host }
    }

    /// An exception is taken from `context`, and will return to `address`.
    pub fn leave(&mut self, context: &Context, address: u64) {
        self.entering = self.host_at_el2;
        if std::mem::take(&mut self.running) && context.level == Some(0) {
            self.waiting.rotate_right(1);
            self.waiting[0] = Some((context.vmid, address));
        }
    }
}
