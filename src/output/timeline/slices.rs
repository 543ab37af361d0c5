//! Calls as slices, and what else the trace says as marks.

use auxtrace_flow::Cause;
use foldhash::HashMap;

use super::proto::{DebugAnnotation, Interned, InternedData, SLICE_BEGIN, SLICE_END, TrackEvent};
use super::tracks::Row;
use super::{INSTRUCTIONS_IID, Size};
use crate::flow::stack::{Change, FunctionId, Moment, by_slot};
use crate::output::calls::{Survey, View};

pub struct Slices<'a> {
    pub survey: &'a Survey<'a>,
    /// By slot.
    pub rows: Vec<Row>,
}

#[derive(Default)]
pub struct State<'a> {
    /// By slot: where each open slice began.
    threads: Vec<Vec<Moment>>,
    /// By function, once it has had a slice.
    names: Vec<Option<Name>>,
    named: u64,
    categories: HashMap<&'a str, u64>,
    pub size: Size,
}

/// A function's interned name, and its binary's. They count from 1.
#[derive(Clone, Copy)]
pub struct Name {
    name_iid: u64,
    category_iid: u64,
}

pub enum What {
    /// Comes before a function's first slice.
    Define(Box<InternedData>),
    Begin(Name),
    End {
        instructions: u64,
    },
    Gap(Option<Cause>),
    Value(u64),
}

pub struct Item {
    slot: usize,
    time: u64,
    what: What,
}

impl<'a> Slices<'a> {
    #[cold]
    fn intern(&self, state: &mut State<'a>, id: FunctionId) -> (Name, Box<InternedData>) {
        let (function, mut data) = (self.survey.function(id), Box::<InternedData>::default());
        let next = state.categories.len() as u64 + 1;
        let category_iid = *state.categories.entry(&function.binary).or_insert_with(|| {
            data.event_categories.push(Interned::new(next, &function.binary));
            next
        });
        state.named += 1;
        data.event_names.push(Interned::new(state.named, &function.name));
        (*state.names[id.0 as usize].insert(Name { name_iid: state.named, category_iid }), data)
    }
}

impl<'a> View for Slices<'a> {
    type State = State<'a>;
    type Item = Item;

    fn note(&self, state: &mut State<'a>, at: Moment, change: Change, items: &mut Vec<Item>) {
        let (axis, open) = (self.survey.axis(), by_slot(&mut state.threads, at.slot));
        let mut add = |what| items.push(Item { slot: at.slot, time: axis.of(at), what });
        match change {
            Change::Enter { function, .. } => {
                open.push(at);
                let known = *by_slot(&mut state.names, function.0 as usize);
                let name = known.unwrap_or_else(|| {
                    let (name, data) = self.intern(state, function);
                    add(What::Define(data));
                    name
                });
                add(What::Begin(name));
            }
            Change::Leave { .. } => {
                let Some(start) = open.pop() else { return };
                add(What::End { instructions: at.position - start.position });
                state.size.add(axis.of(at) - axis.of(start));
            }
            Change::Gap(cause) => add(What::Gap(cause)),
            Change::Value(value) => add(What::Value(value)),
            Change::End => *open = Vec::new(),
            _ => {}
        }
    }

    fn write(&self, items: &[Item], out: &mut Vec<u8>) {
        for item in items {
            let Row { calls, marks } = self.rows[item.slot];
            let (track, event) = match item.what {
                What::Define(ref data) => {
                    data.clone().write(false, out);
                    continue;
                }
                What::Begin(name) => (calls, begin(name)),
                What::End { instructions } => (calls, end(instructions)),
                What::Gap(cause) => (marks, gap(cause)),
                What::Value(it) => (marks, TrackEvent::instant(format!("value {it:#x}"), vec![])),
            };
            event.write(track, item.time, out);
        }
    }
}

fn begin(Name { name_iid, category_iid }: Name) -> TrackEvent {
    let (name_iid, category_iid) = (Some(name_iid), Some(category_iid));
    TrackEvent { kind: Some(SLICE_BEGIN), name_iid, category_iid, ..TrackEvent::default() }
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
