//! Call stacks as perf's call chains.

use std::collections::VecDeque;

use foldhash::HashMap;
use zerocopy::little_endian::U64;

use super::Change;
use super::stacks::Stacks;
use crate::capture::System;
use crate::flow::{Reader, Stretch};

/// `PERF_CONTEXT_*`: whose the addresses that follow are.
const CONTEXT_KERNEL: u64 = -128i64 as u64;
const CONTEXT_USER: u64 = -512i64 as u64;

/// Each frame's return address, outermost first.
type Returns = Vec<Option<u64>>;

/// What passes from batch to batch.
#[derive(Default)]
pub(crate) struct Chains {
    stacks: Stacks,
    /// By slot.
    returns: HashMap<usize, Returns>,
}

/// The call chains of one batch, for any worker to read.
#[derive(Default)]
pub(crate) struct Journal {
    /// By slot: the stack so far, and the changes to come, each with its position.
    threads: HashMap<usize, (Returns, VecDeque<(u64, Change)>)>,
    chain: Vec<U64>,
}

impl Chains {
    /// Moves on past a batch.
    pub fn pass(&mut self, system: &dyn System, batch: &[Stretch], code: &mut Reader) -> Journal {
        let mut journal = Journal::default();
        for stretch in batch {
            let start = || (self.returns.entry(stretch.slot).or_default().clone(), [].into());
            journal.threads.entry(stretch.slot).or_insert_with(start);
        }
        for &(moment, change) in self.stacks.follow(system, 0, None, batch, code) {
            apply(change, self.returns.entry(moment.slot).or_default());
            let (_, changes) = journal.threads.entry(moment.slot).or_default();
            changes.push_back((moment.position, change));
        }
        journal
    }
}

impl Journal {
    /// The chain of the instruction at `ip`, which its thread ran after `position` others: at most
    /// `depth` addresses, innermost first, with context markers. A thread's positions must not fall.
    pub fn chain(&mut self, slot: usize, position: u64, ip: u64, depth: usize) -> &[U64] {
        let (returns, changes) = self.threads.entry(slot).or_default();
        while let Some(&(_, change)) = changes.front().filter(|(at, _)| *at <= position) {
            apply(change, returns);
            changes.pop_front();
        }
        self.chain.clear();
        let addresses = std::iter::once(&ip).chain(returns.iter().rev().flatten());
        self.chain.extend(with_contexts(addresses.copied().take(depth)).map(U64::new));
        &self.chain
    }
}

/// Puts a marker before each run of the kernel's addresses, and of the user's.
pub(crate) fn with_contexts(addresses: impl Iterator<Item = u64>) -> impl Iterator<Item = u64> {
    let mut context = None;
    addresses.flat_map(move |address| {
        let own = [CONTEXT_USER, CONTEXT_KERNEL][(address >> 63) as usize];
        (context.replace(own) != Some(own)).then_some(own).into_iter().chain([address])
    })
}

fn apply(change: Change, returns: &mut Returns) {
    match change {
        Change::Enter { return_to, .. } => returns.push(return_to),
        Change::Leave => drop(returns.pop()),
        Change::End => *returns = Returns::new(),
        _ => {}
    }
}
