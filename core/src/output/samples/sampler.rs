//! Samples by `--itrace`. Only the steps that hold one, or lead up to one, are replayed.

use std::ops::Range;

use auxtrace_flow::{Event, Step, Visit};

use super::itrace::{Itrace, Period};
use super::layout::{Counter, SampleLayout};
use super::threads::{Prelude, Running, Trails};
use super::{BATCH_BYTES, events};
use crate::capture::Capture;
use crate::flow::{Output, Reader, Stretch};
use crate::output::calls::{BATCH_INSTRUCTIONS, Journal};
use crate::perfdata::SampleRecord;

pub struct Sampler<'a> {
    pub layout: SampleLayout<'a>,
    itrace: &'a Itrace,
}

impl<'a> Sampler<'a> {
    pub fn new(capture: &'a Capture, itrace: &'a Itrace) -> Self {
        let instructions = itrace.period.map(|period| (Counter::Instructions, period.count()));
        let branches = itrace.samples_branches().then_some((Counter::Branches, 1));
        let mut counters: Vec<_> = instructions.into_iter().chain(branches).collect();
        counters.extend(events::counters(itrace).map(|counter| (counter, 1)));
        if counters.is_empty() && itrace.errors.is_some() {
            // A file of error records alone still needs an event.
            counters.push((Counter::Instructions, 1));
        }
        Self {
            layout: SampleLayout::new(capture, &counters, itrace.stack_depth)
                .with_chains(itrace.chain_depth),
            itrace,
        }
    }

    /// Which period of time `ticks` lies in, if the period is one of time.
    fn time_slice(&self, ticks: Option<u64>) -> Option<u64> {
        match self.itrace.period? {
            Period::Instructions(_) => None,
            Period::Ticks(period) => Some(ticks? / period),
            Period::Nanoseconds(period) => {
                Some(self.layout.capture.system.nanoseconds(ticks?) / period)
            }
        }
    }
}

impl Output for Sampler<'_> {
    type Carry = Trails;
    type Prelude = Prelude;
    /// The number of samples.
    type Tally = u64;

    fn batch_instructions(&self) -> u64 {
        let spacing = match self.itrace.period {
            Some(Period::Instructions(period)) => period,
            Some(_) => 16,
            None => u64::MAX,
        };
        let spacing = if self.itrace.samples_branches() { spacing.min(4) } else { spacing };
        let instructions = spacing.saturating_mul(BATCH_BYTES / self.layout.sample_bytes());
        if self.layout.chain_depth != 0 {
            instructions.min(BATCH_INSTRUCTIONS)
        } else {
            instructions
        }
    }

    fn needs_pauses(&self) -> bool {
        self.layout.chain_depth != 0
    }

    fn prepare(&self, threads: &mut Trails, batch: &[Stretch], code: &mut Reader) -> Prelude {
        threads.pass(&self.layout, batch, code)
    }

    fn render(
        &self,
        mut prelude: Prelude,
        batch: &[Stretch],
        code: &mut Reader,
        samples: &mut u64,
        out: &mut Vec<u8>,
    ) {
        let period = match self.itrace.period {
            Some(Period::Instructions(period)) => period,
            _ => u64::MAX,
        };
        let (mut threads, mut visits) = (prelude.start(self.layout.depth), Vec::new());
        for (stretch, notice) in batch.iter().zip(&prelude.notices) {
            out.extend_from_slice(notice);
            let Some(thread) = threads.get_mut(&stretch.slot) else {
                continue;
            };
            let due = period - 1 - stretch.instructions_before % period;
            let visits = &mut visits;
            Pass {
                sampler: self,
                stretch,
                thread,
                code,
                samples,
                out,
                visits,
                journal: &mut prelude.journal,
                position: stretch.instructions_before,
                period,
                due,
            }
            .run();
        }
    }
}

/// One stretch being sampled.
struct Pass<'s, 'p, 'c> {
    sampler: &'s Sampler<'s>,
    stretch: &'p Stretch,
    thread: &'s mut Running<'p>,
    code: &'s mut Reader<'c>,
    samples: &'s mut u64,
    out: &'s mut Vec<u8>,
    visits: &'s mut Vec<Visit>,
    journal: &'s mut Journal,
    /// How many instructions the thread ran before the step or visit at hand.
    position: u64,
    period: u64,
    /// How many instructions come before the next one that is sampled.
    due: u64,
}

impl<'p> Pass<'_, 'p, '_> {
    fn run(&mut self) {
        let (sampler, stretch) = (self.sampler, self.stretch);
        if stretch.after_gap {
            self.thread.trail.cut();
        }
        let by_count_only = self.period != u64::MAX && !sampler.itrace.samples_branches();
        let each_event = sampler.itrace.samples_events();
        if by_count_only && !each_event {
            return self.by_count();
        }
        let (mut time, mut done, mut address) = (stretch.time, 0, None);
        for (index, event) in stretch.events() {
            self.steps_at(time, done..index);
            done = index;
            match event {
                Event::Time(ticks) => time = Some(ticks),
                Event::Address(of_next) => address = Some(of_next),
                event if each_event => self.event(time, event, address.take()),
                _ => {}
            }
        }
        self.steps_at(time, done..stretch.steps().len());
    }

    /// Goes from sample to sample, and reads neither the steps nor the events between them.
    fn by_count(&mut self) {
        let (stretch, mut clock) = (self.stretch, self.stretch.clock());
        let mut steps = 0..stretch.steps().len();
        while let Some(index) = self.next_due(&mut steps) {
            self.thread.stamp = self.sampler.layout.stamp(stretch, clock(index));
            self.step(&stretch.steps()[index]);
        }
    }

    fn event(&mut self, time: Option<u64>, event: Event, address: Option<u64>) {
        let Sampler { layout, itrace } = self.sampler;
        self.thread.stamp = layout.stamp(self.stretch, time);
        if let (Event::Gap(cause), Some(ignored)) = (event, &itrace.errors)
            && !ignored.contains(&cause.reason)
        {
            events::write_error(cause, self.thread.stamp, self.out);
        } else if let Some((counter, raw)) = events::sample(event)
            && events::counters(itrace).any(|wanted| wanted == counter)
        {
            self.thread.trail.catch_up(self.code);
            let ip = address.unwrap_or(self.thread.next);
            self.sample(counter, self.position, [ip, 0], 1, &raw);
        }
    }

    fn steps_at(&mut self, time: Option<u64>, mut steps: Range<usize>) {
        let (sampler, all) = (self.sampler, self.stretch.steps());
        let Some(last) = all[steps.clone()].last() else {
            return;
        };
        self.thread.stamp = sampler.layout.stamp(self.stretch, time);
        // By time, the first instruction after the clock enters a new period is sampled.
        if sampler.time_slice(time)
            > sampler.time_slice(std::mem::replace(&mut self.thread.time, time))
        {
            self.due = 0;
        }
        if sampler.itrace.samples_branches() {
            all[steps].iter().for_each(|step| self.step(step));
        } else {
            while let Some(index) = self.next_due(&mut steps) {
                self.step(&all[index]);
            }
        }
        self.thread.next = last.next;
    }

    /// Takes off `steps` those up to the next that holds a sample, and gives that one's index.
    #[inline]
    fn next_due(&mut self, steps: &mut Range<usize>) -> Option<usize> {
        let due = self.due;
        let reached = self.stretch.pass(steps.clone(), &mut self.due);
        self.position += due - self.due;
        self.thread.trail.defer(self.stretch.space, &self.stretch.steps()[steps.start..reached]);
        steps.start = reached;
        steps.next()
    }

    fn step(&mut self, step: &Step) {
        self.thread.trail.catch_up(self.code);
        self.thread.trail.enter(step);
        self.visits.clear();
        self.visits.extend(self.code.replay(self.stretch.space, step));
        for index in 0..self.visits.len() {
            let visit = self.visits[index];
            match self.due.checked_sub(visit.instructions.into()) {
                Some(left) => self.due = left,
                None => self.instructions(&visit),
            }
            self.position += u64::from(visit.instructions);
            if let Some(branch) = visit.branch() {
                if self.sampler.itrace.wants(&branch) {
                    let addresses = [branch.from, branch.to];
                    self.sample(Counter::Branches, self.position - 1, addresses, 1, &[]);
                }
                self.thread.trail.push(branch);
            }
        }
    }

    fn instructions(&mut self, visit: &Visit) {
        let weight = self.sampler.itrace.period.map_or(0, Period::count);
        let instructions = self.code.instructions(self.stretch.space, visit);
        for (position, (address, _)) in (self.position..).zip(instructions) {
            if self.due == 0 {
                self.sample(Counter::Instructions, position, [address, 0], weight, &[]);
                self.due = self.period;
            }
            self.due -= 1;
        }
    }

    #[inline]
    fn sample(
        &mut self,
        counter: Counter,
        position: u64,
        [ip, addr]: [u64; 2],
        period: u64,
        raw: &[u8],
    ) {
        let callchain = match self.sampler.layout.chain_depth {
            0 => &[],
            depth => self.journal.chain(self.stretch.slot, position, ip, depth),
        };
        let sample = SampleRecord {
            ip,
            addr,
            period,
            callchain,
            raw,
            branches: self.thread.trail.branches(),
            ..SampleRecord::default()
        };
        self.sampler.layout.write(counter, self.thread.stamp, sample, self.out);
        *self.samples += 1;
    }
}
