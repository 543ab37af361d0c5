//! The reference walker: what a decoder must report, worked out one instruction at a time.

use crate::{Op, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Branch {
    pub from: u64,
    pub to: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sample {
    pub ip: u64,
    /// Newest first.
    pub stack: Vec<Branch>,
}

/// The right answer for one thread.
#[derive(Clone, Debug, Default)]
pub struct Expected {
    /// Each retired instruction's address.
    pub instructions: Vec<u64>,
    pub branches: Vec<Branch>,
    pub overflows: usize,
    /// For each instruction, the part of `branches` that a branch stack there may hold.
    history: Vec<std::ops::Range<usize>>,
}

impl Expected {
    /// Walks a flow.
    ///
    /// # Panics
    /// If no machine could have run it.
    pub fn of<'a>(flow: impl IntoIterator<Item = &'a Step>) -> Self {
        let mut expected = Expected::default();
        // Where the traced flow stands.
        let mut here = None;
        // The address at which the branch stack would carry on, and its oldest branch.
        let mut carries_on_at = None;
        let mut oldest = 0;
        for step in flow {
            match *step {
                Step::On(_) => assert_eq!(here, None, "tracing is on already"),
                Step::Interrupt { address, .. } | Step::Off(address) => {
                    assert_eq!(here, Some(address));
                }
                Step::Overflow => {
                    expected.overflows += 1;
                    carries_on_at = None;
                }
                Step::Run { instruction, taken, next } => {
                    let from = instruction.address;
                    assert_eq!(here, Some(from));
                    expected.instructions.push(from);
                    expected.history.push(oldest..expected.branches.len());
                    carries_on_at = if taken { next } else { Some(instruction.end()) };
                    if let (true, Some(to)) = (taken, next) {
                        expected.branches.push(Branch { from, to });
                    }
                    let target = match instruction.op {
                        Op::JumpIf(target) | Op::Jump(target) | Op::Call(target) if taken => target,
                        Op::Plain | Op::Barrier | Op::Wait | Op::JumpIf(_) => instruction.end(),
                        _ => next.unwrap_or_default(),
                    };
                    assert!(next.is_none_or(|next| next == target), "{step:x?}");
                }
            }
            here = step.next();
            if here.is_some() && here != carries_on_at {
                oldest = expected.branches.len();
                carries_on_at = here;
            }
        }
        expected
    }

    /// A sample at every `period`th instruction, with up to `depth` branches taken before it.
    pub fn samples(&self, period: usize, depth: usize) -> Vec<Sample> {
        let sample = |index: usize| {
            let history = &self.branches[self.history[index].clone()];
            Sample {
                ip: self.instructions[index],
                stack: history.iter().rev().take(depth).copied().collect(),
            }
        };
        let due = (period - 1..self.instructions.len()).step_by(period);
        due.map(sample).collect()
    }
}
