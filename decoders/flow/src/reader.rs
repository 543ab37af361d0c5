//! One thread's view of a capture's code.

use std::ops::Range;

use auxtrace_isa::{Error, Isa};

use crate::block::BlockMap;
use crate::{Absent, Block, Branch, Cause, Memory, Reason, Space, Step};

/// Flow moves among a few libraries at a time.
const RECENT: usize = 8;

/// A [`Region`](crate::Region) with its indirections resolved.
#[derive(Clone)]
struct Window<'a> {
    space: Space,
    addresses: Range<u64>,
    bytes: &'a [u8],
    blocks: &'a BlockMap,
    offset: usize,
}

impl Window<'_> {
    #[inline]
    fn holds(&self, space: Space, address: u64) -> bool {
        self.space == space && self.addresses.contains(&address)
    }

    #[inline]
    fn offset_of(&self, address: u64) -> usize {
        self.offset + (address - self.addresses.start) as usize
    }
}

/// Reads blocks from a [`Memory`], remembering the regions that it used last.
pub struct CodeReader<'a> {
    memory: &'a dyn Memory,
    /// The most recently used first.
    recent: Vec<Window<'a>>,
    /// Room for one step's.
    pub(crate) branches: [Branch; Step::MAX_BLOCKS as usize],
}

impl<'a> CodeReader<'a> {
    pub fn new(memory: &'a dyn Memory) -> Self {
        Self { memory, recent: Vec::with_capacity(RECENT), branches: Default::default() }
    }

    /// The block that starts at `address`.
    #[inline]
    pub fn block(&mut self, space: Space, isa: Isa, address: u64) -> Result<Block, Cause> {
        let window = self.window(space, address).map_err(|absent| absent.reason.at(address))?;
        let (offset, room) = (window.offset_of(address), window.addresses.end - address);
        let block = match window.blocks.get(isa, window.bytes, offset, address) {
            // Other code may be mapped over the rest of it.
            Ok(block) if block.size() > room => {
                Block::decode(isa, window.bytes, offset, address, room)
            }
            block => block,
        };
        block.map_err(|error| match error {
            Error::Truncated => Reason::MissingCode.at(address),
            Error::Invalid => Reason::Mismatch.at(address),
        })
    }

    /// The code that holds `address`, and where in it that address is.
    pub(crate) fn locate(
        &mut self,
        space: Space,
        address: u64,
    ) -> Result<(&'a [u8], usize), Absent> {
        let window = self.window(space, address)?;
        Ok((window.bytes, window.offset_of(address)))
    }

    #[inline]
    fn window(&mut self, space: Space, address: u64) -> Result<&Window<'a>, Absent> {
        if !self.recent.first().is_some_and(|window| window.holds(space, address)) {
            self.bring_to_front(space, address)?;
        }
        Ok(&self.recent[0])
    }

    fn bring_to_front(&mut self, space: Space, address: u64) -> Result<(), Absent> {
        if let Some(at) = self.recent.iter().position(|window| window.holds(space, address)) {
            self.recent.swap(0, at);
            return Ok(());
        }
        let region = self.memory.region(space, address)?;
        let (bytes, blocks) = (region.code.bytes(), region.code.blocks());
        self.recent.truncate(RECENT - 1);
        let (addresses, offset) = (region.addresses, region.offset);
        self.recent.insert(0, Window { space, addresses, bytes, blocks, offset });
        Ok(())
    }
}
