//! What surrounds the path: threads, time, events and gaps.

use auxtrace_isa::Isa;

use super::{ProgramCounter, SwitchCertainty, Walker};
use crate::{Cause, Context, Event, Gap, Opening, Segment, SwitchHint, Time, Totals};

impl Walker<'_, '_> {
    pub fn isa(&self) -> Isa {
        self.track.isa
    }

    pub fn set_isa(&mut self, isa: Isa) {
        self.track.isa = isa;
    }

    pub fn set_context(&mut self, context: Context) {
        if context != self.track.context {
            self.track.context = context;
            self.reschedule(None);
        }
    }

    /// The trace's clock reads `ticks`.
    #[inline]
    pub fn set_time(&mut self, ticks: u64) {
        let was_running = matches!(self.track.time, Time::At(_));
        self.track.time = Time::At(ticks);
        if !was_running
            || ticks >= self.track.scope.until
            || self.track.sight != SwitchCertainty::Clear
        {
            let hint = SwitchHint { is_timestamp: true, ..self.hint() };
            self.reschedule_on(hint, (!was_running).then_some(Opening::Sync));
            if !self.track.is_lost() {
                self.track.sight = SwitchCertainty::Clear;
            }
        }
        self.event(Event::Time(ticks));
    }

    /// Tracing has paused, and the protocol gives the time only some while after it starts again.
    pub fn distrust_time(&mut self) {
        if let Time::At(ticks) = self.track.time {
            self.track.time = Time::After(ticks);
        }
    }

    /// A sync point. The flow of several sources is merged by time at these.
    pub fn sync(&mut self) {
        self.reschedule(Some(Opening::Sync));
    }

    /// Tracing starts again, perhaps in another thread.
    pub fn resume(&mut self) {
        self.reschedule_on(SwitchHint { is_unseen: true, ..self.hint() }, Some(Opening::Resumed));
    }

    #[inline]
    pub fn event(&mut self, event: Event) {
        self.tape.events.push((self.tape.steps.len(), event));
    }

    /// A gap begins at `position`, unless one of this kind is open. It ends at
    /// [`recover`](Self::recover) or [`jump`](Self::jump).
    #[cold]
    pub fn lose(&mut self, cause: impl Into<Cause>, position: usize) {
        let cause = cause.into();
        self.stop();
        self.clear_returns();
        if self.track.lost.is_some_and(|open| open.reason == cause.reason) {
            return;
        }
        self.recover(position);
        self.track.lost = Some(cause);
        let (scope, bytes) = (self.track.scope, position..position);
        self.tape.gaps.push(Gap { cause, scope, bytes, continued: false });
        self.event(Event::Gap(cause));
        self.close_segment();
        self.open_segment(Opening::Gap);
        if self.workspace.thread_switch.is_some() {
            self.reschedule(None);
            if cause.reason.hides_threads() {
                self.track.sight = SwitchCertainty::Lost;
                // The next thread may have left another CPU since the last timestamp.
                self.distrust_time();
            }
        }
    }

    /// The stream ends, once the decoder has had its `last_word`. If it ends in mid-flow, the
    /// thread went on unseen, so whatever it does next does not follow on.
    pub fn end(&mut self, last_word: impl FnOnce(&mut Self)) {
        last_word(self);
        let in_flow = self.track.place != ProgramCounter::Unknown;
        self.stop();
        if in_flow {
            self.close_segment();
            self.open_segment(Opening::Gap);
        }
    }

    /// Any open gap ends at `position`.
    pub fn recover(&mut self, position: usize) {
        self.extend_gap(position);
        self.track.lost = None;
    }

    /// The flow is at `address`, and did not get there by a branch. An open gap ends at `position`,
    /// unless the address lies in the same missing code as the gap does.
    pub fn jump(&mut self, address: u64, position: usize) {
        self.stop();
        if let Some(cause) = self.track.lost {
            let found = self.workspace.reader.locate(self.track.scope.space, address);
            if let (Err(absent), Some(entered)) = (found, cause.address)
                && absent.reason == cause.reason
                && absent.addresses.contains(&entered)
            {
                return;
            }
            self.recover(position);
        }
        self.track.place = ProgramCounter::At(address);
    }

    pub(super) fn extend_gap(&mut self, position: usize) {
        if let (Some(_), Some(gap)) = (self.track.lost, self.tape.gaps.last_mut()) {
            gap.bytes.end = position.max(gap.bytes.start);
        }
    }

    pub(super) fn hint(&self) -> SwitchHint {
        let is_unseen = self.track.is_lost() || self.track.sight != SwitchCertainty::Clear;
        SwitchHint { slice: self.track.scope.slice, is_unseen, ..SwitchHint::default() }
    }

    /// Asks who is running, and opens a segment if that has changed or `opening` says so.
    pub(super) fn reschedule(&mut self, opening: Option<Opening>) {
        self.reschedule_on(self.hint(), opening);
    }

    pub(super) fn reschedule_on(&mut self, hint: SwitchHint, opening: Option<Opening>) {
        let old = self.track.scope;
        let new = self.scheduler.scope_after(hint, &self.track.context, self.track.time);
        let moved = (new.thread, new.space) != (old.thread, old.space);
        if moved && self.is_branching() {
            // The waiting step belongs to the old scope, which lasts until its target comes.
            (self.track.overdue, self.track.scope.slice) = (true, new.slice);
            return;
        }
        let opening = if new.thread != old.thread {
            Some(Opening::Resumed)
        } else {
            opening.or(moved.then_some(Opening::Sync))
        };
        self.track.scope = new;
        if let Some(opening) = opening {
            self.close_segment();
            self.open_segment(opening);
        }
    }

    pub(super) fn open_segment(&mut self, opening: Opening) {
        let (steps, events) = (self.tape.steps.len(), self.tape.events.len());
        self.tape.segments.push(Segment {
            opening,
            scope: self.track.scope,
            time: self.track.time,
            steps: steps..steps,
            events: events..events,
            instructions: 0,
            branches: 0,
        });
    }

    pub(super) fn close_segment(&mut self) {
        let (Totals { instructions, branches }, tape) = (self.tape.mark(), &mut self.tape);
        if let Some(segment) = tape.segments.last_mut() {
            (segment.steps.end, segment.events.end) = (tape.steps.len(), tape.events.len());
            (segment.instructions, segment.branches) = (instructions, branches);
        }
    }
}
