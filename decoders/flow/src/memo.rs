//! Remembers plans, so that several outcomes cost one look-up however many blocks they cover.
//!
//! A plan reads only one region, so it serves every process and every moment that has that region at
//! the same addresses: the kernel's is in all of them, and a child has its parent's.

use std::hint::select_unpredictable;

use foldhash::HashMap;

use crate::plan::Planner;
use crate::{Ending, MIXER, Outcomes, Plan, Space, Step};

/// A larger memo misses less, but falls out of the processor's cache. A fuzzer should see plans
/// collide.
const SLOT_BITS: u32 = if cfg!(fuzzing) { 6 } else { 16 };
const SLOTS: usize = 1 << SLOT_BITS;
const REGIONS: usize = 1 << u16::BITS;

/// What a plan is made for, besides its start: outcomes with their stop bit, and above them whether
/// it goes on to an indirect branch. Keys are compared whole, never by hash.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct PlanKey(u32);

impl PlanKey {
    const ONWARD: u32 = 1 << (Plan::MAX_OUTCOMES + 1);
    /// Below it is a distance, and no outcomes.
    const PART: u32 = Self::ONWARD << 1;

    /// To run the instructions in the first `distance` bytes of a block.
    pub fn part(distance: u16) -> Self {
        Self(Self::PART | u32::from(distance))
    }

    /// To use the first `most` outcomes and then, if they are all and it is `onward`, to go on to
    /// an indirect branch. `most` is at most [`Plan::MAX_OUTCOMES`].
    #[inline(always)]
    pub fn new(outcomes: Outcomes, most: u32, onward: bool) -> Self {
        let all = outcomes.stopped() as u32 | (u32::from(onward) * Self::ONWARD);
        let some = Outcomes::new(outcomes.stopped(), most).stopped() as u32;
        Self(select_unpredictable(outcomes.stopped() < 2 << most, all, some))
    }

    /// To use these outcomes, which are at most [`Plan::MAX_OUTCOMES`].
    #[inline(always)]
    pub fn only(outcomes: Outcomes) -> Self {
        Self(outcomes.stopped() as u32)
    }
}

/// A plan as it is kept.
#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
pub(crate) struct Slot {
    pub step: Step,
    key: PlanKey,
    /// The number of the region that it reads or, if it looked beyond that, of its space.
    region: u16,
    pub used: u8,
    /// The step's, where it is quicker to read.
    pub ending: Ending,
}

/// A direct-mapped cache of plans, for one thread.
pub(crate) struct Memo {
    slots: Box<[Slot; SLOTS]>,
    /// By a region's first address and its position there, with the planner's mode above that.
    numbers: HashMap<(u64, u64), u16>,
    /// By a region's number: the last era in which it was found to be mapped.
    eras: Box<[u64; REGIONS]>,
    /// It moves on whenever the space or the mode changes.
    era: u64,
    setting: (Space, u64),
}

impl Memo {
    pub fn new() -> Self {
        let (numbers, setting) = Default::default();
        Self { slots: boxed_array(), numbers, eras: boxed_array(), era: 1, setting }
    }

    /// Look-ups from now on are under this planner's space, instruction set and rules.
    #[inline(always)]
    pub fn serve(&mut self, planner: &Planner) {
        let setting = (planner.space, planner.mode());
        self.era += u64::from(std::mem::replace(&mut self.setting, setting) != setting);
    }

    /// The plan, which is made if need be. Nothing if there is none that can be kept, or if it leads
    /// into an endless loop.
    #[inline(always)]
    pub fn get(&mut self, start: u64, key: PlanKey, planner: &Planner) -> Option<&Slot> {
        // Each look-up waits for the one before, so this takes as few steps as it can.
        let scattered = start.wrapping_mul(MIXER) >> (u64::BITS - SLOT_BITS);
        let index = (scattered as usize ^ key.0 as usize) % SLOTS;
        let slot = &self.slots[index];
        let is_ready = slot.step.start == start
            && slot.key == key
            && self.eras[usize::from(slot.region)] == self.era;
        (is_ready || self.prepare(index, start, key, planner).is_some()).then(|| &self.slots[index])
    }

    #[cold]
    #[inline(never)]
    fn prepare(&mut self, index: usize, start: u64, key: PlanKey, planner: &Planner) -> Option<()> {
        // The fast path finds no plan at the thread switch, and so needs no test of its own.
        if Some(start) == planner.thread_switch && key.0 & PlanKey::PART == 0 {
            return None;
        }
        let code = planner.reader.regions.get(planner.space, start).ok()?;
        if self.numbers.len() >= REGIONS - 1 {
            *self = Self { setting: self.setting, ..Self::new() };
        }
        let (old, mut region) = (self.slots[index], self.number(code.identity(planner.mode())));
        // No region has the position zero.
        let space = (planner.space.0, planner.mode());
        if (old.step.start, old.key) == (start, key)
            && (old.region == region || old.region == self.number(space))
        {
            return Some(());
        }
        let outcomes = || Outcomes::from_stopped((key.0 & !PlanKey::ONWARD).into());
        let Plan { step, used, may_loop } = match key.0 & PlanKey::PART {
            0 => planner.plan(&code, start, outcomes(), key.0 & PlanKey::ONWARD != 0)?,
            _ => planner.plan_part(&code, start, key.0 as u16)?,
        };
        if may_loop {
            planner.check_exit(step.next, None).ok()?;
            region = self.number(space);
        }
        self.slots[index] = Slot { step, key, region, used, ending: step.ending() };
        Some(())
    }

    /// That of a region that is mapped in this era.
    #[inline]
    fn number(&mut self, region: (u64, u64)) -> u16 {
        let fresh = self.numbers.len() as u16;
        let number = *self.numbers.entry(region).or_insert(fresh);
        self.eras[usize::from(number)] = self.era;
        number
    }
}

fn boxed_array<T: Clone + Default, const N: usize>() -> Box<[T; N]> {
    vec![T::default(); N].try_into().ok().expect("the vector has the array's length")
}
