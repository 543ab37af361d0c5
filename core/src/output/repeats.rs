//! Recognises a step that another process has taken, wherever each had the code loaded.
//!
//! Outputs remember steps by their space and addresses, which is quickest. Short processes would
//! each pay for working out the same steps again, so an output asks here before it does.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use auxtrace_flow::{Space, Step};
use foldhash::{HashMap, HashSet};

use crate::capture::{Mapping, System};
use crate::flow::Reader;

/// With no more spaces than this, sharing saves less than it costs.
const FEW_SPACES: usize = 16;
/// A space that takes a step this often in a row had better remember it for itself.
const OFTEN: u32 = 8;
/// Flow moves among a few libraries at a time.
const RECENT: usize = 8;

/// A byte of code, and all that its name depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CodeSite {
    /// The addresses in memory of the binary and of the code, which a patch has of its own.
    owners: (usize, usize),
    offset: u64,
    is_kernel: bool,
}

/// Addresses whose sites follow one another.
struct SiteRange {
    space: Space,
    addresses: Range<u64>,
    first: CodeSite,
}

#[derive(PartialEq, Eq, Hash)]
struct RepeatKey {
    start: CodeSite,
    next: CodeSite,
    /// A file can be mapped twice.
    stays_in_window: bool,
    rest: u64,
    context: u64,
}

struct Original {
    number: u32,
    /// How far its instructions reach below and above its start.
    reach: (u64, u64),
    /// Who took it last, and how often in a row.
    streak: (Space, u32),
}

#[derive(Default)]
pub struct Repeats {
    spaces: HashSet<Space>,
    /// The most recently used first.
    recent: Vec<SiteRange>,
    known: HashMap<RepeatKey, Original>,
}

impl Repeats {
    /// The number of the step that this one repeats, in the same `context`. If there is none, the caller must work
    /// this one out, and keep the result under `number` until it calls [`clear`](Self::clear).
    pub fn original(
        &mut self,
        system: &dyn System,
        (space, step): (Space, &Step),
        context: u64,
        number: u32,
        code: &mut Reader,
    ) -> Option<u32> {
        if self.spaces.len() < FEW_SPACES {
            self.spaces.insert(space);
            return None;
        }
        let (start, window) = self.site(system, space, step.start);
        let (next, _) = self.site(system, space, step.next);
        let (stays_in_window, [.., rest]) = (window.contains(&step.next), step.words());
        let room = (step.start - window.start, window.end - step.start);
        let fits = |(below, above)| below <= room.0 && above <= room.1;
        match self.known.entry(RepeatKey { start, next, stays_in_window, rest, context }) {
            Entry::Occupied(entry) => {
                let Original { number, reach, streak } = entry.into_mut();
                *streak = (space, if streak.0 == space { streak.1 + 1 } else { 0 });
                (streak.1 < OFTEN && fits(*reach)).then_some(*number)
            }
            Entry::Vacant(entry) => {
                let reach = code.replay(space, step).fold((0, 0), |(below, above), visit| {
                    let own = (
                        step.start.saturating_sub(visit.start),
                        visit.end.saturating_sub(step.start),
                    );
                    (own.0.max(below), own.1.max(above))
                });
                if fits(reach) {
                    entry.insert(Original { number, reach, streak: (space, 0) });
                }
                None
            }
        }
    }

    pub fn clear(&mut self) {
        self.known.clear();
    }

    fn site(&mut self, system: &dyn System, space: Space, address: u64) -> (CodeSite, Range<u64>) {
        let holds = |it: &SiteRange| it.space == space && it.addresses.contains(&address);
        let index = self.recent.iter().position(holds).unwrap_or_else(|| {
            self.recent.truncate(RECENT - 1);
            self.recent.push(SiteRange::around(system, space, address));
            self.recent.len() - 1
        });
        self.recent.swap(0, index);
        let SiteRange { addresses, first, .. } = &self.recent[0];
        let offset = first.offset.wrapping_add(address - addresses.start);
        (CodeSite { offset, ..*first }, addresses.clone())
    }
}

impl SiteRange {
    fn around(system: &dyn System, space: Space, address: u64) -> Self {
        let (mut addresses, code) = match system.region(space, address) {
            Ok(region) => (region.addresses, std::ptr::from_ref(region.code).addr()),
            Err(absent) => (absent.addresses, 0),
        };
        // Other code can lie over a part of a mapping, but not of a region.
        let mapping = system.mapping(space, address);
        let is_kernel = Mapping::is_kernel(mapping.as_ref(), address);
        let mut first = CodeSite { owners: (0, code), offset: 0, is_kernel };
        if let Some(it) = &mapping {
            addresses =
                addresses.start.max(it.addresses.start)..addresses.end.min(it.addresses.end);
        }
        if !addresses.contains(&address) {
            addresses = address..address;
        }
        first.offset = addresses.start;
        if let Some(it) = mapping {
            first.owners.0 = Arc::as_ptr(&it.binary).addr();
            first.offset = it.offset.wrapping_add(addresses.start.wrapping_sub(it.addresses.start));
        }
        Self { space, addresses, first }
    }
}
