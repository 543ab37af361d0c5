//! The true flow of one thread.

use std::ops::Range;

use crate::Instruction;

/// One thing that happened to a thread. A flow starts with `On`, and once tracing has stopped the
/// next step is another `On`.
///
/// Trace does not say how far a thread got after its last packet. So `Off` and `Overflow` can be
/// decoded exactly only right after a conditional or indirect branch, and that is where a
/// [`Runner`](crate::Runner) puts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Tracing starts, or the thread comes back from what is not traced, at this address.
    On(u64),
    /// An instruction retires.
    Run {
        instruction: Instruction,
        /// Whether it is a branch instruction, and taken. A system call or exception return is not.
        taken: bool,
        /// Where the flow goes on. `None`: to code that is not traced, so tracing stops.
        next: Option<u64>,
    },
    /// An interrupt comes before the instruction at `address` runs.
    Interrupt {
        address: u64,
        /// `None`: the kernel is not traced, so tracing stops.
        handler: Option<u64>,
    },
    /// Tracing is turned off, with no exception, before the instruction at this address runs.
    Off(u64),
    /// Trace is lost from here to the next `On`.
    Overflow,
}

impl Step {
    /// The address at which the traced flow goes on; `None` if tracing has stopped.
    pub fn next(&self) -> Option<u64> {
        match *self {
            Step::On(address) => Some(address),
            Step::Run { next, .. } => next,
            Step::Interrupt { handler, .. } => handler,
            Step::Off(_) | Step::Overflow => None,
        }
    }

    /// What is seen of this step through an address filter.
    pub fn within(self, filter: &Range<u64>) -> Option<Step> {
        let next = self.next().filter(|next| filter.contains(next));
        match self {
            Step::Run { instruction, taken, .. } if filter.contains(&instruction.address) => {
                Some(Step::Run { instruction, taken, next })
            }
            Step::Interrupt { address, .. } if filter.contains(&address) => {
                Some(Step::Interrupt { address, handler: next })
            }
            Step::Off(address) if filter.contains(&address) => Some(self),
            Step::Overflow => Some(self),
            _ => next.map(Step::On),
        }
    }
}
