//! Most calls start and end between two timestamps. Their times are estimated from their share of
//! the instructions.

use std::ops::RangeInclusive;

use crate::flow::stack::{Change, Log, Moment};

/// The most changes that wait for a thread's next timestamp. More than that keep the last one's time.
const MAX_HELD: u64 = 1 << 16;
/// How many it keeps room for after a wait.
const KEPT: usize = 64;

/// One thread's.
#[derive(Default)]
pub(super) struct Pace {
    /// The changes since the last timestamp.
    held: Log,
    /// How many they are, with those that are left out.
    count: u64,
    /// The last timestamp.
    from: Option<Moment>,
    /// The time and the instructions between all those timestamps that had no wait between them.
    steady: (u64, u64),
}

impl Pace {
    /// How long this many instructions usually take the thread; until that is known, one unit each.
    fn usual(&self, instructions: u64) -> u64 {
        match self.steady {
            (_, 0) => instructions,
            (time, all) => share(time, instructions, all),
        }
    }

    /// Spreads the held changes up to `to`. After a wait, time that their instructions would not
    /// usually take goes on the wait.
    fn spread(&mut self, from: Moment, to: Moment, waited_at: Option<u64>) {
        let (time, instructions) = (to.time - from.time, to.position - from.position);
        let busy = waited_at.map_or(time, |_| self.usual(instructions).min(time));
        let mut has_waited = false;
        for (at, change) in &mut self.held {
            has_waited |= waited_at.is_some_and(|position| {
                position < at.position
                    || position == at.position && matches!(change, Change::Resume(_))
            });
            at.time = from.time
                + share(busy, at.position - from.position, instructions)
                + if has_waited { time - busy } else { 0 };
        }
        if waited_at.is_none() {
            self.steady = (self.steady.0 + time, self.steady.1 + instructions);
        }
    }

    /// Passes each change on with its estimated time, which is within `times` and never falls.
    #[inline]
    pub fn note(
        &mut self,
        times: &RangeInclusive<u64>,
        at: Moment,
        change: Change,
        mut next: impl FnMut(Moment, Change),
    ) {
        match change {
            Change::Skipped(_) if at.time == 0 => return,
            _ if at.time == 0 => return next(at, change),
            _ => {}
        }
        let from = *self.from.get_or_insert(at);
        match change {
            Change::Tick { waited_at } => {
                self.spread(from, at, waited_at);
                (self.from, self.count) = (Some(at), 0);
            }
            Change::End => {
                self.held.push((at, change));
                let time = from.time.saturating_add(self.usual(at.position - from.position));
                let end = from.time.max(*times.end());
                // Flow with a pause is kept whole, so it may run on past the end.
                let is_whole = self.held.iter().any(|it| it.1 == Change::Pause);
                let time = if is_whole { time } else { time.min(end) };
                self.spread(from, Moment { time, ..at }, None);
                self.held.iter_mut().for_each(|(at, _)| at.time = at.time.min(end));
            }
            _ => {
                // Those that are left out count too, so that no time depends on which they are.
                if let Change::Skipped(count) = change {
                    self.count += count;
                } else {
                    self.count += 1;
                    self.held.push((at, change));
                }
                if self.count < MAX_HELD {
                    return;
                }
                self.count %= MAX_HELD;
            }
        }
        for (at, change) in self.held.drain(..) {
            next(Moment { time: at.time.max(*times.start()), ..at }, change);
        }
        // A thread that waits may be one of thousands.
        if let Change::Tick { waited_at: Some(_) } = change {
            self.held.shrink_to(KEPT);
        }
    }
}

fn share(total: u64, part: u64, whole: u64) -> u64 {
    let share = u128::from(total) * u128::from(part) / u128::from(whole.max(1));
    share.try_into().unwrap_or(u64::MAX)
}
