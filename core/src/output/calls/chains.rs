//! Call stacks as perf's call chains.

use zerocopy::little_endian::U64;

use crate::capture::{KernelSpace, System};
use crate::flow::stack::{Backtraces, Changes, Stacks};
use crate::flow::{Reader, Stretch};

/// `PERF_CONTEXT_*`: whose the addresses that follow are.
pub(super) const CONTEXT_KERNEL: u64 = -128i64 as u64;
pub(super) const CONTEXT_USER: u64 = -512i64 as u64;

/// What passes from batch to batch.
#[derive(Default)]
pub(crate) struct Chains(Stacks);

/// The call chains of one batch, for any worker to read.
#[derive(Default)]
pub(crate) struct Journal {
    changes: Changes,
    backtraces: Option<Backtraces>,
    kernel: KernelSpace,
    chain: Vec<U64>,
}

impl Chains {
    /// Moves on past a batch.
    pub fn pass(
        &mut self,
        system: &dyn System,
        kernel: KernelSpace,
        batch: &[Stretch],
        code: &mut Reader,
    ) -> Journal {
        Journal { changes: self.0.follow(system, batch, code), kernel, ..Journal::default() }
    }
}

impl Journal {
    /// The chain of the instruction at `ip`, which its thread ran after `position` others: at most
    /// `depth` addresses, innermost first, with context markers. A thread's positions must not fall.
    pub fn chain(&mut self, slot: usize, position: u64, ip: u64, depth: usize) -> &[U64] {
        let backtraces = self.backtraces.get_or_insert_with(|| Backtraces::new(&self.changes));
        let returns = backtraces.at(slot, position).iter().rev().filter_map(|it| it.return_to);
        self.chain.clear();
        let addresses = std::iter::once(ip).chain(returns);
        self.chain.extend(with_contexts(self.kernel, addresses.take(depth)).map(U64::new));
        &self.chain
    }
}

/// Puts a marker before each run of the kernel's addresses, and of the user's.
pub(crate) fn with_contexts(
    kernel: KernelSpace,
    addresses: impl Iterator<Item = u64>,
) -> impl Iterator<Item = u64> {
    let mut context = None;
    addresses.flat_map(move |address| {
        let own = if kernel.contains(address) { CONTEXT_KERNEL } else { CONTEXT_USER };
        (context.replace(own) != Some(own)).then_some(own).into_iter().chain([address])
    })
}

/// Whether an entry of a call chain is one of `PERF_CONTEXT_*` rather than an address.
pub(crate) fn is_context_marker(entry: u64) -> bool {
    entry >= 4095_u64.wrapping_neg()
}
