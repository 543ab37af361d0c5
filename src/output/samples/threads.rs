//! What each thread carries from batch to batch.

use auxtrace_flow::{CodeReader, Isa, Step};
use foldhash::HashMap;

use super::announce::Announcer;
use super::layout::{Layout, Stamp};
use super::trail::{Saved, Trail};
use crate::output::calls::{Chains, Journal};
use crate::pipeline::Passage;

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
pub struct Threads {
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
    /// For each passage, the records that must come before its samples.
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

impl Threads {
    /// Moves on past a batch, and gives what rendering it takes.
    pub fn pass(&mut self, layout: &Layout, batch: &[Passage], code: &mut CodeReader) -> Prelude {
        let (mut prelude, mut trails) = (Prelude::default(), HashMap::default());
        for passage in batch {
            if self.latest.len() <= passage.slot {
                self.latest.resize_with(passage.slot + 1, Latest::default);
            }
            let latest = &mut self.latest[passage.slot];
            let trail = trails.entry(passage.slot).or_insert_with(|| {
                prelude.latest.insert(passage.slot, latest.clone());
                Trail::new(layout.depth, &latest.trail)
            });
            if passage.after_gap {
                trail.cut();
            }
            trail.defer(passage.space, passage.steps());
            let is_64_bit = |step: &Step| matches!(step.isa(), Isa::A64 | Isa::X86_64);
            self.ran_64_bit = self.ran_64_bit || passage.steps().iter().any(is_64_bit);
            let mut notice = Vec::new();
            if passage.instructions != 0 {
                self.announcer.announce(layout, passage.thread, passage.space, &mut notice);
                latest.time = passage.last_time();
                latest.stamp = layout.stamp(passage, latest.time);
                latest.branches = passage.branches_before + passage.branches;
            }
            latest.next = passage.steps().last().map_or(latest.next, |step| step.next);
            prelude.notices.push(notice);
        }
        if layout.chain_depth != 0 {
            prelude.journal = self.chains.pass(&*layout.capture.system, batch, code);
        }
        for (slot, trail) in trails {
            self.latest[slot].trail = trail.save(code);
        }
        prelude
    }
}
