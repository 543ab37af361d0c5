//! Puts the events of all sources, and the samples, in order of time.
//!
//! Stretches come in the order in which they start, and those of different CPUs overlap. So an
//! event waits until no stretch that is still to come can hold an older one.

use std::collections::BTreeMap;

use auxtrace_flow::{Event, Thread};
use foldhash::HashMap;

use super::{Entry, Events, Occurrence, TraceEvent};
use crate::flow::{Item, Reader, Stretch};
use crate::output::views::{Origin, count_cycles};

#[derive(Default)]
pub(super) struct Order {
    /// By the time that they are sorted at, then as they came.
    waiting: BTreeMap<(u64, u64), TraceEvent>,
    count: u64,
    sources: HashMap<usize, SourceEvents>,
    /// By slot.
    threads: HashMap<usize, ThreadEvents>,
    next_sample: usize,
    /// Whether the trace had any event but gaps.
    pub found_any: bool,
}

#[derive(Clone, Copy, Default)]
struct SourceEvents {
    thread: Option<Thread>,
    /// Where its flow has got to.
    address: Option<u64>,
    /// The time that its latest event is sorted at.
    sort_time: u64,
}

#[derive(Default)]
struct ThreadEvents {
    sort_time: u64,
    cycles: Option<u64>,
}

impl Order {
    /// Takes a stretch's events, and moves to `ready` what can no longer be overtaken.
    pub fn add(
        &mut self,
        view: &Events,
        stretch: &Stretch,
        code: &mut Reader,
        ready: &mut Vec<Entry>,
    ) {
        let system = &view.capture.system;
        let horizon = stretch.horizon.map(|ticks| system.nanoseconds(ticks));
        let source = self.sources.entry(stretch.source).or_default();
        let thread = self.threads.entry(stretch.slot).or_default();
        // A clock may step back, but no source's or thread's events change places.
        source.sort_time = source.sort_time.max(thread.sort_time).max(horizon.unwrap_or(0));

        let mut origin = Origin { cycles: thread.cycles, ..Origin::of(view.capture, stretch) };
        let mut hold = |kind, address, origin: Origin| {
            source.sort_time = source.sort_time.max(horizon.and(origin.time).unwrap_or(0));
            self.count += 1;
            self.waiting.insert(
                (source.sort_time, self.count),
                TraceEvent { kind, source: stretch.source, origin, address },
            );
        };
        let previous = source.thread.filter(|previous| *previous != stretch.thread);
        if stretch.after_gap || previous.is_some() {
            source.address = None;
        }
        if stretch.thread != Thread::UNKNOWN {
            source.thread = Some(stretch.thread);
            if let Some(previous) = previous.filter(|_| !view.samples.has_switches) {
                hold(Occurrence::SwitchFrom(previous), None, origin);
            }
        }
        // What the events just before say of the next.
        let (mut named, mut bound) = (None, None);
        for item in stretch.items() {
            let event = match item {
                Item::Event(event) => event,
                Item::Steps(steps) => {
                    for step in steps.iter().take_while(|_| view.itrace.samples_branches()) {
                        let branches = code.branches(stretch.space, step).iter().copied();
                        for branch in branches.filter(|branch| view.itrace.wants(branch)) {
                            hold(Occurrence::Branch(branch), Some(branch.from), origin);
                        }
                    }
                    source.address = steps.last().map(|step| step.next);
                    continue;
                }
            };
            let address = match event {
                Event::Time(ticks) => {
                    origin.time = Some(system.nanoseconds(ticks));
                    continue;
                }
                Event::Cycles(_) => {
                    count_cycles(&mut origin.cycles, event);
                    continue;
                }
                Event::Address(address) => {
                    bound = Some(address);
                    continue;
                }
                Event::Far { restated: true, .. } => {
                    named = Some(event);
                    continue;
                }
                Event::TraceOn(address) => Some(*source.address.insert(address)),
                Event::SystemCall(address) | Event::Exception { address, .. } => {
                    source.address = None;
                    Some(address)
                }
                Event::Gap(cause) => cause.address,
                Event::TraceOff | Event::Transaction(_) | Event::Value(_) => source.address,
                _ => None,
            };
            self.found_any |= !matches!(event, Event::Gap(_));
            hold(
                Occurrence::Event(named.take().unwrap_or(event)),
                bound.take().or(address),
                origin,
            );
        }
        *thread = ThreadEvents { sort_time: source.sort_time, cycles: origin.cycles };

        while let Some(entry) = self.pop(view, horizon.unwrap_or(0), false) {
            ready.push(entry);
        }
    }

    /// All that is left when the trace has ended.
    pub fn finish(mut self, view: &Events) -> impl Iterator<Item = Entry> {
        std::iter::from_fn(move || self.pop(view, u64::MAX, true))
    }

    /// The next row up to `horizon`. Samples that share no clock with the trace come after it.
    fn pop(&mut self, view: &Events, horizon: u64, at_end: bool) -> Option<Entry> {
        let first = self.waiting.first_key_value().map(|(key, _)| key.0);
        let first = first.filter(|time| *time <= horizon);
        let sample = view.samples.time(self.next_sample);
        let sample_is_next = match (sample, view.samples.are_placed) {
            (None, _) => false,
            (Some(_), _) if at_end && first.is_none() => true,
            (Some(time), placed) => placed && time < first.unwrap_or(horizon),
        };
        if sample_is_next {
            self.next_sample += 1;
            return Some(Entry::Sample(self.next_sample - 1));
        }
        first?;
        self.waiting.pop_first().map(|(_, event)| Entry::Trace(event))
    }
}
