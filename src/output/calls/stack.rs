//! One thread's call stack, and the rules for flow that is no plain call or return.

use auxtrace_flow::{Event, Reason, Step};

use super::functions::{Place, Role};
use super::moves::{Move, Placed, Target};
use super::{Change, Log, MAX_DEPTH, Moment};

/// How many suspended coroutines a thread remembers, and how deep each may be.
const MAX_PARKED: usize = 64;

/// A system call that is restarted resumes at most this far before where it would have.
const RESTART_BYTES: u64 = 4;

#[derive(Clone, Copy)]
struct Frame {
    place: Place,
    return_to: Option<u64>,
    /// That of the latest function in this frame to have one: `setjmp` ends in a tail call.
    role: Role,
    /// Where its latest call of `setjmp` returned to.
    landing: Option<u64>,
    /// Whether it was entered with no call, as the handler of a signal or interrupt is.
    is_handler: bool,
    /// If it was parked: how many frames came back, up to and including this one.
    unparked: usize,
}

impl Frame {
    fn new(place: Place, return_to: Option<u64>) -> Self {
        Self { place, return_to, role: place.role, landing: None, is_handler: false, unparked: 0 }
    }

    /// Whether flow that appears at `target` has come back from this frame.
    fn resumes_at(&self, Target { address, place }: Target) -> bool {
        match self.return_to {
            Some(to) if self.is_handler => to.wrapping_sub(address) <= RESTART_BYTES,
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
    is_shown: bool,
}

impl Stack {
    pub fn new(slot: usize) -> Self {
        Self {
            now: Moment { slot, ..Moment::default() },
            is_off: false,
            waited_at: Some(0),
            frames: Vec::new(),
            excess: 0,
            next: None,
            interlude: Interlude::default(),
            parked: Vec::new(),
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
                Move::CallOut(return_to) => self.next = Some(return_to),
                Move::Return(Some(target)) => self.return_to(target, log),
                Move::Return(None) => self.return_unseen(log),
                Move::Leap(target) if target.place.is_entry => self.replace(target.place, log),
                Move::Leap(target) => self.land(target, log),
                Move::Drift(place) => self.drift(place, log),
            }
        }
        self.now.position = position + u64::from(step.instructions);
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
        if self.excess != 0 {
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
        } else if top.is_handler && self.caller_is(target.place) {
            // A callback, to code that we lack.
            self.pop(log);
        } else if top.is_handler || target.place.is_entry {
            // To a signal's trampoline, through a retpoline, or into a new coroutine.
            self.replace(target.place, log);
        } else if top.return_to.is_none() && self.frames.len() == 1 {
            self.surface(target.place, log);
        } else {
            self.land(target, log);
        }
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
        if self.excess != 0 {
            self.excess -= 1;
        } else {
            self.next = self.pop(log).and_then(|frame| frame.return_to);
        }
    }

    /// The flow goes to the middle of a function: by `longjmp`, an exception or a coroutine switch.
    #[cold]
    fn land(&mut self, Target { address, place }: Target, log: &mut Log) {
        let (frames, address) = (&self.frames, Some(address));
        let callers = &frames[..frames.len().saturating_sub(1)];
        let above = |index| index + 1;
        let certain = frames.iter().rposition(|it| it.return_to == address);
        let certain =
            certain.or_else(|| callers.iter().rposition(|it| it.landing == address).map(above));
        let stays = frames.last().is_some_and(|it| it.place.body == place.body);
        let likely = callers.iter().rposition(|it| it.place.body == place.body);
        let likely = likely.filter(|_| place.is_bounded && !stays).map(above);
        let parked = self.parked.iter().rev().find_map(|frames| {
            let index = frames.iter().rposition(|it| it.return_to == address)?;
            Some(&frames[..index]).filter(|frames| !frames.is_empty())
        });
        let is_unwinding = !stays && frames.last().is_some_and(|it| it.role == Role::Unwinder);
        let is_whole = frames.first().is_some_and(|it| it.place.is_program_entry);
        match (certain.or(likely), parked) {
            (Some(depth), _) if is_unwinding => self.unwind(depth, log),
            (_, Some(frames)) if certain.is_none() => self.unpark(frames.to_vec(), log),
            (Some(depth), _) => self.park(depth, log),
            (None, _) if is_unwinding && !is_whole => self.surface(place, log),
            (None, _) => {}
        }
        self.drift(place, log);
    }

    /// Leaves all but `depth` frames, and remembers them.
    fn park(&mut self, depth: usize, log: &mut Log) {
        let left = &self.frames[depth..];
        if (2..=MAX_PARKED).contains(&left.len()) {
            let path = |frames| <[Frame]>::iter(frames).skip(1).map(|it| it.return_to);
            let known = self.parked.iter().position(|it| path(it).eq(path(left)));
            if let Some(index) = known.or((self.parked.len() == MAX_PARKED).then_some(0)) {
                self.parked.remove(index);
            }
            self.parked.push(left.to_vec());
        }
        self.unwind(depth, log);
    }

    /// A coroutine takes the place of the function that switched to it, or of the coroutine that it
    /// was mistaken for while they shared their innermost frames.
    fn unpark(&mut self, mut frames: Vec<Frame>, log: &mut Log) {
        let replaced = self.frames.last().map_or(0, |top| top.unparked.max(1));
        let depth = self.frames.len() - replaced;
        frames[0].return_to = self.frames.get(depth).and_then(|it| it.return_to);
        self.unwind(depth, log);
        for (unparked, frame) in (1..).zip(frames).take(MAX_DEPTH - depth) {
            self.push(Frame { unparked, ..frame }, log);
        }
    }

    /// The flow is somewhere new, and no branch took it there.
    #[cold]
    fn appear(&mut self, target: Target, log: &mut Log) {
        let (place, interlude) = (target.place, self.interlude);
        let handler = self.frames.iter().rposition(|it| it.is_handler);
        let is_traced_exception = interlude.exception && !interlude.paused && !interlude.blind;
        if self.frames.is_empty() || place.is_program_entry {
            self.restart(log);
        } else if !is_traced_exception
            && let Some(depth) = self.frames.iter().rposition(|it| it.resumes_at(target))
        {
            self.unwind(depth, log);
        } else if interlude.exception_return && !interlude.paused {
            match handler {
                // The kernel delivers a signal, or one handler is chained to the next.
                Some(depth) if place.is_entry || interlude.exception => {
                    self.unwind(depth + 1, log);
                    self.replace(place, log);
                }
                Some(depth) => {
                    self.unwind(depth, log);
                    self.land(target, log);
                }
                None => self.restart(log),
            }
        } else if is_traced_exception || place.is_entry {
            // What starts afresh each time that tracing does has not interrupted itself.
            if let Some(depth) = handler
                && !is_traced_exception
                && self.frames[depth].place.body == place.body
            {
                self.next = self.frames[depth].return_to;
                self.unwind(depth, log);
            }
            let frame = Frame { is_handler: true, ..Frame::new(place, self.next) };
            self.call(frame, log);
        } else if interlude.blind {
            self.restart(log);
        } else {
            self.land(target, log);
        }
    }

    /// Makes sure that the innermost frame is that of `place`.
    #[inline]
    fn drift(&mut self, place: Place, log: &mut Log) {
        let top = self.frames.last();
        if top.is_none_or(|top| top.place.body != place.body) {
            self.replace(place, log);
        }
    }

    /// A tail call: another function takes over the innermost frame.
    fn replace(&mut self, place: Place, log: &mut Log) {
        let frame = match self.pop(log) {
            Some(old) if place.role == Role::Plain && place.is_entry => {
                Frame { place, landing: None, ..old }
            }
            Some(old) => Frame { place, role: place.role, landing: None, ..old },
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
