//! Puts the segments of all sources in one order: by time if they have it, else as they come.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use auxtrace_flow::{Opening, Segment, Tape, Time};

use super::backlog::Backlog;
use super::pool::Pooled;

/// The most steps that are held back. Only trace whose time makes no sense gets there.
const MAX_HELD_STEPS: usize = 4 << 20;
/// The most segments that wait for a source's next timestamp.
const MAX_UNDATED: usize = 256;

pub type SharedTape = Arc<Pooled<Tape>>;

/// A source, and the stream that holds this part of its trace.
type SourceInStream = (usize, usize);

/// A segment whose turn has come.
pub struct Merged<'m> {
    pub tape: &'m SharedTape,
    /// None at the end of a source's run.
    pub segment: Option<&'m Segment>,
    pub source: usize,
    /// Whether it is the first of its run, or of what follows a barrier.
    pub is_first: bool,
    pub time: Option<u64>,
    /// Its place in the order, if that is by time.
    pub horizon: Option<u64>,
    pub key: MergeKey,
}

/// Which side of a [`Cut`](super::Cut) a segment is on depends on this alone.
#[derive(Clone, Copy)]
pub struct MergeKey {
    pub stream: usize,
    /// The one in which it was dated.
    pub chunk: usize,
    pub time: u64,
}

/// Consecutive segments of a tape.
#[derive(Clone)]
struct Segments {
    tape: SharedTape,
    indices: Range<usize>,
    origin: SourceInStream,
    chunk: usize,
    is_first: bool,
}

/// Where one source has got to in time.
#[derive(Clone)]
pub struct SourceClock {
    origin: SourceInStream,
    /// The time of its latest segment.
    time: Option<u64>,
    /// After a pause, an ETM gives the time only some way into the flow. The time before the pause
    /// will not do, since the thread may have run elsewhere since.
    undated: VecDeque<Segments>,
    started: bool,
}

impl SourceClock {
    pub fn new(source: usize, stream: usize, time: Option<u64>) -> Self {
        Self { origin: (source, stream), time, undated: VecDeque::new(), started: false }
    }

    pub fn time(&self) -> Option<u64> {
        self.time
    }

    pub fn is_dated(&self) -> bool {
        self.undated.is_empty()
    }

    fn count_undated(&self) -> usize {
        self.undated.iter().map(|segments| segments.indices.len()).sum()
    }
}

/// What one origin has waiting.
#[derive(Default)]
struct Waiting {
    /// For each segment, the time that it was put in order by, and its own.
    times: Backlog<(u64, Option<u64>)>,
    segments: VecDeque<Segments>,
}

impl Waiting {
    fn date(&mut self, count: usize, order: Option<u64>, own: Option<u64>) {
        let order = order.unwrap_or(self.times.latest());
        (0..count).for_each(|_| self.times.push(order, (order, own)));
    }
}

pub struct Merge {
    timed: bool,
    /// The number of the chunk that is being stitched.
    pub(super) chunk: usize,
    waiting: BTreeMap<SourceInStream, Waiting>,
    /// Each origin that has something waiting, under the time of its next segment.
    fronts: BTreeSet<(u64, SourceInStream)>,
    held_steps: usize,
}

impl Merge {
    pub fn new(timed: bool) -> Self {
        Self { timed, chunk: 0, waiting: BTreeMap::new(), fronts: BTreeSet::new(), held_steps: 0 }
    }

    pub fn add(&mut self, clock: &mut SourceClock, tape: Pooled<Tape>) {
        if tape.segments.is_empty() {
            return;
        }
        let (timed, mut undated) = (self.timed, clock.count_undated());
        let is_first = !std::mem::replace(&mut clock.started, true);
        self.change(clock.origin, |waiting| {
            for (index, segment) in tape.segments.iter().enumerate() {
                match segment.time {
                    _ if !timed => waiting.date(1, None, segment.time.ticks()),
                    Time::At(ticks) => {
                        if segment.opening != Opening::Continued || is_first && index == 0 {
                            clock.time = Some(ticks);
                        }
                        waiting.date(std::mem::take(&mut undated), clock.time, clock.time);
                        waiting.date(1, clock.time, Some(ticks));
                    }
                    _ => undated += 1,
                }
                if undated > MAX_UNDATED {
                    waiting.date(std::mem::take(&mut undated), clock.time, clock.time);
                }
            }
        });
        let (indices, origin) = (0..tape.segments.len(), clock.origin);
        clock.undated.push_back(Segments {
            tape: tape.into(),
            indices,
            origin,
            chunk: 0,
            is_first,
        });
        self.hold(clock, undated);
    }

    /// The source's run has ended. If it never had a time, its flow still needs a place in the
    /// order, which is `otherwise`.
    pub fn close(&mut self, clock: &mut SourceClock, otherwise: Option<u64>) {
        self.change(clock.origin, |waiting| {
            waiting.date(clock.count_undated(), clock.time.or(otherwise), clock.time);
            waiting.date(1, None, None);
        });
        let (tape, origin) = (Arc::default(), clock.origin);
        clock.undated.push_back(Segments {
            tape,
            indices: 0..1,
            origin,
            chunk: 0,
            is_first: false,
        });
        self.hold(clock, 0);
    }

    /// Where in the order a source has got to, if it has given a time.
    pub fn reached(&self, clock: &SourceClock) -> Option<u64> {
        let waiting = self.waiting.get(&clock.origin).filter(|_| clock.time.is_some());
        waiting.map(|waiting| waiting.times.latest())
    }

    /// Gives `each` the segments than which none that is still to come can be older.
    pub fn drain(&mut self, floor: u64, mut each: impl FnMut(Merged)) {
        let is_due = |time, held| time < floor || floor == u64::MAX || held > MAX_HELD_STEPS;
        while let Some(&(_, origin)) =
            self.fronts.first().filter(|it| is_due(it.0, self.held_steps))
            && let Some(Waiting { times, segments }) = self.waiting.get_mut(&origin)
        {
            self.fronts.pop_first();
            let rival = self.fronts.first().copied();
            while let Some(horizon) = times.front().filter(|&it| is_due(it, self.held_steps))
                && rival.is_none_or(|rival| (horizon, origin) < rival)
                && let (Some((order, time)), Some(next)) = (times.pop(), segments.front_mut())
            {
                let segment = next.indices.next().and_then(|index| next.tape.segments.get(index));
                self.held_steps -= weight(segment);
                each(Merged {
                    tape: &next.tape,
                    segment,
                    source: next.origin.0,
                    is_first: std::mem::take(&mut next.is_first),
                    time,
                    horizon: self.timed.then_some(horizon),
                    key: MergeKey { stream: next.origin.1, chunk: next.chunk, time: order },
                });
                if next.indices.is_empty() {
                    segments.pop_front();
                }
            }
            self.fronts.extend(times.front().map(|time| (time, origin)));
        }
    }

    /// Takes over all but the last `undated` of a clock's segments.
    fn hold(&mut self, clock: &mut SourceClock, undated: usize) {
        let mut count = clock.count_undated() - undated;
        let waiting = self.waiting.entry(self.sharing(clock.origin)).or_default();
        while let Some(first) = clock.undated.front_mut().filter(|_| count != 0) {
            let end = first.indices.end.min(first.indices.start + count);
            let indices = std::mem::replace(&mut first.indices.start, end)..end;
            count -= indices.len();
            let weights = indices.clone().map(|index| weight(first.tape.segments.get(index)));
            self.held_steps += weights.sum::<usize>();
            waiting.segments.push_back(Segments { indices, chunk: self.chunk, ..first.clone() });
            first.is_first = false;
            if first.indices.is_empty() {
                clock.undated.pop_front();
            }
        }
    }

    fn change(&mut self, origin: SourceInStream, change: impl FnOnce(&mut Waiting)) {
        let origin = self.sharing(origin);
        let waiting = self.waiting.entry(origin).or_default();
        waiting.times.front().inspect(|&time| _ = self.fronts.remove(&(time, origin)));
        change(waiting);
        self.fronts.extend(waiting.times.front().map(|time| (time, origin)));
    }

    /// Without time, all wait in one line.
    fn sharing(&self, origin: SourceInStream) -> SourceInStream {
        if self.timed { origin } else { SourceInStream::default() }
    }
}

fn weight(segment: Option<&Segment>) -> usize {
    segment.map_or(0, |segment| segment.steps.len()) + 1
}
