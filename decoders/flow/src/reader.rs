//! One thread's view of a capture's code.

use std::ops::Range;

use auxtrace_isa::{Error, Instructions, Isa};

use crate::block::BlockMap;
use crate::{Absent, Block, Branch, Cause, Memory, Reason, Region, Space, Step};

/// Flow moves among a few libraries at a time.
const RECENT: usize = 8;

/// In bytes; it is one of x86.
const LONGEST_INSTRUCTION: usize = 15;

/// A [`Region`] with its indirections resolved.
#[derive(Clone)]
struct Window<'a> {
    space: Space,
    addresses: Range<u64>,
    bytes: &'a [u8],
    blocks: &'a BlockMap,
    offset: usize,
}

impl<'a> Window<'a> {
    fn new(space: Space, Region { addresses, code, offset }: Region<'a>) -> Self {
        Self { space, addresses, bytes: code.bytes(), blocks: code.blocks(), offset }
    }

    #[inline]
    fn locate(&self, address: u64) -> (&'a [u8], usize) {
        (&self.bytes[..self.offset_of(self.addresses.end)], self.offset_of(address))
    }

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
        match window.blocks.get(isa, window.bytes, offset, address) {
            Ok(block) if block.size() <= room => Ok(block),
            _ => self.block_at_edge(space, isa, address),
        }
    }

    /// Other code may be mapped over the rest of a block, so it ends with its region. An
    /// instruction that lies in several regions is a block of its own.
    #[cold]
    fn block_at_edge(&mut self, space: Space, isa: Isa, address: u64) -> Result<Block, Cause> {
        let (code, offset) = self.locate(space, address).map_err(|it| it.reason.at(address))?;
        Block::decode(isa, code, offset, address).or_else(|_| {
            let bytes = gather(self.memory, space, isa, address).map_err(|it| it.at(address))?;
            Block::decode(isa, bytes, 0, address).map_err(|_| Reason::Mismatch.at(address))
        })
    }

    /// The address and bytes of each instruction from `address` on, as far as there is code.
    pub(crate) fn straight_on(
        &mut self,
        space: Space,
        isa: Isa,
        mut address: u64,
    ) -> impl Iterator<Item = (u64, &'a [u8])> + use<'a> {
        let memory = self.memory;
        let (mut code, mut offset) = self.locate(space, address).unwrap_or_default();
        let mut instructions = Instructions::new(isa, code, offset, address);
        std::iter::from_fn(move || {
            let start = address;
            if let Ok(instruction) = instructions.next()? {
                let bytes = &code[offset..][..instruction.size.into()];
                (offset, address) = (offset + bytes.len(), start.wrapping_add(bytes.len() as u64));
                return Some((start, bytes));
            }
            let bytes = gather(memory, space, isa, start).ok()?;
            address = start.wrapping_add(bytes.len() as u64);
            let next = memory.region(space, address).map(|it| Window::new(space, it));
            (code, offset) = next.map(|window| window.locate(address)).unwrap_or_default();
            instructions = Instructions::new(isa, code, offset, address);
            Some((start, bytes))
        })
    }

    /// The code that holds `address`, up to its region's end, and where in it that address is.
    pub(crate) fn locate(
        &mut self,
        space: Space,
        address: u64,
    ) -> Result<(&'a [u8], usize), Absent> {
        Ok(self.window(space, address)?.locate(address))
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
        self.recent.truncate(RECENT - 1);
        self.recent.insert(0, Window::new(space, region));
        Ok(())
    }
}

/// The bytes of the instruction at `address`, from as many regions as it lies in.
fn gather(memory: &dyn Memory, space: Space, isa: Isa, address: u64) -> Result<&[u8], Reason> {
    let mut bytes = Vec::new();
    loop {
        let next = address.wrapping_add(bytes.len() as u64);
        let region = memory.region(space, next).map_err(|absent| match absent.reason {
            Reason::NoMapping => Reason::MissingCode,
            reason => reason,
        })?;
        let window = Window::new(space, region);
        let (code, offset) = window.locate(next);
        bytes.extend(code[offset..].iter().take(LONGEST_INSTRUCTION - bytes.len()));
        match Instructions::new(isa, &bytes, 0, address).next() {
            Some(Ok(instruction)) => {
                return Ok(window.blocks.keep(&bytes[..instruction.size.into()]));
            }
            Some(Err(Error::Truncated)) if bytes.len() < LONGEST_INSTRUCTION => {}
            _ => return Err(Reason::Mismatch),
        }
    }
}
