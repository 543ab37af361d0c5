//! What outputs consume.

use std::ops::Range;
use std::sync::Arc;

use auxtrace_flow::{CodeReader, Event, Segment, Space, Step, Tape, Thread, Totals};

use crate::capture::System;
use crate::pipeline::{Merged, Pooled, SharedTape};

/// Flow of one thread, on one source, in one space, with no gap in it.
///
/// It is compact and cheap to clone. A [`Reader`](super::Reader) spells it out.
#[derive(Clone)]
pub struct Stretch {
    pub(super) tape: SharedTape,
    pub(super) steps: Range<usize>,
    pub(super) events: Range<usize>,
    pub(crate) thread: Thread,
    /// Numbers the threads from 0, as they first appear. Each source's unknown or idle thread has its own.
    pub(crate) slot: usize,
    /// An index into the capture's sources.
    pub(crate) source: usize,
    pub(crate) cpu: Option<u32>,
    pub(crate) trace_id: Option<u8>,
    pub(crate) space: Space,
    /// The trace's time at the start, in its own ticks.
    pub(crate) time: Option<u64>,
    /// If stretches are ordered by time, the tick before which no later one starts.
    pub(crate) horizon: Option<u64>,
    /// Whether some of the thread's flow may be missing just before this stretch.
    pub(crate) after_gap: bool,
    /// Whether the thread has been off its CPU or untraced since its last stretch.
    pub(crate) after_pause: bool,
    /// Whether it comes before the time or the part that was asked for.
    pub(crate) is_early: bool,
    /// How many of its first step's rows come before the last ones that were asked for.
    pub(crate) hidden_rows: u16,
    pub(crate) instructions: u64,
    pub(crate) branches: u64,
    /// The thread's totals before this stretch.
    pub(crate) instructions_before: u64,
    pub(crate) branches_before: u64,
}

/// What a [`Stretch`] is made of.
#[derive(Clone, Copy, Debug)]
pub enum Item<'a> {
    /// One or more, with no event among them.
    Steps(&'a [Step]),
    Event(Event),
}

impl Stretch {
    /// The thread that ran.
    pub fn thread(&self) -> Thread {
        self.thread
    }

    /// The [numbers](super::Flow::numbers) of its instructions.
    pub fn numbers(&self) -> Range<u64> {
        self.instructions_before..self.instructions_before + self.instructions
    }

    /// The least of it that holds these of its [numbers](Self::numbers): it is cut between ranges.
    pub(crate) fn part(&self, numbers: Range<u64>) -> Self {
        let steps_before = |it: &Self, number: u64| {
            it.pass(0..it.steps.len(), &mut number.saturating_sub(it.instructions_before))
        };
        let mut part = self.clone();
        let skipped = steps_before(&part, numbers.start);
        if skipped != 0 {
            part.split_front(skipped);
        }
        match steps_before(&part, numbers.end.saturating_sub(1)) + 1 {
            kept if kept < part.steps.len() => part.split_front(kept),
            _ => part,
        }
    }

    /// With nothing yet known of its thread.
    pub(super) fn new(merged: &Merged, segment: &Segment) -> Self {
        Self {
            tape: merged.tape.clone(),
            steps: segment.steps.clone(),
            events: segment.events.clone(),
            thread: segment.scope.thread,
            slot: 0,
            source: merged.source,
            cpu: None,
            trace_id: None,
            space: segment.scope.space,
            time: merged.time,
            horizon: merged.horizon,
            after_gap: false,
            after_pause: false,
            is_early: false,
            hidden_rows: 0,
            instructions: segment.instructions,
            branches: segment.branches,
            instructions_before: 0,
            branches_before: 0,
        }
    }

    /// Takes in a segment, if that is next on its tape and in its space.
    #[inline]
    pub(super) fn lengthen(&mut self, tape: &SharedTape, segment: &Segment) -> bool {
        let adjoins = Arc::ptr_eq(&self.tape, tape)
            && (self.steps.end, self.events.end) == (segment.steps.start, segment.events.start)
            && self.space == segment.scope.space;
        if adjoins {
            (self.steps.end, self.events.end) = (segment.steps.end, segment.events.end);
            self.instructions += segment.instructions;
            self.branches += segment.branches;
        }
        adjoins
    }

    #[inline]
    pub(crate) fn steps(&self) -> &[Step] {
        &self.tape.steps[self.steps.clone()]
    }

    /// Goes past as many whole `steps` as `instructions` pays for, and gives the next one's index.
    #[inline]
    pub(crate) fn pass(&self, steps: Range<usize>, instructions: &mut u64) -> usize {
        let first = self.steps.start;
        self.tape.pass(first + steps.start..first + steps.end, instructions) - first
    }

    /// Tells the time at which a step ran, for indices that never go back.
    pub(crate) fn clock(&self) -> impl FnMut(usize) -> Option<u64> {
        let (mut events, mut time) = (&self.tape.events[self.events.clone()], self.time);
        move |index| {
            let is_past = |event: &(usize, Event)| event.0 <= self.steps.start + index;
            if events.first().is_some_and(is_past) {
                let past;
                (past, events) = events.split_at(events.partition_point(is_past));
                time = past.iter().rev().find_map(|(_, event)| event.time()).or(time);
            }
            time
        }
    }

    /// Each event, with the index of the step that it comes before. That may be one past the last.
    pub(crate) fn events(&self) -> impl DoubleEndedIterator<Item = (usize, Event)> {
        let events = &self.tape.events[self.events.clone()];
        events.iter().map(|&(step, event)| (step - self.steps.start, event))
    }

    /// Its steps and events, in order.
    pub(crate) fn items(&self) -> impl Iterator<Item = Item<'_>> {
        let (steps, mut events, mut done) = (self.steps(), self.events().peekable(), 0);
        std::iter::from_fn(move || match events.peek().map_or(steps.len(), |event| event.0) {
            end if end > done => Some(Item::Steps(&steps[std::mem::replace(&mut done, end)..end])),
            _ => events.next().map(|(_, event)| Item::Event(event)),
        })
    }

    /// The steps, grouped by the time at which they ran.
    pub(crate) fn timed_steps(&self) -> impl Iterator<Item = (Option<u64>, Range<usize>)> {
        let ends = self.times().map(|(step, ticks)| (step, Some(ticks)));
        let ends = ends.chain([(self.steps.len(), None)]);
        let groups = ends.scan((0, self.time), |(start, time), (end, next)| {
            Some((std::mem::replace(time, next), std::mem::replace(start, end)..end))
        });
        groups.filter(|(_, steps)| !steps.is_empty())
    }

    /// The time at which the last step ran.
    pub(crate) fn last_time(&self) -> Option<u64> {
        let before_last = self.times().rfind(|&(step, _)| step < self.steps.len());
        before_last.map(|(_, ticks)| ticks).or(self.time)
    }

    pub(super) fn times(&self) -> impl DoubleEndedIterator<Item = (usize, u64)> {
        self.events().filter_map(|(step, event)| Some((step, event.time()?)))
    }

    /// Takes off the steps and events before the first timestamp that `is_wanted`, if there is one.
    pub(super) fn split_at_time(&mut self, is_wanted: impl Fn(u64) -> bool) -> Option<Self> {
        let index = self.events().position(|(_, event)| event.time().is_some_and(&is_wanted))?;
        Some(self.split_events(index))
    }

    /// Takes off the first `count` events, and the steps before the next.
    pub(super) fn split_events(&mut self, count: usize) -> Self {
        let event = self.events.start + count;
        let (taken, rest) = self.tape.events[self.events.clone()].split_at(count);
        let step = rest.first().map_or(self.steps.end, |event| event.0) - self.steps.start;
        let times = taken.iter().chain(rest.first()).rev();
        let time = times.filter_map(|event| event.1.time()).next().or(self.time);
        let mut front = self.split_front(step);
        (front.events.end, self.events.start, self.time) = (event, event, time);
        front
    }

    pub(super) fn instructions_in(&self, steps: Range<usize>) -> u64 {
        self.tape.totals(self.steps.start + steps.start..self.steps.start + steps.end).instructions
    }

    /// Itself in pieces, of which one starts at the instruction with this number, if it has that.
    pub(super) fn cut(mut self, system: &dyn System, number: u64) -> Vec<Self> {
        if number <= self.instructions_before || number >= self.numbers().end {
            return vec![self];
        }
        let mut within = number - self.instructions_before;
        let index = self.pass(0..self.steps.len(), &mut within);
        let mut pieces = Vec::from_iter((index != 0).then(|| self.split_front(index)));
        if within != 0 {
            // The step is put on a tape of its own, in smaller steps.
            let mut step = self.split_front(1);
            let mut tape = Pooled::<Tape>::default();
            tape.events.extend(step.events());
            let count = CodeReader::new(system).split(
                step.space,
                &step.steps()[0],
                within as u16,
                &mut tape,
            );
            (step.steps, step.events) = (0..tape.steps.len(), 0..tape.events.len());
            step.tape = Arc::new(tape);
            pieces.extend([step.split_front(count), step]);
        }
        pieces.push(self);
        pieces
    }

    /// Takes off the first `count` steps, with the events before each.
    pub(super) fn split_front(&mut self, count: usize) -> Self {
        let step = self.steps.start + count;
        let events = self.tape.events[self.events.clone()].partition_point(|event| event.0 < step);
        let event = self.events.start + events;
        let mut front = Self {
            steps: self.steps.start..step,
            events: self.events.start..event,
            ..self.clone()
        };
        Totals { instructions: front.instructions, branches: front.branches } =
            self.tape.totals(front.steps.clone());
        (self.steps.start, self.events.start) = (step, event);
        self.time = front.last_time();
        (self.after_gap, self.after_pause) = (false, false);
        self.instructions -= front.instructions;
        self.instructions_before += front.instructions;
        self.branches -= front.branches;
        self.branches_before += front.branches;
        front
    }
}
