//! Takes one stack through one piece of its thread's flow, and adopts what a worker settled of it.

use std::ops::Range;

use auxtrace_flow::{Event, Kind};

use super::changes::{Changes, Splice};
use super::effects::Effects;
use super::machine::Stack;
use super::settle::{PlainRun, Settled};
use super::{Change, Moment};
use crate::capture::System;
use crate::flow::{Reader, Stretch};

pub(super) struct PieceWalk<'a> {
    pub system: &'a dyn System,
    pub piece: &'a Stretch,
    /// The time from which the stack is shown.
    pub start: u64,
    /// As in [`Stacks`](super::Stacks), for the piece's source.
    pub cycles_ahead: Option<bool>,
    pub stack: &'a mut Stack,
    pub latest: &'a mut u64,
    pub unshown: &'a mut (u64, u64),
    pub changes: &'a mut Changes,
}

impl PieceWalk<'_> {
    pub fn follow(mut self, settled: &Settled, effects: &mut Effects, code: &mut Reader) {
        let (piece, system, steps) = (self.piece, self.system, self.piece.steps());
        if piece.after_gap {
            self.stack.resume_after_gap(&mut self.changes.log);
        }
        if piece.after_pause || self.stack.now.source != piece.source {
            self.stack.go_untraced(&mut self.changes.log);
        }
        (self.stack.now.source, self.stack.now.space) = (piece.source, piece.space);
        let mut time = piece.time.map_or(*self.latest, |ticks| system.nanoseconds(ticks));
        self.set_time(time);
        let is_hidden = self.start == u64::MAX && !self.stack.is_shown();
        if is_hidden {
            *self.unshown = (self.unshown.0 + piece.instructions, self.unshown.1 + piece.branches);
        }
        let (mut events, mut runs) = (piece.events().peekable(), settled.runs.iter().peekable());
        let mut done = 0;
        loop {
            while let Some((_, event)) = events.next_if(|it| it.0 == done) {
                match event {
                    Event::Time(ticks) => {
                        time = system.nanoseconds(ticks);
                        self.set_time(time);
                    }
                    Event::Cycles(cycles) if self.cycles_ahead.is_some() && !self.stack.is_off => {
                        self.stack.cycles = self.stack.cycles.saturating_add(cycles);
                        if self.cycles_ahead == Some(false) {
                            self.stack.tick_cycles(&mut self.changes.log);
                        }
                    }
                    event => self.stack.event(event, &mut self.changes.log),
                }
            }
            let Some(step) = steps.get(done) else { break };
            if std::mem::take(&mut self.stack.is_off) {
                self.set_time(time);
            }
            self.stack.end_pause(&mut self.changes.log);
            // A stack that may come to be shown at any timestamp is followed step by step.
            let is_steady = is_hidden || self.stack.is_shown();
            if let Some(run) = runs.next_if(|run| run.steps.start == done)
                && is_steady
                && self.stack.cycles == 0
                && self.stack.admits(run, step.start, &mut self.changes.log)
            {
                done = run.steps.end;
                let times = std::iter::from_fn(|| events.next_if(|it| it.0 < done)?.1.time());
                let times = times.map(|ticks| system.nanoseconds(ticks)).inspect(|it| time = *it);
                self.adopt(settled, run, times);
                continue;
            }
            let counted = (self.stack.cycles != 0).then_some(done + 1);
            let stops =
                [events.peek().map(|it| it.0), runs.peek().map(|run| run.steps.start), counted];
            let end = stops.into_iter().flatten().fold(steps.len(), usize::min);
            let steps = &steps[std::mem::replace(&mut done, end)..end];
            self.stack.run(steps, effects, (system, code), &mut self.changes.log);
            // A direct call has no packet, so the branch that a count leads up to is yet to come.
            if counted.is_some()
                && code.replay(piece.space, &steps[0]).last().is_none_or(|it| it.kind != Kind::Call)
            {
                self.stack.tick_cycles(&mut self.changes.log);
            }
            for step in steps.iter().take_while(|_| !is_steady) {
                self.unshown.0 += u64::from(step.instructions());
                self.unshown.1 += u64::from(step.branches());
            }
        }
        self.stack.note(Change::Skipped(0), &mut self.changes.log);
    }

    fn adopt(&mut self, settled: &Settled, run: &PlainRun, times: impl Iterator<Item = u64>) {
        let (start, mut rest, mut number) = (self.stack.now.position, run.changes.clone(), 0);
        for (time, offset) in times.zip(&settled.ticks[run.first_tick..]) {
            let count =
                settled.changes[rest.clone()].partition_point(|it| it.0.changes < offset.changes);
            self.splice(start, rest.start..rest.start + count, number..offset.changes);
            (rest.start, number) = (rest.start + count, offset.changes);
            self.stack.now.position = start + u64::from(offset.instructions);
            self.set_time(time);
        }
        self.splice(start, rest, number..run.length.changes);
        self.stack.now.position = start + u64::from(run.length.instructions);
        let next = self.piece.steps()[run.steps.end - 1].next;
        self.stack.adopt(&settled.open[run.open.clone()], run.scopes.1, next);
    }

    fn splice(&mut self, position: u64, changes: Range<usize>, numbers: Range<u32>) {
        let Changes { log, settled, splices, .. } = self.changes;
        if self.stack.is_shown() && !numbers.is_empty() {
            let (at, changes) = (Moment { position, ..self.stack.now }, (settled.len(), changes));
            splices.push(Splice { before: log.len(), at, changes, numbers });
        }
    }

    fn set_time(&mut self, time: u64) {
        // A CPU's clock runs on while its tracing is off, and the thread may be on another by then.
        if self.stack.is_off {
            return;
        }
        let (start, now) = match self.cycles_ahead.is_some() {
            true => (self.stack.now.time.max(1), 0),
            false => (self.start, time),
        };
        if time >= self.start && self.start != u64::MAX && !self.stack.is_shown() {
            self.stack.show(start, &mut self.changes.log);
        }
        self.stack.tick(now, &mut self.changes.log);
        *self.latest = time.max(*self.latest);
    }
}
