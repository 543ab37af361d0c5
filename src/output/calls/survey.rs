//! Trace that starts deep in the stack names the callers only as it returns to them. A view that
//! is written in order needs them first, so it gets a second pass.

use std::fmt;
use std::io::{self, Write};

use auxtrace_flow::Thread;
use foldhash::HashMap;

use super::follow::follow;
use super::functions::Function;
use super::pace::Paced;
use super::stacks::Stacks;
use super::{Change, FunctionId, MAX_DEPTH, Moment, View, by_slot};
use crate::capture::Capture;
use crate::flow::{Error, Options, Report};

/// What the first pass learns. Both passes number the threads and the functions alike.
pub(crate) struct Survey<'a> {
    pub capture: &'a Capture,
    options: &'a Options,
    stacks: Stacks,
    found: Findings,
}

/// The best measure of when something happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Axis<'a> {
    /// On the clock with this name.
    Nanoseconds(&'a str),
    Ticks,
    Instructions,
}

impl fmt::Display for Axis<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Nanoseconds(clock) => write!(f, "time on the {clock} clock"),
            Self::Ticks => f.write_str("ticks of the trace's own clock"),
            Self::Instructions => f.write_str("each thread's instructions"),
        }
    }
}

#[derive(Default)]
struct Findings {
    /// By slot.
    threads: Vec<Seen>,
    /// By slot and number of restarts, innermost first.
    callers: HashMap<(usize, u64), Vec<FunctionId>>,
    /// The first timestamp.
    start: Option<u64>,
}

#[derive(Default)]
struct Seen {
    restarts: u64,
    is_surfacing: bool,
    start: Option<u64>,
    latest: Option<Moment>,
}

impl<'a> Survey<'a> {
    /// Makes the first pass, which is the first half of the progress.
    pub fn new(
        capture: &'a Capture,
        options: &'a Options,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Self, Error> {
        let progress = |done| progress(done / 2);
        let first = follow(capture, options, None, &First, &mut io::sink(), &progress)?;
        Ok(Self { capture, options, stacks: first.stacks, found: first.state })
    }

    /// Makes the second, in which stacks are whole from their start, none surfaces, and each change
    /// has a time of its own.
    pub fn show<V: View>(
        &self,
        view: &V,
        out: &mut (dyn Write + Send),
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<(Report, V::State), Error> {
        let (start, end) = self.options.time.clone().map_or((0, u64::MAX), |it| it.into_inner());
        let view = &Paced { view, start, end };
        let (second, bytes) = (Second { found: &self.found, view }, self.capture.trace_bytes());
        let progress = |done| progress((bytes + done) / 2);
        let followed =
            follow(self.capture, self.options, Some(&self.stacks), &second, out, &progress)?;
        Ok((followed.report, followed.state.1.1))
    }

    pub fn function(&self, id: FunctionId) -> &Function {
        self.stacks.functions().get(id)
    }

    pub fn thread(&self, slot: usize) -> Thread {
        self.stacks.thread(slot)
    }

    pub fn functions(&self) -> impl Iterator<Item = (FunctionId, &Function)> {
        self.stacks.functions().iter()
    }

    /// Where each thread that will be shown ends.
    pub fn ends(&self) -> impl Iterator<Item = Moment> {
        self.found.threads.iter().filter_map(|seen| seen.latest)
    }

    /// The first timestamp, if there is any.
    pub fn start(&self) -> Option<u64> {
        self.found.start
    }

    pub fn axis(&self) -> Axis<'a> {
        match (self.found.start, self.capture.system.clock()) {
            (None, _) => Axis::Instructions,
            (Some(_), None) => Axis::Ticks,
            (Some(_), Some(clock)) => Axis::Nanoseconds(clock),
        }
    }
}

struct First;

impl View for First {
    type State = Findings;
    type Item = ();

    fn note(&self, found: &mut Findings, at: Moment, change: Change, _: &mut Vec<()>) {
        let seen = by_slot(&mut found.threads, at.slot);
        seen.latest = Some(at);
        if at.time != 0 {
            seen.start.get_or_insert(at.time);
            found.start.get_or_insert(at.time);
        }
        match change {
            Change::Surface => seen.is_surfacing = true,
            Change::Restart => seen.restarts += 1,
            Change::Enter { function, .. } if std::mem::take(&mut seen.is_surfacing) => {
                let callers = found.callers.entry((at.slot, seen.restarts)).or_default();
                callers.extend((callers.len() < MAX_DEPTH).then_some(function));
            }
            _ => {}
        }
    }
}

struct Second<'a, V> {
    found: &'a Findings,
    view: &'a V,
}

#[derive(Default)]
struct Told {
    restarts: u64,
    /// How many callers the view has entered that the stack has yet to return to.
    callers: Option<usize>,
    is_surfacing: bool,
}

impl<V: View> View for Second<'_, V> {
    type State = (Vec<Told>, V::State);
    type Item = V::Item;

    fn note(&self, state: &mut Self::State, at: Moment, change: Change, out: &mut Vec<V::Item>) {
        let (told, found) = (by_slot(&mut state.0, at.slot), self.found);
        // What runs before the first timestamp did not run at time zero.
        let start = || found.threads.get(at.slot)?.start.or(found.start);
        let at = if at.time == 0 { Moment { time: start().unwrap_or(0), ..at } } else { at };
        let mut tell = |change| self.view.note(&mut state.1, at, change, out);
        match (change, &mut told.callers) {
            (Change::Surface, Some(callers @ 1..)) => {
                *callers -= 1;
                told.is_surfacing = true;
            }
            (Change::Surface, _) => {}
            (Change::Enter { .. }, _) if std::mem::take(&mut told.is_surfacing) => {}
            (Change::Enter { .. }, None) => {
                let callers = found.callers.get(&(at.slot, told.restarts)).map_or(&[][..], |it| it);
                told.callers = Some(callers.len());
                for &function in callers.iter().rev() {
                    tell(Change::Enter { function, return_to: None });
                }
                tell(change);
            }
            (Change::Restart, _) => {
                *told = Told { restarts: told.restarts + 1, ..Told::default() };
                tell(change);
            }
            _ => tell(change),
        }
    }

    fn write_all(&self, items: &[V::Item], out: &mut Vec<u8>) {
        self.view.write_all(items, out);
    }
}
