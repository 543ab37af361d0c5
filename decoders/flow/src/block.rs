//! Blocks: each stretch of code is decoded once, by whichever thread comes to it first.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use auxtrace_isa::{Error, Instructions, Isa, Kind};

/// Consecutive instructions, up to and including the first that is not plain.
///
/// A block holds no address, so every process that maps its code shares it. It fits in one word,
/// so threads share it without a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block(u64);

// Where the fields start. Bits 0 to 4 are the tag of a `BlockMap` slot.
const KIND: u32 = 5;
const CONDITIONAL: u32 = 9;
const EXCHANGES: u32 = 10;
const LAST_SIZE: u32 = 11;
const SIZE: u32 = 15;
const INSTRUCTIONS: u32 = 25;
const JUMP: u32 = 32;

const MAX_INSTRUCTIONS: u64 = (1 << (JUMP - INSTRUCTIONS)) - 1;
/// Leaves room for one more x86 instruction of the greatest length.
const MAX_SIZE: u64 = (1 << (INSTRUCTIONS - SIZE)) - 16;

impl Block {
    /// Decodes from `code[offset]`, taking only whole instructions.
    pub(crate) fn decode(
        isa: Isa,
        code: &[u8],
        offset: usize,
        address: u64,
    ) -> Result<Self, Error> {
        let (mut size, mut count, mut last) = (0, 0, Default::default());
        for decoded in Instructions::new(isa, code, offset, address) {
            match decoded {
                Ok(instruction) => last = instruction,
                Err(error) if count == 0 => return Err(error),
                Err(_) => break,
            }
            size += u64::from(last.size);
            count += 1;
            if last.kind != Kind::Plain || count == MAX_INSTRUCTIONS || size >= MAX_SIZE {
                break;
            }
        }
        let jump = last.displacement - i64::from(last.size);
        Ok(Self(
            (last.kind as u64) << KIND
                | u64::from(last.conditional) << CONDITIONAL
                | u64::from(last.exchanges) << EXCHANGES
                | u64::from(last.size) << LAST_SIZE
                | size << SIZE
                | count << INSTRUCTIONS
                | (jump as u64) << JUMP,
        ))
    }

    #[inline]
    fn field(self, start: u32, end: u32) -> u64 {
        self.0 >> start & ((1 << (end - start)) - 1)
    }

    /// The kind of the last instruction; plain if the block was cut short.
    #[inline]
    pub fn kind(self) -> Kind {
        match self.field(KIND, CONDITIONAL) {
            1 => Kind::Jump,
            2 => Kind::Call,
            3 => Kind::IndirectJump,
            4 => Kind::IndirectCall,
            5 => Kind::Return,
            6 => Kind::FarCall,
            7 => Kind::FarReturn,
            8 => Kind::FarJump,
            9 => Kind::Barrier,
            10 => Kind::DataBarrier,
            11 => Kind::Wait,
            _ => Kind::Plain,
        }
    }

    /// Whether the last instruction can be not taken.
    #[inline]
    pub fn is_conditional(self) -> bool {
        self.field(CONDITIONAL, EXCHANGES) != 0
    }

    /// Whether the last instruction, taken, changes between A32 and T32.
    #[inline]
    pub fn exchanges(self) -> bool {
        self.field(EXCHANGES, LAST_SIZE) != 0
    }

    /// In bytes.
    #[inline]
    pub fn size(self) -> u64 {
        self.field(SIZE, INSTRUCTIONS)
    }

    #[inline]
    pub fn instructions(self) -> u16 {
        self.field(INSTRUCTIONS, JUMP) as u16
    }

    /// The address after the block that starts at `start`.
    #[inline]
    pub fn end(self, start: u64) -> u64 {
        start.wrapping_add(self.size())
    }

    /// The address of the last instruction.
    #[inline]
    pub fn last(self, start: u64) -> u64 {
        self.end(start).wrapping_sub(self.field(LAST_SIZE, SIZE))
    }

    /// Where a direct branch goes.
    #[inline]
    pub fn target(self, start: u64, isa: Isa) -> u64 {
        isa.wrap(self.end(start).wrapping_add_signed(self.0 as i64 >> JUMP))
    }
}

const SLOT_BYTES: usize = 4;
const PAGE_BYTES: usize = 512;

type Page = [AtomicU64; PAGE_BYTES / SLOT_BYTES];

/// The blocks of one piece of code, laid out like the code itself.
///
/// This is the block graph, with its edges left implicit: a successor's slot follows from its
/// offset, with no hashing. Of two blocks that start in the same four bytes, the later evicts the
/// earlier.
pub(crate) struct BlockMap(Box<[OnceLock<Box<Page>>]>, OnceLock<Box<KeptInstruction>>);

/// A search tree of instructions. It only grows, so threads can borrow from it without a lock.
struct KeptInstruction {
    bytes: Box<[u8]>,
    children: [OnceLock<Box<KeptInstruction>>; 2],
}

impl BlockMap {
    pub fn new(code_bytes: usize) -> Self {
        Self(
            (0..code_bytes.div_ceil(PAGE_BYTES)).map(|_| OnceLock::new()).collect(),
            OnceLock::new(),
        )
    }

    /// A lasting copy of an instruction that ends in this code, and begins in another.
    pub fn keep(&self, bytes: &[u8]) -> &[u8] {
        let (mut slot, new) =
            (&self.1, || KeptInstruction { bytes: bytes.into(), children: Default::default() });
        loop {
            let kept = slot.get_or_init(|| Box::new(new()));
            if *kept.bytes == *bytes {
                return &kept.bytes;
            }
            slot = &kept.children[usize::from(*kept.bytes < *bytes)];
        }
    }

    /// Nothing if there is no instruction at `offset`.
    #[inline(always)]
    pub fn get(&self, isa: Isa, code: &[u8], offset: usize, address: u64) -> Option<Block> {
        let page = self.0.get(offset / PAGE_BYTES)?.get();
        let known = page.map_or(0, |page| page[offset % PAGE_BYTES / SLOT_BYTES].load(Relaxed));
        match known & ((1 << KIND) - 1) == tag(isa, offset) {
            true => Some(Block(known)),
            false => self.add(isa, code, offset, address),
        }
    }

    #[cold]
    #[inline(never)]
    fn add(&self, isa: Isa, code: &[u8], offset: usize, address: u64) -> Option<Block> {
        let block = Block(Block::decode(isa, code, offset, address).ok()?.0 | tag(isa, offset));
        let page = &self.0[offset / PAGE_BYTES];
        let page = page.get_or_init(|| Box::new([const { AtomicU64::new(0) }; _]));
        page[offset % PAGE_BYTES / SLOT_BYTES].store(block.0, Relaxed);
        Some(block)
    }
}

/// Never zero, so an empty slot matches nothing.
#[inline]
fn tag(isa: Isa, offset: usize) -> u64 {
    (isa as u64 + 1) << 2 | (offset % SLOT_BYTES) as u64
}
