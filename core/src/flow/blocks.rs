//! Decodes on a thread of its own, a block ahead of a cursor.
//!
//! A block is the flow from one cut to the next. Decoding can start again at any block of which the
//! threads' state was kept.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use super::plan::Plan;
use super::threads::Threads;
use super::{Error, Lookback, Options, Report, Stretch};
use crate::capture::Capture;
use crate::pipeline::{Cut, Extent, Feed, Proved, Workers};

/// The most blocks that a capture has. In a longer one, they are larger than a chunk.
const MAX_BLOCKS: usize = 1 << 12;

/// What all of a cursor's decoding shares.
pub struct Blocks {
    pub capture: Arc<Capture>,
    options: Options,
    plan: Plan,
    proved: Proved,
    pool: rayon::ThreadPool,
}

/// Where a block starts.
#[derive(Clone)]
pub struct Mark {
    pub cut: usize,
    pub threads: Threads,
}

pub struct Block {
    pub stretches: Vec<Stretch>,
    /// The start of the next block; or the end, with the report on all since decoding started.
    pub end: Mark,
    pub report: Option<Report>,
    /// The cuts after this one are no place to start from: time went back, and flow that belongs
    /// before them came in this block.
    pub last_sound_cut: usize,
}

/// Stops the decoding when it is dropped.
pub struct Decoding(Option<(Receiver<Block>, JoinHandle<()>)>);

impl Decoding {
    pub fn next(&mut self) -> Option<Block> {
        let block = self.0.as_ref()?.0.recv().ok();
        if block.is_none() {
            self.stop().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
        block
    }

    fn stop(&mut self) -> thread::Result<()> {
        self.0.take().map(|(_, thread)| thread).map_or(Ok(()), JoinHandle::join)
    }
}

impl Drop for Decoding {
    fn drop(&mut self) {
        _ = self.stop();
    }
}

impl Blocks {
    pub fn new(capture: Arc<Capture>, options: Options) -> Result<Self, Error> {
        let (plan, pool) = (Plan::new(&capture, &options, Lookback::Gaps)?, options.pool()?);
        Ok(Self { capture, options, plan, proved: Proved::default(), pool })
    }

    pub fn start(&self) -> Mark {
        let is_late = !self.plan.extent.from.is_start();
        Mark { cut: 0, threads: Threads::new(&self.options, is_late, true) }
    }

    pub fn decode_from(self: &Arc<Self>, mark: Mark) -> Result<Decoding, Error> {
        let ((sender, receiver), blocks) = (sync_channel(0), self.clone());
        let thread = thread::Builder::new().spawn(move || blocks.decode(mark, &sender));
        Ok(Decoding(Some((receiver, thread.map_err(Error::Thread)?))))
    }

    fn cut(&self, number: usize) -> Cut {
        let index = &self.plan.index;
        index.cut(&self.capture, number as u64, index.count().clamp(1, MAX_BLOCKS) as u64)
    }

    fn decode(&self, mut mark: Mark, sender: &SyncSender<Block>) {
        let Plan { index, extent } = &self.plan;
        let (mut this, mut next) = (self.cut(mark.cut), self.cut(mark.cut + 1));
        let from = extent.from.max(&this);
        let extent = &Extent { own: from.clone(), from, ..extent.clone() };
        let workers = Workers::new(&self.capture);
        self.pool.scope_fifo(|scope| {
            let mut feed = Feed::new(scope, &workers, index, Some(&self.proved), extent);
            let (mut stretches, mut last_sound_cut) = (Vec::new(), usize::MAX);
            let (mut goes_on, mut is_wanted) = (true, true);
            while goes_on && is_wanted {
                goes_on = feed.advance(|merged| {
                    if next.precedes(merged.key) {
                        while next.precedes(merged.key) {
                            mark.cut += 1;
                            this = std::mem::replace(&mut next, self.cut(mark.cut + 1));
                        }
                        let block = Block {
                            stretches: std::mem::take(&mut stretches),
                            end: mark.clone(),
                            report: None,
                            last_sound_cut: std::mem::replace(&mut last_sound_cut, usize::MAX),
                        };
                        is_wanted &= sender.send(block).is_ok();
                    } else if !this.precedes(merged.key) {
                        let mut cuts = (0..mark.cut.min(last_sound_cut.saturating_add(1))).rev();
                        last_sound_cut =
                            cuts.find(|&it| self.cut(it).precedes(merged.key)).unwrap_or(0);
                    }
                    mark.threads.admit(
                        (&self.capture, &self.options),
                        merged,
                        false,
                        &mut stretches,
                    );
                });
            }
            let report = Some(mark.threads.complete(feed.finish().0));
            _ = sender.send(Block { stretches, end: mark, report, last_sound_cut });
        });
    }
}
