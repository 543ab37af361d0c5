//! One worker's counts.
//!
//! A step holds several branches and comes again and again. So each is counted whole, in a cache,
//! and is spelt out only as it enters and leaves that. Its first branch is the exception: the
//! range before that one begins in an earlier step.

use auxtrace_flow::{CodeReader, Space, Step};
use foldhash::HashMap;

use super::places::{Place, Places};
use crate::capture::Capture;

const MIN_SLOTS: u64 = 1 << 4;
const MAX_SLOTS: u64 = 1 << 16;
/// A short trace does not repay the time that a large cache takes to clear.
const TRACE_BYTES_PER_SLOT: u64 = 64;

/// A taken branch, with the range that led to it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Leg {
    /// The target of the branch before; nowhere if the flow has been broken since.
    pub start: Place,
    pub from: Place,
    pub to: Place,
}

/// Where a thread stands between two steps.
#[derive(Clone, Copy, Default)]
pub struct Position {
    /// Where the flow must go on for the range to hold.
    pub next: u64,
    /// The start of the range that it is in.
    pub open: Option<(Space, u64)>,
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Slot {
    step: Step,
    space: Space,
    /// How often the legs after the first have run without being counted.
    repeats: u64,
    first_from: Place,
    first_to: Place,
    last_to: Place,
}

pub struct Tally<'a> {
    slots: Box<[Slot]>,
    places: Places<'a>,
    legs: HashMap<Leg, u64>,
}

impl<'a> Tally<'a> {
    pub fn new(capture: &'a Capture, trace_bytes: u64) -> Self {
        let slots = (trace_bytes / TRACE_BYTES_PER_SLOT).clamp(MIN_SLOTS, MAX_SLOTS);
        Self {
            slots: vec![Slot::default(); slots.next_power_of_two() as usize].into(),
            places: Places::new(&*capture.system),
            legs: HashMap::default(),
        }
    }

    /// Counts steps that a thread ran from `position` on.
    pub fn count(
        &mut self,
        position: Position,
        space: Space,
        steps: &[Step],
        code: &mut CodeReader,
    ) {
        let mut next = position.next;
        let mut open =
            position.open.map_or(Place::NOWHERE, |(space, at)| self.places.of(space, at));
        for step in steps {
            if std::mem::replace(&mut next, step.next) != step.start {
                open = Place::NOWHERE;
            }
            if step.branches == 0 {
                continue;
            }
            let index = hash(space, step) & (self.slots.len() - 1);
            let slot = &mut self.slots[index];
            let ([a, b, c], [x, y, z]) = (slot.step.words(), step.words());
            if (a ^ x) | (b ^ y) | (c ^ z) | (slot.space.0 ^ space.0) == 0 {
                slot.repeats += 1;
            } else {
                self.replace(index, space, step, code);
            }
            let Slot { first_from: from, first_to: to, last_to, .. } = self.slots[index];
            *self.legs.entry(Leg { start: open, from, to }).or_default() += 1;
            open = last_to;
        }
    }

    /// All that was counted, and what its places mean.
    pub fn finish(mut self, code: &mut CodeReader) -> (HashMap<Leg, u64>, Places<'a>) {
        (0..self.slots.len()).for_each(|index| self.settle(index, code));
        (self.legs, self.places)
    }

    #[inline(never)]
    fn replace(&mut self, index: usize, space: Space, step: &Step, code: &mut CodeReader) {
        self.settle(index, code);
        self.slots[index] = self.spell_out(space, step, 1, code);
    }

    fn settle(&mut self, index: usize, code: &mut CodeReader) {
        let Slot { step, space, repeats, .. } = self.slots[index];
        if repeats != 0 && step.branches > 1 {
            self.spell_out(space, &step, repeats, code);
        }
    }

    /// Counts all but the first of a step's legs, `times` times.
    fn spell_out(&mut self, space: Space, step: &Step, times: u64, code: &mut CodeReader) -> Slot {
        let mut branches = code.replay(space, step).filter_map(|visit| {
            let to = visit.target?;
            Some((self.places.of(space, visit.last), self.places.of(space, to)))
        });
        let (first_from, first_to) = branches.next().unwrap_or_default();
        let last_to = branches.fold(first_to, |start, (from, to)| {
            *self.legs.entry(Leg { start, from, to }).or_default() += times;
            to
        });
        Slot { step: *step, space, repeats: 0, first_from, first_to, last_to }
    }
}

/// As many good bits as the largest cache needs.
#[inline]
fn hash(space: Space, step: &Step) -> usize {
    let [start, next, rest] = step.words();
    let mixed = start ^ next.rotate_left(16) ^ rest.rotate_left(32) ^ space.0.rotate_left(8);
    (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - MAX_SLOTS.ilog2())) as usize
}
