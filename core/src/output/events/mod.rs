//! What happened besides the flow, a line each: the trace's own events, and the recording's
//! samples among them by time.

mod describe;
mod order;
mod rows;

use std::io::Write;

use auxtrace_flow::{Branch, Event, Thread};

use super::samples::{Itrace, LeadUps};
use super::views::{Labels, Layout, Origin};
use crate::capture::{Capture, Samples};
use crate::flow::{self, Error, Finished, Options, Output, Reader, Report, Stretch, Tails};
use order::Order;

/// How many of the rows that come after the trace are written at a time.
const ROWS_AT_ONCE: usize = 1 << 12;

/// Decodes the capture, which need not hold trace, and writes a line for each event. Also says
/// whether there was nothing to list but gaps.
pub fn write(
    capture: &Capture,
    options: &Options,
    layout: &Layout,
    itrace: &Itrace,
    out: &mut (dyn Write + Send),
    progress: &(dyn Fn(u64) + Sync),
) -> Result<(Report, bool), Error> {
    let mut samples = options.samples(capture)?;
    let lead_ups = match itrace.adds_to_others() {
        true => LeadUps::find(capture, options, itrace, &mut samples, progress)?.0,
        false => LeadUps::default(),
    };
    let view = Events { capture, samples: &samples, lead_ups, itrace, layout };
    let Finished { mut report, carry: (order, mut tails), .. } =
        flow::run(capture, options, &view, out, progress)?;
    let is_empty = !order.found_any && samples.is_empty();
    let mut rest = order.finish(&view);
    if let Some(last) = layout.last {
        rest.by_ref().for_each(|entry| tails.push(view.thread(&entry), entry, last));
    }
    let (mut rest, mut labels) = (tails.into_rows().chain(rest).peekable(), Labels::default());
    while rest.peek().is_some() {
        let mut text = Vec::new();
        view.write(&Vec::from_iter(rest.by_ref().take(ROWS_AT_ONCE)), &mut labels, &mut text);
        out.write_all(&text)?;
    }
    drop(rest);
    out.flush()?;

    report.warnings.append(&mut samples.warnings);
    if !samples.is_empty() && !samples.are_placed && !capture.sources.is_empty() {
        let warning = "the trace is not on the samples' clock, so they come after its events";
        report.warnings.push(warning.into());
    }
    report.samples = samples.hits() as u64;
    Ok((report, is_empty))
}

/// The events view of one capture.
struct Events<'a> {
    capture: &'a Capture,
    /// Already narrowed to the thread, CPUs and time that are wanted.
    samples: &'a Samples,
    lead_ups: LeadUps,
    itrace: &'a Itrace,
    layout: &'a Layout,
}

/// One row, before it is put into words.
enum Entry {
    Trace(TraceEvent),
    /// An index into the samples.
    Sample(usize),
}

struct TraceEvent {
    kind: Occurrence,
    /// An index into the sources.
    source: usize,
    origin: Origin,
    address: Option<u64>,
}

#[derive(Clone, Copy)]
enum Occurrence {
    Event(Event),
    Branch(Branch),
    /// The source was running this other thread until now.
    SwitchFrom(Thread),
}

impl Events<'_> {
    fn thread(&self, entry: &Entry) -> Option<Thread> {
        match entry {
            Entry::Trace(event) => Some(event.origin.thread),
            &Entry::Sample(index) => Some(self.samples.get(index)?.thread),
        }
    }
}

impl Output for Events<'_> {
    type Carry = (Order, Tails<Option<Thread>, Entry>);
    type Prelude = Vec<Entry>;
    type Tally = Labels;

    fn batch_instructions(&self) -> u64 {
        if self.itrace.samples_branches() { 1 << 16 } else { u64::MAX }
    }

    fn prepare(
        &self,
        (order, tails): &mut Self::Carry,
        batch: &[Stretch],
        code: &mut Reader,
    ) -> Vec<Entry> {
        let mut ready = Vec::new();
        for stretch in batch {
            order.add(self, stretch, code, &mut ready);
        }
        if let Some(last) = self.layout.last {
            ready.drain(..).for_each(|entry| tails.push(self.thread(&entry), entry, last));
        }
        ready
    }

    fn render(
        &self,
        ready: Vec<Entry>,
        _: &[Stretch],
        _: &mut Reader,
        labels: &mut Labels,
        out: &mut Vec<u8>,
    ) {
        self.write(&ready, labels, out);
    }
}
