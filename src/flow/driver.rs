//! Pushes the flow into an output.

use std::io::Write;

use rayon::ScopeFifo;

use super::plan::Plan;
use super::threads::Threads;
use super::{Error, Finished, Lookback, Options, Output, Reader, Report, Stretch};
use crate::capture::Capture;
use crate::pipeline::{Feed, PerThread, Pool, Queue, Workers};

/// Decodes `capture` into `output`, and writes what that renders to `out`. `progress` is told how
/// many bytes of trace are done.
pub fn run<O: Output>(
    capture: &Capture,
    options: &Options,
    output: &O,
    out: &mut (dyn Write + Send),
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Finished<O>, Error> {
    let (plan, pool) = (Plan::new(capture, options, output.lookback())?, options.pool()?);
    let driver = Driver {
        workers: Workers::new(capture, pool.current_num_threads()),
        plan: &plan,
        options,
        output,
        tallies: PerThread::new(pool.current_num_threads()),
        buffers: Pool::default(),
    };
    let (report, carry) = pool.scope_fifo(|scope| driver.drive(scope, out, progress))?;
    let tallies = driver.tallies.take_all().map(|(_, tally)| tally).collect();
    Ok(Finished { report, carry, tallies })
}

struct Driver<'a, O: Output> {
    workers: Workers<'a>,
    plan: &'a Plan,
    options: &'a Options,
    output: &'a O,
    tallies: PerThread<(Reader<'a>, O::Tally)>,
    buffers: Pool<Vec<u8>>,
}

impl<'a, O: Output> Driver<'a, O> {
    fn with_tally<T>(&self, work: impl FnOnce(&mut Reader<'a>, &mut O::Tally) -> T) -> T {
        let make = || (Reader::new(&*self.workers.capture.system), O::Tally::default());
        self.tallies.with(make, |(code, tally)| work(code, tally))
    }

    fn drive<'s>(
        &'s self,
        scope: &ScopeFifo<'s>,
        out: &mut (dyn Write + Send),
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<(Report, O::Carry), Error> {
        let (&Self { options, output, .. }, Plan { index, extent }) = (self, self.plan);
        let has_lead_in = output.lookback() == Lookback::LastBranch;
        let mut feed = Feed::new(scope, &self.workers, index, None, extent);
        let mut threads = Threads::new(options, !extent.from.is_start(), !output.needs_pauses());
        let (mut rendering, window) = (Queue::new(), 4 * rayon::current_num_threads() - 3);
        let (mut carry, mut goes_on) = (O::Carry::default(), true);
        while goes_on {
            let mut stretches = Vec::new();
            goes_on = feed.advance(|merged| {
                let leads_in = has_lead_in && !extent.own.precedes(merged.key);
                threads.admit((self.workers.capture, options), merged, leads_in, &mut stretches);
            });
            for batch in batches(stretches, output.batch_instructions().max(1)) {
                let prelude = self.with_tally(|code, _| output.prepare(&mut carry, &batch, code));
                rendering.spawn(scope, move || {
                    let mut bytes = self.buffers.take();
                    bytes.clear();
                    self.with_tally(|code, it| {
                        output.render(prelude, &batch, code, it, &mut bytes)
                    });
                    bytes
                });
                while let Some(bytes) = rendering.take_beyond(window) {
                    out.write_all(&bytes)?;
                }
                if output.proceed(&mut carry)?.is_break() {
                    goes_on = false;
                    break;
                }
            }
            progress(feed.bytes());
        }
        while let Some(bytes) = rendering.wait() {
            out.write_all(&bytes)?;
        }
        _ = output.proceed(&mut carry)?;
        let (report, waited) = feed.finish();
        Ok((Report { task_time: waited + rendering.waited, ..threads.complete(report) }, carry))
    }
}

/// Cuts flow into batches that end with the step in which they reach `limit` instructions.
fn batches(stretches: Vec<Stretch>, limit: u64) -> impl Iterator<Item = Vec<Stretch>> {
    let (mut stretches, mut rest) = (stretches.into_iter(), None);
    std::iter::from_fn(move || {
        let (mut batch, mut room) = (Vec::new(), limit);
        while room != 0
            && let Some(mut stretch) = rest.take().or_else(|| stretches.next())
        {
            if stretch.instructions > room {
                let fills = stretch.pass(0..stretch.steps().len(), &mut (room - 1));
                let front = stretch.split_front(fills + 1);
                rest = Some(std::mem::replace(&mut stretch, front));
            }
            room = room.saturating_sub(stretch.instructions);
            batch.push(stretch);
        }
        Some(batch).filter(|batch| !batch.is_empty())
    })
}
