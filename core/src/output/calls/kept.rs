//! The changes of a first pass, for as long as they are few enough to spare a second.

use crate::flow::stack::{Change, Log, Moment, by_slot};

const MAX_KEPT: usize = 1 << 19;

pub(super) struct Kept {
    /// Calls of fewer instructions are dropped.
    shortest: u64,
    log: Log,
    /// For each frame that has been entered since another thread ran: the index of that change,
    /// unless the frame has no call.
    open: Vec<Option<usize>>,
}

impl Kept {
    pub fn new(shortest: u64) -> Self {
        Self { shortest, log: Log::new(), open: Vec::new() }
    }

    pub fn is_full(&self) -> bool {
        self.log.len() > MAX_KEPT
    }

    pub fn note(&mut self, at: Moment, change: Change) {
        if self.log.last().is_some_and(|last| last.0.slot != at.slot) {
            self.open.clear();
        }
        let is_short = |index: &usize| at.position - self.log[*index].0.position < self.shortest;
        match change {
            Change::Enter { return_to, .. } => self.open.push(return_to.map(|_| self.log.len())),
            Change::Leave { .. } => {
                if let Some(index) = self.open.pop().flatten().filter(is_short) {
                    return self.drop_call(index, at);
                }
            }
            _ => {}
        }
        self.push(at, change);
    }

    fn drop_call(&mut self, index: usize, end: Moment) {
        for (at, change) in self.log.split_off(index) {
            let is_of_call =
                matches!(change, Change::Enter { .. } | Change::Leave { .. } | Change::Scope(_));
            self.push(at, if is_of_call { Change::Skipped(1) } else { change });
        }
        self.push(end, Change::Skipped(1));
    }

    /// Of ticks with no change to give a time to between them, the first and the last say it all.
    fn push(&mut self, at: Moment, change: Change) {
        let back = |log: &Log, count: usize| {
            log.iter().nth_back(count).filter(|it| it.0.slot == at.slot).map(|it| it.1)
        };
        let (log, steady) = (&mut self.log, Change::Tick { waited_at: None });
        let follows_tick = |log: &Log| matches!(back(log, 1), Some(Change::Tick { .. }));
        match (back(log, 0), change) {
            (Some(Change::Skipped(before)), Change::Skipped(more)) => {
                log.pop();
                return log.push((at, Change::Skipped(before + more)));
            }
            (Some(Change::Skipped(_)), Change::Tick { .. }) if follows_tick(log) => _ = log.pop(),
            _ => {}
        }
        if change == steady && back(log, 0) == Some(steady) && follows_tick(log) {
            log.pop();
        }
        log.push((at, change));
    }

    /// The changes as a second pass has them, in which each thread ends right after its last stretch.
    pub fn replay(&self) -> impl Iterator<Item = (Moment, Change)> {
        let mut ends = Vec::<usize>::new();
        for (index, (at, change)) in self.log.iter().enumerate() {
            let end = by_slot(&mut ends, at.slot);
            *end = if matches!(change, Change::Skipped(_)) { index } else { *end };
        }
        let mut order: Vec<_> = (0..self.log.len()).collect();
        order.sort_by_key(|&index| ends[self.log[index].0.slot].min(index));
        order.into_iter().map(move |index| self.log[index])
    }
}
