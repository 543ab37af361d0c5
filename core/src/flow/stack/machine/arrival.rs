//! Flow that no branch led to: exceptions, their returns, and the ends of untraced or missing code.

use super::{AddressInfo, Entry, Frame, Log, SinceStep, Stack, Target};

impl Stack {
    /// The flow is somewhere new, and no branch took it there.
    #[cold]
    pub(super) fn appear(&mut self, target: Target, log: &mut Log) {
        let place = target.place;
        let SinceStep { exception, exception_return, paused, blind, .. } = self.since_step;
        let Some(top) = self.frames.last().filter(|_| !place.is_program_entry) else {
            return self.restart(log);
        };
        let is_traced_exception = exception && !paused && !blind;
        // The way between user space and the kernel can lie through a trampoline that we lack.
        let enters_kernel = place.is_kernel && !top.place.is_kernel;
        let leaves_kernel = top.place.is_kernel && !place.is_kernel;
        // The kernel left by one, and was entered again before the user's code could run.
        let is_in_trampoline =
            exception && blind && top.entry == Entry::Exception && !top.place.is_bounded;
        if (leaves_kernel || !is_traced_exception)
            && let Some(depth) = self.frames.iter().rposition(|it| it.resumes_at(target))
        {
            self.unwind(depth, log);
        } else if leaves_kernel {
            self.leave_kernel(target, log);
        } else if (exception_return && !paused || is_in_trampoline) && !enters_kernel {
            self.leave_handler(target, log);
        } else if is_traced_exception || enters_kernel || exception && blind && place.is_kernel {
            self.may_switch = self.is_anonymous;
            self.enter(place, Entry::Exception, log);
        } else {
            self.come_back(target, log);
        }
    }

    fn enter(&mut self, place: AddressInfo, entry: Entry, log: &mut Log) {
        let trap = self.since_step.trap.filter(|_| entry == Entry::Exception);
        self.call(Frame { entry, trap, ..Frame::new(place, self.next) }, log);
    }

    /// How many frames lie under those of the kernel.
    fn user_depth(&self) -> usize {
        self.frames.iter().rposition(|it| !it.place.is_kernel).map_or(0, |index| index + 1)
    }

    /// The kernel does not go back to where it was entered.
    fn leave_kernel(&mut self, target: Target, log: &mut Log) {
        match self.user_depth() {
            depth @ 1.. if target.place.is_entry => self.take_over(depth, target.place, log),
            depth => self.resume(depth, target, log),
        }
    }

    /// An exception does not return to where it came.
    fn leave_handler(&mut self, target: Target, log: &mut Log) {
        // One handler is chained to the next, or the kernel delivers a signal.
        let is_handler = self.since_step.exception || target.place.is_entry && !self.sees_tasks();
        match self.frames.iter().rposition(|it| it.entry != Entry::Call) {
            Some(depth) if is_handler => self.take_over(depth, target.place, log),
            depth => self.resume(depth.unwrap_or(0), target, log),
        }
    }

    /// Whether an exception that ends in an odd place has gone to another task.
    fn sees_tasks(&self) -> bool {
        self.is_anonymous && !self.since_step.blind
    }

    /// Another handler takes the place of the one above `depth` frames.
    fn take_over(&mut self, depth: usize, place: AddressInfo, log: &mut Log) {
        self.unwind(depth + 1, log);
        if let Some(handler) = self.frames.last_mut().filter(|it| it.trap.is_some()) {
            handler.trap = self.since_step.trap.or(handler.trap);
        }
        self.replace(place, log);
    }

    /// The handler above `depth` frames has sent the flow to `target`.
    fn resume(&mut self, depth: usize, target: Target, log: &mut Log) {
        let interrupted = self.frames[..depth].last();
        let stays = interrupted.is_some_and(|it| it.place.is_in_function_of(target.place));
        if self.sees_tasks() && (!stays || self.find_task(target.address).is_some()) {
            self.switch_task(target.address, log);
        } else if depth == 0 {
            self.restart(log);
        } else {
            self.unwind(depth, log);
            self.land(target, log);
        }
    }

    /// The flow comes out of code that is untraced or missing, and not by a return to a frame.
    fn come_back(&mut self, target: Target, log: &mut Log) {
        let place = target.place;
        self.close_unseen(place, log);
        let is_on_stack = |frame: &Frame| frame.place.is_in_function_of(place);
        if self.frames.is_empty() {
            self.restart(log);
        } else if place.is_entry {
            // What starts afresh each time that tracing does has not interrupted itself.
            if let Some(depth) = self.frames.iter().rposition(|it| it.entry != Entry::Call)
                && is_on_stack(&self.frames[depth])
            {
                self.next = self.frames[depth].return_to;
                self.unwind(depth, log);
            }
            self.enter(place, Entry::Callback, log);
        } else if self.since_step.blind && !self.frames.iter().any(is_on_stack) {
            self.restart(log);
        } else {
            self.land(target, log);
        }
    }

    /// Closes the frames that nothing shows to be callers of what runs next, at `place`.
    fn close_unseen(&mut self, place: AddressInfo, log: &mut Log) {
        let SinceStep { exception, exception_return, paused, is_due, .. } = self.since_step;
        let Some(top) = self.frames.last() else { return };
        let has_no_call =
            top.entry == Entry::Callback || self.frames.len() == 1 && top.return_to.is_none();
        let goes_on = top.place.is_in_function_of(place) && !place.is_entry;
        let depth = match top.place.is_kernel && exception_return && paused {
            // Only the kernel is traced.
            true => self.user_depth(),
            // It left by a jump or a return, so it waits for nothing.
            false if has_no_call && !exception && !is_due && !goes_on => self.frames.len() - 1,
            false => return,
        };
        self.next = self.frames[depth].return_to;
        self.unwind(depth, log);
    }
}
