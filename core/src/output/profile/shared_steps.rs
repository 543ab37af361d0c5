//! Recognises a step that another process has taken, wherever each had the code loaded.
//!
//! A tally remembers steps by their space and addresses, which is quickest. Short processes would
//! each pay for spelling out the same steps again, so it asks here before it does.

use std::collections::hash_map::Entry;

use auxtrace_flow::{Space, Step};
use foldhash::{HashMap, HashSet};

use super::offsets::{CodeOffset, CodeOffsets};
use crate::flow::Reader;

/// With no more spaces than this, sharing saves less than it costs.
const FEW_SPACES: usize = 16;
/// A space that takes a step this often in a row had better remember it for itself.
const OFTEN: u32 = 8;

#[derive(PartialEq, Eq, Hash)]
struct SharedKey {
    /// The position tells a patch's code from the file's, which has the same offsets.
    start: (CodeOffset, u64),
    next: Destination,
    path: u64,
}

#[derive(PartialEq, Eq, Hash)]
enum Destination {
    /// So far from the start, and in its mapping. A file can be mapped twice.
    Within(u64),
    Beyond(CodeOffset),
}

struct Original {
    number: u32,
    /// How far its instructions reach below and above its start.
    reach: (u64, u64),
    /// Who took it last, and how often in a row.
    streak: (Space, u32),
}

#[derive(Default)]
pub struct SharedSteps {
    spaces: HashSet<Space>,
    known: HashMap<SharedKey, Original>,
}

impl SharedSteps {
    /// The number of the step that this one repeats. If there is none, the caller must spell this
    /// one out, and keep the result under `number` until it calls [`clear`](Self::clear).
    pub fn original(
        &mut self,
        (space, step): (Space, &Step),
        number: u32,
        offsets: &mut CodeOffsets,
        code: &Reader,
    ) -> Option<u32> {
        if self.spaces.len() < FEW_SPACES {
            self.spaces.insert(space);
            return None;
        }
        let (offset, window) = offsets.with_extent(space, step.start)?;
        let (start, [.., path]) = ((offset, code.position(space, step.start)?), step.words());
        let next = match window.contains(&step.next) {
            true => Destination::Within(step.next.wrapping_sub(step.start)),
            false => Destination::Beyond(offsets.of(space, step.next)),
        };
        let room = (step.start - window.start, window.end - step.start);
        let fits = |(below, above)| below <= room.0 && above <= room.1;
        match self.known.entry(SharedKey { start, next, path }) {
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
}
