//! Finds the code at an address, in a few instructions and with no branch to guess.

use std::cell::{Cell, RefCell};
use std::sync::LazyLock;

use auxtrace_isa::Isa;
use foldhash::HashMap;

use crate::block::BlockMap;
use crate::{Absent, Block, Memory, Region, Space};

const SLOT_BITS: u32 = 9;
/// Addresses that differ only in this many low bits share a slot.
const GRANULE_BITS: u32 = 15;
/// The most spaces whose regions are kept.
const MAX_SPACES: usize = 1 << 10;

/// A [`Region`] with its indirections resolved.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct CachedRegion<'a> {
    space: Space,
    start: u64,
    size: u64,
    /// The [position](crate::Code::position) of `start`.
    position: u64,
    bytes: &'a [u8],
    pub blocks: &'a BlockMap,
    offset: usize,
}

impl<'a> CachedRegion<'a> {
    pub fn new(space: Space, Region { addresses, code, offset }: Region<'a>) -> Self {
        let (start, size) = (addresses.start, addresses.end - addresses.start);
        let position = code.position(offset..offset + size as usize);
        Self { space, start, size, position, bytes: code.bytes(), blocks: code.blocks(), offset }
    }

    fn empty() -> Self {
        static NO_BLOCKS: LazyLock<BlockMap> = LazyLock::new(|| BlockMap::new(0));
        let (space, start, size, position, bytes, offset) = Default::default();
        Self { space, start, size, position, bytes, blocks: &NO_BLOCKS, offset }
    }

    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.size
    }

    #[inline]
    pub fn position(&self, address: u64) -> u64 {
        self.position + (address - self.start)
    }

    /// It is the same only for the same code at the same addresses, under the same `mode`.
    #[inline]
    pub fn identity(&self, mode: u64) -> (u64, u64) {
        (self.start, self.position | mode)
    }

    /// The code up to the region's end, and where in it `address` is.
    #[inline]
    pub fn locate(&self, address: u64) -> (&'a [u8], usize) {
        (&self.bytes[..self.offset + self.size as usize], self.offset_of(address))
    }

    /// The block at `address`, if all of it is in the region.
    #[inline(always)]
    pub fn block(&self, isa: Isa, address: u64) -> Option<Block> {
        let room = self.size.checked_sub(address.wrapping_sub(self.start))?;
        let block = self.blocks.get(isa, self.bytes, self.offset_of(address), address)?;
        (block.size() <= room).then_some(block)
    }

    #[inline]
    fn offset_of(&self, address: u64) -> usize {
        self.offset + (address - self.start) as usize
    }
}

/// One thread's cache of a [`Memory`]'s regions.
pub(crate) struct RegionCache<'a> {
    pub memory: &'a dyn Memory,
    /// Direct-mapped, like a processor's TLB.
    slots: Box<[Cell<CachedRegion<'a>>; 1 << SLOT_BITS]>,
    /// Each space's, by address.
    known: RefCell<HashMap<Space, Vec<CachedRegion<'a>>>>,
}

impl<'a> RegionCache<'a> {
    pub fn new(memory: &'a dyn Memory) -> Self {
        let slots = Box::new(std::array::from_fn(|_| Cell::new(CachedRegion::empty())));
        Self { memory, slots, known: RefCell::default() }
    }

    #[inline(always)]
    pub fn get(&self, space: Space, address: u64) -> Result<CachedRegion<'a>, Absent> {
        let slot = self.slot(space, address);
        if !holds(slot, space, address) {
            self.fill(space, address)?;
        }
        Ok(slot.get())
    }

    #[inline(always)]
    fn slot(&self, space: Space, address: u64) -> &Cell<CachedRegion<'a>> {
        let mixed = (address >> GRANULE_BITS ^ space.0).wrapping_mul(crate::MIXER);
        &self.slots[(mixed >> (u64::BITS - SLOT_BITS)) as usize]
    }

    #[cold]
    #[inline(never)]
    fn fill(&self, space: Space, address: u64) -> Result<(), Absent> {
        let mut known = self.known.borrow_mut();
        if known.len() > MAX_SPACES {
            known.clear();
        }
        let regions = known.entry(space).or_default();
        let index = regions.partition_point(|region| region.start + region.size <= address);
        if !regions.get(index).is_some_and(|region| region.contains(address)) {
            regions.insert(index, CachedRegion::new(space, self.memory.region(space, address)?));
        }
        self.slot(space, address).set(regions[index]);
        Ok(())
    }
}

#[inline(always)]
fn holds(slot: &Cell<CachedRegion>, space: Space, address: u64) -> bool {
    let region = slot.get();
    region.space == space && region.contains(address)
}
