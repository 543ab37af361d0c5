//! Cuts the flow where `--time` starts and ends.
//!
//! The time between two timestamps is shared equally among the instructions between them, as it is
//! for calls. So flow waits here for its thread's next timestamp, if that may cut it. Where the
//! thread stopped meanwhile, the flow is cut only at timestamps and stops.

use std::collections::VecDeque;
use std::ops::Range;

use auxtrace_flow::Event;

use super::stack::by_slot;
use super::{Options, Stretch};
use crate::capture::System;

/// Flow that stops with no timestamp is taken to have run at most this much slower than usual.
const MARGIN: u128 = 4;
/// The most stretches that wait for a timestamp.
const MAX_HELD: usize = 1 << 14;

/// Takes each thread's flow in order, and whether it is to be kept.
type Sink<'a> = &'a mut dyn FnMut(Stretch, bool);

#[derive(Clone)]
pub struct TimeFilter {
    bounds: Bounds,
    /// In the order in which they came, numbered by all their thread's instructions. Here
    /// `is_early` says only that one may be.
    held: VecDeque<Stretch>,
    /// By slot.
    threads: Vec<ThreadClock>,
    sources: Vec<SourceClock>,
}

/// The thread that a source ran last, and whether its tracing has gone off since.
#[derive(Clone, Default)]
struct SourceClock {
    slot: Option<usize>,
    is_off: bool,
}

#[derive(Clone, Copy)]
struct Bounds {
    start: u64,
    end: u64,
    keeps_early: bool,
}

#[derive(Clone, Default)]
struct ThreadClock {
    source: usize,
    instructions: u64,
    /// The latest timestamp, and the instructions before it.
    time: u64,
    timed: u64,
    /// Whether it has stopped since then, and whether it has had a gap.
    has_stopped: bool,
    has_gap: bool,
    /// The time and the instructions between timestamps that had no stop between them.
    pace: (u64, u64),
    /// Whether it has reached the start. All that it holds from then on is wanted, but for the
    /// instructions before `first` and those that are `late`.
    has_arrived: bool,
    first: u64,
    late: Range<u64>,
}

impl TimeFilter {
    pub fn new(options: &Options) -> Option<Self> {
        let (start, end) = options.time.clone()?.into_inner();
        let (held, threads, sources) = Default::default();
        let bounds = Bounds { start, end, keeps_early: options.keeps_early };
        Some(Self { bounds, held, threads, sources })
    }

    pub fn add(&mut self, system: &dyn System, mut stretch: Stretch, out: Sink) {
        let Bounds { start, keeps_early, .. } = self.bounds;
        let (slot, source) = (stretch.slot, stretch.source);
        let thread = by_slot(&mut self.threads, slot);
        thread.has_arrived |= start == 0;
        (stretch.instructions_before, stretch.is_early) = (thread.instructions, true);
        let is_off = &mut by_slot(&mut self.sources, source).is_off;
        *is_off &= stretch.instructions == 0 && !stretch.after_pause;
        if !*is_off {
            self.follow(system, &mut stretch, out);
        }
        // A CPU's clock runs on while its tracing is off, and the thread may be on another by then.
        // So those times select the events among them, and say nothing of the thread.
        if self.sources[source].is_off && !self.threads[slot].has_arrived {
            let is_reached = |ticks| system.nanoseconds(ticks) >= start;
            if !stretch.time.is_some_and(is_reached) {
                let Some(early) = stretch.split_at_time(is_reached) else {
                    out(stretch, keeps_early);
                    return self.release(system, out);
                };
                out(early, keeps_early);
            }
            stretch.is_early = false;
        }
        self.held.push_back(stretch);
        self.release(system, out);
    }

    /// The thread that `source` ran last stops there.
    pub fn leave(&mut self, system: &dyn System, source: usize, out: Sink) {
        if let Some(slot) = std::mem::take(by_slot(&mut self.sources, source)).slot
            && self.threads[slot].source == source
            && self.threads[slot].stop(self.bounds)
        {
            self.release_early(slot, out);
        }
        self.release(system, out);
    }

    /// Takes a thread's clock through a stretch, and passes on what that shows to be early.
    fn follow(&mut self, system: &dyn System, stretch: &mut Stretch, out: Sink) {
        let (slot, source, bounds) = (stretch.slot, stretch.source, self.bounds);
        let is_switch = self.sources[source].slot != Some(slot);
        if is_switch {
            self.leave(system, source, out);
            self.sources[source].slot = Some(slot);
        }
        let thread = &mut self.threads[slot];
        let resumes = stretch.after_pause || is_switch || thread.source != source;
        let mut was_early = resumes && thread.stop(bounds);
        thread.source = source;
        thread.has_gap |= stretch.after_gap;
        was_early |= thread.tick(bounds, stretch.time.map_or(0, |ticks| system.nanoseconds(ticks)));

        let (mut early_events, mut counted) = (None, 0);
        for (index, (step, event)) in stretch.events().enumerate() {
            thread.has_gap |= matches!(event, Event::Gap(_));
            if matches!(event, Event::Time(_) | Event::TraceOff) {
                thread.instructions += stretch.instructions_in(counted..step);
                counted = step;
                let is_early = match event.time() {
                    Some(ticks) => thread.tick(bounds, system.nanoseconds(ticks)),
                    None => thread.stop(bounds),
                };
                early_events = is_early.then_some(index).or(early_events);
            }
            if matches!(event, Event::TraceOff) && step == stretch.steps().len() {
                self.sources[source].is_off = true;
                break;
            }
        }
        thread.instructions = stretch.numbers().end;
        if was_early || early_events.is_some() {
            self.release_early(slot, out);
        }
        if let Some(count) = early_events {
            out(stretch.split_events(count), bounds.keeps_early);
        }
    }

    /// Early flow does not wait its turn, since only each thread's own order matters there.
    fn release_early(&mut self, slot: usize, out: Sink) {
        self.held.retain(|stretch| {
            let is_early = stretch.slot == slot && stretch.is_early;
            if is_early {
                out(stretch.clone(), self.bounds.keeps_early);
            }
            !is_early
        });
    }

    fn release(&mut self, system: &dyn System, out: Sink) {
        let Bounds { end, keeps_early, .. } = self.bounds;
        let is_past = |ticks| system.nanoseconds(ticks) > end;
        while (self.held.len() >= MAX_HELD || !self.held.front().is_some_and(|it| self.waits(it)))
            && let Some(stretch) = self.held.pop_front()
        {
            let ThreadClock { has_arrived, first, ref late, .. } = self.threads[stretch.slot];
            let pieces = stretch.cut(system, first).into_iter();
            for mut piece in pieces.flat_map(|it| it.cut(system, late.start)) {
                let number = piece.instructions_before;
                piece.is_early &= !has_arrived || number < first;
                let is_late = late.contains(&number) || piece.time.is_some_and(is_past);
                if is_late || piece.is_early && !keeps_early {
                    out(piece, false);
                } else {
                    out(piece.split_at_time(is_past).unwrap_or(piece), true);
                }
            }
        }
    }

    /// Whether a timestamp to come can cut it.
    fn waits(&self, stretch: &Stretch) -> bool {
        let (thread, end) = (&self.threads[stretch.slot], self.bounds.end);
        let may_end = end != u64::MAX && thread.time < end && thread.is_steady();
        stretch.is_early && !thread.has_arrived || may_end && thread.timed < stretch.numbers().end
    }
}

impl ThreadClock {
    /// Takes a timestamp, and says whether that shows all the flow before it to be early.
    fn tick(&mut self, Bounds { start, end, keeps_early }: Bounds, time: u64) -> bool {
        if time == self.time {
            return false;
        }
        let (from, timed, count) = (self.time, self.timed, self.instructions - self.timed);
        let cuts = |moment| self.is_steady() && from < moment && moment < time;
        let share = |moment: u64| u128::from(moment - from) * u128::from(count);
        let length = time.saturating_sub(from);
        // Calls need the timestamp before the start, to be given their times.
        let (cuts_start, cuts_end) = (cuts(start) && !self.has_arrived && !keeps_early, cuts(end));
        if cuts_start {
            self.first = timed + (share(start) / u128::from(length)) as u64;
        }
        if cuts_end {
            self.late = timed + share(end + 1).div_ceil(length.into()) as u64..self.instructions;
        }
        if !self.has_stopped && from != 0 && count != 0 {
            self.pace = (self.pace.0.saturating_add(length), self.pace.1 + count);
        }
        let is_early = !self.has_arrived && (time <= start || from == 0);
        self.has_arrived |= time >= start;
        (self.time, self.timed) = (time, self.instructions);
        (self.has_stopped, self.has_gap) = (false, false);
        is_early
    }

    /// Stops, and says whether all the flow so far is taken to be early.
    fn stop(&mut self, Bounds { start, .. }: Bounds) -> bool {
        let (count, (time, timed)) = (u128::from(self.instructions - self.timed), self.pace);
        // The pace rests on where reading began. With a floor, that of calls until theirs is known,
        // it has no say in faster flow.
        let longest = MARGIN * count.max(count * u128::from(time) / u128::from(timed.max(1)));
        self.has_arrived |= self.time != 0 && u128::from(self.time) + longest >= u128::from(start);
        self.has_stopped = true;
        !self.has_arrived
    }

    /// Whether its instructions account for all the time since the latest timestamp.
    fn is_steady(&self) -> bool {
        self.time != 0 && !self.has_stopped && !self.has_gap
    }
}
