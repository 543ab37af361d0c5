//! Trace that starts deep in the stack names the callers only as it returns to them, and a thread's
//! first timestamp can come after its first calls. A view that is written in order needs both first.

use foldhash::HashMap;

use crate::flow::stack::{Change, Entry, FunctionId, MAX_DEPTH, Moment, by_slot};

/// What a first pass learns.
#[derive(Default)]
pub(super) struct Findings {
    /// By slot.
    threads: Vec<Seen>,
    /// By slot and number of restarts, innermost first.
    callers: HashMap<(usize, u64), Vec<FunctionId>>,
    /// The first timestamp.
    pub start: Option<u64>,
}

#[derive(Default)]
struct Seen {
    restarts: u64,
    start: Option<u64>,
    end: Option<Moment>,
}

impl Findings {
    pub fn note(&mut self, at: Moment, change: Change) {
        let seen = by_slot(&mut self.threads, at.slot);
        match change {
            Change::Skipped(_) => return,
            Change::Surface(function) => {
                let callers = self.callers.entry((at.slot, seen.restarts)).or_default();
                callers.extend((callers.len() < MAX_DEPTH).then_some(function));
            }
            Change::Restart => seen.restarts += 1,
            Change::End => seen.end = Some(at),
            _ => {}
        }
        if at.time != 0 {
            seen.start.get_or_insert(at.time);
            self.start.get_or_insert(at.time);
        }
    }

    pub fn ends(&self) -> impl Iterator<Item = Moment> {
        self.threads.iter().filter_map(|seen| seen.end)
    }
}

/// Makes one thread's stacks whole from their start, so that none surfaces.
#[derive(Default)]
pub(super) struct LateCallers {
    restarts: u64,
    /// How many callers have been entered that the stack has yet to return to.
    callers: Option<usize>,
    is_surfacing: bool,
}

impl LateCallers {
    #[inline]
    pub fn note(
        &mut self,
        found: &Findings,
        (at, change): (Moment, Change),
        mut next: impl FnMut(Moment, Change),
    ) {
        // What runs before the first timestamp did not run at time zero.
        let start = || found.threads.get(at.slot)?.start.or(found.start);
        let at = if at.time == 0 { Moment { time: start().unwrap_or(0), ..at } } else { at };
        match (change, &mut self.callers) {
            (Change::Surface(_), Some(callers @ 1..)) => {
                *callers -= 1;
                self.is_surfacing = true;
                return;
            }
            (Change::Surface(_) | Change::Skipped(0), _) => return,
            (Change::Enter { .. }, _) if std::mem::take(&mut self.is_surfacing) => return,
            (Change::Enter { .. }, None) => {
                let callers = found.callers.get(&(at.slot, self.restarts)).map_or(&[][..], |it| it);
                self.callers = Some(callers.len());
                for &function in callers.iter().rev() {
                    next(
                        at,
                        Change::Enter { function, return_to: None, entry: Entry::Call, trap: None },
                    );
                }
            }
            (Change::Restart, _) => *self = Self { restarts: self.restarts + 1, ..Self::default() },
            _ => {}
        }
        next(at, change);
    }
}
