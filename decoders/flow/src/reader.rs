//! One thread's view of a capture's code.

use auxtrace_isa::{Error, Instructions, Isa};

use crate::regions::{CachedRegion, RegionCache};
use crate::{Absent, Block, Branch, Cause, Memory, Path, Reason, Space};

/// In bytes; it is one of x86.
const LONGEST_INSTRUCTION: usize = 15;

/// Reads blocks and instructions from a [`Memory`].
pub struct CodeReader<'a> {
    pub(crate) regions: RegionCache<'a>,
    pub(crate) cache: BranchCache,
}

#[derive(Clone, Copy, Default)]
#[repr(align(32))]
pub(crate) struct CachedPath {
    pub space: Space,
    pub start: u64,
    pub path: Path,
    /// Where its branches begin.
    pub first: u32,
    /// Whether the last of them goes to the step's `next`, which may differ each time.
    pub is_open: bool,
}

/// A direct-mapped cache of paths, which grows with its use.
#[derive(Default)]
pub(crate) struct BranchCache {
    pub slots: Vec<CachedPath>,
    pub branches: Vec<Branch>,
}

impl<'a> CodeReader<'a> {
    pub fn new(memory: &'a dyn Memory) -> Self {
        Self { regions: RegionCache::new(memory), cache: BranchCache::default() }
    }

    /// The block that starts at `address`.
    #[inline]
    pub fn block(&self, space: Space, isa: Isa, address: u64) -> Result<Block, Cause> {
        let region = self.regions.get(space, address).map_err(|it| it.reason.at(address))?;
        region.block(isa, address).map_or_else(|| self.block_at_edge(space, isa, address), Ok)
    }

    /// A number for the code at `address`, if there is any. It is the same in every space that maps
    /// the same part of the same code, wherever it does, and differs from that of all other code.
    #[inline(always)]
    pub fn position(&self, space: Space, address: u64) -> Option<u64> {
        Some(self.regions.get(space, address).ok()?.position(address))
    }

    /// Other code may be mapped over the rest of a block, so it ends with its region. An
    /// instruction that lies in several regions is a block of its own.
    #[cold]
    fn block_at_edge(&self, space: Space, isa: Isa, address: u64) -> Result<Block, Cause> {
        let (code, offset) = self.locate(space, address).map_err(|it| it.reason.at(address))?;
        Block::decode(isa, code, offset, address).or_else(|_| {
            let bytes =
                gather(self.regions.memory, space, isa, address).map_err(|it| it.at(address))?;
            Block::decode(isa, bytes, 0, address).map_err(|_| Reason::Mismatch.at(address))
        })
    }

    /// The address and bytes of each instruction from `address` on, as far as there is code.
    pub(crate) fn straight_on(
        &self,
        space: Space,
        isa: Isa,
        mut address: u64,
    ) -> impl Iterator<Item = (u64, &'a [u8])> + use<'a> {
        let memory = self.regions.memory;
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
            let next = memory.region(space, address).map(|it| CachedRegion::new(space, it));
            (code, offset) = next.map(|region| region.locate(address)).unwrap_or_default();
            instructions = Instructions::new(isa, code, offset, address);
            Some((start, bytes))
        })
    }

    /// The code that holds `address`, up to its region's end, and where in it that address is.
    pub(crate) fn locate(&self, space: Space, address: u64) -> Result<(&'a [u8], usize), Absent> {
        Ok(self.regions.get(space, address)?.locate(address))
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
        let region = CachedRegion::new(space, region);
        let (code, offset) = region.locate(next);
        bytes.extend(code[offset..].iter().take(LONGEST_INSTRUCTION - bytes.len()));
        match Instructions::new(isa, &bytes, 0, address).next() {
            Some(Ok(instruction)) => {
                return Ok(region.blocks.keep(&bytes[..instruction.size.into()]));
            }
            Some(Err(Error::Truncated)) if bytes.len() < LONGEST_INSTRUCTION => {}
            _ => return Err(Reason::Mismatch),
        }
    }
}
