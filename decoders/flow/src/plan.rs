//! Works out where some outcomes lead, block by block. The memo remembers the answers.

use auxtrace_isa::{Isa, Kind};

use crate::returns::Effect;
use crate::{Block, Cause, CodeReader, Ending, Outcomes, Reason, Space, Step};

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
    fn is_intel(self) -> bool {
        matches!(self, Rules::Intel { .. })
    }
}

/// A step that has been worked out, but not yet taken.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(32))]
pub struct Plan {
    /// If the ending needs a target, `next` is the address after the last instruction.
    pub step: Step,
    /// What the memo knows this plan by, besides its start.
    pub(crate) key: u32,
    pub(crate) stack: Effect,
}

impl Plan {
    /// The most outcomes that one plan is made for.
    pub const MAX_OUTCOMES: u32 = 14;

    pub(crate) fn empty(start: u64, isa: Isa) -> Self {
        Self {
            step: Step { start, next: start, isa, ..Step::default() },
            key: 0,
            stack: Effect::NONE,
        }
    }

    /// The return address to push, with bit 0 set for T32.
    #[inline]
    pub(crate) fn link(&self) -> Option<u64> {
        (self.stack.change() == 1).then(|| self.stack.link(self.step.start))
    }

    /// Adds the block at `step.next` as number `index`. False if it must go in a step of its own.
    #[inline]
    pub(crate) fn extend(&mut self, rules: Rules, index: u32, block: Block, taken: bool) -> bool {
        let Step { next: start, isa, .. } = self.step;
        let (kind, end) = (block.kind(), block.end(start));
        if taken && rules.pushes(block, start, isa) {
            match Effect::push(self.step.start, end | u64::from(isa == Isa::T32)) {
                Some(push) if self.stack == Effect::NONE => self.stack = push,
                _ => return false,
            }
        }
        let step = &mut self.step;
        step.instructions += block.instructions();
        step.path |= u16::from(taken) << index;
        step.branches += u8::from(taken && kind.is_branch());
        step.next = if taken && kind.is_direct() { block.target(start, isa) } else { end };
        step.ending = match kind {
            _ if !taken => Ending::Known,
            Kind::IndirectJump => Ending::IndirectJump,
            Kind::IndirectCall => Ending::IndirectCall,
            Kind::Return => Ending::Return,
            _ if kind.is_far() => Ending::Far,
            _ if block.exchanges() => Ending::Exchange,
            _ => Ending::Known,
        };
        true
    }

    /// The last block ends in a return, at which Intel always pops. If it is `compressed` and its
    /// call is in this step too, the stack is not needed, and the step can go on.
    #[inline]
    fn pop(&mut self, compressed: bool) {
        let link = self.link();
        self.stack = if link.is_some() { Effect::NONE } else { Effect::POP };
        match link {
            Some(link) if compressed => (self.step.next, self.step.ending) = (link, Ending::Known),
            None if compressed => self.step.ending = Ending::CompressedReturn,
            _ => {}
        }
    }
}

/// The code and the rules that a plan is made under.
pub(crate) struct Planner<'r, 'a> {
    pub reader: &'r mut CodeReader<'a>,
    pub space: Space,
    pub isa: Isa,
    pub rules: Rules,
    /// A step that comes to this address ends there.
    pub thread_switch: Option<u64>,
}

impl Planner<'_, '_> {
    /// Goes from `start` until the outcomes are used up or, if `onward`, to an indirect branch.
    /// It stops before a fault, which is only an error if it is in the first block.
    pub fn plan(&mut self, start: u64, outcomes: Outcomes, onward: bool) -> Result<Plan, Cause> {
        let (mut plan, mut left) = (Plan::empty(start, self.isa), outcomes);
        // The plan as it was just after it last used an outcome.
        let mut traced = plan;
        for index in 0..Step::MAX_BLOCKS {
            let mut after = left;
            let (block, taken) = match self.decide(plan.step.next, &mut after) {
                Ok(decided) => decided,
                Err(cause) if index == 0 => return Err(cause),
                Err(_) => break,
            };
            if !plan.extend(self.rules, index, block, taken) {
                break;
            }
            if self.rules.is_intel() && plan.step.ending == Ending::Return {
                plan.pop(after != left);
            }
            plan.step.used = (outcomes.len() - after.len()) as u8;
            if after != left {
                traced = plan;
            }
            left = after;
            if plan.step.ending != Ending::Known || (left.is_empty() && !onward) {
                break;
            }
            if Some(plan.step.next) == self.thread_switch {
                break;
            }
        }
        // No turn of an endless loop is known to have run.
        if self.rules.is_intel()
            && plan.step.ending == Ending::Known
            && plan.step != traced.step
            && let Err(cause) = self.check_for_exit(plan.step.next, None)
        {
            return (traced.step.used != 0).then_some(traced).ok_or(cause);
        }
        Ok(plan)
    }

    /// The block at `start`, and whether its last instruction was taken.
    #[inline]
    fn decide(&mut self, start: u64, outcomes: &mut Outcomes) -> Result<(Block, bool), Cause> {
        let block = self.reader.block(self.space, self.isa, start)?;
        let kind = block.kind();
        if !self.rules.needs_trace(block) {
            return Ok((block, kind.is_direct()));
        }
        // Outcomes that remain at an Intel indirect branch are for later: its TIP was deferred.
        let is_return_bit = kind == Kind::Return && !outcomes.is_empty();
        if self.rules.is_intel() && kind.is_indirect() && !is_return_bit {
            return Ok((block, true));
        }
        match outcomes.pop() {
            Some(_) if !kind.is_direct() && !kind.is_indirect() => Ok((block, false)),
            Some(taken) if taken || block.is_conditional() => Ok((block, taken)),
            // Some Arm cores trace a branch to the next instruction as not taken.
            Some(_) if kind.is_direct() && block.target(start, self.isa) == block.end(start) => {
                Ok((block, true))
            }
            _ => Err(Reason::Mismatch.at(block.last(start))),
        }
    }

    /// Fails if the code from `start` loops without ever needing trace or passing `goal`.
    pub fn check_for_exit(&mut self, start: u64, goal: Option<u64>) -> Result<(), Cause> {
        // Brent's cycle finding: move a marker up to the walker at each power of two.
        let (mut address, mut marker) = (start, start);
        for count in 1_u64.. {
            let Ok(block) = self.reader.block(self.space, self.isa, address) else {
                break;
            };
            let passes_goal = goal.is_some_and(|goal| goal.wrapping_sub(address) < block.size());
            if passes_goal || self.rules.needs_trace(block) {
                break;
            }
            let last = block.last(address);
            let direct = block.kind().is_direct();
            address = if direct { block.target(address, self.isa) } else { block.end(address) };
            if address == marker {
                return Err(Reason::EndlessLoop.at(last));
            }
            if count.is_power_of_two() {
                marker = address;
            }
        }
        Ok(())
    }
}
