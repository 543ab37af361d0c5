//! Finds what the kernel allows by trying, since versions and privileges do not tell.

use perf_event_open_sys::bindings::{self as sys, perf_event_attr};

use super::descriptor::{Attachment, Descriptor, dummy};

/// What this kernel offers this user.
#[derive(Clone, Copy, Debug)]
pub struct Abilities {
    /// Events that cover the kernel.
    pub kernel: bool,
    /// Events that cover every thread on a CPU.
    pub cpu_wide: bool,
    /// Records of changes to the kernel's code (Linux 5.9).
    pub text_poke: bool,
    /// Build ids in MMAP2 (5.12).
    pub build_id: bool,
    /// Events that end at `exec` (5.13).
    pub remove_on_exec: bool,
    /// A count of each event's lost records (6.0).
    pub lost: bool,
}

impl Abilities {
    pub fn probe(online_cpu: u32) -> Self {
        let opens = |tid, change: fn(&mut perf_event_attr)| {
            let mut attr = dummy();
            change(&mut attr);
            let cpu = Some(online_cpu);
            Descriptor::open(&attr, Attachment { tid, cpu }, None).is_ok()
        };
        let own = Some(0);
        Self {
            // Where nothing opens, the error should be about the events that were asked for.
            kernel: opens(own, |attr| attr.set_exclude_kernel(0)) || !opens(own, |_| ()),
            cpu_wide: opens(None, |_| ()),
            text_poke: opens(own, |attr| attr.set_text_poke(1)),
            build_id: opens(own, |attr| attr.set_build_id(1)),
            remove_on_exec: opens(own, |attr| attr.set_remove_on_exec(1)),
            lost: opens(own, |attr| attr.read_format = sys::PERF_FORMAT_LOST.into()),
        }
    }
}
