//! An event as the kernel takes it.

use perf_event_open_sys::bindings::{self as sys, perf_event_attr};

use super::{Event, Sampling};

impl Event {
    /// Writes the event over the recorder's defaults in `attr`: its type, config and modifiers,
    /// and whatever its own terms say.
    ///
    /// If neither `attr` nor the terms have a period or frequency, `default_period` is used.
    pub fn configure(&self, attr: &mut perf_event_attr) {
        attr.type_ = self.kind;
        attr.config = self.config[0];
        attr.config1 = self.config[1];
        attr.config2 = self.config[2];
        attr.config3 = self.config[3];
        attr.bp_type = self.breakpoint_access;

        let modifiers = &self.modifiers;
        attr.set_exclude_user(modifiers.exclude_user.into());
        attr.set_exclude_kernel(modifiers.exclude_kernel.into());
        attr.set_exclude_hv(modifiers.exclude_hv.into());
        attr.set_exclude_host(modifiers.exclude_host.into());
        attr.set_exclude_guest(modifiers.exclude_guest.into());
        attr.set_exclude_idle(modifiers.exclude_idle.into());
        attr.set_precise_ip(modifiers.precise_ip.into());
        attr.set_pinned(modifiers.pinned.into());
        attr.set_exclusive(modifiers.exclusive.into());
        attr.set_aux_output(self.aux_output.into());

        let fallback = self.default_period.filter(|_| attr.sample_period == 0);
        if let Some(sampling) = self.sampling.or(fallback.map(Sampling::Period)) {
            let (Sampling::Period(rate) | Sampling::Frequency(rate)) = sampling;
            attr.sample_period = rate;
            attr.set_freq(matches!(sampling, Sampling::Frequency(_)).into());
        }
        if let Some(inherit) = self.inherit {
            attr.set_inherit(inherit.into());
        }
        if let Some(depth) = self.max_stack {
            attr.sample_max_stack = depth;
        }
        if let Some(size) = self.aux_sample_size {
            attr.aux_sample_size = size;
        }

        let is_tracepoint = self.tracepoint.is_some().then_some(true);
        for (wanted, part) in [
            (self.call_graph, sys::PERF_SAMPLE_CALLCHAIN),
            (self.aux_sample_size.map(|n| n > 0), sys::PERF_SAMPLE_AUX),
            (is_tracepoint, sys::PERF_SAMPLE_RAW),
        ] {
            match wanted {
                Some(true) => attr.sample_type |= u64::from(part),
                Some(false) => attr.sample_type &= !u64::from(part),
                None => {}
            }
        }
    }
}
