//! What a batch does to the stacks.

use std::collections::VecDeque;
use std::ops::Range;

use foldhash::HashMap;

use super::settle::{Offset, PlainChange};
use super::{Change, Entry, Log, Moment, OpenFrame, ScopeId};

/// A batch's changes, for any worker to read. Those that were settled stay where they were written.
#[derive(Default)]
pub struct Changes {
    /// Each thread's stack before its first change here, outermost first.
    pub before: Vec<(Moment, Vec<OpenFrame>)>,
    /// The changes that were made in order. All but calls, returns and scopes are among them.
    pub log: Log,
    pub(super) settled: Vec<Vec<(Offset, PlainChange)>>,
    pub(super) splices: Vec<Splice>,
}

/// Settled changes that belong in the log.
pub(super) struct Splice {
    /// The index of the entry that they come before.
    pub before: usize,
    /// With the position at which their run starts.
    pub at: Moment,
    /// Which list they are in, and where.
    pub changes: (usize, Range<usize>),
    /// Their numbers in the run, which count those that are left out.
    pub numbers: Range<u32>,
}

impl Changes {
    /// Visits all the changes in order.
    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut(Moment, Change)) {
        let mut done = 0;
        for Splice { before, at, changes: (list, changes), numbers } in &self.splices {
            let logged = &self.log[std::mem::replace(&mut done, *before)..*before];
            logged.iter().for_each(|&(at, change)| visit(at, change));
            let (start, mut at, mut number) = (at.position, *at, numbers.start);
            for &(offset, change) in &self.settled[*list][changes.clone()] {
                at.position = start + u64::from(offset.instructions);
                if offset.changes != number {
                    visit(at, Change::Skipped((offset.changes - number).into()));
                }
                number = offset.changes + 1;
                visit(
                    at,
                    match change {
                        PlainChange::Enter { function, return_to } => Change::Enter {
                            function,
                            return_to: Some(return_to),
                            entry: Entry::Call,
                            trap: None,
                        },
                        PlainChange::Leave => Change::Leave { is_abandoned: false },
                        PlainChange::Scope(scope) => Change::Scope(scope),
                    },
                );
            }
            if numbers.end != number {
                visit(at, Change::Skipped((numbers.end - number).into()));
            }
        }
        self.log[done..].iter().for_each(|&(at, change)| visit(at, change));
    }
}

/// The stacks at any instruction of a batch.
#[derive(Default)]
pub struct Backtraces {
    /// By slot: the stack so far, and the changes to come.
    threads: HashMap<usize, (Vec<OpenFrame>, Coming)>,
}

/// Changes, each with its position.
type Coming = VecDeque<(u64, Change)>;

impl Backtraces {
    pub fn new(changes: &Changes) -> Self {
        let start = |(at, frames): &(Moment, Vec<_>)| (at.slot, (frames.clone(), VecDeque::new()));
        let mut threads: HashMap<_, _> = changes.before.iter().map(start).collect();
        changes.for_each(|at, change| {
            threads.entry(at.slot).or_default().1.push_back((at.position, change));
        });
        Self { threads }
    }

    /// The stack, outermost first, of the instruction that a thread ran after `position` others.
    /// A thread's positions must not fall.
    pub fn at(&mut self, slot: usize, position: u64) -> &[OpenFrame] {
        let (frames, changes) = self.threads.entry(slot).or_default();
        while let Some(&(_, change)) = changes.front().filter(|(at, _)| *at <= position) {
            match (change, frames.last_mut()) {
                (Change::Enter { function, return_to, entry, .. }, _) => {
                    frames.push(OpenFrame {
                        function,
                        return_to,
                        entry,
                        scope: ScopeId::default(),
                    });
                }
                (Change::Leave { .. }, _) => drop(frames.pop()),
                (Change::Scope(scope), Some(top)) => top.scope = scope,
                _ => {}
            }
            changes.pop_front();
        }
        frames
    }
}
