//! TNT and TIP, in full.

use auxtrace_flow::{Cause, Ending, Event, Kind, Outcomes, Plan, Reason, Walker};

use super::ahead::{far_name, last_block, leads_to, trap_number};
use super::{Decoder, OutOfOrder, PacketContext, Tracing};
use crate::{Erratum, Packet};

impl Decoder {
    pub(super) fn tnt(
        &mut self,
        outcomes: Outcomes,
        at: &mut PacketContext,
    ) -> Result<(), OutOfOrder> {
        if outcomes.is_empty() {
            return Ok(());
        }
        self.expect_branches()?;
        self.settle(at);
        self.flow.outcomes = outcomes;
        if self.flow.doubt.is_open() {
            self.flow.doubt.skip(outcomes);
        }
        if let Some(abort) = self.abort_ahead(at) {
            let earlier = outcomes.len() - 1;
            self.flow.outcomes = outcomes.take(earlier);
            self.follow(at);
            let last = corrected(outcomes.skip(earlier), abort, at.walker);
            self.flow.outcomes = self.flow.outcomes.then(last);
        }
        self.follow(at);
        self.after_tnt(outcomes, at);
        Ok(())
    }

    pub(super) fn tip(
        &mut self,
        mut target: u64,
        at: &mut PacketContext,
    ) -> Result<(), OutOfOrder> {
        if self.flow.tracing == Tracing::Interrupted {
            self.flow.tracing = Tracing::On;
            self.jump(target, at);
            return Ok(());
        }
        self.expect_branches()?;
        self.stop_at_untraced(None, at);
        if let Err(cause) = self.walk(true, at.walker) {
            self.lose(cause, at);
        }
        if let Some(abort) = self.abort_ahead(at)
            && self.flow.outcomes.is_empty()
            && leads_to(at.walker, target, abort) == Some(false)
        {
            target = abort;
        }
        if at.walker.is_branching() {
            land(Some(target), at.walker);
        } else {
            self.resume(target, at);
        }
        self.change_mode(at.walker);
        self.follow(at);
        Ok(())
    }

    /// A packet has come that only a processor that is tracing branches sends.
    fn expect_branches(&mut self) -> Result<(), OutOfOrder> {
        match self.flow.tracing {
            Tracing::On | Tracing::Doubtful => {}
            Tracing::Overflowed if self.errata.has(Erratum::Skd010) => {}
            _ => return Err(OutOfOrder),
        }
        self.flow.tracing = Tracing::On;
        self.flow.control_event = None;
        Ok(())
    }

    /// A packet has come that no deferred TIP can follow.
    pub(super) fn settle(&mut self, at: &mut PacketContext) {
        if let Some(branch) = at.walker.branching_from() {
            self.lose(Reason::Mismatch.at(branch.last), at);
        }
    }

    /// Uses the outcomes, up to any branch that waits for its TIP.
    pub(super) fn follow(&mut self, at: &mut PacketContext) {
        if let Err(cause) = self.walk(false, at.walker) {
            self.lose(cause, at);
        } else if !at.walker.is_branching() && !self.flow.outcomes.is_empty() {
            self.flow.doubt.skip(std::mem::take(&mut self.flow.outcomes));
        }
    }

    /// Goes on until the outcomes are used up or, if `onward`, until a branch needs a TIP.
    fn walk(&mut self, onward: bool, walker: &mut Walker) -> Result<(), Cause> {
        while let Some(address) = walker.address() {
            self.end_shared_path(address, walker)?;
            let left = self.flow.outcomes;
            let (outcomes, then_onward) = match self.flow.doubt.is_open() {
                _ if left.is_empty() && !onward => break,
                true => (left.take(1), left.is_empty()),
                false => (left.take(Plan::MAX_OUTCOMES), left.len() <= Plan::MAX_OUTCOMES),
            };
            let plan = walker.plan(address, outcomes, onward && then_onward)?;
            self.flow.outcomes = left.skip(plan.used.into());
            walker.take(&plan);
            if plan.used != 0 || walker.is_branching() {
                self.flow.doubt.decide();
            }
            if plan.step.ending() == Ending::CompressedReturn && walker.is_branching() {
                return Err(self.unmatched_return(walker));
            }
        }
        Ok(())
    }

    /// Why a compressed return has no call: that was in a gap, or else the code is wrong.
    fn unmatched_return(&self, walker: &mut Walker) -> Cause {
        self.flow.lost.unwrap_or_else(|| Cause {
            reason: Reason::Mismatch,
            address: walker.branching_from().map(|branch| branch.last),
        })
    }

    /// Whether BDM64 may have spoilt any branch from here on.
    #[inline]
    pub(super) fn doubts_branches(&self) -> bool {
        self.in_transaction && self.errata.has(Erratum::Bdm64) && !self.config.no_tnt
    }

    /// Under BDM64, the address of an abort that comes right after the packet at hand.
    fn abort_ahead(&self, at: &PacketContext) -> Option<u64> {
        let (mut parser, mut rest, mut aborts) = (self.parser, at.ahead, false);
        while self.doubts_branches() {
            let (packet, size) = parser.parse(rest).ok()?;
            match packet {
                Packet::Pad | Packet::Cyc(_) | Packet::Mtc(_) => {}
                Packet::ModeTsx { abort: true, .. } => aborts = true,
                Packet::Fup(ip) if aborts => return ip.resolve(self.last_ip),
                _ => break,
            }
            rest = &rest[size..];
        }
        None
    }
}

/// The next outcome, or its opposite if only that leads to where the transaction aborted.
fn corrected(outcome: Outcomes, abort: u64, walker: &mut Walker) -> Outcomes {
    let next = walker.address().and_then(|here| last_block(walker, here));
    let Some((start, block)) = next.filter(|(_, block)| block.is_conditional()) else {
        return outcome;
    };
    let ways = [block.end(start), block.target(start, walker.isa())];
    match ways.map(|way| leads_to(walker, way, abort)) {
        [Some(true), Some(false)] => Outcomes::new(0, 1),
        [Some(false), Some(true)] => Outcomes::new(1, 1),
        _ => outcome,
    }
}

/// Ends the step that is branching, if one is, and reports a far transfer.
pub(super) fn land(target: Option<u64>, walker: &mut Walker) {
    let is_far = walker.branching().map(|step| step.ending()) == Some(Ending::Far);
    let far = is_far.then(|| walker.branching_from()).flatten();
    match target {
        Some(target) => walker.target(target),
        None => walker.stop(),
    }
    let Some(far) = far else { return };
    let bytes = walker.instructions(far.last).next().map_or(&[][..], |(_, bytes)| bytes);
    if let Some(name) = far_name(bytes, far.kind) {
        walker.event(Event::Far { name, restated: far.kind != Kind::FarJump });
    }
    match (far.kind, trap_number(bytes)) {
        (_, number @ Some(_)) => walker.event(Event::Exception { number, address: far.end }),
        (Kind::FarCall, _) => walker.event(Event::SystemCall(far.end)),
        (Kind::FarReturn, _) => walker.event(Event::ExceptionReturn),
        _ => {}
    }
}
