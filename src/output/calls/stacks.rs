//! Every thread's call stack. One depends on all that its thread did before, so this runs in order.

use auxtrace_flow::{Event, Step, Thread};

use super::exits::Exits;
use super::functions::Functions;
use super::moves::Moves;
use super::stack::Stack;
use super::{Log, Moment};
use crate::capture::System;
use crate::flow::{Reader, Report, Stretch};

#[derive(Default)]
pub(super) struct Stacks {
    /// By slot. A thread that has ended has no stack.
    threads: Vec<(Thread, Option<Box<Stack>>)>,
    exits: Exits,
    moves: Moves,
    log: Log,
    /// The latest time of any thread.
    time: u64,
    /// The instructions and branches that were followed only to learn the callers.
    unshown: (u64, u64),
}

impl Stacks {
    /// Moves on past a batch. Frames that are open at the time `start` seem to be entered then.
    /// An `earlier` pass over the same flow tells where each thread ends.
    pub fn follow(
        &mut self,
        system: &dyn System,
        start: u64,
        earlier: Option<&Self>,
        batch: &[Stretch],
        code: &mut Reader,
    ) -> &Log {
        self.log.clear();
        for stretch in batch {
            let Stretch { slot, thread, instructions_before: position, .. } = *stretch;
            self.exits.before(system, stretch).into_iter().for_each(|slot| self.end(slot));
            if self.threads.len() <= slot {
                self.threads.resize_with(slot + 1, || (Thread::UNKNOWN, None));
            }
            let mut stack = self.threads[slot].1.take().unwrap_or_else(|| {
                let now = Moment { slot, position, ..Moment::default() };
                Box::new(Stack::new(now, thread.tid == Thread::UNKNOWN.tid))
            });
            self.stretch(&mut stack, system, start, stretch, code);
            self.threads[slot] = (thread, Some(stack));
            if self.exits.is_last(stretch, earlier.map(|earlier| &earlier.exits)) {
                self.end(slot);
            }
        }
        &self.log
    }

    /// The flow has ended, and with it every frame.
    pub fn finish(&mut self) -> &Log {
        self.log.clear();
        (0..self.threads.len()).for_each(|slot| self.end(slot));
        &self.log
    }

    fn end(&mut self, slot: usize) {
        let (thread, stack) = &mut self.threads[slot];
        if let Some(stack) = stack.take() {
            stack.end(&mut self.log);
            if thread.tid == thread.pid {
                self.moves.note_exit();
            }
        }
    }

    /// Takes what came before the start out of a report's counts.
    pub fn correct(&self, mut report: Report) -> Report {
        let (instructions, branches) = self.unshown;
        report.instructions -= instructions;
        report.unselected_instructions += instructions;
        report.branches -= branches;
        report
    }

    pub fn functions(&self) -> &Functions {
        &self.moves.functions
    }

    pub fn thread(&self, slot: usize) -> Thread {
        self.threads.get(slot).map_or(Thread::UNKNOWN, |it| it.0)
    }

    fn stretch(
        &mut self,
        stack: &mut Stack,
        system: &dyn System,
        start: u64,
        stretch: &Stretch,
        code: &mut Reader,
    ) {
        if stretch.after_gap {
            stack.resume_after_gap(&mut self.log);
        }
        if stretch.after_pause || stack.now.source != stretch.source {
            stack.wait();
        }
        (stack.now.source, stack.now.space) = (stretch.source, stretch.space);
        let mut time = stretch.time.map_or(self.time, |ticks| system.nanoseconds(ticks));
        self.set_time(stack, time, start);
        let (steps, mut done) = (stretch.steps(), 0);
        let events = stretch.events().map(|(index, event)| (index, Some(event)));
        for (index, event) in events.chain([(steps.len(), None)]) {
            if index != done && std::mem::take(&mut stack.is_off) {
                self.set_time(stack, time, start);
            }
            self.steps(stack, system, &steps[done..index], code);
            done = index;
            match event {
                Some(Event::Time(ticks)) => {
                    time = system.nanoseconds(ticks);
                    self.set_time(stack, time, start);
                }
                Some(event) => stack.event(event, &mut self.log),
                None => {}
            }
        }
    }

    fn set_time(&mut self, stack: &mut Stack, time: u64, start: u64) {
        // A CPU's clock runs on while its tracing is off, and the thread may be on another by then.
        if stack.is_off {
            return;
        }
        if time >= start && !stack.is_shown() {
            stack.show(start, &mut self.log);
        }
        stack.tick(time, &mut self.log);
        self.time = self.time.max(time);
    }

    fn steps(&mut self, stack: &mut Stack, system: &dyn System, steps: &[Step], code: &mut Reader) {
        for step in steps {
            let (place, moves) = self.moves.of(system, stack.now.space, step, code);
            stack.step(step, place, moves, &mut self.log);
            if !stack.is_shown() {
                self.unshown.0 += u64::from(step.instructions());
                self.unshown.1 += u64::from(step.branches());
            }
        }
    }
}
