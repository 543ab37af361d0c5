//! Puts the segments of all sources in one order: by time if they have it, else as they come.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use auxtrace_flow::{Opening, Segment, Tape, Time};

use super::backlog::Backlog;
use super::pool::Pooled;

/// The most steps that are held back. Only trace whose time makes no sense gets there.
const MAX_HELD_STEPS: usize = 4 << 20;
/// The most segments that wait for a source's next timestamp.
const MAX_UNDATED: usize = 256;

/// One segment of a tape; or, with an empty tape, the end of a source's run.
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
    pub fn segment(&self) -> Option<&Segment> {
        self.tape.segments.get(self.index)
    }

    fn weight(&self) -> usize {
        self.segment().map_or(0, |segment| segment.steps.len()) + 1
    }
}

/// A source, and the stream that holds this part of its trace.
type Origin = (usize, usize);

/// Where one source has got to in time.
pub struct Timeline {
    origin: Origin,
    /// The time of its latest segment.
    time: Option<u64>,
    /// After a pause, an ETM gives the time only some way into the flow. The time before the pause
    /// will not do, since the thread may have run elsewhere since.
    undated: Vec<Entry>,
    started: bool,
}

impl Timeline {
    pub fn new(source: usize, stream: usize, time: Option<u64>) -> Self {
        Self { origin: (source, stream), time, undated: Vec::new(), started: false }
    }
}

pub struct Merge {
    timed: bool,
    backlogs: BTreeMap<Origin, Backlog<Entry>>,
    /// Each backlog that holds something, under the time of its next segment.
    fronts: BTreeSet<(u64, Origin)>,
    held_steps: usize,
}

impl Merge {
    pub fn new(timed: bool) -> Self {
        Self { timed, backlogs: BTreeMap::new(), fronts: BTreeSet::new(), held_steps: 0 }
    }

    pub fn add(&mut self, timeline: &mut Timeline, tape: Pooled<Tape>) {
        let tape = Arc::new(tape);
        for (index, segment) in tape.segments.iter().enumerate() {
            let continued = segment.opening == Opening::Continued && timeline.started;
            let is_first = !std::mem::replace(&mut timeline.started, true);
            let entry = Entry {
                tape: tape.clone(),
                index,
                source: timeline.origin.0,
                is_first,
                time: segment.time.ticks(),
                horizon: None,
            };
            match segment.time {
                _ if !self.timed => self.hold(Origin::default(), None, entry),
                Time::At(ticks) => {
                    if !continued {
                        timeline.time = Some(ticks);
                    }
                    self.date(timeline, None);
                    self.hold(timeline.origin, timeline.time, entry);
                }
                _ => timeline.undated.push(entry),
            }
            if timeline.undated.len() > MAX_UNDATED {
                self.date(timeline, None);
            }
        }
    }

    /// The source's run has ended.
    pub fn close(&mut self, timeline: &mut Timeline, otherwise: Option<u64>) {
        self.date(timeline, otherwise);
        let (origin, tape) = (timeline.origin, Arc::default());
        let end =
            Entry { tape, index: 0, source: origin.0, is_first: false, time: None, horizon: None };
        self.hold(if self.timed { origin } else { Origin::default() }, None, end);
    }

    /// Dates what is undated by the source's latest time. If it never had one, its flow still needs
    /// a place in the order, which is `otherwise`.
    fn date(&mut self, timeline: &mut Timeline, otherwise: Option<u64>) {
        let Timeline { origin, time, .. } = *timeline;
        for entry in timeline.undated.drain(..) {
            self.hold(origin, time.or(otherwise), Entry { time, ..entry });
        }
    }

    /// Where in the order a source has got to, if it has given a time.
    pub fn reached(&self, timeline: &Timeline) -> Option<u64> {
        timeline.time.and(self.backlogs.get(&timeline.origin)).map(Backlog::latest)
    }

    fn hold(&mut self, origin: Origin, time: Option<u64>, entry: Entry) {
        self.held_steps += entry.weight();
        let backlog =
            self.backlogs.entry(origin).or_insert_with(|| Backlog::new(time.unwrap_or(0)));
        let before = backlog.front();
        backlog.push(time.unwrap_or(backlog.latest()), entry);
        if backlog.front() != before {
            if let Some(time) = before {
                self.fronts.remove(&(time, origin));
            }
            self.fronts.extend(backlog.front().map(|time| (time, origin)));
        }
    }

    /// The next segment, if none that is still to come can be older than it.
    pub fn pop(&mut self, floor: u64) -> Option<Entry> {
        let &(time, origin) = self.fronts.first()?;
        if time >= floor && floor != u64::MAX && self.held_steps <= MAX_HELD_STEPS {
            return None;
        }
        let backlog = self.backlogs.get_mut(&origin)?;
        let entry = backlog.pop()?;
        if backlog.front() != Some(time) {
            self.fronts.pop_first();
            self.fronts.extend(backlog.front().map(|time| (time, origin)));
        }
        self.held_steps -= entry.weight();
        Some(Entry { horizon: self.timed.then_some(time), ..entry })
    }
}
