//! Spells a step out into blocks, branches and instructions.

use auxtrace_isa::{Isa, Kind};

use crate::{CodeReader, Path, Space, Step, Tape, Visit};

/// What remains of a step that is being replayed.
struct Remainder {
    start: u64,
    taken: u32,
    instructions: u16,
    branches: u8,
    /// Where the step's latest call returns to.
    link: u64,
}

impl<'a> CodeReader<'a> {
    /// The blocks of a step that ran in `space`, oldest first.
    #[inline]
    pub fn replay(&self, space: Space, step: &Step) -> impl Iterator<Item = Visit> {
        let (step, instructions, branches) = (*step, step.instructions(), step.branches());
        let mut rest = Remainder {
            start: step.start,
            taken: step.path.taken(),
            instructions,
            branches,
            link: 0,
        };
        std::iter::from_fn(move || self.next_visit(space, &step, &mut rest))
    }

    /// Puts a step on `tape` a block at a time, with a cut after its first `instructions`. Gives the
    /// number of steps before the cut.
    #[doc(hidden)]
    pub fn split(&self, space: Space, step: &Step, instructions: u16, tape: &mut Tape) -> usize {
        let (mut left, mut before) = (instructions, 0);
        for Visit { mut start, mut instructions, end, isa, taken, target, .. } in
            self.replay(space, step)
        {
            before += usize::from(left != 0);
            if (1..instructions).contains(&left)
                && let Some((next, _)) = self.straight_on(space, isa, start).nth(left.into())
            {
                tape.steps.push(Step { start, next, path: Path::straight(isa, left) });
                (start, instructions, left) = (next, instructions - left, 0);
            }
            left = left.saturating_sub(instructions);
            let mut path = Path::straight(isa, 0);
            path.extend(0, instructions, taken, target.is_some());
            tape.steps.push(Step { start, next: target.unwrap_or(end), path });
        }
        if let Some(last) = tape.steps.last_mut() {
            last.next = step.next;
            last.path.end_with(step.ending());
        }
        tape.mark();
        before
    }

    /// The address and bytes of each instruction of a visit.
    pub fn instructions(
        &self,
        space: Space,
        visit: &Visit,
    ) -> impl Iterator<Item = (u64, &'a [u8])> + use<'a> {
        self.straight_on(space, visit.isa, visit.start).take(visit.instructions.into())
    }

    /// Takes the first block off `rest`.
    #[inline]
    fn next_visit(&self, space: Space, step: &Step, rest: &mut Remainder) -> Option<Visit> {
        if rest.instructions == 0 {
            return None;
        }
        let (start, isa) = (rest.start, step.isa());
        // The walker has been through this block, so it is there.
        let block = self.block(space, isa, start).ok()?;
        if block.instructions() > rest.instructions {
            return self.cut_short(space, isa, rest);
        }
        let (kind, end, taken) = (block.kind(), block.end(start), rest.taken & 1 != 0);
        rest.taken >>= 1;
        rest.instructions -= block.instructions();
        rest.start = match (taken, kind.is_direct()) {
            (false, _) => end,
            (true, true) => block.target(start, isa),
            (true, false) if rest.instructions == 0 => step.next,
            (true, false) => rest.link,
        };
        if kind == Kind::Call && rest.start != end {
            rest.link = end;
        }
        let counts = taken && rest.branches != 0;
        rest.branches -= u8::from(counts);
        let (last, instructions) = (block.last(start), block.instructions());
        let target = counts.then_some(rest.start);
        Some(Visit { start, last, end, instructions, isa, kind, taken, target })
    }

    #[cold]
    fn cut_short(&self, space: Space, isa: Isa, rest: &mut Remainder) -> Option<Visit> {
        let (start, kind) = (rest.start, Kind::Plain);
        let instructions = std::mem::take(&mut rest.instructions);
        let (last, bytes) = self.straight_on(space, isa, start).take(instructions.into()).last()?;
        let end = last.wrapping_add(bytes.len() as u64);
        Some(Visit { start, last, end, instructions, isa, kind, taken: false, target: None })
    }
}
