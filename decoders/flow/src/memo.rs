//! Remembers plans, so that a whole packet costs one look-up however many blocks it covers.

use auxtrace_isa::Isa;
use foldhash::HashMap;

use crate::{Outcomes, Plan, Rules, Space};

/// A fuzzer makes a memo for each input, and should see plans collide.
const SLOT_BITS: u32 = if cfg!(fuzzing) { 6 } else { 16 };
const SLOTS: usize = 1 << SLOT_BITS;

/// Stands for all that a plan depends on besides its start and its outcomes.
#[derive(Clone, Copy)]
pub(crate) struct Tag(u32);

impl Tag {
    #[inline]
    pub fn key(self, outcomes: Outcomes, onward: bool) -> u32 {
        debug_assert!(outcomes.len() <= Plan::MAX_OUTCOMES);
        self.0 | u32::from(onward) << 15 | outcomes.stopped() as u32
    }
}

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
        let fresh = Tag((self.tags.len() as u32) << 16);
        *self.tags.entry((space, isa, rules)).or_insert(fresh)
    }

    /// The one place for this start and key, which may hold another plan.
    #[inline]
    pub fn slot(&mut self, start: u64, key: u32) -> &mut Plan {
        let mixed = (start ^ u64::from(key) << 24).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        &mut self.slots[(mixed >> (u64::BITS - SLOT_BITS)) as usize]
    }
}
