//! One thread's call stack. The modules hold the rules for all that is no plain call or return.

mod arrival;
mod events;
mod landing;
mod tasks;

use auxtrace_flow::Step;

use super::effects::{Effects, Move};
use super::functions::{Role, ScopeId};
use super::settle::{LOOKED_UP, OpenCall, PlainRun};
use super::sites::AddressInfo;
use super::{Change, Entry, Log, MAX_DEPTH, Moment, OpenFrame, Trap};
use crate::capture::System;
use crate::flow::Reader;
use events::Pause;

/// How many suspended coroutines or tasks a thread remembers, and how deep a coroutine may be.
const MAX_PARKED: usize = 64;

/// A system call that is restarted resumes at most this far before where it would have.
const RESTART_BYTES: u64 = 4;

/// An address that the flow goes to.
#[derive(Clone, Copy)]
struct Target {
    address: u64,
    place: AddressInfo,
}

/// What a retpoline stands for.
#[derive(Clone, Copy)]
enum Indirect {
    Jump,
    /// With its return address.
    Call(u64),
}

#[derive(Clone, Copy)]
struct Frame {
    place: AddressInfo,
    return_to: Option<u64>,
    /// That of the latest function in this frame to have one: `setjmp` ends in a tail call.
    role: Role,
    /// Where its latest call of `setjmp` returned to.
    landing: Option<u64>,
    entry: Entry,
    trap: Option<Trap>,
    /// The branch that it is making through a retpoline.
    indirect: Option<Indirect>,
    /// If it was parked: how many frames came back, up to and including this one.
    unparked: usize,
    scope: ScopeId,
}

impl Frame {
    fn new(place: AddressInfo, return_to: Option<u64>) -> Self {
        let (role, entry, scope) = (place.role, Entry::Call, ScopeId::default());
        Self {
            place,
            return_to,
            role,
            landing: None,
            entry,
            trap: None,
            indirect: None,
            unparked: 0,
            scope,
        }
    }

    /// Whether flow that appears at `target` has come back from this frame.
    fn resumes_at(&self, Target { address, place }: Target) -> bool {
        match self.return_to {
            Some(to) if self.entry != Entry::Call => to.wrapping_sub(address) <= RESTART_BYTES,
            // The next function can start right after a call that never returns.
            to => to == Some(address) && !place.is_entry,
        }
    }
}

/// What the trace has said since the last step.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct SinceStep {
    exception: bool,
    exception_return: bool,
    /// The latest exception.
    trap: Option<Trap>,
    /// Tracing paused.
    paused: bool,
    /// The flow went into code that we do not have.
    blind: bool,
    /// It left by a call or a return with no target, and is due back at [`Stack::next`].
    is_due: bool,
}

#[derive(Clone)]
pub(super) struct Stack {
    pub now: Moment,
    /// Whether tracing has stopped since the last step.
    pub is_off: bool,
    /// Counted, and yet to be added to the time.
    pub cycles: u64,
    /// The [`Change::Pause`] since the last step, if there was one.
    pause: Option<Pause>,
    /// For the next [`Change::Tick`].
    waited_at: Option<u64>,
    /// Outermost first. The last is the function that is running.
    frames: Vec<Frame>,
    /// Calls past the depth limit that have not returned.
    excess: u64,
    /// Where the flow should go on.
    next: Option<u64>,
    since_step: SinceStep,
    /// Frames that were left without returning, and may be a coroutine's. The newest last.
    parked: Vec<Vec<Frame>>,
    /// Whether the thread is unknown, so that the flow may be that of several tasks.
    is_anonymous: bool,
    /// Whether it has also taken an exception, in which they can be switched.
    may_switch: bool,
    /// The number of the one that is running.
    task: usize,
    /// The numbers and stacks of those that are not. The newest last.
    tasks: Vec<(usize, Vec<Frame>)>,
    is_shown: bool,
}

impl Stack {
    pub fn new(now: Moment, is_anonymous: bool) -> Self {
        Self {
            now,
            is_off: false,
            cycles: 0,
            pause: None,
            waited_at: Some(now.position),
            frames: Vec::new(),
            excess: 0,
            next: None,
            since_step: SinceStep::default(),
            parked: Vec::new(),
            is_anonymous,
            may_switch: false,
            task: 0,
            tasks: Vec::new(),
            is_shown: false,
        }
    }

    /// Outermost first.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = OpenFrame> {
        self.frames.iter().map(|&Frame { place, return_to, entry, scope, .. }| OpenFrame {
            function: place.function,
            return_to,
            entry,
            scope,
        })
    }

    /// Whether changes are logged.
    pub fn is_shown(&self) -> bool {
        self.is_shown
    }

    fn restart(&mut self, log: &mut Log) {
        self.abandon(0, log);
        self.note(Change::Restart, log);
        (self.next, self.since_step) = Default::default();
    }

    /// The thread runs no more.
    pub fn end(mut self, log: &mut Log) {
        self.restart(log);
        self.note(Change::End, log);
    }

    /// Follows steps one by one.
    pub fn run(
        &mut self,
        steps: &[Step],
        effects: &mut Effects,
        (system, code): (&dyn System, &mut Reader),
        log: &mut Log,
    ) {
        let (space, mut indices) = (self.now.space, [0; LOOKED_UP]);
        for steps in steps.chunks(LOOKED_UP) {
            effects.find((system, code), space, steps, &mut indices);
            for (step, &index) in steps.iter().zip(&indices) {
                let ((effect, moves), position) = (effects.get(index), self.now.position);
                self.arrive(Target { address: step.start, place: effect.start }, log);
                self.next = Some(step.next);
                for number in 0..moves.len() {
                    let (done, action) = effects.get(index).1[number];
                    self.now.position = position + u64::from(done);
                    self.act(step, action, |address| effects.info(system, space, address), log);
                }
                self.now.position = position + u64::from(step.instructions());
            }
        }
    }

    /// Goes to the start of a run, at `address`, and says whether the worker's result holds there.
    pub fn admits(&mut self, run: &PlainRun, address: u64, log: &mut Log) -> bool {
        self.arrive(Target { address, place: run.start }, log);
        self.set_scope(run.scopes.0, log);
        self.frames.len() + run.depth <= MAX_DEPTH
    }

    /// Goes to the end of a run, whose changes the worker has logged.
    pub fn adopt(&mut self, open: &[OpenCall], scope: ScopeId, next: u64) {
        let outermost = self.frames.len() - 1;
        self.frames.extend(open.iter().map(|it| Frame::new(it.callee, Some(it.return_to))));
        let scopes = open.iter().map(|it| it.caller.1).chain([scope]);
        self.frames[outermost..].iter_mut().zip(scopes).for_each(|(it, scope)| it.scope = scope);
        self.next = Some(next);
    }

    /// An instruction is about to run at `target`. To say so twice changes nothing.
    #[inline]
    fn arrive(&mut self, target: Target, log: &mut Log) {
        if self.next != Some(target.address) {
            self.appear(target, log);
        }
        self.run_in(target.place, log);
        (self.next, self.since_step) = (Some(target.address), SinceStep::default());
    }

    #[inline]
    fn act(
        &mut self,
        step: &Step,
        action: Move,
        info: impl FnOnce(u64) -> AddressInfo,
        log: &mut Log,
    ) {
        match action {
            Move::Call { callee, return_to } => {
                self.call(Frame::new(callee, Some(return_to.address(step))), log);
            }
            Move::CallThunk(return_to) => {
                self.set_indirect(Indirect::Call(return_to.address(step)))
            }
            Move::CallOut(return_to) => self.expect(Some(return_to.address(step))),
            Move::Return(to) => {
                let address = to.map_or(step.next, |to| to.address(step));
                self.return_to(Target { address, place: info(address) }, log);
            }
            Move::ReturnOut => self.return_unseen(log),
            Move::Jump(place) => self.jump(Target { address: step.next, place }, log),
            Move::JumpOut => self.next = None,
            Move::TailCall(place) => self.run_in(place, log),
            Move::Scope(scope) => self.set_scope(scope, log),
        }
    }

    fn set_scope(&mut self, scope: ScopeId, log: &mut Log) {
        if self
            .frames
            .last_mut()
            .is_some_and(|top| std::mem::replace(&mut top.scope, scope) != scope)
        {
            self.note(Change::Scope(scope), log);
        }
    }

    #[inline]
    fn call(&mut self, frame: Frame, log: &mut Log) {
        if self.frames.len() < MAX_DEPTH {
            self.push(frame, log);
        } else {
            self.replace(frame.place, log);
            self.excess += 1;
        }
    }

    #[inline]
    fn return_to(&mut self, target: Target, log: &mut Log) {
        let Some(&top) = self.frames.last() else {
            return;
        };
        let is_handler = top.entry != Entry::Call;
        if top.indirect.is_some() {
            self.jump(target, log);
        } else if self.excess != 0 {
            self.excess -= 1;
            self.replace(target.place, log);
        } else if top.return_to == Some(target.address) {
            self.pop(log);
            if top.role == Role::Setjmp
                && let Some(caller) = self.frames.last_mut()
            {
                caller.landing = top.return_to;
            }
            self.run_in(target.place, log);
        } else if self.is_other_task(target) {
            self.switch_task(target.address, log);
            self.run_in(target.place, log);
        } else if is_handler && self.caller_is(target.place) {
            // A callback, to code that we lack.
            self.pop(log);
        } else if is_handler || target.place.is_entry {
            // To a signal's trampoline, through a retpoline with no name, or into a new coroutine.
            self.replace(target.place, log);
        } else if top.return_to.is_none() && self.frames.len() == 1 {
            self.surface(target.place, log);
        } else {
            self.land(target, log);
        }
    }

    /// An indirect jump, or the end of a retpoline.
    fn jump(&mut self, target: Target, log: &mut Log) {
        let place = target.place;
        match self.take_indirect() {
            Some(Indirect::Call(return_to)) => self.call(Frame::new(place, Some(return_to)), log),
            Some(Indirect::Jump) => self.run_in(place, log),
            None if place.role.is_thunk() => self.run_in(place, log),
            None if place.is_entry => self.replace(place, log),
            None => self.land(target, log),
        }
    }

    fn set_indirect(&mut self, indirect: Indirect) {
        if let Some(top) = self.frames.last_mut() {
            top.indirect.get_or_insert(indirect);
        }
    }

    fn take_indirect(&mut self) -> Option<Indirect> {
        self.frames.last_mut()?.indirect.take()
    }

    /// The flow has left the traced code, and should come back at `address`.
    fn expect(&mut self, address: Option<u64>) {
        (self.next, self.since_step.is_due) = (address, true);
    }

    /// The flow is back in a function that was called before the trace began.
    fn surface(&mut self, place: AddressInfo, log: &mut Log) {
        self.unwind(0, log);
        self.note(Change::Surface(place.function), log);
        self.push(Frame::new(place, None), log);
    }

    fn caller_is(&self, place: AddressInfo) -> bool {
        matches!(self.frames[..], [.., caller, _] if caller.place.body == place.body)
    }

    fn return_unseen(&mut self, log: &mut Log) {
        let is_handler = self.frames.last().is_some_and(|top| top.entry == Entry::Exception);
        match self.take_indirect() {
            Some(Indirect::Call(return_to)) => self.expect(Some(return_to)),
            None if self.excess != 0 => self.excess -= 1,
            None if !is_handler => {
                let left = self.pop(log);
                self.expect(left.and_then(|frame| frame.return_to));
            }
            // Cortex-M ends a handler so, and may go on in any task.
            _ => self.next = None,
        }
    }

    /// Makes sure that the innermost frame is that of `place`. A thunk runs in its user's frame.
    #[inline]
    fn run_in(&mut self, place: AddressInfo, log: &mut Log) {
        match (self.frames.last(), place.role) {
            (Some(top), _) if top.place.body == place.body => {}
            (Some(_), Role::Retpoline) => self.set_indirect(Indirect::Jump),
            (Some(_), Role::ReturnThunk) => {}
            _ => self.replace(place, log),
        }
    }

    /// A tail call: another function takes over the innermost frame.
    fn replace(&mut self, place: AddressInfo, log: &mut Log) {
        let frame = match self.pop(log) {
            Some(old) if place.role == Role::Plain && place.is_entry => {
                Frame { place, landing: None, indirect: None, ..old }
            }
            Some(old) => Frame { place, role: place.role, landing: None, indirect: None, ..old },
            None => Frame::new(place, None),
        };
        self.push(Frame { scope: ScopeId::default(), ..frame }, log);
    }

    /// Like [`unwind`](Self::unwind), for frames that have not come to their end.
    fn abandon(&mut self, depth: usize, log: &mut Log) {
        let logged = log.len();
        self.unwind(depth, log);
        log[logged..].iter_mut().for_each(|it| it.1 = Change::Leave { is_abandoned: true });
    }

    fn unwind(&mut self, depth: usize, log: &mut Log) {
        while self.frames.len() > depth {
            self.pop(log);
            self.excess = 0;
        }
    }

    #[inline]
    fn push(&mut self, frame: Frame, log: &mut Log) {
        self.frames.push(frame);
        let Frame { place, return_to, entry, trap, scope, .. } = frame;
        self.note(Change::Enter { function: place.function, return_to, entry, trap }, log);
        if scope != ScopeId::default() {
            self.note(Change::Scope(scope), log);
        }
    }

    #[inline]
    fn pop(&mut self, log: &mut Log) -> Option<Frame> {
        self.frames.pop().inspect(|_| self.note(Change::Leave { is_abandoned: false }, log))
    }

    #[inline]
    pub fn note(&self, change: Change, log: &mut Log) {
        if self.is_shown {
            log.push((self.now, change));
        }
    }
}
