//! Pulls the flow, from anywhere and in either direction.

use std::sync::Arc;

use auxtrace_flow::{Event, Thread};

use super::sections::{ReadAhead, SectionStart, Sections};
use super::stack::{Checkpoints, Frame};
use super::{Flow, Item, Options, Reader, Report, Stretch};
use crate::Error;
use crate::capture::Capture;

/// On average, the state of at most this many threads is kept for each section.
const THREADS_PER_SECTION: usize = 64;

/// A place in a capture's flow, which moves forwards and backwards by batches.
///
/// ```
/// let capture = auxtrace::Opener::new().symfs("testdata/pt").open("testdata/pt/perf.data")?;
/// let mut cursor = capture.decoder().cursor()?;
/// cursor.seek_end()?;
/// let mut last = None;
/// while last.is_none() && let Some(batch) = cursor.previous_batch()? {
///     batch.for_each(|flow| last = flow.instructions().last().or(last));
/// }
/// println!("the last instruction is at {:x}", last.unwrap());
/// # Ok::<(), auxtrace::Error>(())
/// ```
///
/// The first visit to a place decodes all that is selected before it, on the decoder's threads, so
/// that instructions have their numbers. After that, a move decodes only around where it ends.
pub struct Cursor {
    sections: Arc<Sections>,
    /// The sections that have been met, and the one after them.
    known: Vec<KnownSection>,
    /// With the number of the section that it gives next, and whether it began at the start.
    decoding: Option<(ReadAhead, usize, bool)>,
    /// How many sections there are, and the threads' totals, once the end has been met.
    end: Option<(usize, Vec<(Thread, u64)>)>,
    report: Option<Report>,
    /// The section at hand, and its flow on each side of the cursor.
    section: Option<usize>,
    before: Vec<Stretch>,
    after: Vec<Stretch>,
    /// Once call stacks are wanted.
    checkpoints: Option<Checkpoints>,
}

struct KnownSection {
    /// If decoding can start here.
    start: Option<SectionStart>,
    /// The latest time in the sections before, in ticks.
    time: Option<u64>,
}

/// Consecutive flow, of any threads. It keeps its capture open, and can go to another thread.
#[derive(Clone)]
pub struct Batch {
    capture: Arc<Capture>,
    stretches: Vec<Stretch>,
}

impl Batch {
    /// Calls `visit` for all its flow, oldest first.
    pub fn for_each(&self, visit: impl FnMut(&Flow)) {
        self.reader().for_each(&self.stretches, visit);
    }

    /// Its flow, oldest first, for a [`Reader`].
    pub fn stretches(&self) -> &[Stretch] {
        &self.stretches
    }

    /// A reader for its stretches, and for those of its capture's other batches.
    pub fn reader(&self) -> Reader<'_> {
        Reader::new(&*self.capture.system)
    }
}

impl Cursor {
    pub(crate) fn new(capture: Arc<Capture>, options: Options) -> Result<Self, Error> {
        let sections = Arc::new(Sections::new(capture, options)?);
        let known = vec![KnownSection { start: Some(sections.start()), time: None }];
        let (decoding, end, report, section, before, after) = Default::default();
        Ok(Self {
            sections,
            known,
            decoding,
            end,
            report,
            section,
            before,
            after,
            checkpoints: None,
        })
    }

    /// Moves forwards over some flow, and gives it. None at the end.
    pub fn next_batch(&mut self) -> Result<Option<Batch>, Error> {
        while self.after.is_empty() {
            if !self.load(self.section.map_or(0, |section| section + 1))? {
                return Ok(None);
            }
        }
        let stretches = std::mem::take(&mut self.after);
        self.before.extend_from_slice(&stretches);
        Ok(Some(Batch { capture: self.sections.capture.clone(), stretches }))
    }

    /// Moves backwards over some flow, and gives it, still oldest first. None at the start.
    pub fn previous_batch(&mut self) -> Result<Option<Batch>, Error> {
        while self.before.is_empty() {
            let Some(section) = self.section.and_then(|section| section.checked_sub(1)) else {
                return Ok(None);
            };
            self.load(section)?;
            self.before.append(&mut self.after);
        }
        let stretches = std::mem::take(&mut self.before);
        self.after.splice(..0, stretches.iter().cloned());
        Ok(Some(Batch { capture: self.sections.capture.clone(), stretches }))
    }

    /// Moves to before all the flow.
    pub fn seek_start(&mut self) {
        (self.section, self.before, self.after) = Default::default();
    }

    /// Moves to after all the flow.
    pub fn seek_end(&mut self) -> Result<(), Error> {
        self.seek(self.known.len().saturating_sub(2), |_| None).map(drop)
    }

    /// Moves to before the first flow whose [time](Flow::time) is `time` or later. If there is none
    /// it moves to the end, and gives false.
    pub fn seek_time(&mut self, time: u64) -> Result<bool, Error> {
        let system = self.sections.capture.system.clone();
        let is_reached = |ticks| system.nanoseconds(ticks) >= time;
        let first = self.known.partition_point(|known| !known.time.is_some_and(is_reached));
        self.seek(first - 1, |stretch| {
            // A timestamp that nothing follows does not count, since the next may be earlier.
            let (mut time, mut timestamp, mut events) = (stretch.time, None, 0);
            stretch.items().find(|item| {
                events += usize::from(matches!(item, Item::Event(_)));
                let Item::Event(Event::Time(ticks)) = *item else {
                    return time.is_some_and(is_reached);
                };
                (time, timestamp) = (Some(ticks), Some(events - 1));
                false
            })?;
            Some(timestamp.map(|index| stretch.split_events(index)))
        })
    }

    /// Moves to before the instruction of `thread` that has this [number](Flow::numbers), or at most
    /// a few ranges earlier. If there is none it moves to the end, and gives false.
    pub fn seek_instruction(&mut self, thread: Thread, number: u64) -> Result<bool, Error> {
        self.seek_number(|_, it| it == thread, number)
    }

    /// Likewise by a stretch's slot, which tells apart the unknown threads of two sources.
    pub(crate) fn seek_in_slot(&mut self, slot: usize, number: u64) -> Result<bool, Error> {
        self.seek_number(|it, _| it == slot, number)
    }

    fn seek_number(
        &mut self,
        is_meant: impl Fn(usize, Thread) -> bool,
        number: u64,
    ) -> Result<bool, Error> {
        let starts =
            self.known.iter().enumerate().filter_map(|(at, it)| Some((at, it.start.as_ref()?)));
        let starts: Vec<_> = starts.collect();
        let is_past = |start: &SectionStart| start.threads.has_passed(&is_meant, number);
        let first = starts[starts.partition_point(|(_, start)| !is_past(start)) - 1].0;
        self.seek(first, |stretch| {
            let mut left = number.checked_sub(stretch.instructions_before)?;
            (is_meant(stretch.slot, stretch.thread) && left < stretch.instructions).then(|| {
                let steps = stretch.pass(0..stretch.steps().len(), &mut left);
                (steps != 0).then(|| stretch.split_front(steps))
            })
        })
    }

    /// Follows call stacks from now on. Before the first move, that spares [`backtrace`](Self::backtrace)
    /// decoding the same flow again.
    pub fn keep_stacks(&mut self) {
        self.checkpoints.get_or_insert_default();
    }

    /// [Moves](Self::seek_instruction) to an instruction, and gives the call stack that it runs in,
    /// innermost first. None if there is no such instruction.
    ///
    /// It has the callers that are known by then: not those that the trace starts in, until they
    /// are returned to. A copy of the stack is kept at up to a few thousand places.
    pub fn backtrace(&mut self, thread: Thread, number: u64) -> Result<Option<Vec<Frame>>, Error> {
        self.backtrace_of(|_, it| it == thread, number)
    }

    /// Likewise [by slot](Self::seek_in_slot).
    pub(crate) fn backtrace_in_slot(
        &mut self,
        slot: usize,
        number: u64,
    ) -> Result<Option<Vec<Frame>>, Error> {
        self.backtrace_of(|it, _| it == slot, number)
    }

    fn backtrace_of(
        &mut self,
        is_meant: impl Fn(usize, Thread) -> bool,
        number: u64,
    ) -> Result<Option<Vec<Frame>>, Error> {
        self.keep_stacks();
        if !self.seek_number(&is_meant, number)? {
            return Ok(None);
        }
        let (section, passed) =
            (self.section.unwrap_or(0), self.checkpoints.as_ref().map_or(0, |it| it.sections));
        if passed <= section {
            // The section at hand, too, has to come by again.
            self.seek_start();
            (passed..=section).try_for_each(|section| self.load(section).map(drop))?;
            self.seek_number(&is_meant, number)?;
        }
        let stretches = (section, self.before.iter().chain(&self.after));
        let code = &mut Reader::new(&*self.sections.capture.system);
        let found = self.checkpoints.as_mut().zip(self.after.first());
        Ok(found.map(|(it, stretch)| it.backtrace(stretches, (stretch.slot, number), code)))
    }

    /// Each thread that ran, in order of ids, with its number of instructions; once the cursor has
    /// been at the end. Each source has its own idle thread, and its own unknown one.
    pub fn threads(&self) -> Option<&[(Thread, u64)]> {
        self.end.as_ref().map(|(_, threads)| &threads[..])
    }

    /// The totals and the gaps, once the cursor has gone from the start to the end without turning.
    pub fn report(&self) -> Option<&Report> {
        self.report.as_ref()
    }

    /// Moves to the first stretch, from `section` on, for which `find` gives something. That is what
    /// it has taken off the stretch's front, if anything.
    fn seek(
        &mut self,
        section: usize,
        mut find: impl FnMut(&mut Stretch) -> Option<Option<Stretch>>,
    ) -> Result<bool, Error> {
        let mut section = self.end.as_ref().map_or(section, |end| section.min(end.0 - 1));
        while self.load(section)? {
            let found =
                self.after.iter_mut().enumerate().find_map(|(at, it)| Some((at, find(it)?)));
            if let Some((index, front)) = found {
                self.before.extend(self.after.drain(..index).chain(front));
                return Ok(true);
            }
            self.before.append(&mut self.after);
            section += 1;
        }
        Ok(false)
    }

    /// Moves to the start of a section. False if there is no such section.
    fn load(&mut self, wanted: usize) -> Result<bool, Error> {
        if self.section == Some(wanted) {
            self.after.splice(..0, self.before.drain(..));
            return Ok(true);
        }
        if self.end.as_ref().is_some_and(|end| wanted >= end.0) {
            return Ok(false);
        }
        // A start is only known to be sound once its own section has been met.
        let starts =
            self.known[..=wanted.min(self.known.len().saturating_sub(2))].iter().enumerate();
        let nearest = starts.rev().find_map(|(at, known)| Some((at, known.start.clone()?)));
        let (first, start) = nearest.unwrap_or_else(|| (0, self.sections.start()));
        let running = self.decoding.take().filter(|it| (first..=wanted).contains(&it.1));
        let (mut decoding, mut number, is_whole) = match running {
            Some(running) => running,
            None => (self.sections.decode_from(start)?, first, first == 0),
        };
        while number <= wanted
            && let Some(section) = decoding.next()
        {
            if let Some(checkpoints) = &mut self.checkpoints {
                let code = &mut Reader::new(&*self.sections.capture.system);
                checkpoints.pass(number, &section.stretches, code);
            }
            number += 1;
            if number == self.known.len() {
                for known in &mut self.known {
                    known.start.take_if(|start| start.cut > section.last_sound_cut);
                }
                let times = section
                    .stretches
                    .iter()
                    .flat_map(|it| it.times().map(|it| it.1).chain(it.time));
                let time = times.max().max(self.known[number - 1].time);
                if section.report.is_some() {
                    let mut threads: Vec<_> =
                        section.end.threads.totals().filter(|it| it.1 != 0).collect();
                    threads.sort_unstable();
                    self.end = Some((number, threads));
                }
                let period = section.end.threads.count() / THREADS_PER_SECTION + 1;
                let is_kept = number.is_multiple_of(period) && section.report.is_none();
                self.known.push(KnownSection { start: is_kept.then_some(section.end), time });
            }
            self.report = self.report.take().or(section.report.filter(|_| is_whole));
            (self.section, self.before, self.after) =
                (Some(number - 1), Vec::new(), section.stretches);
        }
        self.decoding = Some((decoding, number, is_whole));
        if number <= wanted {
            self.before.append(&mut self.after);
        }
        Ok(number > wanted)
    }
}
