//! Numbers code by its binary and offset, so that every process that runs it counts in one place.

use std::ops::Range;
use std::sync::Arc;

use auxtrace_flow::Space;
use foldhash::HashMap;

use super::pieces::Pieces;
use crate::capture::System;
use crate::image::Image;

/// Flow moves among a few processes and libraries at a time.
const RECENT: usize = 32;

/// A byte of code, with the binaries laid end to end in the order in which they were met.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct CodeOffset(pub u64);

impl CodeOffset {
    /// Not in any binary that was found.
    pub const NOWHERE: Self = Self(0);
}

/// A binary that was met.
pub struct LaidOut {
    /// As recorded.
    pub path: String,
    pub image: Arc<Image>,
    first: u64,
}

/// Addresses whose offsets follow one another.
struct OffsetRange {
    space: Space,
    addresses: Range<u64>,
    /// That of the first address.
    code_offset: Option<u64>,
}

impl OffsetRange {
    #[inline]
    fn code_offset(&self, space: Space, address: u64) -> Option<CodeOffset> {
        let holds = self.space == space && self.addresses.contains(&address);
        let within = |first| CodeOffset(first + (address - self.addresses.start));
        holds.then(|| self.code_offset.map_or(CodeOffset::NOWHERE, within))
    }
}

/// One worker's numbering.
pub struct CodeOffsets<'a> {
    system: &'a dyn System,
    /// The most recently used first.
    recent: Vec<OffsetRange>,
    binaries: Vec<LaidOut>,
    /// Each image's first offset, by its address in memory.
    firsts: HashMap<usize, u64>,
    end: u64,
    pieces: Pieces,
}

impl<'a> CodeOffsets<'a> {
    pub fn new(system: &'a dyn System) -> Self {
        Self {
            system,
            recent: Vec::new(),
            binaries: Vec::new(),
            firsts: HashMap::default(),
            end: 1,
            pieces: Pieces::default(),
        }
    }

    #[inline]
    pub fn of(&mut self, space: Space, address: u64) -> CodeOffset {
        let known = self.recent.first().and_then(|extent| extent.code_offset(space, address));
        known.unwrap_or_else(|| self.search(space, address))
    }

    /// With the addresses around it whose offsets follow one another.
    pub fn with_extent(&mut self, space: Space, address: u64) -> Option<(CodeOffset, Range<u64>)> {
        let (offset, around) = (self.of(space, address), self.recent[0].addresses.clone());
        around.contains(&address).then_some((offset, around))
    }

    pub fn binaries(&self) -> &[LaidOut] {
        &self.binaries
    }

    /// An index into [`binaries`](Self::binaries), and the address that this binary gives the offset.
    pub fn locate(&self, CodeOffset(code_offset): CodeOffset) -> Option<(usize, u64)> {
        let index =
            self.binaries.partition_point(|binary| binary.first <= code_offset).checked_sub(1)?;
        let LaidOut { image, first, .. } = &self.binaries[index];
        Some((index, image.address(code_offset - first)?))
    }

    fn search(&mut self, space: Space, address: u64) -> CodeOffset {
        let known =
            self.recent.iter().position(|extent| extent.code_offset(space, address).is_some());
        let index = known.unwrap_or_else(|| {
            let extent = self.extent(space, address);
            self.recent.truncate(RECENT - 1);
            self.recent.push(extent);
            self.recent.len() - 1
        });
        self.recent[..=index].rotate_right(1);
        self.recent[0].code_offset(space, address).unwrap_or(CodeOffset::NOWHERE)
    }

    fn extent(&mut self, space: Space, address: u64) -> OffsetRange {
        let nowhere = |addresses| OffsetRange { space, addresses, code_offset: None };
        // Other code can lie over a part of a mapping, but not of a region.
        let region = match self.system.region(space, address) {
            Ok(region) => region.addresses,
            Err(absent) => return nowhere(absent.addresses),
        };
        let Some(mapping) = self.system.linked_mapping(space, address) else {
            return nowhere(region);
        };
        let mapping = self.pieces.join(self.system, space, address, mapping);
        let Ok(image) = mapping.binary.image() else {
            return nowhere(region);
        };
        let start = region.start.max(mapping.addresses.start);
        let offset = mapping.offset.saturating_add(start - mapping.addresses.start);
        let room = size(image).saturating_sub(offset);
        let end = region.end.min(mapping.addresses.end).min(start.saturating_add(room));
        let first = self.first_offset(mapping.binary.path(), image);
        OffsetRange { space, addresses: start..end, code_offset: first.checked_add(offset) }
    }

    fn first_offset(&mut self, path: &str, image: &Arc<Image>) -> u64 {
        let first = *self.firsts.entry(Arc::as_ptr(image).addr()).or_insert(self.end);
        if first == self.end {
            self.binaries.push(LaidOut { path: path.into(), image: image.clone(), first });
            self.end += size(image) + 1;
        }
        // Which of a binary's names comes first depends on how the work was shared out.
        let index = self.binaries.partition_point(|binary| binary.first < first);
        if path < self.binaries[index].path.as_str() {
            self.binaries[index].path = path.into();
        }
        first
    }
}

fn size(image: &Image) -> u64 {
    image.code().bytes().len() as u64
}
