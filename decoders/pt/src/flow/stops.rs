//! TIP.PGD, and the instruction at which it says that tracing stopped.

use auxtrace_flow::{Block, Cause, Event, Reason, Walker};

use super::ahead::{BlocksAhead, find_in, is_mov_to_cr3, last_block};
use super::branches::land;
use super::untraced::unknown_from;
use super::{Decoder, OutOfOrder, PacketContext, Tracing};
use crate::Erratum;

impl Decoder {
    /// TIP.PGD. Its target is given only if an unconditional branch left an address filter.
    pub(super) fn disable(
        &mut self,
        target: Option<u64>,
        at: &mut PacketContext,
    ) -> Result<(), OutOfOrder> {
        let may_follow_overflow = [Erratum::Apl11, Erratum::Skd010].map(|one| self.errata.has(one));
        match self.flow.tracing {
            Tracing::Off => return Ok(()),
            Tracing::Overflowed if !may_follow_overflow.contains(&true) => return Err(OutOfOrder),
            Tracing::Overflowed | Tracing::Interrupted => {}
            Tracing::On | Tracing::Doubtful => {
                self.settle(at);
                if let Some(here) = at.walker.address()
                    && let Err(cause) = self.leave(here, target, at.walker)
                {
                    self.lose(cause, at);
                }
            }
        }
        self.stop(at.walker);
        Ok(())
    }

    /// Tracing is off, wherever the flow had got to.
    pub(super) fn stop(&mut self, walker: &mut Walker) {
        walker.stop();
        walker.event(Event::TraceOff);
        self.begin(Tracing::Off, walker);
    }

    /// Runs from `here` up to and including the instruction that stopped tracing.
    fn leave(&self, here: u64, target: Option<u64>, walker: &mut Walker) -> Result<(), Cause> {
        let mut ahead = BlocksAhead::new(here);
        while let Some(found) = ahead.next(walker) {
            let (start, block) = match found {
                Ok(found) => found,
                Err(cause) => return Err(self.leave_unseen(here, target, cause, walker)),
            };
            // A change of address space can stop tracing too.
            if target.is_none()
                && let Some(load) = find_in(walker, start, block, is_mov_to_cr3)
            {
                walker.run_to(here, load.start)?;
                walker.run_part(load.start, 1, load.end);
                return Ok(());
            }
            // The filter says more than the packet, which has no target for a conditional branch,
            // nor under SKL014 for any direct one.
            let to = block.target(start, walker.isa());
            let filters = &self.config.filters;
            let is_outside =
                |at| !filters.is_empty() && !filters.iter().any(|range| range.contains(&at));
            let may_fall_out = block.is_conditional() && is_outside(block.end(start));
            let is_taken = block.kind().is_direct() && is_outside(to) && !may_fall_out;
            let target = target.or(is_taken.then_some(to));
            if walker.needs_trace(block) {
                let is_traced = !self.is_untraced(block);
                if is_traced && target.is_none() && !block.kind().is_far() && self.lacks_filters() {
                    return leave_by_first_branch(here, walker);
                }
                if !is_traced {
                    return Err(unknown_from(here, block.last(start), walker));
                }
                walker.run_to(here, start)?;
                return leave_by(start, block, target, walker);
            }
            if block.kind().is_direct() && target == Some(to) {
                walker.run_to(here, start)?;
                return leave_by(start, block, Some(to), walker);
            }
        }
        Ok(())
    }

    /// Runs what is certain of a way out that `cause` blocks.
    fn leave_unseen(
        &self,
        here: u64,
        target: Option<u64>,
        cause: Cause,
        walker: &mut Walker,
    ) -> Cause {
        let certain = target.is_some() || !self.lacks_filters();
        if let Some(address) = cause.address.filter(|_| certain)
            && cause.reason != Reason::EndlessLoop
        {
            return walker.run_to(here, address).err().unwrap_or(cause);
        }
        cause
    }

    /// Whether any direct branch may have left a filter unannounced.
    fn lacks_filters(&self) -> bool {
        self.errata.has(Erratum::Skl014) && self.config.filters.is_empty()
    }
}

/// Runs the block whose last instruction stopped tracing.
fn leave_by(
    start: u64,
    block: Block,
    target: Option<u64>,
    walker: &mut Walker,
) -> Result<(), Cause> {
    let kind = block.kind();
    let taken = kind.is_indirect() || target == Some(block.target(start, walker.isa()));
    if !taken && target.is_some_and(|target| target != block.end(start)) {
        return Err(Reason::Mismatch.at(block.last(start)));
    }
    walker.run_block(start, block, taken);
    land(target, walker);
    // Its return will not be traced.
    if kind.is_call() && target != Some(block.end(start)) {
        walker.pop_return();
    }
    Ok(())
}

/// A near branch that needs trace would have given its target, so a direct branch before it left
/// the filter. The flow is certain as far as the first.
fn leave_by_first_branch(here: u64, walker: &mut Walker) -> Result<(), Cause> {
    let mut ahead = BlocksAhead::new(here);
    let mut branches = std::iter::from_fn(|| ahead.next(walker)?.ok())
        .filter(|(_, block)| block.kind().is_direct() && !block.is_conditional());
    let (first, second) = (branches.next(), branches.next());
    let Some((start, block)) = first.or_else(|| last_block(walker, here)) else {
        return Ok(());
    };
    let target = first.map(|_| block.target(start, walker.isa()));
    walker.run_to(here, start)?;
    leave_by(start, block, target, walker)?;
    match (target, second) {
        (Some(target), Some(_)) => Err(Reason::UnknownPath.at(target)),
        _ => Ok(()),
    }
}
