//! ETMv3, which has an atom for every instruction.
//!
//! Atoms are counted off against the current block, which the walker gets once it is whole.

mod packet;

use auxtrace_flow::{Block, Cause, Isa, Kind, Outcomes, Reason, Rules, Walker};

use crate::Config;
use crate::older::{Dialect, Fault, Fields, Packet, Target, arrive, start_of_atom};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Etm3 {
    /// Before Thumb-2, each half of a 32-bit T32 instruction had an atom.
    traces_halves: bool,
    /// Atoms spent on the block at the walker's address.
    spent: u32,
    /// The newest atom, which an exception may yet cancel.
    held: Outcomes,
    /// Where the newest indirect branch went, unless another packet corrects it.
    target: Option<Target>,
}

impl Etm3 {
    fn counts_halves(&self, walker: &Walker) -> bool {
        self.traces_halves && walker.isa() == Isa::T32
    }

    fn length(&self, block: Block, walker: &Walker) -> u32 {
        if self.counts_halves(walker) {
            block.size() as u32 / 2
        } else {
            block.instructions().into()
        }
    }

    /// The block at `start`, and its length in atoms. A timestamp can put other code there after
    /// some are `spent`.
    fn block(&self, start: u64, spent: u32, walker: &mut Walker) -> Result<(Block, u32), Cause> {
        let block = walker.block(start)?;
        let length = self.length(block, walker);
        if spent < length { Ok((block, length)) } else { Err(Reason::Mismatch.at(start)) }
    }

    fn spend(&mut self, mut atoms: Outcomes, walker: &mut Walker, at: usize) {
        while !atoms.is_empty() {
            let Some(start) = start_of_atom(walker, at) else {
                return;
            };
            if let Err(cause) = self.spend_on_block(start, &mut atoms, walker) {
                self.spent = 0;
                walker.lose(cause, at);
            }
        }
    }

    fn spend_on_block(
        &mut self,
        start: u64,
        atoms: &mut Outcomes,
        walker: &mut Walker,
    ) -> Result<(), Cause> {
        let (block, length) = self.block(start, self.spent, walker)?;
        let count = atoms.len().min(length - self.spent);
        let (own, first) = (atoms.take(count).stopped(), self.spent);
        *atoms = atoms.skip(count);
        self.spent += count;

        // An N on an instruction that has no condition shows that the code is the wrong one.
        let inner = count - u32::from(self.spent == length);
        if !own & ((1 << inner) - 1) != 0 && !self.counts_halves(walker) {
            for index in (0..inner).filter(|index| own >> index & 1 == 0) {
                walker.check_conditional(start, (first + index) as usize)?;
            }
        }
        if self.spent == length {
            let (executed, kind) = (own >> inner & 1 != 0, block.kind());
            if !executed && !block.is_conditional() && kind != Kind::Plain {
                return Err(Reason::Mismatch.at(block.last(start)));
            }
            self.spent = 0;
            let moves = kind.is_direct() || kind.is_indirect();
            walker.run_block(start, block, executed && moves);
        }
        Ok(())
    }

    /// Gives the walker every atom, and so perhaps a part of a block.
    fn spend_all(&mut self, walker: &mut Walker, at: usize) {
        let held = std::mem::take(&mut self.held);
        self.spend(held, walker, at);
        let mut left = std::mem::take(&mut self.spent) as usize;
        let Some(start) = walker.address().filter(|_| left != 0) else {
            return;
        };
        if let Err(cause) = self.block(start, left as u32, walker) {
            return walker.lose(cause, at);
        }
        let (halves, mut count, mut end) = (self.counts_halves(walker), 0, start);
        for (_, bytes) in walker.instructions(start) {
            let Some(rest) = left.checked_sub(if halves { bytes.len() / 2 } else { 1 }) else {
                break;
            };
            (left, count, end) = (rest, count + 1, end + bytes.len() as u64);
        }
        walker.run_part(start, count, end);
    }

    fn land(&mut self, walker: &mut Walker, at: usize) {
        if let Some(target) = self.target.take() {
            arrive(target, walker, at);
        }
    }
}

impl Dialect for Etm3 {
    const HOLDS_ATOM: bool = true;

    fn new(config: &Config) -> Self {
        Self {
            traces_halves: config.etmidr >> 18 & 1 == 0,
            spent: 0,
            held: Outcomes::NONE,
            target: None,
        }
    }

    fn rules(&self) -> Rules {
        Rules::Arm { waits: false, data_barriers: false, return_stack: false }
    }

    fn parse(header: u8, fields: &mut Fields) -> Result<Packet, Fault> {
        packet::parse(header, fields)
    }

    fn atoms(&mut self, atoms: Outcomes, walker: &mut Walker, at: usize) {
        self.land(walker, at);
        let all = self.held.then(atoms);
        let certain = all.len() - 1;
        self.held = all.skip(certain);
        self.spend(all.take(certain), walker, at);
    }

    fn branch(&mut self, target: Target, walker: &mut Walker, at: usize) {
        self.spend_all(walker, at);
        if walker.is_branching() {
            // Of several packets for one instruction, the last holds.
            self.target = Some(target);
        } else {
            arrive(target, walker, at);
        }
    }

    fn reach(&mut self, _: u64, walker: &mut Walker, at: usize) {
        // Only an I-Sync asks, and it has put the walker at that instruction.
        self.held = Outcomes::new(1, 1);
        self.spend_all(walker, at);
    }

    fn is_mid_block(&self) -> bool {
        self.spent != 0
    }

    fn cancel(&mut self) {
        self.held = Outcomes::NONE;
    }

    fn flush(&mut self, walker: &mut Walker, at: usize) {
        self.spend_all(walker, at);
        self.land(walker, at);
    }
}
