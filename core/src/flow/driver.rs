//! Pushes the flow into an output.

use std::io::{self, Write};
use std::ops::ControlFlow;

use super::selection::Selection;
use super::threads::ThreadTracker;
use super::{Error, Finished, Lookback, Options, Output, Reader, Report, Stretch};
use crate::capture::{Capture, System};
use crate::pipeline::{Feed, PerThread, Pool, Queue, Workers};

/// Decodes `capture` into `output`, and writes what that renders to `out`. `progress` is told how
/// many bytes of trace are done.
pub(crate) fn run<O: Output>(
    capture: &Capture,
    options: &Options,
    output: &O,
    out: &mut (dyn Write + Send),
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Finished<O>, Error> {
    let driver = Driver {
        capture,
        options,
        pool: options.pool()?,
        lookback: output.lookback(),
        needs_pauses: output.needs_pauses(),
        batch_instructions: output.batch_instructions().max(1),
    };
    let renderer = Renderer { system: &*capture.system, output, tallies: PerThread::default() };
    let mut ordered = Ordered { renderer: &renderer, carry: O::Carry::default() };
    let report = driver.drive(&mut ordered, out, progress)?;
    let tallies = renderer.tallies.take_all().map(|(_, tally)| tally).collect();
    Ok(Finished { report, carry: ordered.carry, tallies })
}

/// An [`Output`] without its types, so that the pipeline is compiled once and not for each.
trait AnyOutput<'s>: Send {
    fn prepare(&mut self, batch: Vec<Stretch>) -> Render<'s>;
    fn proceed(&mut self) -> io::Result<ControlFlow<()>>;
}

type Render<'s> = Box<dyn FnOnce(&mut Vec<u8>) + Send + 's>;

struct Renderer<'a, O: Output> {
    system: &'a dyn System,
    output: &'a O,
    tallies: PerThread<(Reader<'a>, O::Tally)>,
}

impl<'a, O: Output> Renderer<'a, O> {
    fn with_tally<T>(&self, work: impl FnOnce(&mut Reader<'a>, &mut O::Tally) -> T) -> T {
        let make = || (Reader::new(self.system), O::Tally::default());
        self.tallies.with(make, |(code, tally)| work(code, tally))
    }
}

struct Ordered<'s, 'a, O: Output> {
    renderer: &'s Renderer<'a, O>,
    carry: O::Carry,
}

impl<'s, O: Output> AnyOutput<'s> for Ordered<'s, '_, O> {
    fn prepare(&mut self, batch: Vec<Stretch>) -> Render<'s> {
        let (renderer, output) = (self.renderer, self.renderer.output);
        let prelude = renderer.with_tally(|code, _| output.prepare(&mut self.carry, &batch, code));
        Box::new(move |out| {
            renderer.with_tally(|code, tally| output.render(prelude, &batch, code, tally, out))
        })
    }

    fn proceed(&mut self) -> io::Result<ControlFlow<()>> {
        self.renderer.output.proceed(&mut self.carry)
    }
}

struct Driver<'a> {
    capture: &'a Capture,
    options: &'a Options,
    pool: rayon::ThreadPool,
    lookback: Lookback,
    needs_pauses: bool,
    batch_instructions: u64,
}

impl Driver<'_> {
    fn drive(
        &self,
        output: &mut dyn AnyOutput,
        out: &mut (dyn Write + Send),
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Report, Error> {
        let &Self { capture, options, lookback, .. } = self;
        let Selection { index, extent } = &Selection::new(capture, options, lookback)?;
        let has_lead_in = options.part.as_ref().is_some_and(|it| it.lead_in != 0);
        let jobs = self.pool.current_num_threads();
        let (workers, buffers) = (Workers::new(capture), &Pool::<Vec<u8>>::default());
        let mut threads = ThreadTracker::new(options, !extent.from.is_start(), !self.needs_pauses);
        self.pool.scope_fifo(|scope| {
            let mut feed = Feed::new(scope, &workers, index, None, extent);
            let (mut rendering, mut goes_on) = (Queue::new(), true);
            while goes_on {
                let mut stretches = Vec::new();
                goes_on = feed.advance(|merged| {
                    let leads_in = has_lead_in && !extent.own.precedes(merged.key);
                    threads.admit((capture, options), merged, leads_in, &mut stretches);
                });
                for batch in batches(stretches, self.batch_instructions) {
                    let render = output.prepare(batch);
                    rendering.spawn(scope, move || {
                        let mut bytes = buffers.take();
                        bytes.clear();
                        render(&mut bytes);
                        bytes
                    });
                    while let Some(bytes) = rendering.take_beyond(4 * jobs - 3) {
                        out.write_all(&bytes)?;
                    }
                    if output.proceed()?.is_break() {
                        goes_on = false;
                        break;
                    }
                }
                progress(feed.bytes());
            }
            while let Some(bytes) = rendering.wait() {
                out.write_all(&bytes)?;
            }
            _ = output.proceed()?;
            let (report, waited) = feed.finish();
            Ok(Report { task_time: waited + rendering.waited, ..threads.complete(report) })
        })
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
