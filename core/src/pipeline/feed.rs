//! Keeps the workers fed, and gives the segments between two cuts in order.

use std::time::Duration;

use rayon::ScopeFifo;

use super::index::{Cut, Index};
use super::merge::{Merge, Merged};
use super::pages::UsedPages;
use super::queue::Queue;
use super::report::{Report, ReportBuilder};
use super::resume::{self, Proved};
use super::schedule::Schedule;
use super::speculate::{DecodedChunk, Workers};
use super::stitch::Stitcher;

/// The part of a capture that is to be decoded.
#[derive(Clone)]
pub struct Extent {
    pub from: Cut,
    /// The report begins here. What lies between `from` and this only leads up to it.
    pub own: Cut,
    /// Whether it begins with the first chunk that `own` goes through, and not after the last.
    pub reports_overlap: bool,
    pub to: Cut,
    /// A stream also ends once it is past this time, in nanoseconds.
    pub until: Option<u64>,
    /// By stream.
    pub skipped: Vec<bool>,
}

/// A stream ends after so many chunks past its time, so that one corrupt timestamp does not end it.
const CHUNKS_PAST: u8 = 2;

pub struct Feed<'f, 's, 'a> {
    scope: &'f ScopeFifo<'s>,
    workers: &'s Workers<'a>,
    index: &'a Index,
    proved: Option<&'a Proved>,
    extent: &'f Extent,
    schedule: Schedule<'a>,
    decoding: Queue<(Vec<DecodedChunk<'a>>, u64)>,
    /// How many jobs may be in flight, now and at most.
    window: (usize, usize),
    stitcher: Stitcher<'s, 'a>,
    /// For the chunks that only lead up to the extent.
    unreported: ReportBuilder<'a>,
    /// By stream: whether it is in the report, and the chunks in a row that ended past `until`.
    streams: Vec<(bool, u8)>,
    pages: UsedPages,
}

impl<'f, 's, 'a> Feed<'f, 's, 'a> {
    pub fn new(
        scope: &'f ScopeFifo<'s>,
        workers: &'s Workers<'a>,
        index: &'a Index,
        proved: Option<&'a Proved>,
        extent: &'f Extent,
    ) -> Self {
        let capture = workers.capture;
        let mut stitcher = Stitcher::new(workers, Merge::new(capture.is_merged_by_time()));
        let chunks = stitcher.streams.iter_mut().enumerate().map(|(stream, state)| {
            let (first, end) = (extent.from.chunks[stream].start, extent.to.chunks[stream].end);
            if extent.skipped[stream] || first >= end {
                return 0..0;
            }
            let start;
            (start, *state) = resume::start(workers, index, proved, (stream, first));
            state.forget_gaps();
            start..end
        });
        // This thread works too while it waits, so the others need a few tasks each in hand.
        let most = 4 * rayon::current_num_threads() - 3;
        // Work that may soon be called off starts small.
        let window = (if extent.until.is_some() || proved.is_some() { 1 } else { most }, most);
        Self {
            schedule: Schedule::new(capture, index, chunks.collect()),
            decoding: Queue::new(),
            unreported: ReportBuilder::new(capture),
            streams: vec![(false, 0); capture.streams.len()],
            pages: UsedPages::default(),
            scope,
            workers,
            index,
            proved,
            extent,
            window,
            stitcher,
        }
    }

    /// Stitches a little more, and gives `each` the segments that are then due. False at the end.
    pub fn advance(&mut self, mut each: impl FnMut(Merged)) -> bool {
        let workers = self.workers;
        while self.decoding.len() < self.window.0
            && let Some((chunks, floor)) = self.schedule.next_job()
        {
            self.decoding.spawn(self.scope, move || {
                let decode = |chunk| workers.with_workspace(|it| workers.decode(chunk, it));
                (chunks.into_iter().map(decode).collect(), floor)
            });
        }
        self.window.0 = self.window.1.min(self.window.0 + 1);
        let job = self.decoding.wait();
        let goes_on = job.is_some();
        let (chunks, floor) = job.unwrap_or((Vec::new(), u64::MAX));
        chunks.into_iter().for_each(|decoded| self.stitch(decoded));
        let Extent { from, to, .. } = self.extent;
        self.stitcher.merge.drain(floor, |merged| {
            if from.precedes(merged.key) && !to.precedes(merged.key) {
                each(merged);
            }
        });
        goes_on
    }

    /// The trace that is in the report so far.
    pub fn bytes(&self) -> u64 {
        self.stitcher.reporting.report.trace_bytes
    }

    /// The report, with the time that this thread has spent on tasks or waiting for them.
    pub fn finish(mut self) -> (Report, Duration) {
        let report = &mut self.stitcher.reporting.report;
        for (state, _) in self.stitcher.streams.iter().zip(&self.streams).filter(|it| it.1.0) {
            report.trace_bytes -= state.carried_bytes();
            report.decoded_bytes -= state.carried_bytes();
        }
        (self.stitcher.reporting.finish(), self.decoding.waited)
    }

    fn stitch(&mut self, decoded: DecodedChunk<'a>) {
        let (stream, number) = (decoded.chunk.stream, decoded.chunk.number);
        let (stitcher, (is_reported, past)) = (&mut self.stitcher, &mut self.streams[stream]);
        if *past == CHUNKS_PAST {
            return;
        }
        if let Some(bytes) = self.pages.add(&decoded.chunk) {
            self.scope.spawn_fifo(move |_| bytes.release());
        }
        let state = &mut stitcher.streams[stream];
        self.proved.inspect(|proved| proved.offer(self.index, (stream, number), state));
        let own = &self.extent.own.chunks[stream];
        if number == if self.extent.reports_overlap { own.start } else { own.end } {
            *is_reported = true;
            state.forget_gaps();
            // A packet belongs to the part that it ends in.
            stitcher.reporting.report.trace_bytes += state.carried_bytes();
            stitcher.reporting.report.decoded_bytes += state.carried_bytes();
        }
        let mut swap = |stitcher: &mut Stitcher<'s, 'a>| {
            if !*is_reported {
                std::mem::swap(&mut stitcher.reporting, &mut self.unreported);
            }
        };
        swap(stitcher);
        self.workers.with_workspace(|workspace| stitcher.stitch(decoded, workspace));
        swap(stitcher);
        if let Some(until) = self.extent.until {
            let state = &stitcher.streams[stream];
            let time = state.time().map(|ticks| self.workers.capture.system.nanoseconds(ticks));
            *past = if time.is_some_and(|time| time > until) { *past + 1 } else { 0 };
            if *past == CHUNKS_PAST {
                self.schedule.stop(stream);
            }
        }
    }
}
