//! Gets a field's value.

use auxtrace_flow::{Space, Thread};
use foldhash::HashMap;

use super::{End, Field, Label, Layout, Shared, ViewKind};
use crate::capture::{Capture, Source};
use crate::file::printable;
use crate::flow::Stretch;
use crate::image::{Location, UNKNOWN};
use crate::output::table::Cell;

/// The most labels that a worker remembers.
const MAX_LABELS: usize = 1 << 17;

/// Whose a row is, and where and when it happened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Origin {
    pub thread: Thread,
    /// That of the row's addresses.
    pub space: Space,
    pub cpu: Option<u32>,
    pub trace_id: Option<u8>,
    /// In nanoseconds, or in ticks if the trace has no clock.
    pub time: Option<u64>,
    /// The core cycles that the trace has counted for the thread so far.
    pub cycles: Option<u64>,
}

impl Origin {
    pub fn new(source: &Source, thread: Thread, space: Space, time: Option<u64>) -> Self {
        Self { thread, space, cpu: source.cpu, trace_id: source.trace_id, time, cycles: None }
    }

    /// At the start of `stretch`.
    pub fn of(capture: &Capture, stretch: &Stretch) -> Self {
        let time = stretch.time.map(|ticks| capture.system.nanoseconds(ticks));
        Self::new(&capture.sources[stretch.source], stretch.thread, stretch.space, time)
    }
}

/// One row of a view.
pub trait Row {
    /// The address that `sym`, `line` and the like describe.
    fn address(&self, end: End) -> Option<u64>;

    /// A value that the row itself knows. That of a [`Field::Of`] takes the place of what the address
    /// would give. Text that has to be made can be [kept](keep) in `text`.
    fn cell<'a>(&'a self, field: Field, text: &'a mut String) -> Option<Cell<'a>>;

    /// The text of the instruction at its address. It is asked for once for each address.
    fn assembly(&self) -> Option<String> {
        None
    }
}

/// A cell of `text`, which lives in `place`.
pub fn keep(text: String, place: &mut String) -> Cell<'_> {
    *place = text;
    Cell::Text(place)
}

/// What a worker has worked out about addresses.
#[derive(Default)]
pub struct Labels(HashMap<(Label, Space, u64), Described>);

enum Described {
    Unknown,
    Address(u64),
    Text(Box<str>),
}

/// Gives the cells of rows that have one origin.
pub(super) struct Cells<'a> {
    capture: &'a Capture,
    layout: &'a Layout,
    labels: &'a mut Labels,
    origin: Origin,
    text: String,
}

impl<'a> Cells<'a> {
    pub fn new(capture: &'a Capture, layout: &'a Layout, labels: &'a mut Labels) -> Self {
        if labels.0.len() > MAX_LABELS {
            labels.0.clear();
        }
        let (thread, space) = (Thread::UNKNOWN, Space::default());
        let origin = Origin { thread, space, cpu: None, trace_id: None, time: None, cycles: None };
        Self { capture, layout, labels, origin, text: String::new() }
    }

    /// Says whether that is a change.
    pub fn move_to(&mut self, origin: &Origin) -> bool {
        std::mem::replace(&mut self.origin, *origin) != *origin
    }

    /// Callers match on the cell at once, so inlining leaves none to build.
    #[inline(always)]
    pub fn get<'c>(&'c mut self, field: Field, row: &'c impl Row) -> Cell<'c> {
        match field {
            Field::Address(end) => row.address(end).map_or(Cell::Unknown, Cell::Address),
            Field::Origin(shared) => self.shared(shared),
            Field::Of(end, label) => self.label(end, label, row),
            Field::Arrow => Cell::Text("=>"),
            _ => row.cell(field, &mut self.text).unwrap_or(Cell::Unknown),
        }
    }

    pub fn shared(&mut self, shared: Shared) -> Cell<'_> {
        let Origin { thread, space, cpu, trace_id, time, cycles } = self.origin;
        let id = |id: i32| (id != -1).then_some(Cell::Id(id));
        let (system, text) = (&self.capture.system, &mut self.text);
        let cell = match shared {
            Shared::Pid => id(thread.pid),
            Shared::Tid => id(thread.tid),
            Shared::Comm => system.name(thread, space).map(|name| match name {
                [] if self.layout.kind == ViewKind::Events => Cell::Absent,
                _ => keep(printable(&String::from_utf8_lossy(name)), text),
            }),
            Shared::Cpu => cpu.map(|cpu| Cell::Number(cpu.into())),
            Shared::Source => trace_id.map(|id| Cell::Address(id.into())),
            Shared::Time => time.map(Cell::Number),
            Shared::Seconds if !self.capture.has_timestamps() => None,
            Shared::Seconds => Some(match (time.unwrap_or(0), system.clock()) {
                (time, Some(_)) => keep(seconds(time), text),
                (ticks, None) => Cell::Number(ticks),
            }),
            Shared::Cycles => cycles.map(Cell::Number),
        };
        cell.unwrap_or(Cell::Unknown)
    }

    fn label<'c>(&'c mut self, end: End, label: Label, row: &'c impl Row) -> Cell<'c> {
        if let Some(cell) = row.cell(Field::Of(end, label), &mut self.text) {
            return cell;
        }
        let (Some(address), space) = (row.address(end), self.origin.space) else {
            return Cell::Unknown;
        };
        let described = self.labels.0.entry((label, space, address)).or_insert_with(|| {
            describe(
                label,
                &Location::of(&*self.capture.system, space, address),
                self.layout.inline,
                row,
            )
        });
        match described {
            Described::Unknown => Cell::Unknown,
            Described::Address(address) => Cell::Address(*address),
            Described::Text(text) => Cell::Text(text),
        }
    }
}

fn describe(label: Label, location: &Location, inline: bool, row: &impl Row) -> Described {
    let text = match label {
        Label::ElfAddress => {
            return location.address().map_or(Described::Unknown, Described::Address);
        }
        Label::Symbol => Some(location.symbol_text()),
        Label::Function if inline => location.frames().find_map(|it| it.function()).map(Into::into),
        Label::Function => location.function().map(Into::into),
        Label::Binary => Some(location.binary()),
        Label::BuildId => location.build_id().map(|id| id.to_string()),
        Label::Line => Some(location.line_text()),
        Label::Assembly => row.assembly(),
    };
    text.filter(|text| text != UNKNOWN).map_or(Described::Unknown, |it| Described::Text(it.into()))
}

/// A time as `--time` takes it.
pub fn seconds(nanoseconds: u64) -> String {
    format!("{}.{:09}", nanoseconds / 1_000_000_000, nanoseconds % 1_000_000_000)
}
