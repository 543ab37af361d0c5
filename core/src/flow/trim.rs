//! Cuts the flow where `--time` starts and ends between two timestamps.
//!
//! Time is shared equally among the instructions between them, as it is for calls. That is not done
//! if the thread stopped meanwhile, or if the end is a timestamp, which rows give as their time.

use std::collections::VecDeque;
use std::ops::Range;

use auxtrace_flow::Event;
use foldhash::HashMap;

use super::{Options, Stretch};
use crate::capture::System;

/// The most stretches that wait for a timestamp.
const MAX_HELD: usize = 1 << 14;

#[derive(Clone)]
pub struct Trim {
    start: u64,
    end: u64,
    /// In the order in which they came, numbered by all their thread's instructions.
    held: VecDeque<Stretch>,
    /// By slot.
    threads: Vec<Clock>,
    /// The slot that each source ran last.
    running: HashMap<usize, usize>,
}

#[derive(Clone, Default)]
struct Clock {
    source: usize,
    instructions: u64,
    time: u64,
    /// The instructions before that timestamp, unless the thread has stopped since.
    since: Option<u64>,
}

impl Trim {
    pub fn new(options: &Options) -> Option<Self> {
        let (start, end) = options.time.clone()?.into_inner();
        // Calls need the timestamp before the start, to be given their times.
        let start = if options.keeps_early { 0 } else { start };
        let (held, threads, running) = Default::default();
        Some(Self { start, end, held, threads, running })
    }

    pub fn add(&mut self, system: &dyn System, mut stretch: Stretch) {
        let (slot, source) = (stretch.slot, stretch.source);
        self.threads.resize_with(self.threads.len().max(slot + 1), Clock::default);
        if self.running.get(&source) != Some(&slot) {
            self.leave(source);
            self.running.insert(source, slot);
        }
        let thread = &mut self.threads[slot];
        if stretch.after_pause || stretch.after_gap || thread.source != source {
            thread.since = None;
        }
        let mut position = thread.instructions;
        (thread.source, stretch.instructions_before) = (source, position);
        thread.instructions += stretch.instructions;
        self.held.push_back(stretch.clone());

        let mut counted = 0;
        let first = stretch.time.map(|ticks| (0, Event::Time(ticks)));
        for (step, event) in first.into_iter().chain(stretch.events()) {
            match event {
                Event::Time(ticks) => {
                    position += stretch.instructions_in(counted..step);
                    counted = step;
                    self.tick(system, slot, position, system.nanoseconds(ticks));
                }
                Event::TraceOff | Event::Gap(_) => self.threads[slot].since = None,
                _ => {}
            }
        }
    }

    /// The thread that `source` ran last stops there.
    pub fn leave(&mut self, source: usize) {
        let thread = self.running.remove(&source).map(|slot| &mut self.threads[slot]);
        if let Some(thread) = thread.filter(|thread| thread.source == source) {
            thread.since = None;
        }
    }

    /// The oldest stretch, once no timestamp to come can cut it.
    pub fn next(&mut self) -> Option<Stretch> {
        let oldest = self.held.front()?;
        let Clock { time, since, .. } = self.threads[oldest.slot];
        let waits = since.is_some_and(|since| since < oldest.numbers().end)
            && (time < self.start || time < self.end && self.end != u64::MAX);
        if waits && self.held.len() < MAX_HELD { None } else { self.held.pop_front() }
    }

    fn tick(&mut self, system: &dyn System, slot: usize, position: u64, time: u64) {
        let thread = &mut self.threads[slot];
        if time == thread.time {
            return;
        }
        let from = std::mem::replace(&mut thread.time, time);
        let Some(since) = thread.since.replace(position) else { return };
        let is_between = |moment| from < moment && moment < time;
        let share = |moment: u64| u128::from(moment - from) * u128::from(position - since);
        let whole = u128::from(time.saturating_sub(from));
        if is_between(self.start) {
            let first = since + (share(self.start) / whole) as u64;
            self.replace(system, slot, since..first, |it| Some(Stretch { is_early: true, ..it }));
        }
        if is_between(self.end) {
            let after = since + share(self.end + 1).div_ceil(whole) as u64;
            self.replace(system, slot, after..position, |_| None);
        }
    }

    /// Passes these of a thread's instructions through `change`.
    fn replace(
        &mut self,
        system: &dyn System,
        slot: usize,
        numbers: Range<u64>,
        change: impl Fn(Stretch) -> Option<Stretch>,
    ) {
        if numbers.is_empty() {
            return;
        }
        for stretch in std::mem::take(&mut self.held) {
            if stretch.slot != slot {
                self.held.push_back(stretch);
                continue;
            }
            let pieces = stretch.cut(system, numbers.start).into_iter();
            for piece in pieces.flat_map(|it| it.cut(system, numbers.end)) {
                let is_meant = numbers.contains(&piece.instructions_before);
                self.held.extend(if is_meant { change(piece) } else { Some(piece) });
            }
        }
    }
}
