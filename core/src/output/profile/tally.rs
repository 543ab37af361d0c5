//! One worker's counts.
//!
//! A step holds several branches and comes again and again. So it is spelt out once, and from then
//! on is counted whole, together with the copies that the decoder made of it. Its first range begins
//! in an earlier step, and nearly always at the same place.

use std::ops::BitOr;

use auxtrace_flow::{Space, Step};
use foldhash::HashMap;

use super::offsets::{CodeOffset, CodeOffsets};
use super::position::Position;
use super::shared_steps::SharedSteps;
use crate::capture::Capture;
use crate::flow::{Reader, Stretch};

const MIN_SLOTS: u64 = 1 << 4;
const MAX_SLOTS: u64 = 1 << 20;
/// A short trace does not repay the pages that a large table touches.
const TRACE_BYTES_PER_SLOT: u64 = 8;
/// How many steps are looked up side by side.
const FETCHED: usize = 32;
const MIXER: u128 = 0x9e37_79b9_7f4a_7c15;

/// A taken branch, with the range that led to it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Edge {
    /// The target of the branch before or, if the flow has been broken since, where it resumed.
    pub start: CodeOffset,
    pub from: CodeOffset,
    pub to: CodeOffset,
}

/// What one worker counted.
pub struct Tallied<'a> {
    pub edges: Vec<(Edge, u64)>,
    /// The first and last instructions of the ranges that end with no branch.
    pub tails: HashMap<(CodeOffset, CodeOffset), u64>,
    pub offsets: CodeOffsets<'a>,
}

/// A step that has been spelt out.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct KnownStep {
    step: [u64; 3],
    space: Space,
    /// Where its first range began when it first ran, and its last branch's target.
    open: CodeOffset,
    open_after: CodeOffset,
    runs: u64,
    /// Where its edges start and end in the spelling.
    edges: (u32, u32),
}

impl KnownStep {
    /// A word at a time, with no branch between them.
    #[inline]
    fn is(&self, space: Space, step: &Step) -> bool {
        let ([a, b, c], [x, y, z]) = (self.step, step.words());
        (a ^ x) | (b ^ y) | (c ^ z) | (self.space.0 ^ space.0) == 0
    }
}

pub struct Tally<'a> {
    /// A hash table of indices into `known`, at most half full. 0 is an empty slot.
    slots: Box<[u32]>,
    /// In the order in which they first ran, so that those that run together lie together. The
    /// first stands for none, and matches no step.
    known: Vec<KnownStep>,
    /// The numbers of the edges of all those, end to end.
    spelling: Vec<u32>,
    numbers: HashMap<Edge, u32>,
    /// By number, each with its count. Until the runs in `known` are added, that may have wrapped.
    edges: Vec<(Edge, u64)>,
    tails: HashMap<(CodeOffset, CodeOffset), u64>,
    offsets: CodeOffsets<'a>,
    shared: SharedSteps,
    weights: Vec<u32>,
}

impl<'a> Tally<'a> {
    pub fn new(capture: &'a Capture, trace_bytes: u64) -> Self {
        let slots = (trace_bytes / TRACE_BYTES_PER_SLOT).clamp(MIN_SLOTS, MAX_SLOTS);
        let slots = slots.next_power_of_two() as usize;
        let mut known = Vec::with_capacity(slots / 2);
        known.push(KnownStep::default());
        let (spelling, numbers, edges, tails, shared, weights) = Default::default();
        let (slots, offsets) = (vec![0; slots].into(), CodeOffsets::new(&*capture.system));
        Self { slots, known, spelling, numbers, edges, tails, offsets, shared, weights }
    }

    /// Counts a stretch that a thread ran from `position` on, or from nowhere.
    pub fn count(&mut self, position: Option<Position>, stretch: &Stretch, code: &mut Reader) {
        let (space, steps) = (stretch.space, stretch.steps());
        let Some(first) = steps.first() else { return };
        let mut open = match position {
            Some(Position { open: (space, at), last: (_, step), .. })
                if step.next == first.start =>
            {
                self.offsets.of(space, at)
            }
            broken => {
                broken.into_iter().for_each(|position| self.close(position, code));
                self.offsets.of(space, first.start)
            }
        };
        let mut weights = std::mem::take(&mut self.weights);
        for run in stretch.originals(&mut weights) {
            if run.start != 0 {
                open = self.offsets.of(space, steps[run.start].start);
            }
            self.count_run(open, space, &steps[run.clone()], &weights[run], code);
        }
        self.weights = weights;
    }

    fn count_run(
        &mut self,
        mut open: CodeOffset,
        space: Space,
        steps: &[Step],
        weights: &[u32],
        code: &mut Reader,
    ) {
        let Some(mut last) = steps.first() else { return };
        let (mut next, mut guesses) = (last.start, [0; FETCHED]);
        for (steps, weights) in steps.chunks(FETCHED).zip(weights.chunks(FETCHED)) {
            self.fetch(space, steps, &mut guesses);
            for ((step, &weight), &guess) in steps.iter().zip(weights).zip(&guesses) {
                if std::mem::replace(&mut next, step.next) != step.start {
                    self.count_tail(open, space, last, code);
                    open = self.offsets.of(space, step.start);
                }
                last = step;
                if step.branches() == 0 {
                    continue;
                }
                let known = match self.known.get_mut(guess as usize) {
                    Some(known) if known.is(space, step) => known,
                    _ => self.search(space, step, open, code),
                };
                known.runs += u64::from(weight);
                let (start, usual, edge) = (open, known.open, known.edges.0);
                open = known.open_after;
                if start != usual {
                    self.move_start(edge, start, weight.into());
                }
            }
        }
    }

    /// So many runs of the edge at this index of the spelling began at another `start`.
    #[inline(never)]
    fn move_start(&mut self, index: u32, start: CodeOffset, runs: u64) {
        let (usual, count) = &mut self.edges[self.spelling[index as usize] as usize];
        *count = count.wrapping_sub(runs);
        let edge = Edge { start, ..*usual };
        let number = self.number(edge);
        self.add(number, runs);
    }

    #[inline]
    fn number(&mut self, edge: Edge) -> u32 {
        *self.numbers.entry(edge).or_insert_with(|| {
            self.edges.push((edge, 0));
            self.edges.len() as u32 - 1
        })
    }

    #[inline]
    fn add(&mut self, number: u32, runs: u64) {
        let (_, count) = &mut self.edges[number as usize];
        *count = count.wrapping_add(runs);
    }

    /// The thread's flow does not go on from `position`.
    pub fn close(&mut self, Position { open, last, .. }: Position, code: &mut Reader) {
        let start = self.offsets.of(open.0, open.1);
        self.count_tail(start, last.0, &last.1, code);
    }

    /// Counts the range from `start` to the end of the step `last`, unless a branch ends that.
    #[cold]
    fn count_tail(&mut self, start: CodeOffset, space: Space, last: &Step, code: &mut Reader) {
        if let Some(visit) = code.replay(space, last).last().filter(|it| it.target.is_none()) {
            *self.tails.entry((start, self.offsets.of(space, visit.last))).or_default() += 1;
        }
    }

    /// Where in `known` each step most likely is. A large program's table is not in the processor's
    /// cache, and in these tight loops the waits for it overlap.
    #[inline]
    fn fetch(&self, space: Space, steps: &[Step], guesses: &mut [u32; FETCHED]) {
        for (guess, step) in guesses.iter_mut().zip(steps) {
            *guess = self.slots[self.home(space, step)];
        }
        let runs = guesses[..steps.len()].iter().map(|&guess| self.known[guess as usize].runs);
        std::hint::black_box(runs.fold(0, BitOr::bitor));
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
        Tallied { edges: self.edges, tails: self.tails, offsets: self.offsets }
    }

    #[cold]
    fn search(
        &mut self,
        space: Space,
        step: &Step,
        open: CodeOffset,
        code: &mut Reader,
    ) -> &mut KnownStep {
        if self.known.len() == self.slots.len() / 2 {
            self.settle();
            self.slots.fill(0);
            self.shared.clear();
        }
        let mut slot = self.home(space, step);
        while self.slots[slot] != 0 && !self.known[self.slots[slot] as usize].is(space, step) {
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        if self.slots[slot] == 0 {
            let number = self.known.len() as u32;
            if let Some(it) = self.shared.original((space, step), number, &mut self.offsets, code) {
                return &mut self.known[it as usize];
            }
            self.slots[slot] = number;
            self.spell_out(space, step, open, code);
        }
        &mut self.known[self.slots[slot] as usize]
    }

    fn spell_out(&mut self, space: Space, step: &Step, open: CodeOffset, code: &Reader) {
        let (mut start, first, mut branches) =
            (open, self.spelling.len() as u32, Default::default());
        code.spell_branches(space, step, &mut branches);
        for branch in &branches[..step.branches().into()] {
            let [from, to] = [branch.from, branch.to].map(|at| self.offsets.of(space, at));
            let number = self.number(Edge { start, from, to });
            self.spelling.push(number);
            start = to;
        }
        let edges = (first, self.spelling.len() as u32);
        self.known.push(KnownStep {
            step: step.words(),
            space,
            open,
            open_after: start,
            runs: 0,
            edges,
        });
    }

    /// Hands each step's runs on to its edges, and forgets the steps.
    fn settle(&mut self) {
        for index in 1..self.known.len() {
            let KnownStep { runs, edges: (first, end), .. } = self.known[index];
            (first..end).for_each(|edge| self.add(self.spelling[edge as usize], runs));
        }
        self.known.truncate(1);
        self.spelling.clear();
    }
}

#[inline]
fn scatter(word: u64) -> usize {
    let product = u128::from(word) * MIXER;
    (product ^ product >> u64::BITS) as usize
}
