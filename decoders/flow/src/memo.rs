//! Remembers plans, so that several outcomes cost one look-up however many blocks they cover.

use std::hint::select_unpredictable;
use std::ops::{Index, IndexMut};

use auxtrace_isa::Isa;
use foldhash::HashMap;

use crate::{Outcomes, Plan, Rules, Space};

/// A fuzzer makes a memo for each input, and should see plans collide.
const SLOT_BITS: u32 = if cfg!(fuzzing) { 6 } else { 16 };
const SLOTS: usize = 1 << SLOT_BITS;

/// Stands for all that a plan depends on besides its start and its outcomes.
#[derive(Clone, Copy)]
pub(crate) struct Tag {
    number: u32,
    /// Each tag scatters its plans differently, as many processes run code at the same addresses.
    factor: u64,
}

impl Tag {
    fn new(number: u32) -> Self {
        let factor = u64::from(2 * number + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self { number: number << u16::BITS, factor }
    }

    #[inline]
    pub fn key(self, ask: Ask) -> u32 {
        self.number | ask.0
    }

    /// The one place for this plan, which may hold another.
    #[inline]
    pub fn slot(self, start: u64, ask: Ask) -> Slot {
        // Each look-up waits for the one before, so this takes as few steps as it can.
        let scattered = start.wrapping_mul(self.factor) >> (u64::BITS - SLOT_BITS);
        Slot((scattered as usize ^ ask.0 as usize) % SLOTS)
    }
}

/// What a plan is asked to do from its start.
#[derive(Clone, Copy)]
pub struct Ask(u32);

impl Ask {
    const ONWARD: u32 = 1 << (Plan::MAX_OUTCOMES + 1);

    /// To use the first `most` outcomes and then, if they are all and it is `onward`, to go on to
    /// an indirect branch. `most` is at most [`Plan::MAX_OUTCOMES`].
    #[inline]
    pub fn new(outcomes: Outcomes, most: u32, onward: bool) -> Self {
        let all = outcomes.stopped() as u32 | (u32::from(onward) * Self::ONWARD);
        let some = Outcomes::new(outcomes.stopped(), most).stopped() as u32;
        Self(select_unpredictable(outcomes.stopped() < 2 << most, all, some))
    }

    /// To use these outcomes, which are at most [`Plan::MAX_OUTCOMES`].
    #[inline]
    pub fn only(outcomes: Outcomes) -> Self {
        debug_assert!(outcomes.len() <= Plan::MAX_OUTCOMES);
        Self(outcomes.stopped() as u32)
    }

    pub(crate) fn outcomes(self) -> Outcomes {
        Outcomes::from_stopped((self.0 & !Self::ONWARD).into())
    }

    pub(crate) fn is_onward(self) -> bool {
        self.0 & Self::ONWARD != 0
    }
}

/// Where a plan is kept, until the next is asked for.
#[derive(Clone, Copy)]
pub struct Slot(usize);

/// A direct-mapped cache of plans, for one thread. Keys are compared whole, never by hash.
pub(crate) struct Memo {
    slots: Box<[Plan; SLOTS]>,
    tags: HashMap<(Space, Isa, Rules), Tag>,
}

impl Memo {
    pub fn new() -> Self {
        let slots = vec![Plan::empty(0, Isa::default()); SLOTS].try_into();
        Self { slots: slots.expect("the vector has the array's length"), tags: HashMap::default() }
    }

    /// Earlier tags may be void afterwards.
    pub fn tag(&mut self, space: Space, isa: Isa, rules: Rules) -> Tag {
        if self.tags.len() > usize::from(u16::MAX) {
            *self = Self::new();
        }
        let fresh = Tag::new(self.tags.len() as u32);
        *self.tags.entry((space, isa, rules)).or_insert(fresh)
    }
}

impl Index<Slot> for Memo {
    type Output = Plan;

    #[inline]
    fn index(&self, slot: Slot) -> &Plan {
        &self.slots[slot.0 % SLOTS]
    }
}

impl IndexMut<Slot> for Memo {
    #[inline]
    fn index_mut(&mut self, slot: Slot) -> &mut Plan {
        &mut self.slots[slot.0 % SLOTS]
    }
}
