//! One thread's call stack. The modules hold the rules for flow that is no plain call or return.

mod arrival;
mod landing;
mod tasks;

use auxtrace_flow::{Event, Reason, Step};

use super::functions::{Place, Role};
use super::moves::{Move, Placed, Target};
use super::{Change, Log, MAX_DEPTH, Moment};

/// How many suspended coroutines or tasks a thread remembers, and how deep a coroutine may be.
const MAX_PARKED: usize = 64;

/// A system call that is restarted resumes at most this far before where it would have.
const RESTART_BYTES: u64 = 4;

/// How the flow came into a frame.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Entry {
    Call,
    /// From code that is untraced or missing, as a signal's handler does in a trace of user space.
    Callback,
    Exception,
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
    place: Place,
    return_to: Option<u64>,
    /// That of the latest function in this frame to have one: `setjmp` ends in a tail call.
    role: Role,
    /// Where its latest call of `setjmp` returned to.
    landing: Option<u64>,
    entry: Entry,
    /// The branch that it is making through a retpoline.
    indirect: Option<Indirect>,
    /// If it was parked: how many frames came back, up to and including this one.
    unparked: usize,
}

impl Frame {
    fn new(place: Place, return_to: Option<u64>) -> Self {
        let (role, entry) = (place.role, Entry::Call);
        Self { place, return_to, role, landing: None, entry, indirect: None, unparked: 0 }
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
struct Interlude {
    exception: bool,
    exception_return: bool,
    /// Tracing paused.
    paused: bool,
    /// The flow went into code that we do not have.
    blind: bool,
    /// It left by a call or a return with no target, and is due back at [`Stack::next`].
    is_due: bool,
}

pub(super) struct Stack {
    pub now: Moment,
    /// Whether tracing has stopped since the last step.
    pub is_off: bool,
    /// For the next [`Change::Tick`].
    waited_at: Option<u64>,
    /// Outermost first. The last is the function that is running.
    frames: Vec<Frame>,
    /// Calls past the depth limit that have not returned.
    excess: u64,
    /// Where the flow should go on.
    next: Option<u64>,
    interlude: Interlude,
    /// Frames that were left without returning, and may be a coroutine's. The newest last.
    parked: Vec<Vec<Frame>>,
    /// Whether the thread is unknown, so that the flow may be that of several tasks.
    is_anonymous: bool,
    /// Whether it has also taken an exception, in which they can be switched.
    may_switch: bool,
    /// The stacks of those that are not running. The newest last.
    tasks: Vec<Vec<Frame>>,
    is_shown: bool,
}

impl Stack {
    pub fn new(now: Moment, is_anonymous: bool) -> Self {
        Self {
            now,
            is_off: false,
            waited_at: Some(now.position),
            frames: Vec::new(),
            excess: 0,
            next: None,
            interlude: Interlude::default(),
            parked: Vec::new(),
            is_anonymous,
            may_switch: false,
            tasks: Vec::new(),
            is_shown: false,
        }
    }

    /// The known return addresses, innermost first.
    pub fn returns(&self) -> impl Iterator<Item = u64> {
        self.frames.iter().rev().filter_map(|frame| frame.return_to)
    }

    /// Whether changes are logged.
    pub fn is_shown(&self) -> bool {
        self.is_shown
    }

    /// Starts to log, with the frames that are open at `time`.
    pub fn show(&mut self, time: u64, log: &mut Log) {
        (self.is_shown, self.now.time) = (true, time);
        self.wait();
        for frame in std::mem::take(&mut self.frames) {
            self.push(frame, log);
        }
    }

    pub fn tick(&mut self, time: u64, log: &mut Log) {
        if time > self.now.time {
            self.now.time = time;
            let waited_at = self.waited_at.take();
            self.note(Change::Tick { waited_at }, log);
        }
    }

    /// Time may pass here that the thread's instructions do not account for.
    pub fn wait(&mut self) {
        self.waited_at = Some(self.now.position);
    }

    pub fn event(&mut self, event: Event, log: &mut Log) {
        match event {
            Event::Exception { .. } | Event::SystemCall(_) => self.interlude.exception = true,
            Event::ExceptionReturn => self.interlude.exception_return = true,
            Event::TraceOn(_) => self.interlude.paused = true,
            Event::Gap(cause) => {
                self.note(Change::Gap(Some(cause)), log);
                // Code that we lack still returns to its callers. Lost trace can hide anything.
                if matches!(cause.reason, Reason::MissingCode | Reason::NoMapping) {
                    self.interlude.blind = true;
                } else {
                    self.restart(log);
                }
            }
            Event::TraceOff => self.is_off = true,
            Event::Power(_) => {}
            Event::Value(value) => return self.note(Change::Value(value), log),
            _ => return,
        }
        self.wait();
    }

    pub fn resume_after_gap(&mut self, log: &mut Log) {
        self.wait();
        if !self.interlude.blind && !self.frames.is_empty() {
            self.note(Change::Gap(None), log);
            self.restart(log);
        }
    }

    pub fn restart(&mut self, log: &mut Log) {
        self.unwind(0, log);
        self.note(Change::Restart, log);
        (self.next, self.interlude) = Default::default();
    }

    /// The thread runs no more.
    pub fn end(mut self, log: &mut Log) {
        self.restart(log);
        self.note(Change::End, log);
    }

    #[inline]
    pub fn step(&mut self, step: &Step, place: Place, moves: &[Placed], log: &mut Log) {
        let (address, position) = (step.start, self.now.position);
        if self.next != Some(address) {
            self.appear(Target { address, place }, log);
        }
        self.drift(place, log);
        (self.next, self.interlude) = (Some(step.next), Interlude::default());
        for &(done, action) in moves {
            self.now.position = position + u64::from(done);
            match action {
                Move::Call { callee, return_to } => {
                    self.call(Frame::new(callee, Some(return_to)), log);
                }
                Move::CallThunk(return_to) => self.set_indirect(Indirect::Call(return_to)),
                Move::CallOut(return_to) => self.expect(Some(return_to)),
                Move::JumpOut => self.next = None,
                Move::Return(Some(target)) => self.return_to(target, log),
                Move::Return(None) => self.return_unseen(log),
                Move::Leap(target) => self.leap(target, log),
                Move::Drift(place) => self.drift(place, log),
            }
        }
        self.now.position = position + u64::from(step.instructions());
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
            self.leap(target, log);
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
            self.drift(target.place, log);
        } else if self.is_other_task(target) {
            self.switch_task(target.address, log);
            self.drift(target.place, log);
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
    fn leap(&mut self, target: Target, log: &mut Log) {
        let place = target.place;
        match self.take_indirect() {
            Some(Indirect::Call(return_to)) => self.call(Frame::new(place, Some(return_to)), log),
            Some(Indirect::Jump) => self.drift(place, log),
            None if place.role.is_thunk() => self.drift(place, log),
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
        (self.next, self.interlude.is_due) = (address, true);
    }

    /// The flow is back in a function that was called before the trace began.
    fn surface(&mut self, place: Place, log: &mut Log) {
        self.unwind(0, log);
        self.note(Change::Surface, log);
        self.push(Frame::new(place, None), log);
    }

    fn caller_is(&self, place: Place) -> bool {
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
    fn drift(&mut self, place: Place, log: &mut Log) {
        match (self.frames.last(), place.role) {
            (Some(top), _) if top.place.body == place.body => {}
            (Some(_), Role::Retpoline) => self.set_indirect(Indirect::Jump),
            (Some(_), Role::ReturnThunk) => {}
            _ => self.replace(place, log),
        }
    }

    /// A tail call: another function takes over the innermost frame.
    fn replace(&mut self, place: Place, log: &mut Log) {
        let frame = match self.pop(log) {
            Some(old) if place.role == Role::Plain && place.is_entry => {
                Frame { place, landing: None, indirect: None, ..old }
            }
            Some(old) => Frame { place, role: place.role, landing: None, indirect: None, ..old },
            None => Frame::new(place, None),
        };
        self.push(frame, log);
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
        let change = Change::Enter { function: frame.place.function, return_to: frame.return_to };
        self.note(change, log);
    }

    #[inline]
    fn pop(&mut self, log: &mut Log) -> Option<Frame> {
        self.frames.pop().inspect(|_| self.note(Change::Leave, log))
    }

    #[inline]
    fn note(&self, change: Change, log: &mut Log) {
        if self.is_shown {
            log.push((self.now, change));
        }
    }
}
