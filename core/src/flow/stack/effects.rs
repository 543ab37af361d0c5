//! What each step does that a call stack cares about. Steps repeat, so each is replayed only once.

use std::ops::Range;
use std::sync::Arc;

use auxtrace_flow::{Ending, Kind, Space, Step, Visit};

use super::functions::{Detail, FunctionId, Functions, Role, ScopeId};
use super::sites::{AddressInfo, SiteRange, Sites};
use crate::capture::System;
use crate::flow::Reader;

/// The most steps that are remembered.
const MAX_EFFECTS: usize = 1 << 19;
const MIN_SLOTS: usize = 1 << 8;
/// In a key, for a step that ends in a return: the same effect serves all its callers.
const ANYWHERE: u64 = u64::MAX;

/// An address near a step, as its distance from the step's start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct StepAddress(i32);

impl StepAddress {
    fn new(step: &Step, address: u64) -> Self {
        Self(address.wrapping_sub(step.start) as i32)
    }

    #[inline]
    pub fn address(self, step: &Step) -> u64 {
        step.start.wrapping_add_signed(self.0.into())
    }
}

#[derive(Clone, Copy)]
pub(super) enum Move {
    Call {
        callee: AddressInfo,
        return_to: StepAddress,
    },
    /// A call of a retpoline, with its return address. The callee is where that returns to.
    CallThunk(StepAddress),
    /// A call of code that is not traced, with its return address.
    CallOut(StepAddress),
    /// A return to an address within the step, or else to where the step leads.
    Return(Option<StepAddress>),
    /// A return to code that is not traced.
    ReturnOut,
    /// An indirect jump out of the function, to where the step leads.
    Jump(AddressInfo),
    /// An indirect jump with no target.
    JumpOut,
    /// A direct jump, or none at all, has led into another function.
    TailCall(AddressInfo),
    Scope(ScopeId),
}

/// What must hold for a step to be followed without knowing the whole stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Needs {
    Nothing,
    /// It makes a tail call, so the innermost frame must be known.
    Frame,
    /// It must lead to that frame's return address.
    Return,
    /// It must lead to the return address of a call of its own.
    ReturnTo(StepAddress),
    /// It does more than plain calls and returns.
    Stack,
}

#[repr(align(64))]
pub(super) struct Effect {
    /// The sites of the step's start and of where it leads, and its path.
    key: [u64; 3],
    pub start: AddressInfo,
    pub needs: Needs,
    moves: Range<u32>,
}

/// One worker's effects.
pub struct Effects {
    sites: Sites,
    /// A hash table of indices into `list`, counted from 1. It is at most half full.
    slots: Vec<u32>,
    /// In the order in which they first ran, so that those that run together lie together.
    list: Vec<Effect>,
    /// Each with the number of its step's instructions that come before it.
    moves: Vec<(u16, Move)>,
    visits: Vec<Visit>,
}

impl Default for Effects {
    fn default() -> Self {
        Self::new(Arc::default())
    }
}

impl Effects {
    pub(super) fn new(functions: Arc<Functions>) -> Self {
        let (list, moves, visits) = Default::default();
        Self { sites: Sites::new(functions), slots: vec![0; MIN_SLOTS], list, moves, visits }
    }

    /// Gives the index of each step's effect, which holds until the next call. Looking up many at
    /// once lets their cache misses overlap.
    pub(super) fn find(
        &mut self,
        (system, code): (&dyn System, &mut Reader),
        space: Space,
        steps: &[Step],
        indices: &mut [u32],
    ) {
        if self.list.len() >= MAX_EFFECTS {
            *self = Self::new(self.sites.functions.clone());
        }
        let mut range = SiteRange::default();
        for (step, index) in steps.iter().zip(indices) {
            let start = range.site(step.start).unwrap_or_else(|| {
                let site;
                (range, site) = self.sites.find(system, space, step.start);
                site
            });
            let next = match (range.site(step.next), returns(step)) {
                (Some(next), returns) => std::hint::select_unpredictable(returns, ANYWHERE, next.0),
                (None, true) => ANYWHERE,
                (None, false) => self.sites.find(system, space, step.next).1.0,
            };
            let key = [start.0, next, step.words()[2]];
            *index = match self.slots[self.slot(key)] {
                0 => self.add((system, code), (space, range), step, key),
                number => number - 1,
            };
        }
    }

    #[inline]
    pub(super) fn get(&self, index: u32) -> (&Effect, &[(u16, Move)]) {
        let effect = &self.list[index as usize];
        (effect, &self.moves[effect.moves.start as usize..effect.moves.end as usize])
    }

    pub(super) fn info(&mut self, system: &dyn System, space: Space, address: u64) -> AddressInfo {
        let (_, site) = self.sites.find(system, space, address);
        self.sites.info(site, false)
    }

    /// The slot that has `key`, or else the empty one for it.
    #[inline]
    fn slot(&self, [a, b, c]: [u64; 3]) -> usize {
        let mixed = u128::from(a ^ b.rotate_left(21) ^ 0x243f_6a88_85a3_08d3)
            * u128::from(c ^ 0x9e37_79b9_7f4a_7c15);
        let mut slot = (mixed >> 64) as usize ^ (mixed as u64 >> 24) as usize;
        loop {
            slot &= self.slots.len() - 1;
            match self.list.get((self.slots[slot] as usize).wrapping_sub(1)) {
                Some(&Effect { key: [x, y, z], .. }) if (a ^ x) | (b ^ y) | (c ^ z) != 0 => {
                    slot += 1
                }
                _ => return slot,
            }
        }
    }

    #[cold]
    fn add(
        &mut self,
        (system, code): (&dyn System, &mut Reader),
        (space, range): (Space, SiteRange),
        step: &Step,
        mut key: [u64; 3],
    ) -> u32 {
        let mut visits = std::mem::take(&mut self.visits);
        visits.clear();
        visits.extend(code.replay(space, step));
        // Arm's return stack serves other indirect branches too, and their targets matter.
        if key[1] == ANYWHERE && visits.last().is_some_and(|it| it.kind != Kind::Return) {
            key[1] = self.sites.find(system, space, step.next).1.0;
            if let Some(index) = self.slots[self.slot(key)].checked_sub(1) {
                self.visits = visits;
                return index;
            }
        }
        // What lies past its range may differ in the next process, so the step is never found again.
        if visits.iter().any(|it| range.site(it.start).and(range.site(it.last)).is_none()) {
            key = [ANYWHERE, self.list.len() as u64, 0];
        }
        let first = self.moves.len() as u32;
        let (start, needs) = self.replay((system, code), space, step, &visits);
        self.visits = visits;
        self.list.push(Effect { key, start, needs, moves: first..self.moves.len() as u32 });
        let mut unplaced = self.list.len() - 1;
        if 2 * self.list.len() > self.slots.len() {
            (self.slots, unplaced) = (vec![0; 4 * self.slots.len()], 0);
        }
        for index in unplaced..self.list.len() {
            let slot = self.slot(self.list[index].key);
            self.slots[slot] = index as u32 + 1;
        }
        self.list.len() as u32 - 1
    }

    fn replay(
        &mut self,
        (system, code): (&dyn System, &mut Reader),
        space: Space,
        step: &Step,
        visits: &[Visit],
    ) -> (AddressInfo, Needs) {
        let Self { sites, moves, .. } = self;
        let info = |sites: &mut Sites, address, is_called| {
            let (_, site) = sites.find(system, space, address);
            sites.info(site, is_called)
        };
        let start = info(sites, step.start, false);
        let (mut here, mut done, mut plain) = (start, 0, Plainness::new(start));
        for (index, visit) in visits.iter().enumerate() {
            let entered = if index == 0 { start } else { info(sites, visit.start, false) };
            if entered.body != here.body {
                moves.push((done, Move::TailCall(entered)));
                plain.tail_call(entered);
            }
            here = entered;
            if sites.functions.detail != Detail::Functions && !here.role.is_thunk() {
                for (done, (address, _)) in (done..).zip(code.instructions(space, visit)) {
                    let (_, site) = sites.find(system, space, address);
                    let scope = sites.scope(site, here.body);
                    let is_same =
                        matches!(moves.last(), Some((_, Move::Scope(it))) if *it == scope);
                    moves.extend((done == 0 || !is_same).then_some((done, Move::Scope(scope))));
                }
            }
            done += visit.instructions;
            let return_to = StepAddress::new(step, visit.end);
            let action = match (visit.kind, visit.target) {
                // A thunk's calls only steer the processor's speculation.
                (Kind::Call, _) if here.role.is_thunk() => continue,
                (Kind::Call | Kind::IndirectCall, Some(address)) => {
                    let callee = info(sites, address, true);
                    // A call within a function reads the program counter, or is an inline retpoline.
                    let is_local = callee.is_bounded && !callee.is_entry || address == visit.end;
                    if visit.kind == Kind::Call && callee.role == Role::Retpoline {
                        here = callee;
                        Move::CallThunk(return_to)
                    } else if is_local && callee.body == here.body {
                        continue;
                    } else {
                        plain.call(here, callee, (return_to, info(sites, visit.end, false).body));
                        here = callee;
                        Move::Call { callee, return_to }
                    }
                }
                (Kind::Call | Kind::IndirectCall, None) if visit.taken => Move::CallOut(return_to),
                (Kind::Return, Some(address)) => {
                    let to = (index + 1 < visits.len()).then(|| StepAddress::new(step, address));
                    here.body = plain.return_to(to).unwrap_or(here.body);
                    Move::Return(to)
                }
                (Kind::Return, None) if visit.taken => Move::ReturnOut,
                (Kind::IndirectJump, Some(address)) => match info(sites, address, false) {
                    target if target.body == here.body => continue,
                    target => {
                        plain.require(
                            target.is_entry && [here.role, target.role] == [Role::Plain; 2],
                        );
                        plain.tail_call(target);
                        Move::Jump(target)
                    }
                },
                (Kind::IndirectJump, None) if visit.taken => Move::JumpOut,
                _ => continue,
            };
            plain.require(matches!(action, Move::Call { .. } | Move::Return(_) | Move::Jump(_)));
            moves.push((done, action));
        }
        (start, plain.needs)
    }
}

#[inline]
fn returns(step: &Step) -> bool {
    matches!(step.ending(), Ending::Return | Ending::CompressedReturn)
}

/// Works out what a step [`Needs`].
struct Plainness {
    needs: Needs,
    /// The step's own calls that are open: the return address, and the function there.
    calls: Vec<(StepAddress, FunctionId)>,
}

impl Plainness {
    fn new(start: AddressInfo) -> Self {
        let is_plain = matches!(start.role, Role::Plain | Role::ReturnThunk);
        Self { needs: if is_plain { Needs::Nothing } else { Needs::Stack }, calls: Vec::new() }
    }

    fn require(&mut self, holds: bool) {
        if !holds {
            self.needs = Needs::Stack;
        }
    }

    fn call(&mut self, caller: AddressInfo, callee: AddressInfo, back: (StepAddress, FunctionId)) {
        self.require([caller.role, callee.role] == [Role::Plain; 2] && back.1 == caller.body);
        self.calls.push(back);
    }

    fn tail_call(&mut self, to: AddressInfo) {
        if to.role != Role::ReturnThunk {
            self.require(to.role == Role::Plain);
            if self.calls.is_empty() && self.needs == Needs::Nothing {
                self.needs = Needs::Frame;
            }
        }
    }

    /// Gives the function that is then sure to be running, if there is one.
    fn return_to(&mut self, to: Option<StepAddress>) -> Option<FunctionId> {
        self.needs = match (self.needs, self.calls.pop(), to) {
            (Needs::Stack, ..) => Needs::Stack,
            (_, Some((back, body)), Some(to)) if back == to => return Some(body),
            (Needs::Nothing, Some((back, _)), None) => Needs::ReturnTo(back),
            (_, None, None) => Needs::Return,
            _ => Needs::Stack,
        };
        None
    }
}
