//! What the trace says between two steps: time, pauses, exceptions and gaps.

use auxtrace_flow::{Event, Reason};

use super::{Change, Log, Stack, Trap};

#[derive(Clone, Copy, Default)]
pub(super) struct Pause {
    /// The exception that began it.
    trap: Option<Trap>,
    is_untraced: bool,
}

impl Stack {
    /// Starts to log, with the frames that are open at `time`.
    pub fn show(&mut self, time: u64, log: &mut Log) {
        (self.is_shown, self.now.time) = (true, time);
        self.wait();
        if self.task != 0 {
            self.note(Change::Task(self.task), log);
        }
        for frame in std::mem::take(&mut self.frames) {
            self.push(frame, log);
        }
        if self.pause.is_some() {
            self.note(Change::Pause, log);
        }
    }

    pub fn tick(&mut self, time: u64, log: &mut Log) {
        if time > self.now.time {
            self.now.time = time;
            let waited_at = self.waited_at.take();
            self.note(Change::Tick { waited_at }, log);
        }
    }

    pub fn tick_cycles(&mut self, log: &mut Log) {
        if self.cycles != 0 {
            let time = self.now.time.max(1).saturating_add(std::mem::take(&mut self.cycles));
            self.tick(time, log);
        }
    }

    /// Time may pass here that the thread's instructions do not account for.
    fn wait(&mut self) {
        self.waited_at = Some(self.now.position);
    }

    fn pause(&mut self, log: &mut Log) -> &mut Pause {
        if self.pause.is_none() && !self.frames.is_empty() {
            self.note(Change::Pause, log);
        }
        self.pause.get_or_insert_default()
    }

    /// The thread is off its CPU, or in code that is not traced.
    pub fn go_untraced(&mut self, log: &mut Log) {
        self.pause(log).is_untraced = true;
        self.wait();
    }

    /// A step comes next.
    pub fn end_pause(&mut self, log: &mut Log) {
        if let Some(Pause { trap, is_untraced: true }) = self.pause.take()
            && let Some(top) = self.frames.last()
        {
            // When the kernel stops Intel PT, that looks like an interrupt into untraced code.
            let is_stop = top.place.is_kernel && trap == Some(Trap::Exception(None));
            self.note(Change::Resume(trap.filter(|_| !is_stop)), log);
        }
    }

    fn take_trap(&mut self, trap: Trap, log: &mut Log) {
        (self.since_step.exception, self.since_step.trap) = (true, Some(trap));
        self.pause(log).trap.get_or_insert(trap);
    }

    pub fn event(&mut self, event: Event, log: &mut Log) {
        match event {
            Event::Exception { number, .. } => self.take_trap(Trap::Exception(number), log),
            Event::SystemCall(_) => self.take_trap(Trap::SystemCall, log),
            Event::ExceptionReturn => self.since_step.exception_return = true,
            Event::TraceOn(_) => {
                self.since_step.paused = true;
                self.go_untraced(log);
            }
            Event::Gap(cause) => {
                self.note(Change::Gap(Some(cause)), log);
                // Code that we lack still returns to its callers. Lost trace can hide anything.
                if matches!(cause.reason, Reason::MissingCode | Reason::NoMapping) {
                    self.since_step.blind = true;
                } else {
                    self.restart(log);
                }
            }
            Event::TraceOff => {
                self.is_off = true;
                self.go_untraced(log);
            }
            Event::Power(_) => {}
            Event::Value(value) => return self.note(Change::Value(value), log),
            _ => return,
        }
        self.wait();
    }

    pub fn resume_after_gap(&mut self, log: &mut Log) {
        self.wait();
        if !self.since_step.blind && !self.frames.is_empty() {
            self.note(Change::Gap(None), log);
            self.restart(log);
        }
    }
}
