//! Where the trace names no threads, as on most boards, each task still has a stack of its own.

use super::{Change, Entry, Log, MAX_PARKED, Role, Stack, Target};

impl Stack {
    /// Whether a return that does not go back to its call shows that another task is running.
    /// Tasks that are suspended at the same address are told apart only so.
    pub(super) fn is_other_task(&self, Target { address, place }: Target) -> bool {
        let Some(top) = self.frames.last().filter(|_| self.may_switch) else {
            return false;
        };
        let is_own = self.frames.iter().any(|it| {
            [it.return_to, it.landing].contains(&Some(address)) || it.place.body == place.body
        });
        !is_own
            && top.entry == Entry::Call
            && top.role != Role::Unwinder
            && (top.return_to.is_some() || self.find_task(address).is_some())
    }

    /// The task that has waited longest to go on at `address`, and how many frames it has there.
    pub(super) fn find_task(&self, address: u64) -> Option<(usize, usize)> {
        self.tasks.iter().enumerate().find_map(|(index, (_, frames))| {
            Some((index, frames.iter().rposition(|it| it.return_to == Some(address))?))
        })
    }

    /// Sets the whole stack aside, for that of the task that goes on at `address` or for a new one.
    #[cold]
    pub(super) fn switch_task(&mut self, address: u64, log: &mut Log) {
        let resumed = self.find_task(address);
        let ((task, frames), depth) = match resumed {
            Some((index, depth)) => (self.tasks.remove(index), depth),
            // A new task takes the number of the one that is forgotten for it.
            None if self.tasks.len() == MAX_PARKED => (self.tasks.remove(0), 0),
            None => ((self.tasks.len() + 1, Vec::new()), 0),
        };
        self.tasks.push((std::mem::replace(&mut self.task, task), self.frames.clone()));
        let next = self.next;
        // Its frames may yet return, so they are not abandoned.
        self.unwind(0, log);
        self.restart(log);
        (self.next, self.may_switch) = (next, true);
        self.note(Change::Task(task), log);
        frames.into_iter().take(depth).for_each(|frame| self.push(frame, log));
    }
}
