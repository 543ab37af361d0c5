//! What each thread carries from batch to batch.

use auxtrace_flow::Step;
use foldhash::HashMap;

use super::announce::Announcer;
use super::layout::{SampleLayout, Stamp};
use super::trail::{Saved, Trail};
use crate::flow::{Reader, Stretch};
use crate::output::calls::{Chains, Journal};

/// A thread after its latest step.
#[derive(Clone, Default)]
pub struct Latest {
    pub trail: Saved,
    /// The time of that step, in ticks.
    pub time: Option<u64>,
    pub stamp: Stamp,
    pub branches: u64,
    /// The address that it leads to.
    pub next: u64,
}

#[derive(Default)]
pub struct Trails {
    pub announcer: Announcer,
    /// By slot.
    pub latest: Vec<Latest>,
    pub ran_64_bit: bool,
    chains: Chains,
}

/// The threads of one batch, as they are at its start.
#[derive(Default)]
pub struct Prelude {
    latest: HashMap<usize, Latest>,
    /// For each stretch, the records that must come before its samples.
    pub notices: Vec<Vec<u8>>,
    pub(super) journal: Journal,
}

/// A thread while a batch is rendered.
pub struct Running<'p> {
    pub trail: Trail<'p>,
    pub time: Option<u64>,
    pub stamp: Stamp,
    pub next: u64,
}

impl Prelude {
    /// By slot.
    pub fn start<'p>(&self, depth: usize) -> HashMap<usize, Running<'p>> {
        let start = |(&slot, latest): (&usize, &Latest)| {
            let trail = Trail::new(depth, &latest.trail);
            (slot, Running { trail, time: latest.time, stamp: latest.stamp, next: latest.next })
        };
        self.latest.iter().map(start).collect()
    }
}

impl Trails {
    /// Moves on past a batch, and gives what rendering it takes.
    pub fn pass(&mut self, layout: &SampleLayout, batch: &[Stretch], code: &mut Reader) -> Prelude {
        let (mut prelude, mut trails) = (Prelude::default(), HashMap::default());
        for stretch in batch {
            if self.latest.len() <= stretch.slot {
                self.latest.resize_with(stretch.slot + 1, Latest::default);
            }
            let latest = &mut self.latest[stretch.slot];
            let trail = trails.entry(stretch.slot).or_insert_with(|| {
                prelude.latest.insert(stretch.slot, latest.clone());
                Trail::new(layout.depth, &latest.trail)
            });
            if stretch.after_gap {
                trail.cut();
            }
            trail.defer(stretch.space, stretch.steps());
            let is_64_bit = |step: &Step| step.isa().bits() == 64;
            self.ran_64_bit = self.ran_64_bit || stretch.steps().iter().any(is_64_bit);
            let mut notice = Vec::new();
            if stretch.instructions != 0 {
                self.announcer.announce(layout, stretch.thread, stretch.space, &mut notice);
                latest.time = stretch.last_time();
                latest.stamp = layout.stamp(stretch, latest.time);
                latest.branches = stretch.branches_before + stretch.branches;
            }
            latest.next = stretch.steps().last().map_or(latest.next, |step| step.next);
            prelude.notices.push(notice);
        }
        if layout.chain_depth != 0 {
            prelude.journal = self.chains.pass(&*layout.capture.system, layout.kernel, batch, code);
        }
        for (slot, trail) in trails {
            self.latest[slot].trail = trail.save(code);
        }
        prelude
    }
}
