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
pub struct Place(pub u64);

impl Place {
    /// Not in any binary that was found.
    pub const NOWHERE: Self = Self(0);
}

/// A binary that was met.
pub struct Met {
    /// As recorded.
    pub path: String,
    pub image: Arc<Image>,
    first: u64,
}

/// Addresses whose places follow one another.
struct Window {
    space: Space,
    addresses: Range<u64>,
    /// That of the first address.
    place: Option<u64>,
}

impl Window {
    #[inline]
    fn place(&self, space: Space, address: u64) -> Option<Place> {
        let holds = self.space == space && self.addresses.contains(&address);
        let within = |first| Place(first + (address - self.addresses.start));
        holds.then(|| self.place.map_or(Place::NOWHERE, within))
    }
}

/// One worker's numbering.
pub struct Places<'a> {
    system: &'a dyn System,
    /// The most recently used first.
    recent: Vec<Window>,
    met: Vec<Met>,
    /// Each image's first place, by its address in memory.
    firsts: HashMap<usize, u64>,
    end: u64,
    pieces: Pieces,
}

impl<'a> Places<'a> {
    pub fn new(system: &'a dyn System) -> Self {
        Self {
            system,
            recent: Vec::new(),
            met: Vec::new(),
            firsts: HashMap::default(),
            end: 1,
            pieces: Pieces::default(),
        }
    }

    #[inline]
    pub fn of(&mut self, space: Space, address: u64) -> Place {
        let known = self.recent.first().and_then(|window| window.place(space, address));
        known.unwrap_or_else(|| self.search(space, address))
    }

    pub fn met(&self) -> &[Met] {
        &self.met
    }

    /// An index into [`met`](Self::met), and the address that this binary gives the place.
    pub fn locate(&self, Place(place): Place) -> Option<(usize, u64)> {
        let index = self.met.partition_point(|met| met.first <= place).checked_sub(1)?;
        let Met { image, first, .. } = &self.met[index];
        Some((index, image.address(place - first)?))
    }

    fn search(&mut self, space: Space, address: u64) -> Place {
        let known = self.recent.iter().position(|window| window.place(space, address).is_some());
        let index = known.unwrap_or_else(|| {
            let window = self.window(space, address);
            self.recent.truncate(RECENT - 1);
            self.recent.push(window);
            self.recent.len() - 1
        });
        self.recent[..=index].rotate_right(1);
        self.recent[0].place(space, address).unwrap_or(Place::NOWHERE)
    }

    fn window(&mut self, space: Space, address: u64) -> Window {
        let nowhere = |addresses| Window { space, addresses, place: None };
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
        let first = self.first_place(mapping.binary.path(), image);
        Window { space, addresses: start..end, place: first.checked_add(offset) }
    }

    fn first_place(&mut self, path: &str, image: &Arc<Image>) -> u64 {
        let first = *self.firsts.entry(Arc::as_ptr(image).addr()).or_insert(self.end);
        if first == self.end {
            self.met.push(Met { path: path.into(), image: image.clone(), first });
            self.end += size(image) + 1;
        }
        // Which of a binary's names comes first depends on how the work was shared out.
        let index = self.met.partition_point(|met| met.first < first);
        if path < self.met[index].path.as_str() {
            self.met[index].path = path.into();
        }
        first
    }
}

fn size(image: &Image) -> u64 {
    image.code().bytes().len() as u64
}
