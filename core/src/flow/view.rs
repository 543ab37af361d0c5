//! Decoded flow, as the library's users see it.

use std::cell::RefCell;
use std::ops::Range;

use auxtrace_flow::{Branch, CodeReader, Element, Event, Isa, Space, Step, Thread, Visit};

use super::Stretch;
use crate::capture::System;
use crate::image::Location;

/// Some of one thread's flow, with no gap and no timestamp in it.
///
/// The flow may be cut between any two ranges, and a `Flow` may have no instructions.
pub struct Flow<'f, 'c> {
    pub(super) system: &'f dyn System,
    pub(super) code: &'f RefCell<&'f mut CodeReader<'c>>,
    pub(super) stretch: &'f Stretch,
    /// Indices among the stretch's.
    pub(super) steps: Range<usize>,
    pub(super) events: Range<usize>,
    pub(super) instructions: Range<u64>,
    pub(super) ticks: Option<u64>,
    pub(super) after_gap: bool,
}

impl Flow<'_, '_> {
    /// Each taken branch, oldest first. Exceptions, system calls and their returns are not branches.
    pub fn branches(&self) -> impl Iterator<Item = Branch> {
        self.spell(|code, space, step, branches| branches.extend(code.branches(space, step)))
    }

    /// The addresses of each run of consecutive instructions, oldest first. A run ends at the latest
    /// with a branch, whether or not that is taken.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.visits().map(|visit| visit.start..visit.end)
    }

    /// The address of each instruction, oldest first.
    pub fn instructions(&self) -> impl Iterator<Item = u64> {
        self.code().map(|(_, address, _)| address)
    }

    /// The instruction set, address and bytes of each instruction, oldest first.
    pub fn code(&self) -> impl Iterator<Item = (Isa, u64, &[u8])> {
        self.visits().flat_map(|visit| {
            let instructions = self.code.borrow().instructions(self.stretch.space, &visit);
            instructions.map(move |(address, bytes)| (visit.isa, address, bytes))
        })
    }

    /// Its ranges, branches and events, and any gap that begins at its end, in the order in which
    /// they happened.
    pub fn elements(&self) -> impl Iterator<Item = Element> {
        let (steps, mut done) = (self.stretch.steps(), self.steps.start);
        let events = self.positioned_events().map(|(step, event)| (step, Some(event)));
        events.chain([(self.steps.end, None)]).flat_map(move |(step, event)| {
            let visits = self.spell_steps(&steps[std::mem::replace(&mut done, step)..step], replay);
            visits.flat_map(Element::of_visit).chain(event.map(Element::of_event))
        })
    }

    /// What the trace says besides the path, oldest first.
    pub fn events(&self) -> impl Iterator<Item = Event> {
        self.positioned_events().map(|(_, event)| event)
    }

    /// The numbers of its instructions. Each thread's count from 0, in the flow that is selected.
    pub fn numbers(&self) -> Range<u64> {
        self.instructions.clone()
    }

    /// The thread's name at the time, as the capture has it.
    pub fn thread_name(&self) -> Option<&[u8]> {
        self.system.name(self.stretch.thread, self.stretch.space)
    }

    /// What the thread had mapped at `address` while this ran.
    pub fn locate(&self, address: u64) -> Option<Location> {
        Some(self.system.mapping(self.stretch.space, address)?.locate(address))
    }

    /// The thread that ran.
    pub fn thread(&self) -> Thread {
        self.stretch.thread
    }

    /// The CPU that it ran on, if the capture says.
    pub fn cpu(&self) -> Option<u32> {
        self.stretch.cpu
    }

    /// The CoreSight trace id of its source.
    pub fn trace_id(&self) -> Option<u8> {
        self.stretch.trace_id
    }

    /// The latest timestamp before it: in nanoseconds on the recording's clock or, if the capture
    /// has no such clock, in the trace's own ticks.
    pub fn time(&self) -> Option<u64> {
        self.ticks.map(|ticks| self.system.nanoseconds(ticks))
    }

    /// Whether some of the thread's flow may be missing just before this stretch: lost in a gap that
    /// the [`Report`](crate::Report) lists, or left out by the decoder's selection.
    pub fn is_after_gap(&self) -> bool {
        self.after_gap
    }

    fn visits(&self) -> impl Iterator<Item = Visit> {
        self.spell(replay)
    }

    fn positioned_events(&self) -> impl Iterator<Item = (usize, Event)> {
        let Stretch { tape, steps, events, .. } = self.stretch;
        let events = &tape.events[events.clone()][self.events.clone()];
        events.iter().map(|&(step, event)| (step - steps.start, event))
    }

    fn spell<T: Copy>(
        &self,
        fill: impl Fn(&mut CodeReader, Space, &Step, &mut Vec<T>),
    ) -> impl Iterator<Item = T> {
        self.spell_steps(&self.stretch.steps()[self.steps.clone()], fill)
    }

    /// The reader is borrowed for one step at a time, so that iterators can be nested.
    fn spell_steps<T: Copy>(
        &self,
        steps: &[Step],
        fill: impl Fn(&mut CodeReader, Space, &Step, &mut Vec<T>),
    ) -> impl Iterator<Item = T> {
        let (mut steps, mut items, mut next) = (steps.iter(), Vec::new(), 0);
        std::iter::from_fn(move || {
            while next == items.len() {
                items.clear();
                next = 0;
                fill(&mut self.code.borrow_mut(), self.stretch.space, steps.next()?, &mut items);
            }
            next += 1;
            Some(items[next - 1])
        })
    }
}

fn replay(code: &mut CodeReader, space: Space, step: &Step, visits: &mut Vec<Visit>) {
    visits.extend(code.replay(space, step));
}
