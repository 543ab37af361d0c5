//! Getting into step with the packets: at PSB+, or sooner after damage.

use auxtrace_flow::{Isa, Reason, Walker};

use super::{Decoder, Doubt, FlowState, OutOfOrder, PacketContext, Tracing};
use crate::packet::skip_to_psb;
use crate::{Clock, Erratum, Ip, Packet};

/// How far the bytes can be taken for packets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    /// Before the first PSB.
    Seeking,
    /// Within PSB+, whose packets come in any order.
    Status {
        fup: Option<u64>,
    },
    Synced,
    /// After bad bytes, until a PSB or a whole address that lies in known code.
    Damaged(Tentative),
}

/// What the last few packets would say, if they turned out to be packets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Tentative {
    clock: Clock,
    isa: Isa,
    overflowed: bool,
}

impl Tentative {
    pub fn new(decoder: &Decoder) -> Self {
        Self { clock: decoder.clock, isa: decoder.isa, overflowed: false }
    }
}

impl Decoder {
    /// Skips to the first PSB, or to the last bytes that could begin one.
    pub(super) fn seek(&mut self, bytes: &[u8], start: usize, walker: &mut Walker) -> usize {
        let end = start + skip_to_psb(&bytes[start..]).0;
        if let Some(padding) = bytes[start..end].iter().position(|&byte| byte != 0) {
            walker.lose(Reason::NoSync, start + padding);
        }
        end
    }

    pub(super) fn psb(&mut self, at: &mut PacketContext) {
        self.settle(at);
        if matches!(self.phase, Phase::Seeking | Phase::Damaged(_)) {
            at.walker.recover(at.packet.start);
        }
        self.phase = Phase::Status { fup: None };
        self.machines.begin_status(&mut self.clock);
        self.last_ip = 0;
        self.in_transaction = false;
    }

    /// A packet of PSB+, after a FUP with this address if there was one.
    pub(super) fn status(
        &mut self,
        packet: Packet,
        fup: Option<u64>,
        at: &mut PacketContext,
    ) -> Result<(), OutOfOrder> {
        use Packet::*;
        self.keep_time(packet, at.walker);
        match packet {
            Fup(ip) => {
                let fup = ip.resolve(self.last_ip);
                self.last_ip = fup.unwrap_or(self.last_ip);
                self.phase = Phase::Status { fup };
            }
            ModeExec { isa, .. } => self.flow.next_isa = Some(isa),
            ModeTsx { in_transaction, .. } => self.in_transaction = in_transaction,
            PsbEnd => {
                if fup.is_none() {
                    // Tracing is off. If it was on, its TIP.PGD is missing.
                    if self.flow.tracing == Tracing::On && at.walker.address().is_some() {
                        self.lose(Reason::LostData.into(), at);
                    }
                    at.walker.recover(at.packet.end);
                }
                self.restart(fup, at);
            }
            Ovf => {
                self.restart(fup, at);
                self.overflow(at);
            }
            Tnt(_) | Tip(_) | TipPge(_) | TipPgd(_) => return Err(OutOfOrder),
            Pip { non_root, .. } => self.restate_machine(non_root, at.walker),
            Vmcs(_) => {}
            _ => self.event(packet, at),
        }
        Ok(())
    }

    /// Ends PSB+, in a state that owes nothing to the trace before it.
    fn restart(&mut self, fup: Option<u64>, at: &mut PacketContext) {
        let was_on = self.flow.tracing.is_on();
        match fup {
            Some(address) if was_on => {
                self.arrive(address, at);
            }
            _ => at.walker.stop(),
        }
        self.change_mode(at.walker);
        at.walker.clear_returns();
        self.machines.end_status(&mut self.clock);
        if let Some(now) = self.clock.now() {
            at.walker.set_time(now);
        }
        match fup {
            Some(_) if !was_on => at.walker.resume(),
            _ => at.walker.sync(),
        }
        let lost = self.flow.lost;
        (self.phase, self.flow) = (Phase::Synced, FlowState::default());
        if let Some(address) = fup {
            self.flow.tracing = self.on_unless(Erratum::Bdm70);
            self.jump(address, at);
        }
        self.flow.lost = lost.filter(|_| at.walker.track().is_lost());
    }

    /// The bytes at hand are no packet, or none that can come here.
    #[cold]
    pub(super) fn damage(&mut self, at: &mut PacketContext) {
        self.lose(Reason::BadPacket.into(), at);
        self.begin(Tracing::Off, at.walker);
        self.doubt_machine(at.walker);
        self.phase = Phase::Damaged(Tentative::new(self));
    }

    /// Looks among damaged bytes for an address that owes nothing to the last IP. One that lies in
    /// known code is all but never chance, so the bytes are packets again.
    pub(super) fn sift(
        &mut self,
        packet: Packet,
        mut suspect: Tentative,
        at: &mut PacketContext,
    ) -> Result<(), OutOfOrder> {
        use Packet::*;
        match packet {
            Tip(Ip::Full(address))
            | Fup(Ip::Full(address))
            | TipPge(Ip::Full(address))
            | TipPgd(Ip::Full(address))
                if at.walker.block(address).is_ok() =>
            {
                (self.clock, self.isa) = (suspect.clock, suspect.isa);
                if let Some(now) = self.clock.now() {
                    at.walker.set_time(now);
                }
                self.phase = Phase::Synced;
                self.flow.doubt = Doubt::misled();
                self.flow.tracing = match packet {
                    TipPge(_) => Tracing::Off,
                    Fup(_) if suspect.overflowed => Tracing::Overflowed,
                    // What it is bound to is not known, but a TIP after it has no outcomes pending.
                    Fup(_) => {
                        (self.last_ip, self.flow.doubt) = (address, Doubt::default());
                        self.flow.tracing = Tracing::On;
                        return Ok(());
                    }
                    _ => Tracing::On,
                };
                return self.ordinary(packet, at);
            }
            Tsc(_) | Tma { .. } if !self.machines.admits(packet) => {}
            Tsc(_) | Tma { .. } | Mtc(_) | Cyc(_) | Cbr(_) => suspect.clock.update(packet),
            Pip { non_root: true, .. } if !self.config.within_guest => {
                self.machines.met_guest = true;
                self.doubt_machine(at.walker);
            }
            ModeExec { isa, .. } => suspect.isa = isa,
            Pip { .. } | Vmcs(_) | ModeTsx { .. } => {}
            _ => {
                suspect = Tentative::new(self);
                suspect.overflowed = packet == Ovf;
            }
        }
        self.phase = Phase::Damaged(suspect);
        Ok(())
    }
}
