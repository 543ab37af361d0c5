//! When a thread has run for the last time, so that memory follows the threads that are alive.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::by_slot;
use crate::capture::System;
use crate::flow::Stretch;

/// A thread runs on in the kernel after the record of its exit, for at most about this many
/// nanoseconds.
const LINGER: u64 = 10_000_000;

#[derive(Default)]
pub(super) struct Exits {
    /// By slot: the steps and events so far. Unlike stretches, they are the same in every pass.
    lengths: Vec<usize>,
    /// By slot: the time by which the thread is gone, if the capture says.
    times: Vec<Option<u64>>,
    /// Those times with their slots, and any that they have since replaced.
    due: BinaryHeap<Reverse<(u64, usize)>>,
}

impl Exits {
    /// Takes note of a stretch, and says whether an `earlier` pass found it to be its thread's last.
    pub fn is_last(&mut self, stretch: &Stretch, earlier: Option<&Self>) -> bool {
        let length = by_slot(&mut self.lengths, stretch.slot);
        *length += stretch.steps().len() + stretch.events().count();
        earlier.is_some_and(|earlier| earlier.lengths.get(stretch.slot) == Some(length))
    }

    /// The slots of the threads that the capture's records show to be gone before `stretch`.
    pub fn before(&mut self, system: &dyn System, stretch: &Stretch) -> Vec<usize> {
        // A stretch's own time depends on where the trace was cut, and its horizon does not.
        let Some(now) = stretch.horizon.map(|ticks| system.nanoseconds(ticks)) else {
            return Vec::new();
        };
        let mut gone = Vec::new();
        while let Some(&Reverse((time, slot))) = self.due.peek().filter(|it| it.0.0 <= now) {
            self.due.pop();
            gone.extend((self.times[slot] == Some(time)).then_some(slot));
        }
        let exit = system.exit_time(stretch.thread, now);
        let time = exit.map(|exit| exit.saturating_add(LINGER)).filter(|&time| time > now);
        if std::mem::replace(by_slot(&mut self.times, stretch.slot), time) != time {
            self.due.extend(time.map(|time| Reverse((time, stretch.slot))));
        }
        gone
    }
}
