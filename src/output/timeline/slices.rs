//! Calls as slices, and what else the trace says as marks.

use auxtrace_flow::Cause;

use super::proto::{DebugAnnotation, SLICE_BEGIN, SLICE_END, TrackEvent};
use super::tracks::Row;
use super::{INSTRUCTIONS_IID, Length, Size, name_iid};
use crate::output::calls::{Axis, Change, FunctionId, Moment, View, by_slot};

pub struct Slices<'a> {
    pub axis: Axis<'a>,
    pub shortest: Option<Length>,
    /// By slot.
    pub rows: Vec<Row>,
    /// By function: the interned name of its binary.
    pub categories: Vec<u64>,
}

#[derive(Default)]
pub struct State {
    /// By slot.
    threads: Vec<Open>,
    pub size: Size,
}

#[derive(Default)]
struct Open {
    frames: Vec<(FunctionId, Moment)>,
    /// How many have lasted long enough to be begun. A caller lasts at least as long as its callee.
    begun: usize,
}

pub enum What {
    Begin(FunctionId),
    End { instructions: u64 },
    Gap(Option<Cause>),
    Value(u64),
}

pub struct Item {
    slot: usize,
    time: u64,
    what: What,
}

impl Slices<'_> {
    fn time(&self, at: Moment) -> u64 {
        if self.axis == Axis::Instructions { at.position } else { at.time }
    }

    fn is_long_enough(&self, from: Moment, to: Moment) -> bool {
        match self.shortest {
            None => true,
            Some(Length::Instructions(least)) => to.position - from.position >= least,
            Some(Length::Nanoseconds(least) | Length::Ticks(least)) => to.time - from.time >= least,
        }
    }

    fn begin(&self, function: FunctionId) -> TrackEvent {
        TrackEvent {
            kind: Some(SLICE_BEGIN),
            name_iid: Some(name_iid(function)),
            category_iid: Some(self.categories[function.0 as usize]),
            ..TrackEvent::default()
        }
    }
}

impl View for Slices<'_> {
    type State = State;
    type Item = Item;

    fn note(&self, state: &mut State, at: Moment, change: Change, items: &mut Vec<Item>) {
        let open = by_slot(&mut state.threads, at.slot);
        let mut add =
            |at: Moment, what| items.push(Item { slot: at.slot, time: self.time(at), what });
        match change {
            Change::Enter { function, .. } => open.frames.push((function, at)),
            Change::Leave => {
                let Some(&(_, start)) = open.frames.last() else { return };
                if self.is_long_enough(start, at) {
                    for &(function, start) in &open.frames[open.begun..] {
                        add(start, What::Begin(function));
                    }
                    add(at, What::End { instructions: at.position - start.position });
                    open.begun = open.frames.len() - 1;
                    state.size.add(self.time(at) - self.time(start));
                }
                open.frames.pop();
            }
            Change::Gap(cause) => add(at, What::Gap(cause)),
            Change::Value(value) => add(at, What::Value(value)),
            Change::End => *open = Open::default(),
            Change::Surface | Change::Restart | Change::Tick { .. } => {}
        }
    }

    fn write(&self, item: &Item, out: &mut Vec<u8>) {
        let Row { calls, marks } = self.rows[item.slot];
        let (track, event) = match item.what {
            What::Begin(function) => (calls, self.begin(function)),
            What::End { instructions } => (calls, end(instructions)),
            What::Gap(cause) => (marks, gap(cause)),
            What::Value(value) => (marks, TrackEvent::instant(format!("value {value:#x}"), vec![])),
        };
        event.write(track, item.time, out);
    }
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
