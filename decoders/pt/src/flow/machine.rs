//! Virtual machines: PIP's non-root bit says whose code runs, and whose TSC the packets give.

use auxtrace_flow::{Context, HostOrGuest, Walker};

use super::ahead::{find_in, is_vm_entry, last_block};
use super::branches::land;
use super::{Decoder, Doubt, PacketContext, Tracing};
use crate::{Clock, Config, Packet, Parser, find_psb};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct GuestTracker {
    running: HostOrGuest,
    /// Whether a guest has run since the last PSB.
    pub met_guest: bool,
    /// Within PSB+, the clock without its TSC, which only a later PIP shows to be a guest's.
    fallback: Option<Clock>,
}

impl GuestTracker {
    /// Whether the host's clock is to see `packet`. MTC and CYC are the same in a guest, so they
    /// keep the host's time while it runs.
    #[inline]
    pub fn admits(&mut self, packet: Packet) -> bool {
        let sets_time = matches!(packet, Packet::Tsc(_) | Packet::Tma { .. });
        match &mut self.fallback {
            Some(clock) if !sets_time => clock.update(packet),
            None if sets_time => return self.running == HostOrGuest::Host,
            _ => {}
        }
        true
    }

    pub fn begin_status(&mut self, clock: &mut Clock) {
        self.end_status(clock);
        self.fallback = Some(*clock);
    }

    pub fn end_status(&mut self, clock: &mut Clock) {
        if let Some(fallback) = self.fallback.take() {
            self.met_guest = self.running != HostOrGuest::Host;
            if self.met_guest {
                *clock = fallback;
            }
        }
    }
}

impl Decoder {
    /// A PIP outside PSB+. Says whether it is for a VM entry or exit.
    pub(super) fn cross(&mut self, non_root: bool, at: &mut PacketContext) -> bool {
        let machine = self.machine_of(non_root);
        if machine == self.machines.running {
            return false;
        }
        if machine == HostOrGuest::Guest && self.flow.tracing.is_on() {
            self.settle(at);
            self.stop_at_untraced(None, at);
            // No TIP is deferred past a PIP.
            self.flow.doubt = Doubt::default();
            if run_vm_entry(at.walker).is_some() {
                self.flow.tracing = Tracing::Interrupted;
            }
        }
        self.switch_to(machine, at.walker);
        true
    }

    /// A PIP within PSB+.
    pub(super) fn restate_machine(&mut self, non_root: bool, walker: &mut Walker) {
        let machine = self.machine_of(non_root);
        if machine != self.machines.running {
            walker.stop();
            self.switch_to(machine, walker);
        }
    }

    /// Packets were lost, and the PIP of an entry or exit may have been among them.
    pub(super) fn doubt_machine(&mut self, walker: &mut Walker) {
        self.machines.end_status(&mut self.clock);
        if self.machines.met_guest {
            self.switch_to(HostOrGuest::Unknown, walker);
        }
    }

    /// Whether the FUP at hand is for a VM exit, as the PIP after it shows.
    pub(super) fn exits_guest(&self, at: &PacketContext) -> bool {
        self.machines.running == HostOrGuest::Guest
            && matches!(self.packets_in(at.ahead).next(), Some(Packet::Pip { non_root: false, .. }))
    }

    fn machine_of(&self, non_root: bool) -> HostOrGuest {
        if non_root && !self.config.within_guest { HostOrGuest::Guest } else { HostOrGuest::Host }
    }

    fn switch_to(&mut self, machine: HostOrGuest, walker: &mut Walker) {
        self.machines.running = machine;
        self.machines.met_guest |= machine != HostOrGuest::Host;
        walker.set_context(Context { machine, ..Context::default() });
    }
}

/// Runs up to and including a VM entry, if that is the next instruction to need trace.
fn run_vm_entry(walker: &mut Walker) -> Option<()> {
    let here = walker.address()?;
    let (start, block) = last_block(walker, here)?;
    find_in(walker, start, block, is_vm_entry)?;
    walker.run_to(here, start).ok()?;
    walker.run_block(start, block, true);
    land(None, walker);
    Some(())
}

/// The packets from the first PSB on, without any bad bytes and what follows them up to a PSB.
fn packets(mut bytes: &[u8], config: &Config) -> impl Iterator<Item = Packet> {
    let mut parser = Parser::new(config.errata());
    bytes = find_psb(bytes).map_or(&[], |start| &bytes[start..]);
    std::iter::from_fn(move || {
        loop {
            if let Ok((packet, size)) = parser.parse(bytes) {
                bytes = &bytes[size..];
                return Some(packet);
            }
            bytes = &bytes[find_psb(bytes)?..];
        }
    })
}

/// The first TSC after the first PSB that is not a guest's.
pub(super) fn first_host_time(bytes: &[u8], config: &Config) -> Option<u64> {
    let (mut in_status, mut in_guest, mut time) = (false, false, None);
    packets(bytes, config).find_map(|packet| {
        match packet {
            Packet::Psb => in_status = true,
            Packet::PsbEnd | Packet::Ovf => in_status = false,
            Packet::Pip { non_root, .. } => in_guest = non_root && !config.within_guest,
            Packet::Tsc(ticks) => time = Some(ticks),
            _ => {}
        }
        time.take_if(|_| !in_status).filter(|_| !in_guest)
    })
}

/// Whether all the flow in `bytes` is a guest's, as when a hypervisor traces only that.
pub fn is_within_guest(bytes: &[u8], config: &Config) -> bool {
    let mut in_guest = false;
    let shows_host = packets(bytes, config).any(|packet| match packet {
        Packet::Pip { non_root, .. } => {
            in_guest = non_root;
            !non_root
        }
        Packet::Tnt(_) | Packet::Tip(_) | Packet::TipPgd(_) => !in_guest,
        _ => false,
    });
    in_guest && !shows_host
}

/// Whether `bytes` give the execution mode after their first PSB. A PSB+ leaves it out while
/// tracing is off, and repeats all else that a decoder carries forward.
pub fn gives_mode(bytes: &[u8], config: &Config) -> bool {
    packets(bytes, config).any(|packet| matches!(packet, Packet::ModeExec { .. }))
}
