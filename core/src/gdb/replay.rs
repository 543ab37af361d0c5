//! Moves threads through their flow, by an instruction or up to a breakpoint.

use std::collections::BTreeSet;
use std::ops::{ControlFlow, Range};

use auxtrace_flow::{Cause, Event, Isa, Kind, Space};
use auxtrace_isa::Instructions;

use super::libraries;
use super::threads::{Direction, ThreadPlace, Traced};
use crate::Error;
use crate::capture::System;
use crate::flow::stack::Frame;
use crate::flow::{Batch, Cursor, Reader, Stretch};

/// So many instructions on each side of a position are spelled out at once.
const NEAR: u64 = 1 << 10;
/// A search for a breakpoint looks at ever larger parts of a stretch, up to this many instructions.
const LARGEST_PART: u64 = 1 << 18;

/// Why a move ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Step,
    Breakpoint,
    Fault,
    /// With its cause, if the gap began in this thread.
    Gap(Option<Cause>),
    End(Direction),
    Interrupt,
}

#[derive(Clone, Copy)]
pub struct Instruction {
    pub address: u64,
    pub isa: Isa,
    pub space: Space,
}

/// Consecutive instructions of one thread, with no gap among them.
#[derive(Default)]
struct NearbyInstructions {
    thread: usize,
    first: u64,
    instructions: Vec<Instruction>,
}

pub struct Replay<'c> {
    system: &'c dyn System,
    cursor: Cursor,
    reader: Reader<'c>,
    /// The methods' `thread` is an index into these.
    pub threads: Vec<Traced>,
    nearby: NearbyInstructions,
}

impl<'c> Replay<'c> {
    pub fn new(system: &'c dyn System, cursor: Cursor, threads: Vec<Traced>) -> Self {
        Self {
            system,
            cursor,
            reader: Reader::new(system),
            threads,
            nearby: NearbyInstructions::default(),
        }
    }

    /// The one at which the thread stands.
    pub fn instruction(&mut self, thread: usize) -> Result<Instruction, Error> {
        let Traced { position: ThreadPlace { number, is_fault }, ref fault, .. } =
            self.threads[thread];
        match fault.as_ref().filter(|_| is_fault).map(|it| (it.address, it.space)) {
            Some((address, space)) => {
                Ok(Instruction { address, space, ..self.spell(thread, number - 1)? })
            }
            None => self.spell(thread, number),
        }
    }

    /// Where each of the thread's open calls returns to, innermost first.
    pub fn return_addresses(&mut self, thread: usize) -> Result<Vec<u64>, Error> {
        let traced = &self.threads[thread];
        let ThreadPlace { number, is_fault } = traced.position;
        let number = number - u64::from(is_fault);
        let frames = self.cursor.backtrace_in_slot(traced.slot, number)?.ok_or_else(changed)?;
        let mut addresses: Vec<_> = frames.iter().map_while(Frame::return_address).collect();
        // A fault has no stack of its own, but that which the instruction before has left.
        if let Some(fault) = traced.fault.as_ref().filter(|_| is_fault).map(|it| it.address) {
            let last = self.spell(thread, number)?;
            let code = self.system.mapping(last.space, last.address);
            let code = code.as_ref().and_then(|it| libraries::code(it, last.address));
            if let Some(Ok(decoded)) =
                Instructions::new(last.isa, code.unwrap_or_default(), 0, last.address).next()
            {
                let next = last.address + u64::from(decoded.size);
                if decoded.kind.is_call() && fault != next {
                    addresses.insert(0, next);
                } else if decoded.kind == Kind::Return && fault != next && !addresses.is_empty() {
                    addresses.remove(0);
                }
            }
        }
        Ok(addresses)
    }

    pub fn step(&mut self, thread: usize, direction: Direction) -> Result<Stop, Error> {
        let Traced { position, instructions, ref fault, told_of_gap, .. } = self.threads[thread];
        let fault = fault.as_ref().map(|it| ThreadPlace { number: it.number, is_fault: true });
        let ThreadPlace { number, is_fault } = position;
        let next = match direction {
            Direction::Forward if is_fault => Some(number.into()),
            Direction::Forward => {
                fault.filter(|it| it.number == number + 1).or(Some((number + 1).into()))
            }
            Direction::Backward => fault
                .filter(|it| !is_fault && it.number == number)
                .or(number.checked_sub(1).map(ThreadPlace::from)),
        };
        let Some(next) = next.filter(|it| it.is_fault || it.number < instructions) else {
            return Ok(Stop::End(direction));
        };
        let later = if direction == Direction::Forward { next } else { position };
        if !later.is_fault
            && told_of_gap != Some(direction)
            && let Some(gap) = self.gap_before(thread, later.number)?
        {
            self.threads[thread].told_of_gap = Some(direction);
            return Ok(gap);
        }
        self.threads[thread].move_to(next);
        Ok(if next.is_fault && direction == Direction::Forward { Stop::Fault } else { Stop::Step })
    }

    /// Runs `thread`, and `with_others` the rest as they ran meanwhile, until one comes to a
    /// breakpoint or its fault, or `thread` to a gap. Gives the one that stopped.
    pub fn run(
        &mut self,
        thread: usize,
        direction: Direction,
        with_others: bool,
        breakpoints: &BTreeSet<u64>,
        is_interrupted: &dyn Fn() -> bool,
    ) -> Result<(usize, Stop), Error> {
        // This step crosses a gap that the user knows of, and leaves a fault.
        let stop = self.step(thread, direction)?;
        let is_ended = matches!(stop, Stop::End(_));
        if !is_ended
            && breakpoints.contains(&self.instruction(thread)?.address)
            && stop == Stop::Step
        {
            return Ok((thread, Stop::Breakpoint));
        }
        if stop != Stop::Step && !(is_ended && with_others)
            || self.threads[thread].position.is_fault
        {
            return Ok((thread, if stop == Stop::Step { Stop::Fault } else { stop }));
        }
        let Self { cursor, reader, threads, .. } = self;
        let by_slot: foldhash::HashMap<_, _> = (threads.iter().enumerate())
            .filter_map(|(index, it)| (with_others || index == thread).then_some((it.slot, index)))
            .collect();
        let from = threads[thread].clone();
        let found = walk(cursor, &from, from.position.number, direction, |stretch| {
            if is_interrupted() {
                return ControlFlow::Break((thread, Stop::Interrupt));
            }
            let Some(&index) = by_slot.get(&stretch.slot) else {
                return ControlFlow::Continue(());
            };
            let (traced, is_own) = (&mut threads[index], index == thread);
            let stop = sweep(traced, stretch, direction, is_own, breakpoints, reader);
            let end = if direction == Direction::Forward { traced.instructions - 1 } else { 0 };
            let is_over = !with_others && traced.position == end.into() && traced.fault.is_none();
            match stop.or(is_over.then_some(Stop::End(direction))) {
                Some(stop) => ControlFlow::Break((index, stop)),
                None => ControlFlow::Continue(()),
            }
        })?;
        let (index, stop) = found.unwrap_or((thread, Stop::End(direction)));
        self.threads[index].swept = None;
        // A step finds the gap's cause, and notes that it was told.
        Ok((index, if stop == Stop::Gap(None) { self.step(index, direction)? } else { stop }))
    }

    fn spell(&mut self, thread: usize, number: u64) -> Result<Instruction, Error> {
        if let Some(instruction) = self.nearby.get(thread, number) {
            return Ok(instruction);
        }
        let traced = &self.threads[thread];
        let holds = |it: &Stretch| it.slot == traced.slot && it.numbers().contains(&number);
        let found =
            walk(&mut self.cursor, traced, number, Direction::Forward, |it| match holds(it) {
                true => ControlFlow::Break(it.part(around(number))),
                false => ControlFlow::Continue(()),
            })?;
        let part = found.ok_or_else(changed)?;
        let (mut instructions, space) = (Vec::new(), part.space);
        self.reader.for_each(std::slice::from_ref(&part), |flow| {
            instructions.extend(flow.code().map(|(isa, address, _)| Instruction {
                address,
                isa,
                space,
            }));
        });
        self.nearby = NearbyInstructions { thread, first: part.numbers().start, instructions };
        self.nearby.get(thread, number).ok_or_else(changed)
    }

    /// The stop, if flow may be missing between this instruction and the one before.
    fn gap_before(&mut self, thread: usize, number: u64) -> Result<Option<Stop>, Error> {
        if [number - 1, number].iter().all(|&it| self.nearby.get(thread, it).is_some()) {
            return Ok(None);
        }
        let (traced, mut is_cut, mut cause) = (&self.threads[thread], false, None);
        walk(&mut self.cursor, traced, number, Direction::Backward, |stretch| {
            let Range { start, end } = stretch.numbers();
            if stretch.slot != traced.slot || start > number {
                return ControlFlow::Continue(());
            }
            is_cut |= start == number && stretch.after_gap;
            let gap = |(_, event)| if let Event::Gap(cause) = event { Some(cause) } else { None };
            cause = stretch.events().find_map(gap).filter(|_| end == number).or(cause);
            if start < number { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(is_cut.then_some(Stop::Gap(cause)))
    }
}

impl NearbyInstructions {
    fn get(&self, thread: usize, number: u64) -> Option<Instruction> {
        let index = number.checked_sub(self.first).filter(|_| thread == self.thread)?;
        self.instructions.get(index as usize).copied()
    }
}

fn around(number: u64) -> Range<u64> {
    number.saturating_sub(NEAR)..number + NEAR
}

fn changed() -> Error {
    Error::input("the capture or one of its binaries has changed since it was opened")
}

/// Visits the stretches of all threads, from around an instruction of one, until `visit` breaks.
fn walk<T>(
    cursor: &mut Cursor,
    traced: &Traced,
    number: u64,
    direction: Direction,
    mut visit: impl FnMut(&Stretch) -> ControlFlow<T>,
) -> Result<Option<T>, Error> {
    cursor.seek_in_slot(traced.slot, number)?;
    let mut batch = cursor.next_batch()?;
    if direction == Direction::Backward {
        // The first stretch holds the instruction, and the cursor goes back to before that.
        let first = batch.iter().flat_map(Batch::stretches).take(1).try_for_each(&mut visit);
        if let ControlFlow::Break(found) = first {
            return Ok(Some(found));
        }
        cursor.seek_in_slot(traced.slot, number)?;
        batch = cursor.previous_batch()?;
    }
    while let Some(stretches) = batch.as_ref().map(Batch::stretches) {
        let (visited, next): (_, fn(&mut Cursor) -> _) = match direction {
            Direction::Forward => (stretches.iter().try_for_each(&mut visit), Cursor::next_batch),
            Direction::Backward => {
                (stretches.iter().try_rfold((), |(), it| visit(it)), Cursor::previous_batch)
            }
        };
        if let ControlFlow::Break(found) = visited {
            return Ok(Some(found));
        }
        batch = next(cursor)?;
    }
    Ok(None)
}

/// Moves a thread over what lies ahead of it in one of its stretches, or up to a stop there.
fn sweep(
    traced: &mut Traced,
    stretch: &Stretch,
    direction: Direction,
    stops_at_gaps: bool,
    breakpoints: &BTreeSet<u64>,
    reader: &mut Reader,
) -> Option<Stop> {
    let (Range { start, end }, ThreadPlace { number, is_fault }) =
        (stretch.numbers(), traced.position);
    // An instruction that a move the other way ended at has not been looked at by this one.
    let is_unseen = u64::from(traced.swept.is_some_and(|it| it != direction));
    let is_cut = stops_at_gaps && stretch.after_gap && start != 0;
    let fault = traced.fault.as_ref().map(|it| it.number).filter(|_| !is_fault);
    let (ahead, fault) = match direction {
        Direction::Forward if is_cut && start > number => return Some(Stop::Gap(None)),
        Direction::Forward => {
            let fault = fault.filter(|&it| number < it && it <= end);
            let first = if is_fault { number } else { number + 1 - is_unseen };
            (start.max(first)..fault.unwrap_or(end), fault)
        }
        Direction::Backward => {
            let fault = fault.filter(|&it| start <= it && it <= number);
            (
                fault.unwrap_or(start)..end.min(if is_fault { number } else { number + is_unseen }),
                fault,
            )
        }
    };
    if let Some(hit) = search(stretch, ahead.clone(), direction, breakpoints, reader) {
        traced.move_to(hit.into());
        return Some(Stop::Breakpoint);
    }
    if let Some(number) = fault {
        traced.move_to(ThreadPlace { number, is_fault: true });
        return Some(Stop::Fault);
    }
    if !ahead.is_empty() {
        traced.move_to(
            if direction == Direction::Forward { ahead.end - 1 } else { ahead.start }.into(),
        );
        traced.swept = Some(direction);
    }
    let is_at_gap = is_cut && direction == Direction::Backward && traced.position == start.into();
    is_at_gap.then_some(Stop::Gap(None))
}

/// The nearest of these instructions that is at a breakpoint.
fn search(
    stretch: &Stretch,
    mut numbers: Range<u64>,
    direction: Direction,
    breakpoints: &BTreeSet<u64>,
    reader: &mut Reader,
) -> Option<u64> {
    let mut size = NEAR;
    while !numbers.is_empty() && !breakpoints.is_empty() {
        size = (4 * size).min(LARGEST_PART).min(numbers.end - numbers.start);
        let Range { start, end } = numbers;
        let near;
        (near, numbers) = match direction {
            Direction::Forward => (start..start + size, start + size..end),
            Direction::Backward => (end - size..end, start..end - size),
        };
        let (part, mut may_hit, mut hits) = ([stretch.part(near.clone())], false, Vec::new());
        reader.for_each_path(&part, |path, _| {
            let has_breakpoint = |it: Range<u64>| {
                breakpoints.range(it.start..).next().is_some_and(|at| it.contains(at))
            };
            may_hit |= path.ranges().any(has_breakpoint);
        });
        if !may_hit {
            continue;
        }
        reader.for_each(&part, |flow| {
            let is_hit = |it: &(u64, u64)| near.contains(&it.0) && breakpoints.contains(&it.1);
            hits.extend(flow.numbers().zip(flow.instructions()).filter(is_hit).map(|it| it.0));
        });
        let hit = if direction == Direction::Forward { hits.first() } else { hits.last() };
        if hit.is_some() {
            return hit.copied();
        }
    }
    None
}
