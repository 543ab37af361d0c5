//! Follows a stretch without knowing the stack that it starts on.
//!
//! A call that is returned from in the plain way leaves the stack as it was, whatever that held.
//! So a worker can settle it. A step that needs more ends the run, and is left to the machine.

use std::ops::Range;

use auxtrace_flow::{Event, Step};

use super::effects::{Effect, Effects, Move, Needs};
use super::functions::{FunctionId, Role, ScopeId};
use super::sites::AddressInfo;
use crate::capture::System;
use crate::flow::{Reader, Stretch};

/// How many steps are looked up side by side.
pub(super) const LOOKED_UP: usize = 64;

/// A point in a run.
#[derive(Clone, Copy, Default)]
pub(super) struct Offset {
    pub instructions: u32,
    /// With those that are left out.
    pub changes: u32,
}

#[derive(Clone, Copy)]
pub(super) enum PlainChange {
    Enter { function: FunctionId, return_to: u64 },
    Leave,
    Scope(ScopeId),
}

/// A call that has yet to return.
#[derive(Clone, Copy)]
pub(super) struct OpenCall {
    pub callee: AddressInfo,
    pub return_to: u64,
    /// The caller's function and scope.
    pub caller: (FunctionId, ScopeId),
    /// The index of the change that entered the callee, and the instructions before it.
    entered: (u32, u32),
}

/// Steps that change nothing of the stack that they start on, but for its innermost scope.
pub(super) struct PlainRun {
    pub steps: Range<usize>,
    pub start: AddressInfo,
    /// At the start and at the end.
    pub scopes: (ScopeId, ScopeId),
    pub length: Offset,
    /// The most calls that are open at once.
    pub depth: usize,
    /// These index the lists of [`Settled`].
    pub changes: Range<usize>,
    pub open: Range<usize>,
    pub first_tick: usize,
}

#[derive(Default)]
pub(super) struct Settled {
    pub runs: Vec<PlainRun>,
    pub changes: Vec<(Offset, PlainChange)>,
    pub open: Vec<OpenCall>,
    /// Where each timestamp within a run comes.
    pub ticks: Vec<Offset>,
}

impl Settled {
    /// Calls of fewer than `shortest` instructions leave no changes, if they are settled.
    pub fn of(
        stretch: &Stretch,
        shortest: u64,
        effects: &mut Effects,
        (system, code): (&dyn System, &mut Reader),
    ) -> Self {
        // The calls that are open at the last instruction are never left out.
        let steps = stretch.steps().split_last().map_or(&[][..], |(_, rest)| rest);
        let mut events = stretch.events().peekable();
        let mut settler = Settler { shortest, ..Settler::default() };
        settler.settled.changes.reserve(if shortest == 0 { 2 * steps.len() } else { 0 });
        let mut indices = [0; LOOKED_UP];
        for (first, steps) in (0..).step_by(LOOKED_UP).zip(steps.chunks(LOOKED_UP)) {
            effects.find((system, code), stretch.space, steps, &mut indices);
            let mut done = 0;
            while done < steps.len() {
                while let Some((_, event)) = events.next_if(|it| it.0 == first + done) {
                    match event {
                        Event::Time(_) => settler.settled.ticks.push(settler.progress.now),
                        _ => settler.end_run(first + done),
                    }
                }
                let end = events.peek().map_or(usize::MAX, |it| it.0 - first).min(steps.len());
                if settler.run.is_none() {
                    settler.start_run(first + done, &steps[done], effects.get(indices[done]));
                }
                let had_run = settler.run.as_ref().map(|run| run.steps.start);
                if had_run.is_some() {
                    done += settler.follow(&steps[done..end], &indices[done..end], effects);
                }
                if done < end {
                    settler.end_run(first + done);
                    // A step that ends one run may yet start the next.
                    done += usize::from(had_run.is_none_or(|start| start == first + done));
                }
            }
        }
        settler.end_run(steps.len());
        settler.settled
    }
}

#[derive(Default)]
struct Settler {
    settled: Settled,
    shortest: u64,
    run: Option<PlainRun>,
    open: Vec<OpenCall>,
    progress: Progress,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    now: Offset,
    next: u64,
    body: FunctionId,
    scope: ScopeId,
    depth: usize,
}

impl Settler {
    fn start_run(&mut self, index: usize, step: &Step, (effect, moves): (&Effect, &[(u16, Move)])) {
        let (start, Settled { changes, ticks, .. }) = (effect.start, &self.settled);
        let scope = match moves.first() {
            Some(&(0, Move::Scope(scope))) => scope,
            _ => ScopeId::default(),
        };
        self.progress =
            Progress { next: step.start, body: start.body, scope, ..Progress::default() };
        self.run = (start.role == Role::Plain).then_some(PlainRun {
            steps: index..index,
            start,
            scopes: (scope, scope),
            length: Offset::default(),
            depth: 0,
            changes: changes.len()..0,
            open: 0..0,
            first_tick: ticks.len(),
        });
    }

    fn end_run(&mut self, index: usize) {
        let Some(mut run) = self.run.take().filter(|run| run.steps.start < index) else { return };
        let (Settled { runs, changes, open, .. }, progress) = (&mut self.settled, self.progress);
        (run.steps.end, run.changes.end, run.scopes.1) = (index, changes.len(), progress.scope);
        (run.length, run.depth) = (progress.now, progress.depth);
        run.open = open.len()..open.len() + self.open.len();
        open.append(&mut self.open);
        runs.push(run);
    }

    /// Gives the number of steps that it could follow.
    fn follow(&mut self, steps: &[Step], indices: &[u32], effects: &Effects) -> usize {
        let Self { settled: Settled { changes, .. }, open, shortest, .. } = self;
        let mut calls = SettleLoop { changes, open, shortest: *shortest, progress: self.progress };
        let stops = |(step, &index)| !calls.step(step, effects.get(index));
        let count = steps.iter().zip(indices).position(stops);
        self.progress = calls.progress;
        count.unwrap_or(steps.len())
    }
}

/// A settler at work, with its progress where that can stay in registers.
struct SettleLoop<'a> {
    changes: &'a mut Vec<(Offset, PlainChange)>,
    open: &'a mut Vec<OpenCall>,
    shortest: u64,
    progress: Progress,
}

impl SettleLoop<'_> {
    /// Follows the whole step, or none of it.
    #[inline(always)]
    fn step(&mut self, step: &Step, (effect, moves): (&Effect, &[(u16, Move)])) -> bool {
        let can_follow = match effect.needs {
            Needs::Nothing => true,
            Needs::Return => self.open.last().is_some_and(|it| it.return_to == step.next),
            Needs::Frame => !self.open.is_empty(),
            Needs::ReturnTo(address) => address.address(step) == step.next,
            Needs::Stack => false,
        };
        if !can_follow || step.start != self.progress.next {
            return false;
        }
        if effect.start.body != self.progress.body && effect.start.role != Role::ReturnThunk {
            if self.open.is_empty() {
                return false;
            }
            self.tail_call(effect.start);
        }
        let before = self.progress.now.instructions;
        for (done, action) in moves {
            self.progress.now.instructions = before + u32::from(*done);
            match *action {
                Move::Call { callee, return_to } => self.call(callee, return_to.address(step)),
                Move::Return(_) => _ = self.leave(),
                Move::TailCall(to) | Move::Jump(to)
                    if to.body != self.progress.body && to.role != Role::ReturnThunk =>
                {
                    self.tail_call(to);
                }
                Move::Scope(scope) if scope != self.progress.scope => {
                    self.progress.scope = scope;
                    self.note(PlainChange::Scope(scope));
                }
                _ => {}
            }
        }
        self.progress.now.instructions = before + u32::from(step.instructions());
        self.progress.next = step.next;
        true
    }

    #[inline(always)]
    fn call(&mut self, callee: AddressInfo, return_to: u64) {
        let Progress { now, body, scope, depth, .. } = &mut self.progress;
        let entered = (self.changes.len() as u32, now.instructions);
        self.open.push(OpenCall { callee, return_to, caller: (*body, *scope), entered });
        (*body, *scope, *depth) = (callee.body, ScopeId::default(), self.open.len().max(*depth));
        self.note(PlainChange::Enter { function: callee.function, return_to });
    }

    /// Gives the return address.
    #[inline(always)]
    fn leave(&mut self) -> u64 {
        let OpenCall { caller, entered, return_to, .. } =
            self.open.pop().expect("what the step needs has been checked");
        (self.progress.body, self.progress.scope) = caller;
        if u64::from(self.progress.now.instructions - entered.1) < self.shortest {
            self.changes.truncate(entered.0 as usize);
            self.progress.now.changes += 1;
        } else {
            self.note(PlainChange::Leave);
        }
        return_to
    }

    #[inline(always)]
    fn tail_call(&mut self, callee: AddressInfo) {
        let return_to = self.leave();
        self.call(callee, return_to);
    }

    #[inline(always)]
    fn note(&mut self, change: PlainChange) {
        self.changes.push((self.progress.now, change));
        self.progress.now.changes += 1;
    }
}
