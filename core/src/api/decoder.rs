//! Chooses a part of a capture's flow, and what to turn it into.

use std::io::{self, Seek, Write};
use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use super::visitors::{InOrder, InParallel};
use super::{Listed, View};
use crate::Error;
use crate::capture::Capture;
use crate::flow::{self, Cursor, Finished, Flow, Options, Output, Part, Report};
#[cfg(feature = "gdb")]
use crate::gdb::GdbServer;
use crate::output::calls::sampled::SampledChains;
use crate::output::calls::{CallFilter, Folded, Latencies, Length};
use crate::output::profile::Counts;
use crate::output::samples::{self, Itrace};
use crate::output::summary::{Outcome, Summary};
use crate::output::table::Column;
#[cfg(feature = "timeline")]
use crate::output::timeline::{self, Timeline};
use crate::output::views::{self, Handover, PacketView};

/// Decodes a capture in parallel, with the same result for any number of threads.
///
/// Each method that gives a result decodes the capture anew, and lets trace go as it is decoded.
#[derive(Clone)]
#[must_use]
pub struct Decoder<'a> {
    capture: &'a Arc<Capture>,
    options: Options,
    event: Option<&'a str>,
    progress: &'a (dyn Fn(u64) + Sync),
}

impl<'a> Decoder<'a> {
    pub(super) fn new(capture: &'a Arc<Capture>) -> Self {
        Self { capture, options: Options::default(), event: None, progress: &|_| {} }
    }

    /// Uses this many threads. The default, and 0, is one for each core.
    pub fn jobs(mut self, jobs: usize) -> Self {
        self.options.jobs = Some(jobs);
        self
    }

    /// Keeps only this thread's flow.
    pub fn tid(mut self, tid: i32) -> Self {
        self.options.tid = Some(tid);
        self
    }

    /// Keeps only the flow on these CPUs, and on those of earlier calls.
    pub fn cpus(mut self, cpus: RangeInclusive<u32>) -> Self {
        self.options.cpus.get_or_insert_default().push(cpus);
        self
    }

    /// Keeps only the flow within this time, as [`Flow::time`] gives it.
    pub fn time(mut self, time: RangeInclusive<u64>) -> Self {
        self.options.time = Some(time);
        self
    }

    /// Keeps only part `index` of `count`, counted from 0, and decodes little else. Each has about as
    /// much trace, and is the same in every process that runs this release.
    ///
    /// The parts' rows follow one another, and their counts and reports add up to the whole's.
    /// [Numbers](Flow::numbers) start again in each. Where the work cannot be divided, the first part
    /// has all the flow: with a [`time`](Self::time), and for outputs that need their
    /// whole [past](crate::Lookback), such as samples and call stacks.
    ///
    /// # Panics
    ///
    /// If `index` is not below `count`.
    pub fn part(mut self, index: u32, count: u32) -> Self {
        assert!(index < count, "there is no part {index} of {count}");
        self.options.part = Some(Part::nth(index, count));
        self
    }

    /// Makes [`count_hotspots`](Self::count_hotspots) and [`count_stacks`](Self::count_stacks) count the
    /// capture's samples of this event, in place of its trace.
    pub fn event(self, name: &'a str) -> Self {
        Self { event: Some(name), ..self }
    }

    /// Tells `progress` from time to time how many of the capture's trace bytes are done.
    pub fn progress(self, progress: &'a (dyn Fn(u64) + Sync)) -> Self {
        Self { progress, ..self }
    }

    /// Divides the trace into chunks of this size, to test that it makes no difference.
    #[cfg(feature = "internals")]
    #[doc(hidden)]
    pub fn chunk_bytes(mut self, bytes: Option<usize>) -> Self {
        self.options.chunk_bytes = bytes;
        self
    }

    /// A cursor at the start of the flow that is kept. It borrows nothing.
    pub fn cursor(&self) -> Result<Cursor, Error> {
        Cursor::new(self.capture.clone(), self.options.clone())
    }

    /// Pushes the flow into `output`, and writes what that renders to `out`.
    pub fn run<O: Output>(
        &self,
        output: &O,
        out: &mut (dyn Write + Send),
    ) -> Result<Finished<O>, Error> {
        Ok(flow::run(self.capture, &self.options, output, out, self.progress)?)
    }

    /// Calls `visit` for each stretch of flow, on all threads at once and in no fixed order.
    ///
    /// Each thread gives it a `T` of its own to add to, and they are all returned.
    pub fn fold<T: Default + Send>(
        &self,
        visit: impl Fn(&mut T, &Flow) + Sync,
    ) -> Result<(Vec<T>, Report), Error> {
        let finished = self.run(&InParallel { visit, tally: PhantomData }, &mut io::sink())?;
        Ok((finished.tallies, finished.report))
    }

    /// Calls `visit` for each stretch of flow in turn, in the order in which `trace show` prints.
    ///
    /// The trace is still decoded in parallel, but no faster than `visit` takes it.
    pub fn for_each(&self, visit: impl FnMut(&Flow) + Send) -> Result<Report, Error> {
        Ok(self.run(&InOrder { visit: Mutex::new(visit) }, &mut io::sink())?.report)
    }

    /// Decodes the flow once, to serve it to GDB. [`tid`](Self::tid) only chooses where GDB starts.
    /// There is no server if nothing that is selected ran.
    #[cfg(feature = "gdb")]
    #[doc(hidden)]
    pub fn gdb_server(&self) -> Result<(Option<GdbServer<'a>>, Report), Error> {
        let all = Self { options: Options { tid: None, ..self.options.clone() }, ..self.clone() };
        GdbServer::new(self.capture, all.cursor()?, self.options.tid)
    }

    /// Decodes only for the totals and the gaps.
    pub fn report(&self) -> Result<Report, Error> {
        Ok(self.run(&(), &mut io::sink())?.report)
    }

    /// Adds the capture to `summary`, with the `report` that one of these methods gave.
    #[doc(hidden)]
    pub fn summarise<'s>(&self, report: &Report, summary: &'s mut Summary) -> &'s Outcome {
        summary.add(self.capture, &self.options, report)
    }

    /// Adds every branch and range to `counts`.
    pub fn count_branches(&self, counts: &mut Counts) -> Result<Report, Error> {
        counts.add(self.capture, &self.options, false, self.progress).map_err(Error::from)
    }

    /// Likewise, and notes which range followed each branch, for
    /// [`BoltTraces`](crate::profile::Format::BoltTraces). That takes a second pass.
    pub fn count_traces(&self, counts: &mut Counts) -> Result<Report, Error> {
        counts.add(self.capture, &self.options, true, self.progress).map_err(Error::from)
    }

    /// Adds what [`Hotspots`](crate::profile::Hotspots) need: every range or, for a capture with no
    /// trace unit, the places of its first event's samples.
    pub fn count_hotspots(&self, counts: &mut Counts) -> Result<Report, Error> {
        let Some(sampled) = SampledChains::read(self.capture, &self.options, self.event, false)?
        else {
            return self.count_branches(counts);
        };
        counts.samples.add(&sampled);
        Ok(sampled.report)
    }

    /// Adds every instruction to its call stack in `stacks`. A capture with no trace unit gives the
    /// call chains of its first event's samples.
    pub fn count_stacks(&self, stacks: &mut Folded) -> Result<Report, Error> {
        if let Some(sampled) = SampledChains::read(self.capture, &self.options, self.event, true)? {
            return stacks.add_chains(sampled);
        }
        stacks.admit(None)?;
        stacks.add(self.capture, &self.options, self.progress).map_err(Error::from)
    }

    /// Adds the duration of every call to `latencies`.
    pub fn time_calls(&self, latencies: &mut Latencies) -> Result<Report, Error> {
        latencies.add(self.capture, &self.options, self.progress).map_err(Error::from)
    }

    /// Writes the samples that `itrace` asks for as a perf.data file. `out` must be empty.
    pub fn write_samples(
        &self,
        itrace: &Itrace,
        out: &mut (impl Write + Seek + Send),
    ) -> Result<Report, Error> {
        Ok(samples::write(self.capture, &self.options, itrace, out, self.progress)?)
    }

    /// Writes a perf.data file of samples whose branch stacks together hold every branch exactly
    /// once. `depth` is brought within 2 to 1,024, and `out` must be empty.
    pub fn write_exact_samples(
        &self,
        depth: usize,
        out: &mut (impl Write + Seek + Send),
    ) -> Result<Report, Error> {
        Ok(samples::write_exact(self.capture, &self.options, depth, out, self.progress)?)
    }

    /// Writes a Perfetto trace with a slice for each call that lasts at least `shortest`.
    #[cfg(feature = "timeline")]
    pub fn write_timeline(
        &self,
        shortest: Option<Length>,
        out: &mut (dyn Write + Send),
    ) -> Result<Timeline, Error> {
        self.write_filtered_timeline(&CallFilter { shortest, ..CallFilter::default() }, out)
    }

    /// Writes a Perfetto trace with a slice for each call that `filter` keeps.
    #[cfg(feature = "timeline")]
    pub fn write_filtered_timeline(
        &self,
        filter: &CallFilter,
        out: &mut (dyn Write + Send),
    ) -> Result<Timeline, Error> {
        timeline::write(self.capture, &self.options, filter, out, self.progress)
            .map_err(Error::from)
    }

    /// Writes the lines of `view`.
    pub fn write_text(&self, view: &View, out: &mut (dyn Write + Send)) -> Result<Listed, Error> {
        view.write(self.capture, &self.options, out, self.progress).map_err(Error::from)
    }

    /// Calls `visit` with the rows of `view` in order, some thousands at a time, as a column for each
    /// field. The columns are made on all threads, but no faster than `visit` takes them.
    ///
    /// ```
    /// use auxtrace::{Opener, Values, View};
    ///
    /// let capture = Opener::new().symfs("testdata/pt").open("testdata/pt/perf.data")?;
    /// let mut targets = Vec::<u64>::new();
    /// let listed = capture.decoder().for_each_columns(&View::branches(&["to".into()])?, |columns| {
    ///     if let Values::Unsigned(addresses) = &columns[0].values {
    ///         targets.extend(addresses);
    ///     }
    /// })?;
    /// assert_eq!(targets.len() as u64, listed.report.branches);
    /// # Ok::<(), auxtrace::Error>(())
    /// ```
    pub fn for_each_columns(
        &self,
        view: &View,
        visit: impl FnMut(Vec<Column>) + Send,
    ) -> Result<Listed, Error> {
        let (mut view, handover) = (view.clone(), Arc::<Handover>::default());
        view.layout = view.layout.handed_over(handover.clone());
        self.write_text(&view, &mut handover.reader(visit))
    }

    /// Writes a line for each packet of the chosen CPUs, and gives their number. It needs no code.
    pub fn write_packets(&self, view: &PacketView, out: &mut impl Write) -> Result<u64, Error> {
        views::write_packets(self.capture, &self.options, &view.0, out).map_err(Error::write)
    }
}
