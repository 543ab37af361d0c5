//! Calls and what interrupts them as slices, and what else the trace says as marks.

use std::ops::Range;
use std::sync::Mutex;

use auxtrace_flow::{Cause, Thread};
use foldhash::HashMap;

use super::interner::{Interner, SliceName};
use super::off_cpu::OffCpu;
use super::proto::{DebugAnnotation, InternedData, SLICE_BEGIN, SLICE_END, TrackEvent};
use super::tracks::{TrackPair, Tracks};
use super::{INSTRUCTIONS_IID, Length, Size};
use crate::capture::Capture;
use crate::flow::stack::{Change, Entry, FunctionId, Moment, Trap, by_slot};
use crate::output::calls::{CallFilter, CallSink, CallSurvey};
use crate::parallel::lock;

pub struct Slices<'a> {
    pub capture: &'a Capture,
    pub survey: &'a CallSurvey<'a>,
    pub filter: &'a CallFilter,
    /// By slot.
    pub rows: Vec<TrackPair>,
    pub off_cpu: OffCpu,
    pub tracks: Mutex<Tracks<'a>>,
}

#[derive(Default)]
pub struct SliceState {
    /// By slot.
    threads: Vec<OpenSlices>,
    interner: Interner,
    /// By slot.
    subtracks: HashMap<(usize, Subtrack), u64>,
    pub size: Size,
}

/// A track under that of a source whose threads are unknown, as on a board.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subtrack {
    Task(usize),
    /// The handlers that are nested this deep.
    Level(usize),
}

/// One thread's slices that have yet to end.
#[derive(Default)]
struct OpenSlices {
    calls: Vec<CallSlice>,
    /// One whose handler has just ended. It goes on if that was by a tail call.
    ending: Option<(Interruption, Moment)>,
    paused_at: Option<u64>,
    task: usize,
}

struct CallSlice {
    start: Moment,
    track: u64,
    /// How many handlers it is within.
    level: usize,
    interruption: Option<Interruption>,
}

/// The slice that stands, on the interrupted track, for a handler on another.
struct Interruption {
    trap: Trap,
    track: u64,
    position: u64,
}

pub enum What {
    /// Comes before the first slice that refers to it.
    Define(Box<InternedData>),
    /// A track's descriptor, likewise.
    Describe(Vec<u8>),
    Begin {
        name: SliceName,
        line_iid: Option<u64>,
    },
    End {
        instructions: u64,
    },
    Gap(Option<Cause>),
    Value(u64),
}

pub struct SliceItem {
    track: u64,
    time: u64,
    what: What,
}

impl CallSink for Slices<'_> {
    type State = SliceState;
    type Item = SliceItem;

    fn note(&self, state: &mut SliceState, at: Moment, change: Change, items: &mut Vec<SliceItem>) {
        let SliceState { threads, interner, subtracks, size } = state;
        let (open, time) = (by_slot(threads, at.slot), self.survey.axis().of(at));
        let mut writer = Slicer { view: self, at, time, open, interner, subtracks, items };
        match change {
            Change::Enter { function, return_to, entry, trap } => {
                // A handler returns to what it interrupted, which did not call it.
                writer.enter(function, return_to.filter(|_| entry == Entry::Call), trap);
            }
            Change::Leave { .. } => writer.leave().into_iter().for_each(|length| size.add(length)),
            Change::Pause => writer.open.paused_at = Some(time),
            Change::Resume(trap) => writer.resume(trap),
            Change::Task(task) => writer.open.task = task,
            Change::Gap(cause) => {
                writer.open.paused_at = None;
                writer.add(self.rows[at.slot].marks, time, What::Gap(cause));
            }
            Change::Value(value) => writer.add(self.rows[at.slot].marks, time, What::Value(value)),
            Change::End => {
                writer.end_interruption();
                *writer.open = OpenSlices::default();
            }
            _ => {}
        }
    }

    fn write(&self, items: &[SliceItem], out: &mut Vec<u8>) {
        for &SliceItem { track, time, ref what } in items {
            match *what {
                What::Define(ref data) => data.clone().write(false, out),
                What::Describe(ref packet) => out.extend_from_slice(packet),
                What::Begin { name, line_iid } => begin(name, line_iid).write(track, time, out),
                What::End { instructions } => end(instructions).write(track, time, out),
                What::Gap(cause) => gap(cause).write(track, time, out),
                What::Value(value) => {
                    TrackEvent::instant(format!("value {value:#x}"), vec![])
                        .write(track, time, out);
                }
            }
        }
    }
}

/// Turns one change into items.
struct Slicer<'a, 'b> {
    view: &'a Slices<'b>,
    at: Moment,
    /// On the axis.
    time: u64,
    open: &'a mut OpenSlices,
    interner: &'a mut Interner,
    subtracks: &'a mut HashMap<(usize, Subtrack), u64>,
    items: &'a mut Vec<SliceItem>,
}

impl Slicer<'_, '_> {
    fn enter(&mut self, id: FunctionId, return_to: Option<u64>, trap: Option<Trap>) {
        let (Slices { capture, survey, .. }, at) = (self.view, self.at);
        let function = survey.function(id);
        let (mut track, mut level) = match (self.open.calls.last(), self.open.task) {
            (Some(caller), _) => (caller.track, caller.level),
            (None, 0) => (self.view.rows[at.slot].calls, 0),
            (None, task) => (
                self.subtrack(Subtrack::Task(task), || format!("Task {task}: {}", function.name)),
                0,
            ),
        };
        let trap = trap.filter(|_| survey.thread(at.slot).tid == Thread::UNKNOWN.tid);
        let goes_on = self.open.ending.take_if(|(it, end)| {
            (Some(it.trap), it.track, end.position) == (trap, track, at.position)
        });
        self.end_interruption();
        let interruption = goes_on.map(|it| it.0).or_else(|| {
            self.begin_interruption(&self.name_of(trap?), track, self.time);
            Some(Interruption { trap: trap?, track, position: at.position })
        });
        if interruption.is_some() {
            level += 1;
            track = self.subtrack(Subtrack::Level(level), || format!("Interrupt level {level}"));
        }
        let name = self.interner.function(id, function);
        let line_iid = return_to.and_then(|to| self.interner.call(&*capture.system, at.space, to));
        self.add(track, self.time, What::Begin { name, line_iid });
        self.open.calls.push(CallSlice { start: at, track, level, interruption });
    }

    /// Gives the call's length.
    fn leave(&mut self) -> Option<u64> {
        self.end_interruption();
        let CallSlice { start, track, interruption, .. } = self.open.calls.pop()?;
        self.add(track, self.time, What::End { instructions: self.at.position - start.position });
        self.open.ending = interruption.map(|it| (it, self.at));
        Some(self.time - self.view.survey.axis().of(start))
    }

    /// Gives the time in which nothing was traced a slice, and within it the time off the CPU.
    fn resume(&mut self, trap: Option<Trap>) {
        self.end_interruption();
        let (Some(start), Some(call)) = (self.open.paused_at.take(), self.open.calls.last()) else {
            return;
        };
        let (view, track, times) = (self.view, call.track, start..self.time);
        let is_long = |times: &Range<u64>| match view.filter.shortest {
            None => !times.is_empty(),
            Some(Length::Instructions(_)) => false,
            Some(Length::Nanoseconds(least) | Length::Ticks(least)) => {
                times.end.saturating_sub(times.start) >= least.max(1)
            }
        };
        if !is_long(&times) {
            return;
        }
        let tid = view.survey.thread(self.at.slot).tid;
        let mut off_cpu = view.off_cpu.within(tid, times).peekable();
        let untraced = || off_cpu.peek().is_none().then(|| "[untraced]".into());
        let outer = trap.map(|trap| self.name_of(trap)).or_else(untraced);
        outer.iter().for_each(|name| self.begin_interruption(name, track, start));
        for times in off_cpu.filter(is_long) {
            self.begin_interruption("[off CPU]", track, times.start);
            self.add(track, times.end, What::End { instructions: 0 });
        }
        if outer.is_some() {
            self.add(track, self.time, What::End { instructions: 0 });
        }
    }

    fn name_of(&self, trap: Trap) -> String {
        match trap {
            Trap::SystemCall => "[kernel]".into(),
            Trap::Exception(number) => {
                let unit = &self.view.capture.sources[self.at.source].unit;
                let name = number.and_then(|number| unit.exception_name(number));
                name.map_or("[interrupt]".into(), |name| format!("[{name}]"))
            }
        }
    }

    fn begin_interruption(&mut self, name: &str, track: u64, time: u64) {
        let name = self.interner.interruption(name);
        self.add(track, time, What::Begin { name, line_iid: None });
    }

    fn end_interruption(&mut self) {
        if let Some((Interruption { track, position, .. }, end)) = self.open.ending.take() {
            let time = self.view.survey.axis().of(end);
            self.add(track, time, What::End { instructions: end.position - position });
        }
    }

    fn subtrack(&mut self, subtrack: Subtrack, name: impl FnOnce() -> String) -> u64 {
        *self.subtracks.entry((self.at.slot, subtrack)).or_insert_with(|| {
            let (parent, mut packet) = (self.view.rows[self.at.slot].calls, Vec::new());
            let track = lock(&self.view.tracks).named(name(), Some(parent), &mut packet);
            self.items.push(SliceItem { track, time: self.time, what: What::Describe(packet) });
            track
        })
    }

    fn add(&mut self, track: u64, time: u64, what: What) {
        if let Some(data) = self.interner.unwritten.take() {
            self.items.push(SliceItem { track, time, what: What::Define(data) });
        }
        self.items.push(SliceItem { track, time, what });
    }
}

fn begin(name: SliceName, source_location_iid: Option<u64>) -> TrackEvent {
    let (name_iid, category_iid) = (Some(name.name_iid), Some(name.category_iid));
    let kind = Some(SLICE_BEGIN);
    TrackEvent { kind, name_iid, category_iid, source_location_iid, ..TrackEvent::default() }
}

fn end(instructions: u64) -> TrackEvent {
    let count = DebugAnnotation {
        name_iid: Some(INSTRUCTIONS_IID),
        uint_value: Some(instructions),
        ..DebugAnnotation::default()
    };
    TrackEvent { kind: Some(SLICE_END), debug_annotations: vec![count], ..TrackEvent::default() }
}

fn gap(cause: Option<Cause>) -> TrackEvent {
    let name = cause.map_or("gap".into(), |cause| format!("gap: {}", cause.reason.name()));
    let address = cause.and_then(|cause| cause.address);
    let address = address.map(|address| DebugAnnotation::text("address", format!("{address:#x}")));
    TrackEvent::instant(name, address.into_iter().collect())
}
