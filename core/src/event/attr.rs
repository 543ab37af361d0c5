//! An event as the kernel takes it.

use perf_event_open_sys::bindings::{self as sys, perf_event_attr};

use super::{Catalog, Error, Event, Sampling};

impl Event {
    /// Writes the event over the defaults in `attr`, a type of `perf-event-open-sys` 6: its type,
    /// config and modifiers, and whatever its own terms say.
    ///
    /// If neither `attr` nor the terms have a period or frequency, a vendor's advice is used, or 1
    /// for a tracepoint or breakpoint.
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
        attr.aux_action = self.aux_action.map_or(0, |action| action as u32);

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

impl Catalog {
    /// For people: each field of `perf_event_attr` that `event` sets and its value, then the
    /// event's terms or a tracepoint's fields.
    pub fn explain(&self, event: &Event) -> Result<Vec<(&'static str, String)>, Error> {
        let mut attr = perf_event_attr::default();
        event.configure(&mut attr);
        let mut rows =
            vec![("type", attr.type_.to_string()), ("config", format!("{:#x}", attr.config))];
        let words = ["config1", "config2", "config3"].into_iter();
        let words = words.zip(&event.config[1..]).filter(|(_, word)| **word != 0);
        rows.extend(words.map(|(name, word)| (name, format!("{word:#x}"))));
        let rate = ["sample_period", "sample_freq"][attr.freq() as usize];
        let numbers = [
            (rate, attr.sample_period),
            ("bp_type", attr.bp_type.into()),
            ("exclude_user", attr.exclude_user()),
            ("exclude_kernel", attr.exclude_kernel()),
            ("exclude_hv", attr.exclude_hv()),
            ("exclude_idle", attr.exclude_idle()),
            ("exclude_host", attr.exclude_host()),
            ("exclude_guest", attr.exclude_guest()),
            ("precise_ip", attr.precise_ip()),
            ("pinned", attr.pinned()),
            ("exclusive", attr.exclusive()),
            ("aux_output", attr.aux_output()),
            ("aux_action", attr.aux_action.into()),
            ("aux_sample_size", attr.aux_sample_size.into()),
            ("sample_max_stack", attr.sample_max_stack.into()),
        ];
        let numbers = numbers.into_iter().filter(|(_, value)| *value != 0);
        rows.extend(numbers.map(|(name, value)| (name, value.to_string())));
        if let Some(pmu) = event.pmu.as_ref().filter(|pmu| pmu.kind == event.kind) {
            let set = pmu.fields.keys().filter(|term| event.is_set(term));
            let terms = set.map(|term| format!("{term}={:#x}", event.get(term).unwrap_or(0)));
            rows.push(("as terms", format!("{}/{}/", pmu.name, Vec::from_iter(terms).join(","))));
        }
        if let Some(tracepoint) = &event.tracepoint {
            let formats = self.formats(std::slice::from_ref(tracepoint))?;
            let fields = formats.into_iter().flat_map(|format| format.fields);
            rows.extend(fields.map(|field| ("field", field.declaration)));
        }
        Ok(rows)
    }
}
