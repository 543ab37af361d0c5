//! Gives a cursor the stack at any instruction, from copies of the machines that it keeps on its way.

use std::ops::Range;

use foldhash::HashMap;

use super::frames::{Frame, Frames};
use super::machine::Stack;
use super::{Backtraces, Detail, Stacks};
use crate::flow::{Reader, Stretch};

/// A debugger asks again and again within about this many instructions, on either side.
const NEAR: u64 = 1 << 13;

pub struct Checkpoints {
    /// They have been through this many sections.
    stacks: Stacks,
    pub sections: usize,
    /// By section and slot: the stack before the thread's first stretch there, if it had one.
    saved: HashMap<(usize, usize), Box<Stack>>,
    near: Option<NearbyFlow>,
    frames: Frames,
}

/// One thread's flow around the latest instruction that was asked for, and its stack before that.
struct NearbyFlow {
    slot: usize,
    numbers: Range<u64>,
    stack: Option<Box<Stack>>,
    stretches: Vec<Stretch>,
}

impl Default for Checkpoints {
    fn default() -> Self {
        let (stacks, (saved, near, frames)) =
            (Stacks::new(Detail::Functions, u64::MAX), Default::default());
        Self { stacks, sections: 0, saved, near, frames }
    }
}

impl Checkpoints {
    /// Takes note of a section, if it is the next.
    pub fn pass(&mut self, section: usize, stretches: &[Stretch], code: &mut Reader) {
        if section != self.sections {
            return;
        }
        let mut seen = foldhash::HashSet::default();
        for stretch in stretches {
            if seen.insert(stretch.slot) {
                let stack = self.stacks.before(code.system(), stretch);
                self.saved.extend(stack.map(|stack| ((section, stretch.slot), stack)));
            }
            self.stacks.follow(code.system(), std::slice::from_ref(stretch), code);
        }
        self.sections += 1;
    }

    /// The stack, innermost first, of an instruction among the `stretches` of a section that has been passed.
    pub fn backtrace<'a>(
        &mut self,
        (section, stretches): (usize, impl Iterator<Item = &'a Stretch>),
        (slot, number): (usize, u64),
        code: &mut Reader,
    ) -> Vec<Frame> {
        let near = self.near.take().filter(|it| it.slot == slot && it.numbers.contains(&number));
        let near = near.unwrap_or_else(|| {
            let mut stretches: Vec<_> = stretches.filter(|it| it.slot == slot).cloned().collect();
            let far = take_through(&mut stretches, number.checked_sub(NEAR));
            let stack = self.saved.get(&(section, slot)).cloned();
            let (stack, _) = self.stacks.follow_alone(slot, stack, &far, code);
            let stretches = take_through(&mut stretches, Some(number + NEAR));
            let ends =
                [stretches.first(), stretches.last()].map(|it| it.map_or(0..0, Stretch::numbers));
            NearbyFlow { slot, numbers: ends[0].start..ends[1].end, stack, stretches }
        });
        let flow = take_through(&mut near.stretches.clone(), Some(number));
        let (_, changes) = self.stacks.follow_alone(slot, near.stack.clone(), &flow, code);
        self.near = Some(near);
        let mut backtraces = Backtraces::new(&changes);
        backtraces
            .at(slot, number)
            .iter()
            .rev()
            .map(|it| self.frames.of(it, &self.stacks))
            .collect()
    }
}

/// Takes one thread's flow off the front, up to and including the step that holds instruction `number`.
fn take_through(stretches: &mut Vec<Stretch>, number: Option<u64>) -> Vec<Stretch> {
    let count = stretches.partition_point(|it| Some(it.instructions_before) <= number);
    let mut front: Vec<_> = stretches.drain(..count).collect();
    if let Some((last, number)) = front.last_mut().zip(number) {
        let (steps, mut before) = (last.steps().len(), number - last.instructions_before);
        let through = last.pass(0..steps, &mut before) + 1;
        if through < steps {
            let taken = last.split_front(through);
            stretches.insert(0, std::mem::replace(last, taken));
        }
    }
    front
}
