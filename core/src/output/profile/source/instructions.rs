//! How often each instruction ran, from the counts of ranges.

use std::ops::Range;
use std::sync::OnceLock;

use auxtrace_isa::{Instructions, Isa, Kind};

use crate::image::{Image, InstructionSets, SourceFrame, Symbol};
use crate::output::profile::counted::{CountTable, Counted};
use crate::parallel::par_map;

#[derive(Clone, Copy)]
pub struct Instruction {
    pub address: u64,
    pub count: u64,
    pub size: u8,
    pub isa: Isa,
    pub kind: Kind,
    pub is_conditional: bool,
    displacement: i32,
}

impl Instruction {
    pub fn end(&self) -> u64 {
        self.address.saturating_add(self.size.into())
    }

    pub fn is_conditional_branch(&self) -> bool {
        self.is_conditional && self.kind.is_branch()
    }
}

/// The first and last instructions of a range, and its count.
type CountedRange = ((u64, u64), u64);

/// One binary's code, with its counts.
pub struct CountedCode<'a> {
    pub counted: &'a Counted,
    pub image: &'a Image,
    /// The instructions that ran, in the order of their addresses.
    pub ran: Vec<Instruction>,
    sets: InstructionSets,
    /// How many of the ranges fit each instruction set.
    fitting: [OnceLock<usize>; 8],
}

impl<'a> CountedCode<'a> {
    /// Each instruction is decoded once, however many ranges hold it.
    pub fn new(counted: &'a Counted, image: &'a Image) -> Self {
        let (ran, fitting) = Default::default();
        let mut code = Self { counted, image, ran, sets: InstructionSets::of(image), fitting };
        let mut last = 0;
        let overlaps = |((_, end), _): &CountedRange, ((start, _), _): &CountedRange| {
            last = last.max(*end);
            *start <= last
        };
        let groups: Vec<_> = counted.ranges.0.chunk_by(overlaps).collect();
        code.ran = par_map(&groups, |it| code.count(it).unwrap_or_default()).concat();
        code
    }

    /// Lets each range's count flow from its first instruction to its last. On x86, code that jumps
    /// over a prefix makes two streams of instructions in the same bytes.
    fn count(&self, ranges: &[CountedRange]) -> Option<Vec<Instruction>> {
        let (((first, _), _), last) = (ranges[0], ranges.iter().map(|it| it.0.1).max()?);
        let span = last.checked_sub(first)?;
        (self.image.offset(last)?.checked_sub(self.image.offset(first)?)? == span).then_some(())?;
        // The counts that arrive at each byte, and those that end there.
        let mut flows = vec![(0_u64, 0_u64); span as usize + 1];
        for &((start, end), count) in ranges.iter().filter(|it| it.0.0 <= it.0.1) {
            add(&mut flows[(start - first) as usize].0, count);
            add(&mut flows[(end - first) as usize].1, count);
        }
        let (isa, mut found) = (self.instruction_set(ranges)?, Vec::new());
        let mut stream = self.decode(isa, first).peekable();
        for index in 0..flows.len() {
            let ((count, ended), address) = (flows[index], first + index as u64);
            if count == 0 {
                continue;
            }
            if stream.peek().is_none_or(|next| next.address != address) {
                stream = self.decode(isa, address).peekable();
            }
            let Some(instruction) = stream.next() else { continue };
            found.push(Instruction { count, ..instruction });
            if let Some((arriving, _)) = flows.get_mut(index + usize::from(instruction.size)) {
                add(arriving, count.saturating_sub(ended));
            }
        }
        Some(found)
    }

    /// Counts do not say. Where the file does not either, it is the one that most of the ranges fit,
    /// and of equals, the one that most of the binary's do.
    fn instruction_set(&self, ranges: &[CountedRange]) -> Option<Isa> {
        let fitting =
            |isa, ranges: &[CountedRange]| ranges.iter().filter(|it| self.fits(isa, it.0)).count();
        match self.sets.at(ranges[0].0.0) {
            &[only] => Some(only),
            sets => sets.iter().copied().rev().max_by_key(|&isa| {
                let overall =
                    self.fitting[isa as usize].get_or_init(|| fitting(isa, &self.counted.ranges.0));
                (fitting(isa, ranges), *overall)
            }),
        }
    }

    /// Whether a range has no branch that is always taken, until one that leads where it went.
    fn fits(&self, isa: Isa, (start, end): (u64, u64)) -> bool {
        let stops = |it: &Instruction| it.kind.is_branch() && !it.is_conditional;
        let last = self.decode(isa, start).find(|it| it.address >= end || stops(it));
        last.filter(|last| last.address == end).is_some_and(|last| match last.kind {
            // A dump's addresses need not be those at which it ran, which BLX aligns.
            kind if kind.is_direct() => {
                let target = end.wrapping_add_signed(last.displacement.into());
                self.targets(end).all(|(to, _)| to.abs_diff(target) < 4)
            }
            kind => kind.is_branch() || self.taken(end) == 0,
        })
    }

    /// The instructions from `address` on, with counts of 0, as far as they can be decoded.
    fn decode(&self, isa: Isa, mut address: u64) -> impl Iterator<Item = Instruction> + use<'a> {
        let bytes = self.image.code().bytes();
        let offset = self.image.offset(address).map_or(bytes.len(), |offset| offset as usize);
        Instructions::new(isa, bytes, offset, address).map_while(Result::ok).map(move |it| {
            let (size, kind, is_conditional) = (it.size, it.kind, it.conditional);
            let displacement = it.displacement as i32;
            let instruction =
                Instruction { address, count: 0, size, isa, kind, is_conditional, displacement };
            address = instruction.end();
            instruction
        })
    }

    /// The instructions at `addresses` that ran.
    pub fn ran_in(&self, addresses: Range<u64>) -> &[Instruction] {
        let index = |address| self.ran.partition_point(|it| it.address < address);
        &self.ran[index(addresses.start)..index(addresses.end)]
    }

    /// All of a function's instructions, with those that never ran.
    pub fn listing(&self, symbol: &Symbol) -> Vec<Instruction> {
        let ran = self.ran_in(symbol.start..symbol.end);
        let (mut all, mut next) = (Vec::with_capacity(ran.len()), symbol.start);
        for instruction in ran.iter().map(Some).chain([None]) {
            let end = instruction.map_or(symbol.end, |it| it.address);
            while next < end && self.image.offset(next).is_some() {
                let sets = self.sets.at(next);
                let isa = ran.first().map(|it| it.isa).filter(|isa| sets.contains(isa));
                let stream = isa.or(sets.first().copied()).map(|isa| self.decode(isa, next));
                let is_within =
                    |it: &Instruction| it.end() <= end && self.sets.at(it.address) == sets;
                let before = all.len();
                all.extend(stream.into_iter().flatten().take_while(is_within));
                next = all[before..].last().map_or(next + 1, Instruction::end);
            }
            all.extend(instruction);
            next = instruction.map_or(next, |it| it.end().max(next));
        }
        all
    }

    /// The symbols in which something ran.
    pub fn symbols_that_ran(&self) -> impl Iterator<Item = &'a Symbol> {
        self.image.symbols().iter().filter(|it| !self.ran_in(it.start..it.end).is_empty())
    }

    /// The targets in this binary of the branch at `address`, with their counts.
    pub fn targets(&self, address: u64) -> impl Iterator<Item = (u64, u64)> + use<'a> {
        let branches = &self.counted.branches.0;
        let first = branches.partition_point(|((from, _), _)| *from < address);
        let own = branches[first..].iter().take_while(move |((from, _), _)| *from == address);
        own.map(|&((_, to), count)| (to, count))
    }

    /// How often the branch at `address` was taken.
    pub fn taken(&self, address: u64) -> u64 {
        let within = self.targets(address).map(|(_, count)| count);
        within.fold(count_at(&self.counted.exits, address), u64::saturating_add)
    }

    /// How often a function was entered. A loop may lead back to its first instruction.
    pub fn calls(&self, symbol: &Symbol) -> u64 {
        let ran = self.ran_in(symbol.start..symbol.end);
        let first = ran.first().filter(|it| it.address == symbol.start).map_or(0, |it| it.count);
        let jumps = ran.iter().filter(|it| it.kind == Kind::Jump);
        let back = jumps.flat_map(|it| self.targets(it.address)).filter(|it| it.0 == symbol.start);
        back.fold(first, |calls, (_, count)| calls.saturating_sub(count))
    }

    pub fn frames(&self, address: u64) -> impl Iterator<Item = SourceFrame<'a>> + use<'a> {
        let image = self.image;
        image.offset(address).into_iter().flat_map(|offset| image.frames(offset))
    }

    pub fn symbol(&self, address: u64) -> Option<&'a Symbol> {
        self.image.symbol(self.image.offset(address)?)
    }

    pub fn total(&self) -> u64 {
        total(&self.ran)
    }
}

pub fn count_at(table: &CountTable<u64>, address: u64) -> u64 {
    table.0.binary_search_by_key(&address, |(key, _)| *key).map_or(0, |index| table.0[index].1)
}

pub fn total(instructions: &[Instruction]) -> u64 {
    instructions.iter().map(|it| it.count).fold(0, u64::saturating_add)
}

/// Sums stop at the greatest number, as those of saved counts do.
pub fn add(total: &mut u64, count: u64) {
    *total = total.saturating_add(count);
}
