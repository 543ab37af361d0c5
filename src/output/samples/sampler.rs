//! Samples by `--itrace`. Only the steps that hold one, or lead up to one, are replayed.

use auxtrace_flow::{CodeReader, Step, Visit};

use super::BATCH_BYTES;
use super::itrace::{Itrace, Period};
use super::layout::{Counter, Layout};
use super::threads::{Prelude, Running, Threads};
use crate::capture::Capture;
use crate::perfdata::Sample;
use crate::pipeline::{Output, Passage};

pub struct Sampler<'a> {
    pub layout: Layout<'a>,
    itrace: &'a Itrace,
}

impl<'a> Sampler<'a> {
    pub fn new(capture: &'a Capture, itrace: &'a Itrace) -> Self {
        let instructions = itrace.period.map(|period| (Counter::Instructions, period.count()));
        let branches = itrace.samples_branches().then_some((Counter::Branches, 1));
        let counters: Vec<_> = instructions.into_iter().chain(branches).collect();
        Self { layout: Layout::new(capture, &counters, itrace.stack_depth), itrace }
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
    type Carry = Threads;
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
        spacing.saturating_mul(BATCH_BYTES / self.layout.sample_bytes())
    }

    fn prepare(&self, threads: &mut Threads, batch: &[Passage], code: &mut CodeReader) -> Prelude {
        threads.pass(&self.layout, batch, code)
    }

    fn render(
        &self,
        prelude: Prelude,
        batch: &[Passage],
        code: &mut CodeReader,
        samples: &mut u64,
        out: &mut Vec<u8>,
    ) {
        let period = match self.itrace.period {
            Some(Period::Instructions(period)) => period,
            _ => u64::MAX,
        };
        let (mut threads, mut visits) = (prelude.start(self.layout.depth), Vec::new());
        for (passage, notice) in batch.iter().zip(&prelude.notices) {
            out.extend_from_slice(notice);
            let Some(thread) = threads.get_mut(&passage.slot) else {
                continue;
            };
            let due = period - 1 - passage.instructions_before % period;
            let visits = &mut visits;
            Pass { sampler: self, passage, thread, code, samples, out, visits, period, due }.run();
        }
    }
}

/// One passage being sampled.
struct Pass<'s, 'p, 'c> {
    sampler: &'s Sampler<'s>,
    passage: &'p Passage,
    thread: &'s mut Running<'p>,
    code: &'s mut CodeReader<'c>,
    samples: &'s mut u64,
    out: &'s mut Vec<u8>,
    visits: &'s mut Vec<Visit>,
    period: u64,
    /// How many instructions come before the next one that is sampled.
    due: u64,
}

impl<'p> Pass<'_, 'p, '_> {
    fn run(&mut self) {
        let (sampler, passage) = (self.sampler, self.passage);
        if passage.after_gap {
            self.thread.trail.cut();
        }
        let by_count_only = self.period != u64::MAX && !sampler.itrace.samples_branches();
        if by_count_only && self.due >= passage.instructions {
            return self.thread.trail.defer(passage.space, passage.steps());
        }
        for (time, steps) in passage.timed_steps() {
            self.thread.stamp = sampler.layout.stamp(passage, time);
            // By time, the first instruction after the clock enters a new period is sampled.
            if sampler.time_slice(time)
                > sampler.time_slice(std::mem::replace(&mut self.thread.time, time))
            {
                self.due = 0;
            }
            self.steps(&passage.steps()[steps]);
        }
    }

    fn steps(&mut self, mut steps: &'p [Step]) {
        let each_branch = self.sampler.itrace.samples_branches();
        loop {
            let mut due = self.due;
            let passes = |step: &&Step| {
                let left = due.checked_sub(step.instructions.into()).filter(|_| !each_branch);
                left.inspect(|&left| due = left).is_some()
            };
            let (passed, rest) = steps.split_at(steps.iter().take_while(passes).count());
            self.due = due;
            self.thread.trail.defer(self.passage.space, passed);
            let [step, later @ ..] = rest else { return };
            self.step(step);
            steps = later;
        }
    }

    fn step(&mut self, step: &Step) {
        self.thread.trail.catch_up(self.code);
        self.thread.trail.enter(step);
        self.visits.clear();
        self.visits.extend(self.code.replay(self.passage.space, step));
        for index in 0..self.visits.len() {
            let visit = self.visits[index];
            match self.due.checked_sub(visit.instructions.into()) {
                Some(left) => self.due = left,
                None => self.instructions(&visit),
            }
            if let Some(branch) = visit.branch() {
                if self.sampler.itrace.wants(&branch) {
                    self.sample(Counter::Branches, branch.from, branch.to, 1);
                }
                self.thread.trail.push(branch);
            }
        }
    }

    fn instructions(&mut self, visit: &Visit) {
        let weight = self.sampler.itrace.period.map_or(0, Period::count);
        for (address, _) in self.code.instructions(self.passage.space, visit) {
            if self.due == 0 {
                self.sample(Counter::Instructions, address, 0, weight);
                self.due = self.period;
            }
            self.due -= 1;
        }
    }

    #[inline]
    fn sample(&mut self, counter: Counter, ip: u64, addr: u64, period: u64) {
        let sample = Sample {
            ip,
            addr,
            period,
            branches: self.thread.trail.branches(),
            ..Sample::default()
        };
        self.sampler.layout.write(counter, self.thread.stamp, sample, self.out);
        *self.samples += 1;
    }
}
