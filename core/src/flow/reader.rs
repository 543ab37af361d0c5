//! Spells stretches out, from the code that they ran through.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use auxtrace_flow::{CodeReader, Event};
use foldhash::HashMap;

use super::{Flow, Stretch};
use crate::capture::System;

/// Reads what is in [`Stretch`]es. It remembers the code that it has met, and so gets faster.
pub struct Reader<'c> {
    code: CodeReader<'c>,
    system: &'c dyn System,
}

impl<'c> Reader<'c> {
    pub(crate) fn new(system: &'c dyn System) -> Self {
        Self { code: CodeReader::new(system), system }
    }

    pub(super) fn system(&self) -> &'c dyn System {
        self.system
    }

    /// Calls `visit` for all the flow in `batch`, oldest first, cut at each timestamp.
    pub fn for_each(&mut self, batch: &[Stretch], mut visit: impl FnMut(&Flow)) {
        let (system, code) = (self.system, &RefCell::new(&mut self.code));
        for stretch in batch {
            let (steps, mut ticks, mut after_gap) =
                (stretch.steps(), stretch.time, stretch.after_gap);
            let (mut first_step, mut first_event) = (0, 0);
            let mut first_instruction = stretch.instructions_before;
            let times =
                stretch.events().enumerate().filter_map(|(index, (step, event))| match event {
                    Event::Time(ticks) => Some((step, index, Some(ticks))),
                    _ => None,
                });
            for (step, event, next) in times.chain([(steps.len(), stretch.events.len(), None)]) {
                let (steps, events) = (first_step..step, first_event..event);
                // The next stretch does not repeat that there was a gap.
                if !steps.is_empty() || !events.is_empty() || after_gap && next.is_none() {
                    let instructions = first_instruction
                        ..first_instruction + stretch.instructions_in(steps.clone());
                    first_instruction = instructions.end;
                    let after_gap = std::mem::take(&mut after_gap);
                    visit(&Flow {
                        system,
                        code,
                        stretch,
                        steps,
                        events,
                        instructions,
                        ticks,
                        after_gap,
                    });
                }
                (first_step, first_event, ticks) = (step, event + 1, next);
            }
        }
    }

    /// Calls `visit` once for each distinct short path in `batch`, with how often that ran, and in
    /// no fixed order. Programs repeat themselves, so this is the quick way to count.
    ///
    /// Paths have no events. Their thread, time and numbers are those of one of their runs.
    pub fn for_each_path(&mut self, batch: &[Stretch], mut visit: impl FnMut(&Flow, u64)) {
        let mut paths = HashMap::default();
        for stretch in batch {
            for (index, step) in stretch.steps().iter().enumerate() {
                paths.entry((stretch.space, step.words())).or_insert((stretch, index, 0)).2 += 1;
            }
        }
        let (system, code) = (self.system, &RefCell::new(&mut self.code));
        for (stretch, index, runs) in paths.into_values() {
            let [first, end] = [index, index + 1]
                .map(|it| stretch.instructions_before + stretch.instructions_in(0..it));
            let (steps, ticks) = (index..index + 1, stretch.clock()(index));
            let instructions = first..end;
            visit(
                &Flow {
                    system,
                    code,
                    stretch,
                    steps,
                    events: 0..0,
                    instructions,
                    ticks,
                    after_gap: false,
                },
                runs,
            );
        }
    }
}

#[doc(hidden)]
impl<'c> Deref for Reader<'c> {
    type Target = CodeReader<'c>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.code
    }
}

#[doc(hidden)]
impl DerefMut for Reader<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.code
    }
}
