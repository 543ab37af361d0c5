//! The rows of the events view.

use std::io::Write;

use super::{Entry, Events};
use crate::capture::{Sample, System};
use crate::file::printable;
use crate::image::Location;
use crate::output::calls::is_context_marker;
use crate::output::table::Cell;
use crate::output::views::{End, Field, Labels, Origin, Row, Rows, keep, seconds};
use crate::perfdata::BranchEntry;

/// What a trace event and a sample have in common.
struct EventRow<'a> {
    system: &'a dyn System,
    origin: Origin,
    name: &'a str,
    ip: Option<u64>,
    /// A trace event's details.
    details: String,
    sample: Option<Sample<'a>>,
    /// Innermost first.
    calls: Vec<u64>,
    branches: &'a [BranchEntry],
}

impl Events<'_> {
    pub(super) fn write(&self, entries: &[Entry], labels: &mut Labels, out: &mut Vec<u8>) {
        let mut rows = Rows::new(self.capture, self.layout, labels, out);
        for row in entries.iter().filter_map(|entry| self.row(entry)) {
            match rows.for_people() {
                Some(out) => row.for_people(out),
                None => rows.write(&row.origin, std::slice::from_ref(&row)),
            }
        }
    }

    fn row(&self, entry: &Entry) -> Option<EventRow<'_>> {
        let system = &*self.capture.system;
        Some(match *entry {
            Entry::Trace(ref event) => {
                let (origin, ip) = (event.origin, event.address);
                let symbol = |at| Location::of(system, origin.space, at).symbol_text();
                let (name, details) =
                    event.kind.describe(&self.capture.sources[event.source].unit, symbol);
                let (sample, calls, branches) = Default::default();
                EventRow { system, origin, name, ip, details, sample, calls, branches }
            }
            Entry::Sample(index) => {
                let sample = self.samples.get(index)?;
                let Sample { name, thread, cpu, time, .. } = sample;
                let space = system.space_of(thread, time);
                let (trace_id, cycles) =
                    sample.instrumentation().map_or((None, None), |it| (it.trace_id, it.cycles));
                let origin = Origin { thread, space, cpu, trace_id, time, cycles };
                let (mut calls, branches) = self.lead_ups.stacks(index, &sample);
                calls.retain(|address| !is_context_marker(*address));
                let (ip, details, sample) = (sample.ip(), String::new(), Some(sample));
                EventRow { system, origin, name, ip, details, sample, calls, branches }
            }
        })
    }
}

impl Row for EventRow<'_> {
    fn address(&self, _: End) -> Option<u64> {
        self.ip
    }

    fn cell<'a>(&'a self, field: Field, text: &'a mut String) -> Option<Cell<'a>> {
        let words = match field {
            Field::Period => return self.sample?.period().map(Cell::Number),
            Field::Of(..) if self.ip.is_none() => String::new(),
            Field::Event => printable(self.name),
            Field::Detail => self.detail(),
            Field::Fields => self.fields(),
            Field::CallChain => join(self.calls.iter().map(|at| format!("{at:x}")), ","),
            Field::BranchStack => {
                let pair = |it: &BranchEntry| format!("{:x}/{:x}", it.from.get(), it.to.get());
                join(self.branches.iter().map(pair), ",")
            }
            _ => return None,
        };
        Some(if words.is_empty() { Cell::Absent } else { keep(words, text) })
    }
}

impl EventRow<'_> {
    fn locate(&self, address: u64) -> Location {
        Location::of(self.system, self.origin.space, address)
    }

    fn fields(&self) -> String {
        match &self.sample {
            Some(sample) => {
                printable(&join(sample.fields().into_iter().map(|it| it.to_string()), " "))
            }
            None => self.details.clone(),
        }
    }

    fn detail(&self) -> String {
        let Some(record) = self.sample.and_then(|sample| sample.tracepoint()) else {
            return self.fields();
        };
        printable(&record.message(|address| {
            let location = self.locate(address);
            let (function, offset) = location.symbol_and_offset()?;
            Some((function.name().to_owned(), offset))
        }))
    }

    fn for_people(&self, out: &mut Vec<u8>) {
        let is_recorded = self.sample.is_some_and(|sample| sample.instrumentation().is_none());
        let time = match self.origin.time {
            Some(time) if is_recorded || self.system.clock().is_some() => seconds(time),
            time => time.map(|ticks| ticks.to_string()).unwrap_or_default(),
        };
        let named = |address: u64| format!("{address:x} {}", self.locate(address).symbol_text());
        let (tid, cpu) = (self.origin.thread.tid, self.origin.cpu.map_or(-1, i64::from));
        let (name, detail) = (printable(self.name), self.detail());
        // A tracepoint's address is always the same one, in the kernel.
        let is_tracepoint = self.sample.is_some_and(|sample| sample.tracepoint().is_some());
        let at = self.ip.filter(|_| !is_tracepoint).map(|ip| named(ip) + " ").unwrap_or_default();
        let line = format!("{tid:>6} {cpu:>3} {time:>17} {name:<18} {at}{detail}");
        let _ = writeln!(out, "{}", line.trim_end());
        for address in &self.calls {
            let _ = writeln!(out, "{:29}in     {}", "", named(*address));
        }
        for branch in self.branches {
            let (from, to) = (named(branch.from.get()), named(branch.to.get()));
            let _ = writeln!(out, "{:29}branch {from} => {to}", "");
        }
    }
}

fn join(words: impl Iterator<Item = String>, separator: &str) -> String {
    Vec::from_iter(words).join(separator)
}
