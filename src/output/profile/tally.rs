//! One worker's counts.
//!
//! A step holds several branches and comes again and again. So it is spelt out once, and from then
//! on is counted whole. Its first range begins in an earlier step, so that start is part of its key.

use std::ops::BitOr;

use auxtrace_flow::{Space, Step};
use foldhash::HashMap;

use super::places::{Place, Places};
use crate::capture::{Capture, System};
use crate::flow::Reader;
use crate::output::repeats::Repeats;

const MIN_SLOTS: u64 = 1 << 4;
const MAX_SLOTS: u64 = 1 << 20;
/// A short trace does not repay the pages that a large table touches.
const TRACE_BYTES_PER_SLOT: u64 = 8;
/// How many steps are looked up side by side.
const FETCHED: usize = 64;
const MIXER: u128 = 0x9e37_79b9_7f4a_7c15;

/// A taken branch, with the range that led to it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Leg {
    /// The target of the branch before or, if the flow has been broken since, where it resumed.
    pub start: Place,
    pub from: Place,
    pub to: Place,
}

/// Where a thread stands between two steps.
#[derive(Clone, Copy)]
pub struct Position {
    /// The start of the range that it is in.
    pub open: (Space, u64),
    /// The range holds if the flow goes on from this step.
    pub last: (Space, Step),
}

/// What one worker counted.
pub struct Tallied<'a> {
    pub legs: Vec<(Leg, u64)>,
    /// The first and last instructions of the ranges that end with no branch.
    pub tails: HashMap<(Place, Place), u64>,
    pub places: Places<'a>,
}

#[derive(Clone, Copy, Default)]
struct Key {
    step: [u64; 3],
    space: Space,
    open: Place,
}

impl Key {
    /// A word at a time, so that a key need never be put together in memory.
    #[inline]
    fn is(&self, other: &Self) -> bool {
        let ([a, b, c], [x, y, z]) = (self.step, other.step);
        (a ^ x) | (b ^ y) | (c ^ z) | (self.space.0 ^ other.space.0) | (self.open.0 ^ other.open.0)
            == 0
    }
}

/// A step that has been spelt out.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Known {
    key: Key,
    runs: u64,
    /// Its last branch's target.
    open_after: Place,
    legs: usize,
}

pub struct Tally<'a> {
    /// A hash table of indices into `known`, at most half full. 0 is an empty slot.
    slots: Box<[u32]>,
    /// In the order in which they first ran, so that those that run together lie together. The
    /// first stands for none, and matches no step.
    known: Vec<Known>,
    /// The numbers of the legs of all those, end to end.
    spelling: Vec<u32>,
    numbers: HashMap<Leg, u32>,
    /// By a leg's number; without the runs in `known`.
    counts: Vec<u64>,
    tails: HashMap<(Place, Place), u64>,
    places: Places<'a>,
    system: &'a dyn System,
    repeats: Repeats,
}

impl<'a> Tally<'a> {
    pub fn new(capture: &'a Capture, trace_bytes: u64) -> Self {
        let slots = (trace_bytes / TRACE_BYTES_PER_SLOT).clamp(MIN_SLOTS, MAX_SLOTS);
        let slots = slots.next_power_of_two() as usize;
        let mut known = Vec::with_capacity(slots / 2);
        known.push(Known::default());
        let (spelling, numbers, counts, tails, repeats) = Default::default();
        let system = &*capture.system;
        let (slots, places) = (vec![0; slots].into(), Places::new(system));
        Self { slots, known, spelling, numbers, counts, tails, places, system, repeats }
    }

    /// Counts steps that a thread ran from `position` on, or from nowhere.
    pub fn count(
        &mut self,
        position: Option<Position>,
        space: Space,
        steps: &[Step],
        code: &mut Reader,
    ) {
        let Some(mut last) = steps.first() else { return };
        let mut open = match position {
            Some(Position { open: (space, at), last: (_, step) }) if step.next == last.start => {
                self.places.of(space, at)
            }
            broken => {
                broken.into_iter().for_each(|position| self.close(position, code));
                self.places.of(space, last.start)
            }
        };
        let mut next = last.start;
        for steps in steps.chunks(FETCHED) {
            for (step, guess) in steps.iter().zip(self.fetch(space, steps)) {
                if std::mem::replace(&mut next, step.next) != step.start {
                    self.count_tail(open, space, last, code);
                    open = self.places.of(space, step.start);
                }
                last = step;
                if step.branches() == 0 {
                    continue;
                }
                let key = Key { step: step.words(), space, open };
                let known = match self.known.get_mut(guess as usize) {
                    Some(known) if known.key.is(&key) => known,
                    _ => self.search(space, step, open, code),
                };
                known.runs += 1;
                open = known.open_after;
            }
        }
    }

    /// The thread's flow does not go on from `position`.
    pub fn close(&mut self, Position { open, last }: Position, code: &mut Reader) {
        let start = self.places.of(open.0, open.1);
        self.count_tail(start, last.0, &last.1, code);
    }

    /// Counts the range from `start` to the end of the step `last`, unless a branch ends that.
    #[cold]
    fn count_tail(&mut self, start: Place, space: Space, last: &Step, code: &mut Reader) {
        if let Some(visit) = code.replay(space, last).last().filter(|it| it.target.is_none()) {
            *self.tails.entry((start, self.places.of(space, visit.last))).or_default() += 1;
        }
    }

    /// Where in `known` each step most likely is. A large program's table is not in the processor's
    /// cache, and in these tight loops the waits for it overlap.
    #[inline]
    fn fetch(&self, space: Space, steps: &[Step]) -> [u32; FETCHED] {
        let mut guesses = [0; FETCHED];
        for (guess, step) in guesses.iter_mut().zip(steps) {
            *guess = self.slots[self.home(space, step)];
        }
        let runs = guesses[..steps.len()].iter().map(|&guess| self.known[guess as usize].runs);
        std::hint::black_box(runs.fold(0, BitOr::bitor));
        guesses
    }

    /// The first slot to try. It does not depend on the steps before.
    #[inline]
    fn home(&self, space: Space, step: &Step) -> usize {
        let [start, next, rest] = step.words();
        let mixed = start ^ next.rotate_left(20) ^ rest.rotate_left(40) ^ space.0;
        scatter(mixed) & (self.slots.len() - 1)
    }

    pub fn finish(mut self) -> Tallied<'a> {
        self.settle();
        let Self { numbers, counts, tails, places, .. } = self;
        let legs = numbers.into_iter().map(|(leg, number)| (leg, counts[number as usize]));
        Tallied { legs: legs.collect(), tails, places }
    }

    #[cold]
    fn search(&mut self, space: Space, step: &Step, open: Place, code: &mut Reader) -> &mut Known {
        if self.known.len() == self.slots.len() / 2 {
            self.settle();
            self.slots.fill(0);
            self.repeats.clear();
        }
        let key = Key { step: step.words(), space, open };
        // Keys that differ only in `open` part here. An odd stride reaches every slot.
        let (mask, stride) = (self.slots.len() - 1, scatter(open.0) | 1);
        let mut slot = self.home(space, step);
        while self.slots[slot] != 0 && !self.known[self.slots[slot] as usize].key.is(&key) {
            slot = (slot + stride) & mask;
        }
        if self.slots[slot] == 0 {
            let number = self.known.len() as u32;
            if let Some(it) =
                self.repeats.original(self.system, (space, step), open.0, number, code)
            {
                return &mut self.known[it.number as usize];
            }
            self.slots[slot] = number;
            self.spell_out(key, step, code);
        }
        &mut self.known[self.slots[slot] as usize]
    }

    fn spell_out(&mut self, key: Key, step: &Step, code: &mut Reader) {
        let (mut start, before) = (key.open, self.spelling.len());
        for branch in code.branches(key.space, step) {
            let [from, to] = [branch.from, branch.to].map(|at| self.places.of(key.space, at));
            let fresh = self.numbers.len() as u32;
            self.spelling.push(*self.numbers.entry(Leg { start, from, to }).or_insert(fresh));
            start = to;
        }
        let legs = self.spelling.len() - before;
        self.known.push(Known { key, runs: 0, open_after: start, legs });
    }

    /// Hands each step's runs on to its legs, and forgets the steps.
    fn settle(&mut self) {
        self.counts.resize(self.numbers.len(), 0);
        let mut spelling = self.spelling.drain(..);
        for Known { runs, legs, .. } in self.known.drain(1..) {
            spelling.by_ref().take(legs).for_each(|leg| self.counts[leg as usize] += runs);
        }
    }
}

#[inline]
fn scatter(word: u64) -> usize {
    let product = u128::from(word) * MIXER;
    (product ^ product >> u64::BITS) as usize
}
