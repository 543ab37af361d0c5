//! Samples whose branch stacks hold every branch exactly once.
//!
//! A sample is written at each thread's Nth, 2Nth, … branch, and wherever its stack starts afresh.

use super::BATCH_BYTES;
use super::layout::{Counter, SampleLayout, Stamp};
use super::threads::{Prelude, Running, Trails};
use crate::capture::Capture;
use crate::flow::{Output, Reader, Stretch};
use crate::perfdata::{BranchEntry, SampleRecord};

pub struct Exact<'a> {
    pub layout: SampleLayout<'a>,
}

impl<'a> Exact<'a> {
    pub fn new(capture: &'a Capture, depth: usize) -> Self {
        Self { layout: SampleLayout::new(capture, &[(Counter::Branches, depth as u64)], depth) }
    }

    /// Writes what is left in each thread's stack, and gives the number of samples.
    pub fn finish(&self, threads: &Trails, out: &mut Vec<u8>) -> u64 {
        let flush = |latest: &super::threads::Latest| {
            self.write(&latest.trail.branches, latest.branches % self.depth(), latest.stamp, out)
        };
        threads.latest.iter().map(flush).sum()
    }

    fn depth(&self) -> u64 {
        self.layout.depth as u64
    }

    /// Writes at most the newest `fresh` branches of `stack`, and gives the number of samples.
    fn write(&self, stack: &[BranchEntry], fresh: u64, stamp: Stamp, out: &mut Vec<u8>) -> u64 {
        let branches = &stack[..stack.len().min(fresh as usize)];
        let Some(newest) = branches.first() else {
            return 0;
        };
        let (ip, period) = (newest.to.get(), branches.len() as u64);
        self.layout.write(
            Counter::Branches,
            stamp,
            SampleRecord { ip, period, branches, ..SampleRecord::default() },
            out,
        );
        1
    }
}

impl Output for Exact<'_> {
    type Carry = Trails;
    type Prelude = Prelude;
    /// The number of samples.
    type Tally = u64;

    fn batch_instructions(&self) -> u64 {
        4 * BATCH_BYTES / size_of::<BranchEntry>() as u64
    }

    fn needs_pauses(&self) -> bool {
        false
    }

    fn prepare(&self, threads: &mut Trails, batch: &[Stretch], code: &mut Reader) -> Prelude {
        threads.pass(&self.layout, batch, code)
    }

    fn render(
        &self,
        prelude: Prelude,
        batch: &[Stretch],
        code: &mut Reader,
        samples: &mut u64,
        out: &mut Vec<u8>,
    ) {
        let mut threads = prelude.start(self.layout.depth);
        for (stretch, notice) in batch.iter().zip(&prelude.notices) {
            let Some(Running { trail, stamp, .. }) = threads.get_mut(&stretch.slot) else {
                continue;
            };
            let mut fresh = stretch.branches_before % self.depth();
            // Before the notice, which may replace the mappings that these branches are in.
            if stretch.after_gap
                || stretch.steps().first().is_some_and(|step| !trail.continues(step))
            {
                *samples += self.write(trail.branches(), fresh, *stamp, out);
                trail.cut();
            }
            out.extend_from_slice(notice);
            for (time, steps) in stretch.timed_steps() {
                let now = self.layout.stamp(stretch, time);
                for step in &stretch.steps()[steps] {
                    if !trail.continues(step) {
                        *samples += self.write(trail.branches(), fresh, *stamp, out);
                    }
                    trail.enter(step);
                    *stamp = now;
                    for &branch in code.branches(stretch.space, step) {
                        trail.push(branch);
                        fresh += 1;
                        if fresh == self.depth() {
                            *samples +=
                                self.write(trail.branches(), std::mem::take(&mut fresh), now, out);
                        }
                    }
                }
            }
        }
    }
}
