//! Moving along the code.
//!
//! A protocol's tight loop keeps the address in a variable of its own and uses only
//! [`Walker::plan`], [`Walker::record`] and [`Walker::pop_return`]. The rest is for rare packets.

use auxtrace_isa::{Instructions, Isa};

use super::{Place, Walker};
use crate::plan::Planner;
use crate::{Block, Cause, Ending, Opening, Outcomes, Plan, Reason, Step, Visit};

impl<'a> Walker<'_, 'a> {
    /// The next instruction to run, if that is known.
    #[inline]
    pub fn address(&self) -> Option<u64> {
        match self.track.place {
            Place::At(address) => Some(address),
            _ => None,
        }
    }

    /// Hands back the address that a tight loop has reached.
    #[inline]
    pub fn set_address(&mut self, address: u64) {
        self.track.place = Place::At(address);
    }

    /// The step that waits for its [`target`](Self::target), if one does.
    #[inline]
    pub fn branching(&self) -> Option<Step> {
        match self.track.place {
            Place::Branching(step) => Some(step),
            _ => None,
        }
    }

    /// The last block of the step that is branching.
    pub fn branching_from(&mut self) -> Option<Visit> {
        let (step, space) = (self.branching()?, self.track.scope.space);
        self.workspace.reader.replay(space, &step).last()
    }

    pub fn is_branching(&self) -> bool {
        self.branching().is_some()
    }

    /// Where at most [`Plan::MAX_OUTCOMES`] outcomes lead from `start`; if `onward`, the flow is
    /// known to go on from there to an indirect branch. The plan may use only some of them, or
    /// none, but it always gets somewhere.
    #[inline(always)]
    pub fn plan(&mut self, start: u64, outcomes: Outcomes, onward: bool) -> Result<Plan, Cause> {
        let key = self.tag.key(outcomes, onward);
        let known = self.workspace.memo.slot(start, key);
        if known.key == key && known.step.start == start {
            return Ok(*known);
        }
        self.plan_anew(start, outcomes, onward)?;
        Ok(*self.workspace.memo.slot(start, key))
    }

    #[inline(never)]
    fn plan_anew(&mut self, start: u64, outcomes: Outcomes, onward: bool) -> Result<(), Cause> {
        let mut plan = self.planner().plan(start, outcomes, onward)?;
        plan.key = self.tag.key(outcomes, onward);
        *self.workspace.memo.slot(start, plan.key) = plan;
        Ok(())
    }

    /// Puts a plan on the tape, with `next` as its target, and pushes for any call in it.
    #[inline(always)]
    pub fn record(&mut self, plan: &Plan, next: u64) {
        self.push_link(plan);
        self.tape.steps.push(Step { next, ..plan.step });
    }

    /// Puts a plan that ends in a compressed return on the tape, and gives the return's target.
    /// If the return stack is empty, it does nothing.
    #[inline(always)]
    pub fn record_return(&mut self, plan: &Plan) -> Option<u64> {
        let next = plan.link().or_else(|| self.pop_return())?;
        self.tape.steps.push(Step { next, ..plan.step });
        Some(next)
    }

    /// Takes a plan. The walker is then at the next address, or branching.
    pub fn take(&mut self, plan: &Plan) {
        let step = plan.step;
        if matches!(step.ending, Ending::Known | Ending::Exchange) {
            self.record(plan, step.next);
            self.set_address(step.next);
        } else {
            self.push_link(plan);
            self.track.place = Place::Branching(step);
        }
        if step.ending == Ending::Exchange {
            self.set_isa(if step.isa == Isa::T32 { Isa::A32 } else { Isa::T32 });
        }
    }

    /// The step that is branching went to `address`.
    pub fn target(&mut self, address: u64) {
        if let Some(step) = self.branching() {
            let next = if step.ending == Ending::Far { step.next } else { address };
            self.land(Step { next, ..step });
        }
        self.set_address(address);
    }

    /// The flow goes out of sight. A branch that has no target yet is not counted as one.
    pub fn stop(&mut self) {
        if let Some(step) = self.branching() {
            let branches = step.branches - u8::from(step.ending.is_indirect_branch());
            self.land(Step { branches, ..step });
        }
        self.track.place = Place::Unknown;
    }

    /// The newest return address, with bit 0 set for T32.
    #[inline]
    pub fn pop_return(&mut self) -> Option<u64> {
        self.track.returns.pop()
    }

    /// Puts back what [`pop_return`](Self::pop_return) took.
    #[inline]
    pub fn push_return(&mut self, address: u64) {
        self.track.returns.push(address);
    }

    pub fn clear_returns(&mut self) {
        self.track.returns.clear();
    }

    /// The block at `address`, in the current space and instruction set.
    pub fn block(&mut self, address: u64) -> Result<Block, Cause> {
        self.workspace.reader.block(self.track.scope.space, self.track.isa, address)
    }

    /// The addresses and bytes of the instructions from `address` on, ignoring branches.
    pub fn instructions(
        &mut self,
        address: u64,
    ) -> impl Iterator<Item = (u64, &'a [u8])> + use<'a> {
        self.workspace.reader.straight_on(self.track.scope.space, self.track.isa, address)
    }

    /// Fails if instruction number `index` of the block at `start` has no condition to fail.
    pub fn check_conditional(&mut self, start: u64, index: usize) -> Result<(), Cause> {
        let found = self.workspace.reader.locate(self.track.scope.space, start);
        let (code, offset) = found.unwrap_or_default();
        match Instructions::new(self.track.isa, code, offset, start).nth(index) {
            Some(Ok(instruction)) if instruction.conditional => Ok(()),
            _ => Err(Reason::Mismatch.at(start)),
        }
    }

    /// Runs the whole of `block`, which is at `start`. Only a branch or far transfer can be `taken`.
    pub fn run_block(&mut self, start: u64, block: Block, taken: bool) {
        let mut plan = Plan::empty(start, self.track.isa);
        plan.extend(self.rules, 0, block, taken);
        self.take(&plan);
    }

    /// Runs some, but not all, of the instructions of the block at `start`; `end` is after them.
    pub fn run_part(&mut self, start: u64, instructions: u16, end: u64) {
        if instructions != 0 {
            let isa = self.track.isa;
            self.tape.steps.push(Step { start, next: end, instructions, isa, ..Step::default() });
        }
        self.set_address(end);
    }

    /// Runs from `start` up to `goal`, exclusive, over code that needs no trace. If the code does
    /// not lead there, nothing runs; if it is missing on the way, what came before it does.
    pub fn run_to(&mut self, start: u64, goal: u64) -> Result<(), Cause> {
        self.planner().check_for_exit(start, Some(goal))?;
        let steps = self.tape.steps.len();
        self.set_address(start);
        while let Some(address) = self.address().filter(|&address| address != goal) {
            let block = self.block(address)?;
            let distance = goal.wrapping_sub(address);
            if distance < block.size() && self.run_within(address, distance) {
                break;
            }
            if distance < block.size() || self.rules.needs_trace(block) {
                self.tape.steps.truncate(steps);
                return Err(Reason::Mismatch.at(start));
            }
            self.run_block(address, block, block.kind().is_direct());
        }
        Ok(())
    }

    /// Runs the first `distance` bytes of a block. False if that splits an instruction.
    fn run_within(&mut self, start: u64, distance: u64) -> bool {
        let (mut count, mut covered) = (0, 0);
        for (_, bytes) in self.instructions(start) {
            if covered + bytes.len() as u64 > distance {
                break;
            }
            count += 1;
            covered += bytes.len() as u64;
        }
        // Cortex-M can return into the second half of an instruction, which has not retired.
        let fits = covered == distance || self.track.isa == Isa::T32;
        if fits {
            self.run_part(start, count, start.wrapping_add(covered));
        }
        fits
    }

    #[inline(always)]
    fn push_link(&mut self, plan: &Plan) {
        if let Some(link) = plan.link() {
            self.track.returns.push(link);
        }
    }

    /// Puts the step that was branching on the tape.
    fn land(&mut self, step: Step) {
        self.tape.steps.push(step);
        self.track.place = Place::Unknown;
        if std::mem::take(&mut self.track.overdue) {
            self.reschedule(Some(Opening::Sync));
        }
    }

    fn planner(&mut self) -> Planner<'_, 'a> {
        let (space, isa, rules) = (self.track.scope.space, self.track.isa, self.rules);
        Planner { reader: &mut self.workspace.reader, space, isa, rules }
    }
}
