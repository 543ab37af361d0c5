//! Decodes a capture for a view that takes each call in order.
//!
//! A first pass learns what comes [late](super::late), and keeps the calls that are wanted. Only if
//! those are too many to keep is the capture decoded again.

use std::fmt;
use std::io::{self, Write};

use auxtrace_flow::Thread;

use super::filter::ChosenFrames;
use super::inlined::InlinedFrames;
use super::kept::Kept;
use super::late::{Findings, LateCallers};
use super::pace::Pace;
use super::{BATCH_INSTRUCTIONS, CallFilter, Length};
use crate::capture::Capture;
use crate::file::printable;
use crate::flow::stack::{Change, Detail, Function, FunctionId, Moment, Names, Stacks, by_slot};
use crate::flow::{Error, Options, Report};

/// How many items are written at a time, of those that were kept.
const WRITTEN: usize = 1 << 12;

/// Consumes the calls, returns, gaps and values of every thread, each with a time of its own.
/// A thread's last change is a [`Change::End`].
pub(crate) trait CallSink: Sync {
    type State: Default + Send;
    /// Something to write.
    type Item: Send;

    /// Called for each change in order. It holds up all the workers, so it should do little.
    fn note(&self, state: &mut Self::State, at: Moment, change: Change, out: &mut Vec<Self::Item>);

    /// Called on any worker.
    fn write(&self, _items: &[Self::Item], _out: &mut Vec<u8>) {}
}

/// The best measure of when something happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Axis<'a> {
    /// On the clock with this name.
    Nanoseconds(&'a str),
    Ticks,
    Cycles,
    Instructions,
}

impl Axis<'_> {
    pub fn of(self, at: Moment) -> u64 {
        if self == Self::Instructions { at.position } else { at.time }
    }

    /// Makes a length on it.
    pub fn length(self) -> fn(u64) -> Length {
        match self {
            Self::Nanoseconds(_) => Length::Nanoseconds,
            Self::Ticks | Self::Cycles => Length::Ticks,
            Self::Instructions => Length::Instructions,
        }
    }
}

impl fmt::Display for Axis<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Nanoseconds(clock) => write!(f, "time on the {clock} clock"),
            Self::Ticks => f.write_str("ticks of the trace's own clock"),
            Self::Cycles => f.write_str("each thread's cycles"),
            Self::Instructions => f.write_str("each thread's instructions"),
        }
    }
}

/// What the first pass has learnt.
pub(crate) struct CallSurvey<'a> {
    capture: &'a Capture,
    options: &'a Options,
    filter: &'a CallFilter,
    progress: &'a (dyn Fn(u64) + Sync),
    pub names: Names,
    /// By slot.
    threads: Vec<Thread>,
    found: Findings,
    /// By function, if one is asked for.
    wanted: Option<Vec<bool>>,
}

/// Where the calls are to come from.
pub(crate) struct CallSource {
    kept: Option<Kept>,
    stacks: Stacks,
    report: Report,
}

/// What one thread's changes go through, in this order.
#[derive(Default)]
struct Stages(LateCallers, Pace, InlinedFrames, ChosenFrames);

impl<'a> CallSurvey<'a> {
    /// Makes the first pass, which is the first half of the progress.
    pub fn new(
        capture: &'a Capture,
        options: &'a Options,
        filter: &'a CallFilter,
        progress: &'a (dyn Fn(u64) + Sync),
    ) -> Result<(Self, CallSource), Error> {
        let detail = if filter.inline { Detail::Inlined } else { Detail::Functions };
        let mut stacks = Stacks::new(detail, filter.fewest_instructions());
        if filter.cycles {
            stacks.count_cycles(capture);
        }
        let (mut found, mut kept) = (Findings::default(), Some(Kept::new(stacks.shortest)));
        let mut report = stacks.decode(
            (capture, options),
            |stacks, changes, _| {
                changes.log.iter().for_each(|&(at, change)| found.note(at, change));
                kept.iter_mut().for_each(|it| changes.for_each(|at, change| it.note(at, change)));
                if kept.take_if(|it| it.is_full()).is_some() {
                    stacks.shortest = u64::MAX;
                }
            },
            |(), _| {},
            (&mut io::sink(), &|done| progress(done / 2)),
        )?;
        let (names, threads) = (stacks.names(), stacks.threads());
        let wanted = filter.function.as_ref().map(|name| names.matching(name));
        if let (Some(name), Some(false)) =
            (&filter.function, wanted.as_ref().map(|it| it.contains(&true)))
        {
            let hint = if filter.inline { "" } else { "; if it was inlined, give --inline" };
            report.warnings.push(format!("no function `{}` ran{hint}", printable(name)));
        }
        let survey = Self { capture, options, filter, progress, names, threads, found, wanted };
        // With no flow at all, the report has the better explanation.
        let (axis, length) = (survey.axis(), survey.axis().length());
        if let Some(given @ (Length::Nanoseconds(count) | Length::Ticks(count))) = filter.shortest
            && given != length(count)
            && survey.ends().next().is_some()
        {
            return Err(Error::Unit { axis: axis.to_string(), example: length(1000).to_string() });
        }
        if filter.cycles && survey.ends().map(|end| end.time).max() == Some(1) {
            return Err(Error::NoCycles);
        }
        Ok((survey, CallSource { kept, stacks, report }))
    }

    pub fn show<V: CallSink>(
        &self,
        CallSource { kept, stacks, report }: CallSource,
        view: &V,
        out: &mut (dyn Write + Send),
    ) -> Result<(Report, V::State), Error> {
        let (mut threads, mut state) = (Vec::<Stages>::new(), V::State::default());
        let mut note = |at: Moment, change, items: &mut Vec<V::Item>| {
            let stages = by_slot(&mut threads, at.slot);
            self.pass(stages, (at, change), |at, change| view.note(&mut state, at, change, items));
        };
        let trace_bytes = self.capture.trace_bytes();
        if let Some(kept) = kept {
            let (mut changes, mut items, mut bytes) = (kept.replay().peekable(), vec![], vec![]);
            while changes.peek().is_some() {
                changes.by_ref().take(WRITTEN).for_each(|(at, it)| note(at, it, &mut items));
                view.write(&items, &mut bytes);
                out.write_all(&bytes)?;
                items.clear();
                bytes.clear();
            }
            (self.progress)(trace_bytes);
        } else {
            let mut stacks = stacks.again(self.filter.fewest_instructions());
            stacks.batch_instructions = Some(BATCH_INSTRUCTIONS);
            stacks.decode(
                (self.capture, self.options),
                |_, changes, _| {
                    let mut items = Vec::new();
                    changes.for_each(|at, change| note(at, change, &mut items));
                    items
                },
                |items, out| view.write(&items, out),
                (out, &|done| (self.progress)((trace_bytes + done) / 2)),
            )?;
        }
        Ok((report, state))
    }

    #[inline]
    fn pass(
        &self,
        stages: &mut Stages,
        noted: (Moment, Change),
        mut next: impl FnMut(Moment, Change),
    ) {
        let Stages(late, pace, inlined, chosen) = stages;
        let times =
            self.options.time.clone().filter(|_| !self.filter.cycles).unwrap_or(0..=u64::MAX);
        let choice = (self.filter.shortest, self.wanted.as_deref());
        let mut paced = |at, change| match self.filter.inline {
            true => {
                inlined.note(&self.names, change, |it| chosen.note(choice, (at, it), &mut next))
            }
            false => chosen.note(choice, (at, change), &mut next),
        };
        late.note(&self.found, noted, |at, change| pace.note(&times, at, change, &mut paced));
        if noted.1 == Change::End {
            (*pace, *inlined, *chosen) = Default::default();
        }
    }

    pub fn function(&self, id: FunctionId) -> &Function {
        self.names.function(id)
    }

    pub fn thread(&self, slot: usize) -> Thread {
        self.threads[slot]
    }

    /// Where each thread that will be shown ends.
    pub fn ends(&self) -> impl Iterator<Item = Moment> {
        self.found.ends()
    }

    /// The first timestamp, if there is any.
    pub fn start(&self) -> Option<u64> {
        self.found.start
    }

    pub fn axis(&self) -> Axis<'a> {
        match (self.found.start, self.capture.system.clock()) {
            _ if self.filter.cycles => Axis::Cycles,
            (None, _) => Axis::Instructions,
            (Some(_), None) => Axis::Ticks,
            (Some(_), Some(clock)) => Axis::Nanoseconds(clock),
        }
    }
}
