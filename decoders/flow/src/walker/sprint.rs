//! What a protocol's tight loop needs. It keeps the address in a variable of its own, and leaves
//! each plan where it lies in the memo.

use std::hint::select_unpredictable;

use super::Walker;
use crate::returns::ReturnStack;
use crate::{Ask, Cause, Ending, Plan, Slot, Step};

impl Walker<'_, '_> {
    /// As [`plan`](Self::plan).
    #[inline(always)]
    pub fn look_up(&mut self, start: u64, ask: Ask) -> Option<Slot> {
        let slot = self.tag.slot(start, ask);
        let known = &self.workspace.memo[slot];
        let is_known = known.key == self.tag.key(ask) && known.step.start == start;
        (is_known || self.try_anew(start, ask)).then_some(slot)
    }

    /// The caller asks [`plan`](Self::plan) if it wants to know the fault.
    #[cold]
    #[inline(never)]
    fn try_anew(&mut self, start: u64, ask: Ask) -> bool {
        Some(start) != self.workspace.thread_switch && self.plan_anew(start, ask).is_ok()
    }

    pub(super) fn plan_anew(&mut self, start: u64, ask: Ask) -> Result<Plan, Cause> {
        let mut plan = self.planner().plan(start, ask.outcomes(), ask.is_onward())?;
        plan.key = self.tag.key(ask);
        self.workspace.memo[self.tag.slot(start, ask)] = plan;
        Ok(plan)
    }

    #[inline(always)]
    pub fn planned(&self, slot: Slot) -> &Step {
        &self.workspace.memo[slot].step
    }

    /// Where a plan leads whose ending is known or a compressed return. It is nowhere if the return
    /// stack is empty at a return.
    #[inline(always)]
    pub fn destination(&self, slot: Slot) -> Option<u64> {
        let step = self.planned(slot);
        let returns = step.ending == Ending::CompressedReturn;
        let next = select_unpredictable(returns, self.track.returns.top(), step.next);
        (next != ReturnStack::EMPTY).then_some(next)
    }

    /// Pushes for a plan's call, or pops for its return, if the rules have a return stack.
    #[inline(always)]
    pub fn shift_returns(&mut self, slot: Slot) {
        let plan = &self.workspace.memo[slot];
        self.track.returns.shift(plan.stack.change(), plan.stack.link(plan.step.start));
    }

    /// Puts a plan on the tape, with `next` as its target.
    #[inline(always)]
    pub fn record(&mut self, slot: Slot, next: u64) {
        let steps = &mut self.tape.steps;
        let index = steps.len();
        // This copies the step whole, where `push` would take it apart.
        steps.extend_from_slice(std::slice::from_ref(&self.workspace.memo[slot].step));
        steps[index].next = next;
    }
}
