//! The packets that say something besides the path.

use auxtrace_flow::{Event, Power, Transaction, Walker};

use super::ahead::{is_mov_to_cr3, is_ptwrite, run_through};
use super::{Binding, Decoder, PacketContext, Phase, Tracing};
use crate::Packet;
use crate::packet::control_event_name;

impl Decoder {
    /// Moves the clock on. Within PSB+, the walker learns the time only at the end.
    #[inline]
    pub(super) fn keep_time(&mut self, packet: Packet, walker: &mut Walker) {
        let (time, ratio) = (self.clock.now(), self.clock.core_ratio());
        if self.machines.admits(packet) {
            self.clock.update(packet);
        }
        match packet {
            Packet::Cyc(cycles) => walker.event(Event::Cycles(cycles)),
            Packet::Cbr(new) if Some(new) != ratio => walker.event(Event::Power(Power::Ratio(new))),
            _ => {}
        }
        if let Some(now) = self.clock.now()
            && Some(now) != time
            && matches!(self.phase, Phase::Synced)
        {
            walker.set_time(now);
        }
    }

    pub(super) fn event(&mut self, packet: Packet, at: &mut PacketContext) {
        let is_on = self.flow.tracing.is_on();
        if let Packet::Bep { fup: true }
        | Packet::Cfe { fup: true, .. }
        | Packet::Exstop { fup: true }
        | Packet::Ptw { fup: true, .. }
        | Packet::Trig { fup: true, .. } = packet
        {
            self.flow.binding = Binding::Aside;
        }
        let mut address = self.bound_address(packet, at.ahead);
        let event = match packet {
            Packet::ModeExec { isa, .. } => return self.flow.next_isa = Some(isa),
            Packet::ModeTsx { in_transaction, abort } => {
                let was_in = std::mem::replace(&mut self.in_transaction, in_transaction);
                let transaction = match (in_transaction, abort) {
                    (true, _) => Transaction::Start,
                    (_, true) => Transaction::Abort,
                    _ => Transaction::Commit,
                };
                if is_on {
                    return self.flow.binding = Binding::Transaction(transaction);
                } else if was_in == in_transaction && !abort && address.is_none() {
                    return;
                }
                Event::Transaction(transaction)
            }
            Packet::TraceStop if self.flow.tracing != Tracing::Off => return self.stop(at.walker),
            Packet::Pip { cr3, non_root } => {
                // A TIP.PGD must not be put down to this load, which did not stop tracing.
                if !self.cross(non_root, at) && is_on {
                    run_through(at.walker, is_mov_to_cr3);
                }
                Event::PageTable(cr3)
            }
            Packet::Vmcs(address) => Event::VirtualMachine(address),
            Packet::Ptw { value, .. } => {
                if is_on {
                    address.into_iter().for_each(|address| self.arrive(address, at));
                    address = address.or(run_through(at.walker, is_ptwrite));
                }
                Event::Value(value)
            }
            Packet::Exstop { .. } => {
                address.into_iter().filter(|_| is_on).for_each(|address| self.arrive(address, at));
                self.flow.halted_at = address;
                Event::Power(Power::Halt)
            }
            Packet::Mwait { hints, extensions } => Event::Power(Power::Wait { hints, extensions }),
            Packet::Pwre { state, sub_state, hardware } => {
                Event::Power(Power::Sleep { state, sub_state, hardware })
            }
            Packet::Pwrx { last_state, deepest_state, wake_reason } => {
                address = self.flow.halted_at.take();
                Event::Power(Power::Wake { last_state, deepest_state, reason: wake_reason })
            }
            Packet::Cfe { kind, vector, fup } => {
                self.flow.control_event = (is_on && !fup).then_some((kind, vector));
                let name = control_event_name(kind);
                Event::Control { name, vector }
            }
            Packet::Evd { kind, value } => {
                let names = ["CR2", "VMXQ", "VMXR"];
                let name = names.get(usize::from(kind)).unwrap_or(&"RESERVED");
                Event::ControlData { name, value }
            }
            Packet::Trig { triggers, .. } => Event::Trigger(triggers),
            _ => return,
        };
        address.into_iter().for_each(|address| at.walker.event(Event::Address(address)));
        at.walker.event(event);
    }

    /// The address in the FUP that an event's packet is bound to, alone or with the packets between.
    fn bound_address(&self, packet: Packet, ahead: &[u8]) -> Option<u64> {
        use Packet::*;
        if !self.looks_ahead(packet) {
            return None;
        }
        let shares_fup = self.flow.tracing.is_on() || self.config.no_branches;
        let mut is_announced = false;
        for packet in [packet].into_iter().chain(self.packets_in(ahead)) {
            is_announced = match (packet, is_announced) {
                (Fup(ip), true) => return ip.resolve(self.last_ip),
                (Mwait { .. } | Pwre { .. } | Evd { .. }, false) => false,
                (Ptw { fup, .. } | Exstop { fup } | Trig { fup, .. }, false) if fup => true,
                // With no FUP of its own, it shares that of the interrupt or abort.
                (Cfe { fup, .. }, false) if fup || shares_fup => true,
                (ModeTsx { .. }, _) => true,
                _ => break,
            };
        }
        None
    }
}
