//! One thread's call stack, for a reader that looks at it between steps rather than at its changes.

use auxtrace_flow::{Event, Space, Step};

use super::machine::Stack;
use super::{Effects, Moment};
use crate::capture::System;
use crate::flow::Reader;

/// The stack stays as the latest steps left it until more come, even across a gap.
pub struct Callers {
    stack: Stack,
    /// What has happened since those steps. `None` is flow that went missing elsewhere.
    pending: Vec<Option<Event>>,
}

impl Default for Callers {
    fn default() -> Self {
        Self { stack: Stack::new(Moment::default(), false), pending: Vec::new() }
    }
}

impl Callers {
    pub fn event(&mut self, event: Event) {
        self.pending.push(Some(event));
    }

    pub fn resume_after_gap(&mut self) {
        self.pending.push(None);
    }

    pub fn run(
        &mut self,
        effects: &mut Effects,
        system: &dyn System,
        space: Space,
        steps: &[Step],
        code: &mut Reader,
    ) {
        // A stack that is never shown logs nothing.
        let log = &mut Vec::new();
        for event in self.pending.drain(..) {
            match event {
                Some(event) => self.stack.event(event, log),
                None => self.stack.resume_after_gap(log),
            }
        }
        self.stack.now.space = space;
        self.stack.run(steps, effects, (system, code), log);
    }

    /// The known return addresses, innermost first.
    pub fn returns(&self) -> impl Iterator<Item = u64> {
        self.stack.frames().rev().filter_map(|frame| frame.return_to)
    }
}
