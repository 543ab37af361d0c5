//! Every thread's call stack.

use std::sync::Arc;

use auxtrace_flow::Thread;
use foldhash::HashSet;
use rayon::prelude::*;

use super::changes::Changes;
use super::effects::Effects;
use super::exits::Exits;
use super::functions::{Detail, Function, FunctionId, Functions, Names};
use super::machine::Stack;
use super::piece::PieceWalk;
use super::settle::Settled;
use super::{Log, Moment};
use crate::capture::{Capture, System};
use crate::flow::{Reader, Report, Stretch};
use crate::pipeline::PerThread;

/// The most steps that a worker settles at a time. Their changes stay in its cache.
const PIECE_STEPS: usize = 1 << 13;

#[derive(Default)]
pub struct Stacks {
    /// Frames that are open at this time seem to be entered then, and no earlier change is shown.
    pub(super) start: u64,
    /// Calls of fewer instructions may be left out.
    pub shortest: u64,
    /// By source, if a thread's time is to be the sum of its cycle counts, from 1: whether each
    /// count comes before its step.
    cycles_ahead: Option<Vec<bool>>,
    /// For a reader that makes much of each change, and so wants smaller batches.
    pub batch_instructions: Option<u64>,
    /// Whether every step goes through the machine, which is the oracle for the workers.
    pub is_serial: bool,
    /// By slot. A thread that has ended has no stack.
    threads: Vec<(Thread, Option<Box<Stack>>)>,
    exits: Exits,
    /// Those of an earlier pass over the same flow, which tell where each thread ends.
    earlier: Option<Exits>,
    functions: Arc<Functions>,
    effects: Arc<PerThread<Effects>>,
    /// The latest time of any thread.
    time: u64,
    /// The instructions and branches that were followed only to learn the callers.
    unshown: (u64, u64),
}

impl Stacks {
    pub fn new(detail: Detail, shortest: u64) -> Self {
        Self { shortest, functions: Arc::new(Functions::new(detail)), ..Self::default() }
    }

    /// Measures time in cycles, and not by the timestamps.
    pub fn count_cycles(&mut self, capture: &Capture) {
        let sources = capture.sources.iter();
        self.cycles_ahead = Some(sources.map(|it| it.unit.counts_cycles_ahead()).collect());
    }

    /// For a second pass, which numbers threads and functions as this one did.
    pub fn again(self, shortest: u64) -> Self {
        let Self { functions, effects, exits, cycles_ahead, .. } = self;
        Self { shortest, cycles_ahead, functions, effects, earlier: Some(exits), ..Self::default() }
    }

    /// Moves on past a batch. Within a pool of threads, they all take part.
    pub fn follow(&mut self, system: &dyn System, batch: &[Stretch], code: &mut Reader) -> Changes {
        let mut pieces = Vec::new();
        for mut rest in batch.iter().cloned() {
            while rest.steps().len() > PIECE_STEPS {
                pieces.push(rest.split_front(PIECE_STEPS));
            }
            pieces.push(rest);
        }
        let (functions, effects) = (self.functions.clone(), self.effects.clone());
        let make = || Effects::new(functions.clone());
        let settle = |code: &mut Reader, piece: &Stretch| match self.is_serial {
            true => Settled::default(),
            false => effects.with(make, |it| Settled::of(piece, self.shortest, it, (system, code))),
        };
        let settled: Vec<_> = match rayon::current_thread_index() {
            Some(_) => pieces.par_iter().map_init(|| Reader::new(system), settle).collect(),
            None => pieces.iter().map(|piece| settle(code, piece)).collect(),
        };
        let (mut changes, mut seen) = (Changes::default(), HashSet::default());
        effects.with(make, |effects| {
            for (piece, settled) in pieces.iter().zip(settled) {
                let Stretch { slot, thread, instructions_before: position, .. } = *piece;
                let gone = self.exits.before(system, piece);
                for slot in gone {
                    self.open(slot, &mut seen, &mut changes);
                    self.end(slot, &mut changes.log);
                }
                if self.threads.len() <= slot {
                    self.threads.resize_with(slot + 1, || (Thread::UNKNOWN, None));
                }
                self.threads[slot].1.get_or_insert_with(|| {
                    let now = Moment { slot, position, ..Moment::default() };
                    Box::new(Stack::new(now, thread.tid == Thread::UNKNOWN.tid))
                });
                self.open(slot, &mut seen, &mut changes);
                let mut stack = self.threads[slot].1.take().expect("it has just been made");
                let start = self.shown_from(system, piece);
                let (time, unshown, changes) = (&mut self.time, &mut self.unshown, &mut changes);
                let cycles_ahead = self.cycles_ahead.as_ref().map(|it| it[piece.source]);
                PieceWalk {
                    system,
                    piece,
                    start,
                    cycles_ahead,
                    stack: &mut stack,
                    latest: time,
                    unshown,
                    changes,
                }
                .follow(&settled, effects, code);
                changes.settled.push(settled.changes);
                self.threads[slot] = (thread, Some(stack));
                if self.exits.is_last(piece, self.earlier.as_ref()) {
                    self.end(slot, &mut changes.log);
                }
            }
        });
        changes
    }

    /// A copy of the stack that `stretch`, which comes next, starts on.
    pub(super) fn before(&mut self, system: &dyn System, stretch: &Stretch) -> Option<Box<Stack>> {
        for slot in self.exits.before(system, stretch) {
            self.end(slot, &mut Log::new());
        }
        self.threads.get(stretch.slot)?.1.clone()
    }

    /// Takes such a copy through some of its thread's flow, and leaves all else as it is.
    pub(super) fn follow_alone(
        &self,
        slot: usize,
        stack: Option<Box<Stack>>,
        flow: &[Stretch],
        code: &mut Reader,
    ) -> (Option<Box<Stack>>, Changes) {
        let (functions, effects) = (self.functions.clone(), self.effects.clone());
        let mut alone = Self { shortest: self.shortest, functions, effects, ..Self::default() };
        alone.threads.resize_with(slot + 1, || (Thread::UNKNOWN, None));
        alone.threads[slot].1 = stack;
        let changes = alone.follow(code.system(), flow, code);
        (alone.threads[slot].1.take(), changes)
    }

    /// The flow has ended, and with it every frame.
    pub fn finish(&mut self) -> Changes {
        let (mut changes, mut seen) = (Changes::default(), HashSet::default());
        for slot in 0..self.threads.len() {
            self.open(slot, &mut seen, &mut changes);
            self.end(slot, &mut changes.log);
        }
        changes
    }

    /// Takes what came before the start out of a report's counts.
    pub(super) fn correct(&self, mut report: Report) -> Report {
        let (instructions, branches) = self.unshown;
        report.instructions -= instructions;
        report.unselected_instructions += instructions;
        report.branches -= branches;
        report
    }

    pub fn names(&self) -> Names {
        self.functions.names()
    }

    pub(super) fn function(&self, id: FunctionId) -> Arc<Function> {
        self.functions.get(id)
    }

    pub(super) fn thread(&self, slot: usize) -> Thread {
        self.threads[slot].0
    }

    /// By slot.
    pub fn threads(&self) -> Vec<Thread> {
        self.threads.iter().map(|it| it.0).collect()
    }

    /// Notes a thread's stack, if this is its first part in the batch.
    fn open(&self, slot: usize, seen: &mut HashSet<usize>, changes: &mut Changes) {
        if let Some(stack) = self.threads[slot].1.as_ref().filter(|_| seen.insert(slot)) {
            changes.before.push((stack.now, stack.frames().filter(|_| stack.is_shown()).collect()));
        }
    }

    fn end(&mut self, slot: usize, log: &mut Log) {
        self.threads[slot].1.take().into_iter().for_each(|stack| stack.end(log));
    }

    /// The selected flow can begin at a timestamp before the time that was asked for.
    fn shown_from(&self, system: &dyn System, stretch: &Stretch) -> u64 {
        match stretch.time {
            _ if stretch.is_early => u64::MAX,
            Some(ticks) => self.start.min(system.nanoseconds(ticks)),
            None => self.start,
        }
    }
}
