//! Where in its thread's flow a sample falls.
//!
//! A sample belongs after the last steps of its thread that have an earlier time. The trace's
//! clock is coarse, so where an interrupt or system call left the flow at the sample's own address,
//! that is the place instead.

use std::collections::VecDeque;

use auxtrace_flow::Reason;

use super::{LeadUp, LeadUps};

/// In nanoseconds, how long after a thread's flow breaks off a sample is still taken to follow it.
const NEAR: u64 = 1_000_000;
/// In nanoseconds, the longest that the kernel takes from an interrupt to its sample.
const SKID: u64 = 50_000;
/// How many of a thread's coming samples each interrupt is compared with.
pub const LOOK_AHEAD: usize = 8;

/// The samples that a thread's flow has yet to reach, and where that flow is.
#[derive(Default)]
pub struct Pending {
    pub samples: VecDeque<PendingSample>,
    pub latest: Option<LastStep>,
    /// Why flow is missing after the latest steps, if it is.
    pub cut: Option<Reason>,
}

#[derive(Clone, Copy)]
pub struct LastStep {
    /// The address that the steps lead to.
    pub next: u64,
    pub time: u64,
    pub cpu: Option<u32>,
}

/// The flow that a sample's own trace can add: what ran on its CPU since the last such sample.
#[derive(Clone, Copy)]
pub struct AuxWindow {
    /// None if each thread has a buffer.
    pub cpu: Option<u32>,
    pub start: u64,
}

pub struct PendingSample {
    pub index: usize,
    pub time: u64,
    pub ip: u64,
    /// If it brings the trace that led up to it.
    pub window: Option<AuxWindow>,
    /// The stacks when the flow last left at its address.
    pub(super) at_ip: Option<LeadUp>,
}

impl Pending {
    /// Places the samples before `time`. `resumes` says that the flow goes on where it had got to.
    pub fn settle(
        &mut self,
        time: u64,
        resumes: bool,
        found: &mut LeadUps,
        mut now: impl FnMut() -> LeadUp,
    ) {
        let mut is_first = true;
        while self.samples.front().is_some_and(|sample| sample.time < time) {
            let (Some(sample), Some(latest)) = (self.samples.pop_front(), self.latest) else {
                continue;
            };
            let is_near = sample.time.saturating_sub(latest.time) <= NEAR;
            let is_own =
                |window: AuxWindow| window.cpu == latest.cpu && window.start <= latest.time;
            let follows = match (self.cut, sample.window) {
                (None, None) => resumes || is_near,
                (None, Some(window)) => resumes || is_own(window),
                // The trace was cut off after the sample, as an AUX sample's always is.
                (Some(Reason::LostData | Reason::Truncated), Some(window)) => is_own(window),
                (Some(Reason::LostData | Reason::Truncated), None) => {
                    is_first && is_near && sample.at_ip.is_some()
                }
                (Some(_), _) => false,
            };
            is_first &= sample.window.is_none() && sample.at_ip.is_none();
            if follows {
                found.stacks.insert(sample.index, sample.at_ip.unwrap_or_else(&mut now));
            }
        }
        if self.latest.is_some_and(|latest| latest.time < time) {
            let coming = self.samples.iter_mut().take(LOOK_AHEAD);
            coming
                .filter(|sample| sample.time - time > SKID)
                .for_each(|sample| sample.at_ip = None);
        }
    }
}
