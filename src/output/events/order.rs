//! Puts the events of all sources, and the samples, in order of time.
//!
//! Stretches come in the order in which they start, and those of different CPUs overlap. So an
//! event waits until no stretch that is still to come can hold an older one.

use std::collections::BTreeMap;

use auxtrace_flow::{Event, Thread};
use foldhash::HashMap;

use super::{Entry, Events, Happening, What};
use crate::flow::{Reader, Stretch};

#[derive(Default)]
pub(super) struct Order {
    /// By time, then as they came.
    waiting: BTreeMap<(u64, u64), Happening>,
    count: u64,
    sources: HashMap<usize, Source>,
    /// The place in the order of each thread's latest event, by slot.
    threads: HashMap<usize, u64>,
    next_sample: usize,
    /// Whether the trace had any event but gaps.
    pub found_any: bool,
}

#[derive(Clone, Copy, Default)]
struct Source {
    thread: Option<Thread>,
    /// Where its flow has got to.
    address: Option<u64>,
    /// The place in the order of its latest event.
    place: u64,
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
        let mut source = self.sources.get(&stretch.source).copied().unwrap_or_default();
        let thread_place = self.threads.entry(stretch.slot).or_default();
        // A clock may step back, but no source's or thread's events change places.
        source.place = source.place.max(*thread_place).max(horizon.unwrap_or(0));

        let mut time = stretch.time.map(|ticks| system.nanoseconds(ticks));
        let mut hold = |what, address, time: Option<u64>| {
            source.place = source.place.max(horizon.and(time).unwrap_or(0));
            self.count += 1;
            let happening = Happening {
                what,
                thread: stretch.thread,
                space: stretch.space,
                source: stretch.source,
                time,
                address,
            };
            self.waiting.insert((source.place, self.count), happening);
        };
        let previous = source.thread.filter(|previous| *previous != stretch.thread);
        if stretch.after_gap || previous.is_some() {
            source.address = None;
        }
        if stretch.thread != Thread::UNKNOWN {
            source.thread = Some(stretch.thread);
            if let Some(previous) = previous.filter(|_| !view.samples.has_switches) {
                hold(What::SwitchFrom(previous), None, time);
            }
        }
        let events = stretch.events().map(|(step, event)| (step, Some(event)));
        let mut passed = 0;
        // What the events just before say of the next.
        let (mut named, mut bound) = (None, None);
        for (step, event) in events.chain([(stretch.steps().len(), None)]) {
            let steps = &stretch.steps()[std::mem::replace(&mut passed, step)..step];
            for step in steps.iter().take_while(|_| view.itrace.samples_branches()) {
                let branches = code.branches(stretch.space, step).iter().copied();
                for branch in branches.filter(|branch| view.itrace.wants(branch)) {
                    hold(What::Branch(branch), Some(branch.from), time);
                }
            }
            source.address = steps.last().map(|step| step.next).or(source.address);
            let Some(event) = event else { break };
            let address = match event {
                Event::Time(ticks) => {
                    time = Some(system.nanoseconds(ticks));
                    continue;
                }
                Event::Cycles(_) => continue,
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
            hold(What::Event(named.take().unwrap_or(event)), bound.take().or(address), time);
        }
        *thread_place = source.place;
        self.sources.insert(stretch.source, source);

        while let Some(entry) = self.pop(view, horizon.unwrap_or(0), false) {
            ready.push(entry);
        }
    }

    /// All that is left when the trace has ended.
    pub fn finish(mut self, view: &Events) -> impl Iterator<Item = Entry> {
        std::iter::from_fn(move || self.pop(view, u64::MAX, true))
    }

    /// The next line up to `horizon`. Samples that share no clock with the trace come after it.
    fn pop(&mut self, view: &Events, horizon: u64, at_end: bool) -> Option<Entry> {
        let place = self.waiting.first_key_value().map(|(key, _)| key.0);
        let place = place.filter(|place| *place <= horizon);
        let sample = view.samples.time(self.next_sample);
        let sample_is_next = match (sample, view.samples.are_placed) {
            (None, _) => false,
            (Some(_), _) if at_end && place.is_none() => true,
            (Some(time), placed) => placed && time < place.unwrap_or(horizon),
        };
        if sample_is_next {
            self.next_sample += 1;
            return Some(Entry::Sample(self.next_sample - 1));
        }
        place?;
        self.waiting.pop_first().map(|(_, event)| Entry::Trace(event))
    }
}
