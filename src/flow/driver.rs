//! Keeps the workers fed, and runs the stages that go in order.

use std::io::Write;
use std::sync::Mutex;

use auxtrace_flow::Workspace;
use rayon::ScopeFifo;

use super::batch::Batcher;
use super::{Error, Finished, Options, Output, Report};
use crate::capture::Capture;
use crate::pipeline::{self, Merge, Pool, Queue, Schedule, Shared, Spent, Stitcher, lock};

/// Decodes `capture` into `output`, and writes what that renders to `out`. `progress` is told how
/// many bytes of trace are done.
pub fn run<O: Output>(
    capture: &Capture,
    options: &Options,
    output: &O,
    out: &mut (dyn Write + Send),
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Finished<O>, Error> {
    if options.time.is_some() && !capture.has_timestamps() {
        return Err(Error::Untimed);
    }
    let pool = options.pool()?;
    let driver = Driver {
        shared: Shared::new(capture),
        options,
        output,
        workers: (0..pool.current_num_threads()).map(|_| Mutex::default()).collect(),
        buffers: Pool::default(),
    };
    let (report, carry) = pool.scope_fifo(|scope| driver.drive(scope, out, progress))?;
    let workers = driver.workers.iter().flat_map(|idle| std::mem::take(&mut *lock(idle)));
    Ok(Finished { report, carry, tallies: workers.map(|worker| worker.tally).collect() })
}

struct Worker<'a, O: Output> {
    workspace: Workspace<'a>,
    tally: O::Tally,
}

struct Driver<'a, O: Output> {
    shared: Shared<'a>,
    options: &'a Options,
    output: &'a O,
    /// Each thread's idle workers, made as needed. It needs a second only if an output waits within
    /// rayon, which then gives the thread another task.
    workers: Vec<Mutex<Vec<Worker<'a, O>>>>,
    buffers: Pool<Vec<u8>>,
}

impl<'a, O: Output> Driver<'a, O> {
    fn with_worker<T>(&self, work: impl FnOnce(&mut Worker<'a, O>) -> T) -> T {
        let idle = &self.workers[rayon::current_thread_index().unwrap_or(0)];
        let mut worker = lock(idle).pop().unwrap_or_else(|| Worker {
            workspace: Workspace::new(&*self.shared.capture.system),
            tally: O::Tally::default(),
        });
        let result = work(&mut worker);
        lock(idle).push(worker);
        result
    }

    fn drive<'s>(
        &'s self,
        scope: &ScopeFifo<'s>,
        out: &mut (dyn Write + Send),
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<(Report, O::Carry), Error> {
        let (capture, options) = (self.shared.capture, self.options);
        // This thread works too while it waits, so the others need a few tasks each in hand.
        let window = 4 * self.workers.len() - 3;
        let chunk_bytes =
            options.chunk_bytes.unwrap_or_else(|| pipeline::default_chunk_bytes(capture));
        let mut schedule = Schedule::new(capture, chunk_bytes);
        let mut stitcher = Stitcher::new(&self.shared, Merge::new(capture.is_merged_by_time()));
        let mut batcher = Batcher::new(capture, options, self.output.batch_instructions());
        let (mut decoding, mut rendering) = (Queue::new(), Queue::new());
        let (mut carry, mut spent) = (O::Carry::default(), Spent::default());
        loop {
            while decoding.len() < window
                && let Some((chunks, floor)) = schedule.next_job()
            {
                decoding.spawn(scope, move || {
                    let decode =
                        |chunk| self.with_worker(|w| self.shared.decode(chunk, &mut w.workspace));
                    (chunks.into_iter().map(decode).collect::<Vec<_>>(), floor)
                });
            }
            let Some((chunks, floor)) = decoding.wait() else {
                break;
            };
            for decoded in chunks {
                if let Some(bytes) = spent.add(&decoded.chunk) {
                    scope.spawn_fifo(move |_| bytes.release());
                }
                self.with_worker(|worker| stitcher.stitch(decoded, &mut worker.workspace));
            }
            while let Some(batch) = batcher.next(|| stitcher.merge.pop(floor)) {
                let prelude = self.with_worker(|worker| {
                    self.output.prepare(&mut carry, &batch, &mut worker.workspace.reader)
                });
                rendering.spawn(scope, move || {
                    let mut bytes = self.buffers.take();
                    bytes.clear();
                    self.with_worker(|Worker { workspace, tally }| {
                        self.output.render(
                            prelude,
                            &batch,
                            &mut workspace.reader,
                            tally,
                            &mut bytes,
                        );
                    });
                    bytes
                });
                while let Some(bytes) = rendering.take_beyond(window) {
                    out.write_all(&bytes)?;
                }
            }
            progress(stitcher.ledger.report.trace_bytes);
        }
        while let Some(bytes) = rendering.wait() {
            out.write_all(&bytes)?;
        }
        let report = batcher.complete(stitcher.ledger.finish());
        Ok((Report { task_time: decoding.waited + rendering.waited, ..report }, carry))
    }
}
