//! The events that nobody asks for, and without which a recording cannot be read.

use perf_event_open_sys::bindings::perf_event_attr;

use super::unit::UnitEvent;
use super::{EventPlan, EventRole, PlannedEvent};
use crate::record::Target;
use crate::record::perf::descriptor::dummy;
use crate::record::target::{Reach, ResolvedTarget};

impl PlannedEvent {
    pub fn sideband(attr: perf_event_attr, reach: Reach) -> Self {
        let (name, role) = ("dummy:u".into(), EventRole::Sideband);
        Self {
            name,
            attr,
            role,
            reach,
            leader: None,
            cpus: None,
            filter: None,
            filter_by_process: Default::default(),
        }
    }
}

impl EventPlan {
    /// Adds the events that say what ran where: always mappings, and for trace what it needs.
    pub(super) fn add_sideband(&mut self, scope: &ResolvedTarget, wants_switches: bool) {
        let (abilities, per_cpu) = (self.abilities, scope.cpus.is_some());
        let mut tracking = dummy();
        tracking.set_mmap(1);
        tracking.set_mmap2(1);
        tracking.set_mmap_data(self.maps_data.into());
        tracking.set_build_id(abilities.build_id.into());
        tracking.set_comm(1);
        tracking.set_comm_exec(1);
        tracking.set_task(1);
        tracking.set_ksymbol(abilities.text_poke.into());

        let mut machine = dummy();
        let is_pt = self.unit.as_ref().is_some_and(UnitEvent::is_pt);
        let sees_machine = is_pt && per_cpu && abilities.cpu_wide;
        if is_pt && per_cpu {
            self.switches = if sees_machine { 3 } else { 2 };
        }
        if sees_machine && scope.target != Target::Machine {
            // A thread's own record of a switch comes after its trace has begun.
            machine.set_context_switch(1);
        } else if wants_switches || self.unit.is_some() && (per_cpu || !is_pt) {
            tracking.set_context_switch(1);
        }
        if sees_machine
            && abilities.text_poke
            && self.covers_kernel(|role| role == EventRole::Trace)
        {
            machine.set_text_poke(1);
            machine.set_ksymbol(1);
            tracking.set_ksymbol(0);
        }

        let is_needed = machine.context_switch() != 0 || machine.text_poke() != 0;
        let machine = is_needed.then_some((machine, Reach::Machine));
        for (mut attr, reach) in machine.into_iter().chain([(tracking, Reach::Processes)]) {
            attr.set_inherit(self.inherit.into());
            self.events.push(PlannedEvent::sideband(attr, reach));
        }
    }
}
