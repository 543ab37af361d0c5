//! Finds where the flow reaches the start of `--time`.
//!
//! What runs between two timestamps ran at any time between them, and calls are given such times.
//! So the flow is kept from the last timestamp that is not after the start, which is only known to
//! be the last once the next has come. [`Trim`](super::trim::Trim) then cuts it closer.

use auxtrace_flow::Event;
use foldhash::HashMap;

use super::stretch::Stretch;
use crate::capture::System;

/// Flow that stops with no timestamp is taken to have run at most this much slower than usual.
const MARGIN: u128 = 4;
/// The most stretches that wait for a thread's next timestamp.
const MAX_HELD: usize = 1 << 12;

#[derive(Clone)]
pub struct WindowStart {
    start: u64,
    /// By slot.
    threads: Vec<Approach>,
    /// The slot that each source ran last.
    running: HashMap<usize, usize>,
}

/// One thread's way to the start.
#[derive(Clone, Default)]
struct Approach {
    source: usize,
    /// The latest timestamp, and the instructions since.
    time: u64,
    instructions: u64,
    /// The flow since then, or since the thread last stopped.
    held: Vec<Stretch>,
    /// The time and the instructions between timestamps that had no stop between them.
    steady: (u64, u64),
    has_stopped: bool,
    /// Once some of its flow is wanted, all the rest is.
    has_arrived: bool,
}

impl WindowStart {
    pub fn new(start: u64) -> Self {
        Self { start, threads: Vec::new(), running: HashMap::default() }
    }

    /// Passes flow on in each thread's order, with what comes before the start marked as early.
    pub fn sort(&mut self, system: &dyn System, mut stretch: Stretch, out: &mut Vec<Stretch>) {
        let (start, slot) = (self.start, stretch.slot);
        self.threads.resize_with(self.threads.len().max(slot + 1), Approach::default);
        let moved = self.running.get(&stretch.source) != Some(&slot);
        if moved {
            self.leave(stretch.source, out);
            self.running.insert(stretch.source, slot);
        }
        let thread = &mut self.threads[slot];
        if stretch.after_pause || moved || thread.source != stretch.source {
            thread.stop(start, out);
        }
        thread.source = stretch.source;

        let time = stretch.time.map_or(0, |ticks| system.nanoseconds(ticks));
        if time != thread.time {
            thread.release(time > start && (1..start).contains(&thread.time), out);
            thread.tick(time);
        }
        // The number of events, and of steps, that are early; and of steps that have been counted.
        let (mut early, mut counted) = (None, 0);
        let mut events = stretch.events().enumerate();
        let is_reached = loop {
            if thread.has_arrived || thread.time >= start {
                break true;
            }
            let Some((index, (step, event))) = events.next() else { break false };
            let time = match event {
                Event::Time(ticks) => Some(system.nanoseconds(ticks)),
                Event::TraceOff => None,
                _ => continue,
            };
            thread.instructions += stretch.instructions_in(counted..step);
            counted = step;
            match time {
                Some(time) if time > start && thread.time != 0 => break true,
                Some(time) if time == thread.time => continue,
                Some(time) => thread.tick(time),
                None if thread.may_reach(start) => break true,
                None => thread.has_stopped = true,
            }
            thread.release(false, out);
            early = Some(index);
        };
        drop(events);
        thread.instructions += stretch.instructions_in(counted..stretch.steps().len());
        if let Some(events) = early {
            out.push(Stretch { is_early: true, ..stretch.split_events(events) });
        }
        thread.held.push(stretch);
        if is_reached || thread.held.len() == MAX_HELD {
            thread.release(is_reached, out);
        }
    }

    /// The thread that `source` ran last stops there.
    pub fn leave(&mut self, source: usize, out: &mut Vec<Stretch>) {
        let thread = self.running.remove(&source).map(|slot| &mut self.threads[slot]);
        if let Some(thread) = thread.filter(|thread| thread.source == source) {
            thread.stop(self.start, out);
        }
    }
}

impl Approach {
    fn tick(&mut self, time: u64) {
        if !std::mem::take(&mut self.has_stopped) && self.time != 0 && self.instructions != 0 {
            self.steady.0 = self.steady.0.saturating_add(time.saturating_sub(self.time));
            self.steady.1 += self.instructions;
        }
        (self.time, self.instructions) = (time, 0);
    }

    fn stop(&mut self, start: u64, out: &mut Vec<Stretch>) {
        self.release(self.may_reach(start), out);
        self.has_stopped = true;
    }

    fn may_reach(&self, start: u64) -> bool {
        let (all, (time, steady)) = (u128::from(self.instructions), self.steady);
        // Calls take a unit of time for each instruction until their pace is known.
        let longest = all.max(MARGIN * all * u128::from(time) / u128::from(steady.max(1)));
        self.time != 0 && u128::from(self.time) + longest >= u128::from(start)
    }

    fn release(&mut self, is_wanted: bool, out: &mut Vec<Stretch>) {
        self.has_arrived |= is_wanted && !self.held.is_empty();
        out.extend(self.held.drain(..).map(|it| Stretch { is_early: !self.has_arrived, ..it }));
    }
}
