//! Names and source lines are written once, and then referred to by number.

use auxtrace_flow::Space;
use foldhash::HashMap;

use super::proto::{Interned, InternedData, SourceLocation};
use crate::capture::System;
use crate::flow::stack::{Function, FunctionId, by_slot};
use crate::image::Location;

/// The most calls whose lines are remembered. Each process has its own.
const MAX_CALLS: usize = 1 << 16;

/// A slice's interned name and category.
#[derive(Clone, Copy)]
pub struct SliceName {
    pub name_iid: u64,
    pub category_iid: u64,
}

/// Each kind is numbered from 1.
#[derive(Default)]
pub struct Interner {
    /// What must be written before the numbers that have been given out.
    pub unwritten: Option<Box<InternedData>>,
    /// By function, once it has had a slice.
    functions: Vec<Option<SliceName>>,
    interruptions: HashMap<String, SliceName>,
    names: u64,
    categories: HashMap<String, u64>,
    lines: HashMap<(String, u32), u64>,
    /// By return address.
    calls: HashMap<(Space, u64), Option<u64>>,
}

impl Interner {
    pub fn function(&mut self, id: FunctionId, function: &Function) -> SliceName {
        let known = *by_slot(&mut self.functions, id.0 as usize);
        known.unwrap_or_else(|| {
            let name = self.name(&function.name, &function.binary);
            *self.functions[id.0 as usize].insert(name)
        })
    }

    /// For a slice that is no call.
    pub fn interruption(&mut self, text: &str) -> SliceName {
        self.interruptions.get(text).copied().unwrap_or_else(|| {
            let name = self.name(text, "interruption");
            self.interruptions.insert(text.into(), name);
            name
        })
    }

    /// The source line of the call that returns to an address.
    pub fn call(&mut self, system: &dyn System, space: Space, return_to: u64) -> Option<u64> {
        if self.calls.len() == MAX_CALLS {
            self.calls.clear();
        }
        *self.calls.entry((space, return_to)).or_insert_with(|| {
            let line = Location::of_call(system, space, Some(return_to)).line()?;
            let next = self.lines.len() as u64 + 1;
            Some(*self.lines.entry(line).or_insert_with_key(|(file, line)| {
                let (file_name, line_number) = (Some(file.clone()), Some(*line));
                let location = SourceLocation { iid: Some(next), file_name, line_number };
                self.unwritten.get_or_insert_default().source_locations.push(location);
                next
            }))
        })
    }

    #[cold]
    fn name(&mut self, name: &str, category: &str) -> SliceName {
        let (data, next) =
            (self.unwritten.get_or_insert_default(), self.categories.len() as u64 + 1);
        let category_iid = *self.categories.entry(category.into()).or_insert_with(|| {
            data.event_categories.push(Interned::new(next, category));
            next
        });
        self.names += 1;
        data.event_names.push(Interned::new(self.names, name));
        SliceName { name_iid: self.names, category_iid }
    }
}
