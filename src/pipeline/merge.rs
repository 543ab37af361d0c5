//! Puts the segments of all sources in one order: by time if they have it, else as they come.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use auxtrace_flow::{Opening, Segment, Tape, Time};

use super::pool::Pooled;

/// The most steps that are held back. Only trace whose time makes no sense gets there.
const MAX_HELD_STEPS: usize = 4 << 20;
/// The most segments that wait for a source's next timestamp.
const MAX_UNDATED: usize = 256;

/// One segment of a tape.
pub struct Entry {
    pub tape: Arc<Pooled<Tape>>,
    pub index: usize,
    pub source: usize,
    /// Whether it is the first of its run, or of what follows a barrier.
    pub is_first: bool,
    pub time: Option<u64>,
    /// Its place in the order, once it has one by time.
    pub horizon: Option<u64>,
}

impl Entry {
    pub fn segment(&self) -> &Segment {
        &self.tape.segments[self.index]
    }
}

/// Where one source has got to in time.
#[derive(Default)]
pub struct Timeline {
    /// The place in the order of its latest segment. It never goes back.
    key: u64,
    /// After a pause, an ETM gives the time only some way into the flow. The time before the pause
    /// will not do, since the thread may have run elsewhere since.
    undated: Vec<Entry>,
    started: bool,
}

impl Timeline {
    pub fn starting_at(key: u64) -> Self {
        Self { key, ..Self::default() }
    }

    pub fn latest(&self) -> u64 {
        self.key
    }
}

pub struct Merge {
    timed: bool,
    /// The segments under each time and source, in the order in which they came.
    held: BTreeMap<(u64, usize), VecDeque<Entry>>,
    held_steps: usize,
}

impl Merge {
    pub fn new(timed: bool) -> Self {
        Self { timed, held: BTreeMap::new(), held_steps: 0 }
    }

    pub fn add(&mut self, source: usize, timeline: &mut Timeline, tape: Pooled<Tape>) {
        let tape = Arc::new(tape);
        for (index, segment) in tape.segments.iter().enumerate() {
            let continued = segment.opening == Opening::Continued && timeline.started;
            let is_first = !std::mem::replace(&mut timeline.started, true);
            let entry = Entry {
                tape: tape.clone(),
                index,
                source,
                is_first,
                time: segment.time.ticks(),
                horizon: None,
            };
            match segment.time {
                _ if !self.timed => self.hold((0, 0), entry),
                Time::At(ticks) => {
                    if !continued {
                        timeline.key = timeline.key.max(ticks);
                    }
                    self.close(timeline, 0);
                    self.hold((timeline.key, source), entry);
                }
                _ => timeline.undated.push(entry),
            }
            if timeline.undated.len() > MAX_UNDATED {
                self.close(timeline, 0);
            }
        }
    }

    /// Dates what is undated by the source's latest time. If it never had one, its flow still needs
    /// a place in the order, which is `otherwise`.
    pub fn close(&mut self, timeline: &mut Timeline, otherwise: u64) {
        let time = Some(timeline.key).filter(|&key| key != 0);
        for entry in timeline.undated.drain(..) {
            self.hold((time.unwrap_or(otherwise), entry.source), Entry { time, ..entry });
        }
    }

    fn hold(&mut self, key: (u64, usize), mut entry: Entry) {
        entry.horizon = self.timed.then_some(key.0);
        self.held_steps += entry.segment().steps.len() + 1;
        self.held.entry(key).or_default().push_back(entry);
    }

    /// The next segment, if none that is still to come can be older than it.
    pub fn pop(&mut self, floor: u64) -> Option<Entry> {
        let mut oldest = self.held.first_entry()?;
        if oldest.key().0 >= floor && floor != u64::MAX && self.held_steps <= MAX_HELD_STEPS {
            return None;
        }
        let entry = oldest.get_mut().pop_front()?;
        if oldest.get().is_empty() {
            oldest.remove();
        }
        self.held_steps -= entry.segment().steps.len() + 1;
        Some(entry)
    }
}
