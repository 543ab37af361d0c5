//! Where the walker gets its code.

use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};

use foldhash::HashMap;

use crate::block::BlockMap;
use crate::{Reason, Space};

/// Machine code, with the blocks that have been decoded from it. All threads share one.
pub struct Code {
    bytes: Box<dyn Deref<Target = [u8]> + Send + Sync>,
    blocks: OnceLock<BlockMap>,
    positions: Mutex<HashMap<Range<usize>, u64>>,
}

impl Code {
    /// Once it is walked, this costs 3% of the size of `bytes`, and twice the size of what ran.
    pub fn new(bytes: impl Deref<Target = [u8]> + Send + Sync + 'static) -> Self {
        Self { bytes: Box::new(bytes), blocks: OnceLock::new(), positions: Mutex::default() }
    }

    #[doc(hidden)]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The *position* of the first of these bytes. Every part of any code that is ever mapped gets a
    /// run of numbers of its own, so equal positions mean the same code, within the same bounds.
    pub(crate) fn position(&self, part: Range<usize>) -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let (size, positions) = (part.len() as u64, self.positions.lock());
        let mut positions = positions.unwrap_or_else(PoisonError::into_inner);
        *positions.entry(part).or_insert_with(|| NEXT.fetch_add(size, Relaxed))
    }

    pub(crate) fn blocks(&self) -> &BlockMap {
        self.blocks.get_or_init(|| BlockMap::new(self.bytes.len()))
    }
}

/// Addresses that all hold parts of one [`Code`].
#[derive(Clone)]
pub struct Region<'a> {
    /// Every address in it must give this same answer, and must lie within the code's bytes.
    pub addresses: Range<u64>,
    pub code: &'a Code,
    /// Where in the code's bytes the first address is.
    pub offset: usize,
}

/// Addresses that hold no usable code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Absent {
    /// Addresses around the one asked for that lack code for the same cause.
    pub addresses: Range<u64>,
    pub reason: Reason,
}

/// All the code that a trace ran. Use a `Vec<(u64, Code)>`; implementing it is not promised.
pub trait Memory: Sync {
    /// The region of `space` that holds `address`. The same question always has the same answer.
    #[doc(hidden)]
    fn region(&self, space: Space, address: u64) -> Result<Region<'_>, Absent>;

    /// The address at which the kernel goes from one thread to the next, if the flow must show that.
    #[doc(hidden)]
    fn thread_switch(&self) -> Option<u64> {
        None
    }
}

/// Code at fixed addresses, the same in every space. The first piece that holds an address wins.
impl Memory for Vec<(u64, Code)> {
    fn region(&self, _: Space, address: u64) -> Result<Region<'_>, Absent> {
        let mut free = 0..u64::MAX;
        for (start, code) in self {
            let end = start.saturating_add(code.bytes().len() as u64);
            if end <= address {
                free.start = free.start.max(end);
            } else if address < *start {
                free.end = free.end.min(*start);
            } else {
                let addresses = free.start.max(*start)..free.end.min(end);
                return Ok(Region { offset: (addresses.start - start) as usize, addresses, code });
            }
        }
        Err(Absent { addresses: free, reason: Reason::NoMapping })
    }
}
