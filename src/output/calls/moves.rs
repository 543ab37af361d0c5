//! What each step does that a call stack cares about. Steps repeat, so each is replayed only once.

use std::ops::Range;

use auxtrace_flow::{Kind, Space, Step};
use foldhash::HashMap;

use super::functions::{Functions, Place, Role};
use crate::capture::System;
use crate::flow::Reader;
use crate::output::repeats::{Original, Repeats};

/// The most steps that are remembered.
const MAX_STEPS: usize = 1 << 19;
/// The most processes whose steps are remembered after they have ended.
const MAX_ENDED: usize = 256;

/// An address that the flow goes to.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub address: u64,
    pub place: Place,
}

#[derive(Clone, Copy)]
pub(super) enum Move {
    Call {
        callee: Place,
        return_to: u64,
    },
    /// A call of a retpoline, with its return address. The callee is where that returns to.
    CallThunk(u64),
    /// A call of code that is not traced, with its return address.
    CallOut(u64),
    /// An indirect jump with no target.
    JumpOut,
    /// With no target, to code that is not traced.
    Return(Option<Target>),
    /// An indirect jump out of the function.
    Leap(Target),
    /// A direct jump, or none at all, has led into another function.
    Drift(Place),
}

impl Move {
    /// The same move in a `repeat` of its step.
    fn repeated(self, original: &Original, repeat: &Step) -> Self {
        let within = |address| original.within(repeat, address);
        let target = |it: Target| Target { address: original.target(repeat, it.address), ..it };
        match self {
            Self::Call { callee, return_to } => Self::Call { callee, return_to: within(return_to) },
            Self::CallThunk(return_to) => Self::CallThunk(within(return_to)),
            Self::CallOut(return_to) => Self::CallOut(within(return_to)),
            Self::Return(to) => Self::Return(to.map(target)),
            Self::Leap(to) => Self::Leap(target(to)),
            Self::JumpOut | Self::Drift(_) => self,
        }
    }
}

/// A move, after this many of its step's instructions.
pub(super) type Placed = (u16, Move);

#[derive(Default)]
pub(super) struct Moves {
    pub functions: Functions,
    steps: HashMap<(Space, [u64; 3]), (Place, Range<u32>)>,
    moves: Vec<Placed>,
    repeats: Repeats,
    /// What `steps` holds, by the numbers that `repeats` has.
    numbered: Vec<(Place, Range<u32>)>,
    /// The moves of the latest repeat.
    repeated: Vec<Placed>,
    /// How many processes have ended since the steps were last forgotten.
    ended: usize,
}

impl Moves {
    /// A process has ended, so its steps will not come again.
    pub fn note_exit(&mut self) {
        self.ended += 1;
    }

    /// Where a step starts, and its moves.
    #[inline]
    pub fn of(
        &mut self,
        system: &dyn System,
        space: Space,
        step: &Step,
        code: &mut Reader,
    ) -> (Place, &[Placed]) {
        match self.steps.get(&(space, step.words())).cloned() {
            Some((place, moves)) => (place, &self.moves[moves.start as usize..moves.end as usize]),
            None => self.of_new(system, space, step, code),
        }
    }

    #[cold]
    fn of_new(
        &mut self,
        system: &dyn System,
        space: Space,
        step: &Step,
        code: &mut Reader,
    ) -> (Place, &[Placed]) {
        if self.steps.len() >= MAX_STEPS || self.ended >= MAX_ENDED {
            self.steps.clear();
            self.moves.clear();
            self.repeats.clear();
            self.numbered.clear();
            self.ended = 0;
        }
        let number = self.numbered.len() as u32;
        if let Some(original) = self.repeats.original(system, (space, step), 0, number, code) {
            let (place, moves) = self.numbered[original.number as usize].clone();
            let moves = self.moves[moves.start as usize..moves.end as usize].iter();
            self.repeated.clear();
            self.repeated.extend(moves.map(|&(done, it)| (done, it.repeated(&original, step))));
            return (place, &self.repeated);
        }
        let (place, moves) = self.replay(system, space, step, code);
        self.numbered.push((place, moves.clone()));
        self.steps.insert((space, step.words()), (place, moves.clone()));
        (place, &self.moves[moves.start as usize..])
    }

    fn replay(
        &mut self,
        system: &dyn System,
        space: Space,
        step: &Step,
        code: &mut Reader,
    ) -> (Place, Range<u32>) {
        let mut place =
            |address, is_called| self.functions.place(system, space, address, is_called);
        let (first, start) = (self.moves.len() as u32, place(step.start, false));
        let (mut here, mut done) = (start, 0);
        for visit in code.replay(space, step) {
            let entered = place(visit.start, false);
            if entered.body != here.body {
                self.moves.push((done, Move::Drift(entered)));
            }
            here = entered;
            done += visit.instructions;
            let target = visit
                .target
                .map(|address| Target { address, place: place(address, visit.kind.is_call()) });
            match (visit.kind, target) {
                // A thunk's calls only steer the processor's speculation.
                (Kind::Call, _) if here.role.is_thunk() => {}
                (Kind::Call, Some(Target { place, .. })) if place.role == Role::Retpoline => {
                    self.moves.push((done, Move::CallThunk(visit.end)));
                    here = place;
                }
                (Kind::Call | Kind::IndirectCall, Some(Target { address, place })) => {
                    // A call within a function reads the program counter, or is an inline retpoline.
                    let is_local = place.is_bounded && !place.is_entry || address == visit.end;
                    if !is_local || place.body != here.body {
                        let (callee, return_to) = (place, visit.end);
                        self.moves.push((done, Move::Call { callee, return_to }));
                        here = callee;
                    }
                }
                (Kind::Call | Kind::IndirectCall, None) if visit.taken => {
                    self.moves.push((done, Move::CallOut(visit.end)));
                }
                (Kind::Return, _) if visit.taken => self.moves.push((done, Move::Return(target))),
                (Kind::IndirectJump, Some(target)) if target.place.body != here.body => {
                    self.moves.push((done, Move::Leap(target)));
                }
                (Kind::IndirectJump, None) if visit.taken => self.moves.push((done, Move::JumpOut)),
                _ => {}
            }
        }
        (start, first..self.moves.len() as u32)
    }
}
