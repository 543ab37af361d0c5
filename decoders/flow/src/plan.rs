//! Works out where some outcomes lead, block by block. The memo remembers the answers.

use std::hint::select_unpredictable;

use auxtrace_isa::{Instructions, Isa, Kind};

use crate::regions::CachedRegion;
use crate::{Block, Cause, CodeReader, Ending, Outcomes, Path, Reason, Space, Step};

/// How a protocol spends its outcomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rules {
    /// On every branch and barrier, conditional or not.
    Arm {
        /// Also on `WFI` and `WFE`.
        waits: bool,
        /// Also on `DMB` and `DSB`.
        data_barriers: bool,
        /// Whether the trace unit leaves out the targets that its return stack predicts.
        return_stack: bool,
    },
    /// On conditional branches, and on returns that go where their call came from.
    Intel {
        /// Whether there are such returns, or each has its target in the trace.
        return_stack: bool,
    },
}

impl Rules {
    /// Whether getting past the block's last instruction takes something from the trace.
    #[inline]
    pub fn needs_trace(self, block: Block) -> bool {
        match (self, block.kind()) {
            (_, Kind::Plain) => false,
            (Rules::Arm { waits, .. }, Kind::Wait) => waits,
            (Rules::Arm { data_barriers, .. }, Kind::DataBarrier) => data_barriers,
            (Rules::Arm { .. }, _) => true,
            (Rules::Intel { .. }, kind) => kind.is_indirect() || block.is_conditional(),
        }
    }

    /// Whether the block's last instruction, taken, pushes on the return stack.
    #[inline]
    fn pushes(self, block: Block, start: u64, isa: Isa) -> bool {
        block.kind().is_call()
            && match self {
                Rules::Arm { return_stack, .. } => return_stack,
                // A call to the next instruction only reads the program counter.
                Rules::Intel { return_stack } => {
                    return_stack
                        && (block.kind() != Kind::Call
                            || block.target(start, isa) != block.end(start))
                }
            }
    }

    #[inline]
    pub(crate) fn is_intel(self) -> bool {
        matches!(self, Rules::Intel { .. })
    }

    pub(crate) fn has_return_stack(self) -> bool {
        let (Rules::Arm { return_stack, .. } | Rules::Intel { return_stack }) = self;
        return_stack
    }

    /// A number of four bits that no other rules have.
    #[inline]
    fn number(self) -> u8 {
        match self {
            Rules::Arm { waits, data_barriers, return_stack } => {
                u8::from(waits) << 2 | u8::from(data_barriers) << 1 | u8::from(return_stack)
            }
            Rules::Intel { return_stack } => 8 | u8::from(return_stack),
        }
    }
}

/// A step that has been worked out, but not yet taken.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// If the ending needs a target, `next` is the address after the last instruction.
    pub step: Step,
    /// How many outcomes it uses up.
    pub used: u8,
    /// Whether it leaves its region with no need of trace, perhaps into an endless loop.
    pub(crate) may_loop: bool,
}

impl Plan {
    /// The most outcomes that one plan is made for.
    pub const MAX_OUTCOMES: u32 = 14;

    #[inline]
    pub(crate) fn empty(start: u64, isa: Isa) -> Self {
        let step = Step { start, next: start, path: Path::straight(isa, 0) };
        Self { step, used: 0, may_loop: false }
    }

    /// The return address to push, with bit 0 set for T32.
    #[inline]
    fn link(&self) -> Option<u64> {
        let Step { start, path, .. } = self.step;
        (path.stack_change() == 1).then(|| path.link(start))
    }

    /// Adds the block at `step.next` as number `index`. False if it must go in a step of its own.
    #[inline(always)]
    pub(crate) fn extend(&mut self, rules: Rules, index: u32, block: Block, taken: bool) -> bool {
        let (start, isa) = (self.step.next, self.step.isa());
        let (kind, end) = (block.kind(), block.end(start));
        if rules.has_return_stack() && taken && rules.pushes(block, start, isa) {
            let link = (end | u64::from(isa == Isa::T32)).wrapping_sub(self.step.start);
            match link.cast_signed().try_into() {
                Ok(link) if self.link().is_none() => self.step.path.shift_stack(1, link),
                _ => return false,
            }
        }
        let step = &mut self.step;
        step.path.extend(index, block.instructions(), taken, kind.is_branch());
        step.next = select_unpredictable(taken & kind.is_direct(), block.target(start, isa), end);
        if (kind.is_indirect() | block.exchanges()) & taken {
            step.path.end_with(match kind {
                Kind::IndirectJump => Ending::IndirectJump,
                Kind::IndirectCall => Ending::IndirectCall,
                Kind::Return => Ending::Return,
                _ if kind.is_far() => Ending::Far,
                _ => Ending::Exchange,
            });
        }
        true
    }

    /// The last block ends in a return, at which Intel always pops. If it is `compressed` and its
    /// call is in this step too, the stack is not needed, and the step can go on.
    #[inline]
    fn pop(&mut self, compressed: bool) {
        let link = self.link();
        self.step.path.shift_stack(if link.is_some() { 0 } else { -1 }, 0);
        if compressed {
            self.step.next = link.unwrap_or(self.step.next);
            self.step.path.end_with(link.map_or(Ending::CompressedReturn, |_| Ending::Known));
        }
    }
}

/// The code and the rules that a plan is made under.
pub(crate) struct Planner<'r, 'a> {
    pub reader: &'r CodeReader<'a>,
    pub space: Space,
    pub isa: Isa,
    pub rules: Rules,
    /// A step that comes to this address ends there.
    pub thread_switch: Option<u64>,
}

impl Planner<'_, '_> {
    /// All but the code that its plans depend on, in the top byte of a word.
    #[inline(always)]
    pub fn mode(&self) -> u64 {
        u64::from(self.rules.number() << 4 | self.isa as u8) << 56
    }

    /// Goes from `start` until the outcomes are used up or, if `onward`, to an indirect branch.
    /// It stops before a fault, and reads nothing outside `region`. Nothing if that gets nowhere.
    #[inline]
    pub fn plan(
        &self,
        region: &CachedRegion,
        start: u64,
        outcomes: Outcomes,
        onward: bool,
    ) -> Option<Plan> {
        let (mut plan, mut left) = (Plan::empty(start, self.isa), outcomes);
        // The plan as it was just after it last used an outcome.
        let mut traced = plan;
        for index in 0..Path::MAX_BLOCKS {
            let Some(block) = region.block(self.isa, plan.step.next) else { break };
            let before = left;
            if !matches!(self.add(&mut plan, index, block, &mut left), Ok(true)) {
                break;
            }
            if left != before {
                traced = plan;
            }
            let is_done = plan.step.ending() != Ending::Known || (left.is_empty() && !onward);
            if is_done || Some(plan.step.next) == self.thread_switch {
                break;
            }
        }
        // No turn of an endless loop is known to have run.
        if self.rules.is_intel() && plan.step.ending() == Ending::Known && plan.step != traced.step
        {
            match self.follow(plan.step.next, None, |at| region.block(self.isa, at)) {
                Ok(stop) => plan.may_loop = region.block(self.isa, stop).is_none(),
                Err(_) => plan = traced,
            }
        }
        (plan.step.instructions() != 0).then_some(plan)
    }

    /// Goes through the first `distance` bytes of a block. Nothing if that splits an instruction.
    pub fn plan_part(&self, region: &CachedRegion, start: u64, distance: u16) -> Option<Plan> {
        let ((code, offset), mut plan) = (region.locate(start), Plan::empty(start, self.isa));
        let (mut instructions, mut covered) = (Instructions::new(self.isa, code, offset, start), 0);
        while covered < distance
            && let Some(Ok(next)) = instructions.next()
            && covered + u16::from(next.size) <= distance
        {
            covered += u16::from(next.size);
            plan.step.path.extend(0, 1, false, false);
        }
        plan.step.next = start.wrapping_add(covered.into());
        // Cortex-M can return into the second half of an instruction, which has not retired.
        (covered == distance || self.isa == Isa::T32).then_some(plan)
    }

    /// Goes through the block at `start` alone, wherever it lies, or says why it cannot.
    pub fn plan_block(&self, start: u64, mut outcomes: Outcomes) -> Result<Plan, Cause> {
        let mut plan = Plan::empty(start, self.isa);
        self.add(&mut plan, 0, self.reader.block(self.space, self.isa, start)?, &mut outcomes)?;
        if self.rules.is_intel() && plan.step.ending() == Ending::Known && plan.used == 0 {
            self.check_exit(plan.step.next, None)?;
        }
        Ok(plan)
    }

    /// Adds a block to a plan, with the outcome that it takes. False if it must go in another step.
    #[inline(always)]
    fn add(
        &self,
        plan: &mut Plan,
        index: u32,
        block: Block,
        outcomes: &mut Outcomes,
    ) -> Result<bool, Cause> {
        let mut left = *outcomes;
        let taken = self.decide(plan.step.next, block, &mut left)?;
        if !plan.extend(self.rules, index, block, taken) {
            return Ok(false);
        }
        let used_outcome = std::mem::replace(outcomes, left) != left;
        if self.rules.is_intel() && plan.step.ending() == Ending::Return {
            plan.pop(used_outcome);
        }
        plan.used += u8::from(used_outcome);
        Ok(true)
    }

    /// Whether the last instruction of the block at `start` was taken.
    #[inline(always)]
    fn decide(&self, start: u64, block: Block, outcomes: &mut Outcomes) -> Result<bool, Cause> {
        let kind = block.kind();
        if (kind == Kind::Jump) & block.is_conditional()
            && let Some(taken) = outcomes.pop()
        {
            return Ok(taken);
        }
        if !self.rules.needs_trace(block) {
            return Ok(kind.is_direct());
        }
        // Outcomes that remain at an Intel indirect branch are for later: its TIP was deferred.
        let is_return_bit = kind == Kind::Return && !outcomes.is_empty();
        if self.rules.is_intel() && kind.is_indirect() && !is_return_bit {
            return Ok(true);
        }
        match outcomes.pop() {
            Some(_) if !kind.is_direct() && !kind.is_indirect() => Ok(false),
            Some(taken) if taken || block.is_conditional() => Ok(taken),
            // Some Arm cores trace a branch to the next instruction as not taken.
            Some(_) if kind.is_direct() && block.target(start, self.isa) == block.end(start) => {
                Ok(true)
            }
            _ => Err(Reason::Mismatch.at(block.last(start))),
        }
    }

    /// Fails if the code from `start` loops without ever needing trace or passing `goal`.
    pub fn check_exit(&self, start: u64, goal: Option<u64>) -> Result<(), Cause> {
        self.follow(start, goal, |at| self.reader.block(self.space, self.isa, at).ok()).map(drop)
    }

    /// The first block from `start` on that needs trace, holds `goal`, or cannot be `read`.
    #[inline]
    fn follow(
        &self,
        start: u64,
        goal: Option<u64>,
        read: impl Fn(u64) -> Option<Block>,
    ) -> Result<u64, Cause> {
        // Brent's cycle finding: move a marker up to the walker at each power of two.
        let (mut address, mut marker, mut count) = (start, start, 0_u64);
        while let Some(block) = read(address)
            && goal.is_none_or(|goal| goal.wrapping_sub(address) >= block.size())
            && !self.rules.needs_trace(block)
        {
            let last = block.last(address);
            let direct = block.kind().is_direct();
            address = if direct { block.target(address, self.isa) } else { block.end(address) };
            if address == marker {
                return Err(Reason::EndlessLoop.at(last));
            }
            count += 1;
            if count.is_power_of_two() {
                marker = address;
            }
        }
        Ok(address)
    }
}
