//! Most calls start and end between two timestamps. Their times are estimated from their share of
//! the instructions.

use super::{Change, Log, Moment, View, by_slot};

/// The most changes that wait for a thread's next timestamp. More than that keep the last one's time.
const MAX_HELD: usize = 1 << 16;
/// How many it keeps room for after a wait.
const KEPT: usize = 64;

/// Hands a view each change with its estimated time, which never falls within a thread.
pub(super) struct Paced<'a, V> {
    pub view: &'a V,
    /// No estimate is later than this.
    pub end: u64,
    /// Nor is any earlier than this.
    pub start: u64,
}

#[derive(Default)]
pub(super) struct Pace {
    /// The changes since the last timestamp.
    held: Log,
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
        for (at, _) in &mut self.held {
            let has_waited = waited_at.is_some_and(|position| position < at.position);
            at.time = from.time
                + share(busy, at.position - from.position, instructions)
                + if has_waited { time - busy } else { 0 };
        }
        if waited_at.is_none() {
            self.steady = (self.steady.0 + time, self.steady.1 + instructions);
        }
    }
}

fn share(total: u64, part: u64, whole: u64) -> u64 {
    let share = u128::from(total) * u128::from(part) / u128::from(whole.max(1));
    share.try_into().unwrap_or(u64::MAX)
}

impl<V: View> View for Paced<'_, V> {
    /// The first is by slot.
    type State = (Vec<Pace>, V::State);
    type Item = V::Item;

    fn note(&self, state: &mut Self::State, at: Moment, change: Change, out: &mut Vec<V::Item>) {
        if at.time == 0 {
            return self.view.note(&mut state.1, at, change, out);
        }
        let pace = by_slot(&mut state.0, at.slot);
        let from = *pace.from.get_or_insert(at);
        match change {
            Change::Tick { waited_at } => {
                pace.spread(from, at, waited_at);
                pace.from = Some(at);
            }
            Change::End => {
                pace.held.push((at, change));
                let time = from.time.saturating_add(pace.usual(at.position - from.position));
                pace.spread(from, Moment { time: time.min(self.end).max(from.time), ..at }, None);
            }
            _ => {
                pace.held.push((at, change));
                if pace.held.len() < MAX_HELD {
                    return;
                }
            }
        }
        for (at, change) in pace.held.drain(..) {
            self.view.note(
                &mut state.1,
                Moment { time: at.time.max(self.start), ..at },
                change,
                out,
            );
        }
        match change {
            Change::End => *pace = Pace::default(),
            // A thread that waits may be one of thousands.
            Change::Tick { waited_at: Some(_) } => pace.held.shrink_to(KEPT),
            _ => {}
        }
    }

    fn write_all(&self, items: &[V::Item], out: &mut Vec<u8>) {
        self.view.write_all(items, out);
    }
}
