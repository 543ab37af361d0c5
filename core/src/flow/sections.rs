//! Decodes on a thread of its own, a section ahead of a cursor.
//!
//! A section is the flow from one cut to the next. Decoding can start again at any section of which
//! the threads' state was kept.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use super::selection::Selection;
use super::threads::ThreadTracker;
use super::{Error, Lookback, Options, Report, Stretch};
use crate::capture::Capture;
use crate::pipeline::{Cut, Extent, Feed, Proved, Workers};

/// The most sections that a capture has. In a longer one, they are larger than a chunk.
const MAX_SECTIONS: usize = 1 << 12;

/// What all of a cursor's decoding shares.
pub struct Sections {
    pub capture: Arc<Capture>,
    options: Options,
    selection: Selection,
    proved: Proved,
    pool: rayon::ThreadPool,
}

#[derive(Clone)]
pub struct SectionStart {
    pub cut: usize,
    pub threads: ThreadTracker,
}

pub struct Section {
    pub stretches: Vec<Stretch>,
    /// The start of the next section; or the end, with the report on all since decoding started.
    pub end: SectionStart,
    pub report: Option<Report>,
    /// The cuts after this one are no place to start from: time went back, and flow that belongs
    /// before them came in this section.
    pub last_sound_cut: usize,
}

/// Stops the decoding when it is dropped.
pub struct ReadAhead(Option<(Receiver<Section>, JoinHandle<()>)>);

impl ReadAhead {
    pub fn next(&mut self) -> Option<Section> {
        let section = self.0.as_ref()?.0.recv().ok();
        if section.is_none() {
            self.stop().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
        section
    }

    fn stop(&mut self) -> thread::Result<()> {
        self.0.take().map(|(_, thread)| thread).map_or(Ok(()), JoinHandle::join)
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        _ = self.stop();
    }
}

impl Sections {
    pub fn new(capture: Arc<Capture>, options: Options) -> Result<Self, Error> {
        let (selection, pool) =
            (Selection::new(&capture, &options, Lookback::Gaps)?, options.pool()?);
        Ok(Self { capture, options, selection, proved: Proved::default(), pool })
    }

    pub fn start(&self) -> SectionStart {
        let is_late = !self.selection.extent.from.is_start();
        SectionStart { cut: 0, threads: ThreadTracker::new(&self.options, is_late, true) }
    }

    pub fn decode_from(self: &Arc<Self>, start: SectionStart) -> Result<ReadAhead, Error> {
        let ((sender, receiver), sections) = (sync_channel(0), self.clone());
        let thread = thread::Builder::new().spawn(move || sections.decode(start, &sender));
        Ok(ReadAhead(Some((receiver, thread.map_err(Error::Thread)?))))
    }

    fn cut(&self, number: usize) -> Cut {
        let index = &self.selection.index;
        index.cut(&self.capture, number as u64, index.count().clamp(1, MAX_SECTIONS) as u64)
    }

    fn decode(&self, mut start: SectionStart, sender: &SyncSender<Section>) {
        let Selection { index, extent } = &self.selection;
        let (mut this, mut next) = (self.cut(start.cut), self.cut(start.cut + 1));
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
                            start.cut += 1;
                            this = std::mem::replace(&mut next, self.cut(start.cut + 1));
                        }
                        let section = Section {
                            stretches: std::mem::take(&mut stretches),
                            end: start.clone(),
                            report: None,
                            last_sound_cut: std::mem::replace(&mut last_sound_cut, usize::MAX),
                        };
                        is_wanted &= sender.send(section).is_ok();
                    } else if !this.precedes(merged.key) {
                        let mut cuts = (0..start.cut.min(last_sound_cut.saturating_add(1))).rev();
                        last_sound_cut =
                            cuts.find(|&it| self.cut(it).precedes(merged.key)).unwrap_or(0);
                    }
                    start.threads.admit(
                        (&self.capture, &self.options),
                        merged,
                        false,
                        &mut stretches,
                    );
                });
            }
            let report = Some(start.threads.complete(feed.finish().0));
            _ = sender.send(Section { stretches, end: start, report, last_sound_cut });
        });
    }
}
