//! FUP, TIP.PGE and OVF: the packets that say where the flow is, whatever the code does.

use auxtrace_flow::{Event, Reason, Transaction, Walker};

use super::ahead::{is_software_interrupt, is_vm_entry, trap_number};
use super::branches::land;
use super::{Decoder, Doubt, FlowState, OutOfOrder, PacketContext, Tracing};
use crate::{Erratum, Packet};

// Some types of CFE.
const SMI: u8 = 3;
const VMEXIT: u8 = 8;
const VMEXIT_INTR: u8 = 9;
/// What an `INT` instruction causes.
const SWINTR: u8 = 14;
/// Those whose vector means something: INTR, SIPI and UINTR too.
const WITH_VECTOR: [u8; 5] = [1, 5, VMEXIT_INTR, 12, SWINTR];

/// What a FUP means, which depends on the packet before it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Binding {
    /// With no such packet: the flow is taken away here, and a TIP or TIP.PGD says where to.
    #[default]
    Interrupt,
    /// The flow passes this address. An abort goes on as an interrupt does.
    Transaction(Transaction),
    /// The address of an event, which has looked ahead for it. These come even while tracing is off.
    Aside,
}

impl Decoder {
    pub(super) fn fup(
        &mut self,
        address: Option<u64>,
        at: &mut PacketContext,
    ) -> Result<(), OutOfOrder> {
        let binding = std::mem::take(&mut self.flow.binding);
        let control_event = self.flow.control_event.take();
        let is_on = self.flow.tracing.is_on();
        match (binding, address) {
            (Binding::Aside, _) => {}
            (_, Some(address)) if self.flow.tracing == Tracing::Overflowed => {
                self.flow.tracing = self.on_unless(Erratum::Apl12);
                self.jump(address, at);
            }
            (Binding::Transaction(transaction), Some(address)) if is_on => {
                self.arrive(address, at);
                at.walker.event(Event::Address(address));
                at.walker.event(Event::Transaction(transaction));
                self.flow.tracing = match transaction {
                    Transaction::Abort => Tracing::Interrupted,
                    _ => Tracing::On,
                };
            }
            // Event trace sends MODE.Exec and FUP when the interrupt flag changes.
            (Binding::Interrupt, Some(address)) if self.flow.next_isa.is_some() => {
                if is_on {
                    self.arrive(address, at);
                }
                self.change_mode(at.walker);
            }
            (Binding::Interrupt, Some(address)) if is_on => {
                self.interrupt(address, control_event, at);
            }
            _ if self.config.no_branches => {}
            _ => return Err(OutOfOrder),
        }
        Ok(())
    }

    fn interrupt(&mut self, address: u64, control_event: Option<(u8, u8)>, at: &mut PacketContext) {
        self.arrive(address, at);
        self.flow.tracing = Tracing::Interrupted;
        // Reading an instruction is slow, and only a far transfer matters.
        let is_far =
            at.walker.block(address).is_ok_and(|it| it.instructions() == 1 && it.kind().is_far());
        let instruction = is_far.then(|| at.walker.instructions(address).next()).flatten();
        let bytes = instruction.map_or(&[][..], |(_, bytes)| bytes);
        // `INT` is traced as an interrupt just before it would be, and is by far the likelier.
        let is_own = control_event.is_none_or(|(kind, _)| kind == SWINTR);
        // A breakpoint stands in for an instruction, and is not counted: no more is Arm's `BRK`.
        let trap = trap_number(bytes).filter(|_| is_own);
        let retires = is_software_interrupt(bytes) && is_own && trap.is_none()
            || is_vm_entry(bytes) && self.errata.has(Erratum::Skd022) && self.stops_next(at);
        let far = match control_event {
            Some((SMI, _)) => Some("smi"),
            Some((VMEXIT | VMEXIT_INTR, _)) => Some("vm-exit"),
            _ => self.exits_guest(at).then_some("vm-exit"),
        };
        if retires
            && far.is_none()
            && let Ok(block) = at.walker.block(address)
        {
            at.walker.run_block(address, block, true);
            land(None, at.walker);
        } else {
            let numbered = control_event.filter(|(kind, _)| WITH_VECTOR.contains(kind));
            let number = numbered.map(|(_, vector)| vector.into()).or(trap);
            far.into_iter().for_each(|name| at.walker.event(Event::Far { name, restated: true }));
            at.walker.event(Event::Exception { number, address });
        }
    }

    /// Whether the next packet about branches is TIP.PGD.
    fn stops_next(&self, at: &PacketContext) -> bool {
        let is_branch =
            |it: &Packet| matches!(it, Packet::TipPgd(_) | Packet::Tip(_) | Packet::Ovf);
        matches!(self.packets_in(at.ahead).find(is_branch), Some(Packet::TipPgd(_)))
    }

    /// TIP.PGE.
    pub(super) fn enable(
        &mut self,
        address: u64,
        at: &mut PacketContext,
    ) -> Result<(), OutOfOrder> {
        // Its TIP.PGD is missing. In missing code, that loses nothing more.
        let is_in_missing_code = at.walker.track().is_lost()
            && (self.flow.lost)
                .is_some_and(|it| matches!(it.reason, Reason::NoMapping | Reason::MissingCode));
        if matches!(self.flow.tracing, Tracing::On | Tracing::Interrupted) && !is_in_missing_code {
            return Err(OutOfOrder);
        }
        self.begin(Tracing::On, at.walker);
        at.walker.resume();
        self.jump(address, at);
        at.walker.event(Event::TraceOn(address));
        Ok(())
    }

    /// OVF.
    pub(super) fn overflow(&mut self, at: &mut PacketContext) {
        self.begin(Tracing::Overflowed, at.walker);
        self.lose(Reason::Overflow.into(), at);
        self.doubt_machine(at.walker);
        if self.config.no_branches {
            self.flow.tracing = Tracing::Off;
            at.walker.recover(at.packet.end);
        }
    }

    /// Tracing changes state, and no earlier packet waits for a later one any more.
    pub(super) fn begin(&mut self, tracing: Tracing, walker: &mut Walker) {
        self.change_mode(walker);
        self.flow = FlowState { tracing, lost: self.flow.lost, ..FlowState::default() };
    }

    /// The state after a FUP that `erratum` can make a false one.
    pub(super) fn on_unless(&self, erratum: Erratum) -> Tracing {
        match self.errata.has(erratum) {
            true => Tracing::Doubtful,
            false => Tracing::On,
        }
    }

    /// The flow has got to `address` with no more trace. If it was lost, it resumes there.
    pub(super) fn arrive(&mut self, address: u64, at: &mut PacketContext) {
        self.settle(at);
        self.stop_at_untraced(Some(address), at);
        if let Some(here) = at.walker.address()
            && let Err(cause) = at.walker.run_to(here, address)
        {
            self.lose(cause, at);
        }
        self.flow.doubt = Doubt::default();
        at.walker.jump(address, at.packet.start);
    }

    /// The flow goes on at `address`, and not by a branch.
    pub(super) fn jump(&mut self, address: u64, at: &mut PacketContext) {
        self.change_mode(at.walker);
        self.flow.doubt = Doubt::default();
        at.walker.jump(address, at.packet.start);
    }

    /// Any MODE.Exec that waits takes effect.
    pub(super) fn change_mode(&mut self, walker: &mut Walker) {
        self.isa = self.flow.next_isa.take().unwrap_or(self.isa);
        walker.set_isa(self.isa);
    }
}
