//! Moving along the code, one packet at a time.

use auxtrace_isa::{Instructions, Isa};

use super::{ProgramCounter, Walker, Workspace};
use crate::memo::PlanKey;
use crate::plan::Planner;
use crate::returns::ReturnStack;
use crate::{Block, Cause, Ending, Opening, Outcomes, Path, Plan, Reason, Step, Visit};

impl<'a> Walker<'_, 'a> {
    /// The next instruction to run, if that is known.
    #[inline]
    pub fn address(&self) -> Option<u64> {
        match self.track.place {
            ProgramCounter::At(address) => Some(address),
            _ => None,
        }
    }

    /// The next instruction to run is at `address`.
    #[inline]
    pub fn set_address(&mut self, address: u64) {
        self.track.place = ProgramCounter::At(address);
    }

    /// The step that waits for its [`target`](Self::target), if one does.
    #[inline]
    pub fn branching(&self) -> Option<Step> {
        match self.track.place {
            ProgramCounter::Branching(step) => Some(step),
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
    pub fn plan(&mut self, start: u64, outcomes: Outcomes, onward: bool) -> Result<Plan, Cause> {
        if Some(start) == self.workspace.thread_switch {
            self.switch_threads();
        }
        let remembered = self.recall(start, PlanKey::new(outcomes, Plan::MAX_OUTCOMES, onward));
        // Faults are not remembered.
        remembered.map_or_else(|| self.planner().plan_block(start, outcomes), Ok)
    }

    #[inline]
    fn recall(&mut self, start: u64, key: PlanKey) -> Option<Plan> {
        let (space, isa) = (self.track.scope.space, self.track.isa);
        let Workspace { ref reader, ref mut memo, thread_switch, .. } = *self.workspace;
        let planner = Planner { reader, space, isa, rules: self.rules, thread_switch };
        memo.serve(&planner);
        let slot = memo.get(start, key, &planner)?;
        Some(Plan { step: slot.step, used: slot.used, may_loop: false })
    }

    /// Takes a plan. The walker is then at the next address, or branching; after a compressed
    /// return, it is branching only if the return stack was empty.
    pub fn take(&mut self, plan: &Plan) {
        let (mut step, top) = (plan.step, self.track.returns.top());
        self.track.returns.follow(step.start, step.path);
        let returns = step.ending() == Ending::CompressedReturn && top != ReturnStack::EMPTY;
        if returns {
            step.next = top;
        }
        if returns || matches!(step.ending(), Ending::Known | Ending::Exchange) {
            self.tape.steps.push(step);
            self.set_address(step.next);
        } else {
            self.track.place = ProgramCounter::Branching(step);
        }
        if step.ending() == Ending::Exchange {
            self.set_isa(if step.isa() == Isa::T32 { Isa::A32 } else { Isa::T32 });
        }
    }

    /// The step that is branching went to `address`.
    pub fn target(&mut self, address: u64) {
        if let Some(step) = self.branching() {
            let next = if step.ending() == Ending::Far { step.next } else { address };
            self.land(Step { next, ..step });
        }
        self.set_address(address);
    }

    /// The flow goes out of sight. A branch that has no target yet is not counted as one.
    pub fn stop(&mut self) {
        if let Some(mut step) = self.branching() {
            if step.ending().is_indirect_branch() {
                step.path.forget_branch();
            }
            self.land(step);
        }
        self.track.place = ProgramCounter::Unknown;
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

    /// Whether getting past the block's last instruction takes something from the trace.
    pub fn needs_trace(&self, block: Block) -> bool {
        self.rules.needs_trace(block)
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
            // It lies in several regions, and so is the whole block.
            Some(Err(_)) if self.block(start)?.is_conditional() => Ok(()),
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
            let path = Path::straight(self.track.isa, instructions);
            self.tape.steps.push(Step { start, next: end, path });
        }
        self.set_address(end);
    }

    /// Runs from `start` up to `goal`, exclusive, over code that needs no trace. If the code does
    /// not lead there, nothing runs; if it is missing on the way, what came before it does.
    pub fn run_to(&mut self, start: u64, goal: u64) -> Result<(), Cause> {
        if start != goal {
            self.planner().check_exit(start, Some(goal))?;
        }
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
        self.switch_threads_since(steps);
        Ok(())
    }

    /// Runs the first `distance` bytes of a block. False if that splits an instruction.
    fn run_within(&mut self, start: u64, distance: u64) -> bool {
        let part = self.recall(start, PlanKey::part(distance as u16));
        part.map(|Plan { step, .. }| self.run_part(start, step.instructions(), step.next)).is_some()
    }

    /// Puts the step that was branching on the tape.
    fn land(&mut self, step: Step) {
        self.tape.steps.push(step);
        self.track.place = ProgramCounter::Unknown;
        if std::mem::take(&mut self.track.overdue) {
            self.reschedule(Some(Opening::Sync));
        }
    }

    pub(super) fn planner(&self) -> Planner<'_, 'a> {
        let (space, isa, rules) = (self.track.scope.space, self.track.isa, self.rules);
        let thread_switch = self.workspace.thread_switch;
        Planner { reader: &self.workspace.reader, space, isa, rules, thread_switch }
    }
}
