//! The fields of the events view, and its lines.

use std::io::Write;

use auxtrace_flow::{Space, Thread};

use super::{Entry, Events};
use crate::capture::Sample;
use crate::file::printable;
use crate::image::Location;
use crate::output::samples::is_context_marker;
use crate::output::text::{UnknownField, choose};
use crate::perfdata::BranchEntry;

#[derive(Clone, Copy, Debug)]
enum Field {
    Pid,
    Tid,
    Comm,
    Cpu,
    Source,
    Time,
    Event,
    Ip,
    Symbol,
    Binary,
    Line,
    Period,
    Detail,
    Fields,
    CallChain,
    BranchStack,
}

const FIELDS: [(&str, Field); 16] = [
    ("event", Field::Event),
    ("detail", Field::Detail),
    ("fields", Field::Fields),
    ("period", Field::Period),
    ("ip", Field::Ip),
    ("sym", Field::Symbol),
    ("dso", Field::Binary),
    ("line", Field::Line),
    ("callchain", Field::CallChain),
    ("brstack", Field::BranchStack),
    ("pid", Field::Pid),
    ("tid", Field::Tid),
    ("comm", Field::Comm),
    ("cpu", Field::Cpu),
    ("source", Field::Source),
    ("time", Field::Time),
];

/// The fields of each line, in order.
#[derive(Clone, Debug)]
pub struct EventColumns(Vec<Field>);

impl EventColumns {
    /// The fields with these names or, if there are none, a layout for people to read.
    pub fn new(names: &[String]) -> Result<Self, UnknownField> {
        choose(FIELDS.into_iter(), names).map(Self)
    }
}

/// What a trace event and a sample have in common.
struct Row<'a> {
    name: &'a str,
    thread: Thread,
    space: Space,
    cpu: Option<u32>,
    trace_id: Option<u8>,
    time: Option<u64>,
    ip: Option<u64>,
    /// A trace event's details.
    details: String,
    sample: Option<Sample<'a>>,
    /// Innermost first.
    calls: Vec<u64>,
    branches: &'a [BranchEntry],
}

impl Events<'_> {
    pub(super) fn line(&self, entry: &Entry, out: &mut Vec<u8>) {
        let Some(row) = self.row(entry) else { return };
        if self.columns.0.is_empty() {
            return self.readable(&row, out);
        }
        let fields: Vec<String> =
            self.columns.0.iter().map(|field| self.field(*field, &row)).collect();
        let fields: Vec<&str> =
            fields.iter().map(|text| if text.is_empty() { "-" } else { text }).collect();
        let _ = writeln!(out, "{}", fields.join(" "));
    }

    fn row(&self, entry: &Entry) -> Option<Row<'_>> {
        Some(match *entry {
            Entry::Trace(ref happening) => {
                let symbol =
                    |at| Location::of(&*self.capture.system, happening.space, at).symbol_text();
                let (name, details) = happening.what.describe(symbol);
                let source = &self.capture.sources[happening.source];
                Row {
                    name,
                    thread: happening.thread,
                    space: happening.space,
                    cpu: source.cpu,
                    trace_id: source.trace_id,
                    time: happening.time,
                    ip: happening.address,
                    details,
                    sample: None,
                    calls: Vec::new(),
                    branches: &[],
                }
            }
            Entry::Sample(index) => {
                let sample = self.samples.get(index)?;
                let (mut calls, branches) = self.lead_ups.stacks(index, &sample);
                calls.retain(|address| !is_context_marker(*address));
                Row {
                    name: sample.name,
                    thread: sample.thread,
                    space: self.capture.system.space_of(sample.thread, sample.time),
                    cpu: sample.cpu,
                    trace_id: None,
                    time: sample.time,
                    ip: sample.ip(),
                    details: String::new(),
                    sample: Some(sample),
                    calls,
                    branches,
                }
            }
        })
    }

    fn locate(&self, row: &Row, address: u64) -> Location {
        Location::of(&*self.capture.system, row.space, address)
    }

    fn field(&self, field: Field, row: &Row) -> String {
        let of_ip = |label: fn(&Location) -> String| {
            row.ip.map(|ip| label(&self.locate(row, ip))).unwrap_or_default()
        };
        match (field, row.sample.and_then(|sample| sample.tracepoint())) {
            (Field::Pid, _) => row.thread.pid.to_string(),
            (Field::Tid, _) => row.thread.tid.to_string(),
            (Field::Comm, _) => {
                let name = self.capture.system.name(row.thread, row.space);
                printable(&String::from_utf8_lossy(name.unwrap_or(b"[unknown]")))
            }
            (Field::Cpu, _) => row.cpu.map_or(-1, i64::from).to_string(),
            (Field::Source, _) => format!("{:x}", row.trace_id.unwrap_or(0)),
            (Field::Time, _) => row.time.unwrap_or(0).to_string(),
            (Field::Event, _) => printable(row.name),
            (Field::Ip, _) => format!("{:x}", row.ip.unwrap_or(0)),
            (Field::Symbol, _) => of_ip(Location::symbol_text),
            (Field::Binary, _) => of_ip(Location::binary),
            (Field::Line, _) => of_ip(Location::line_text),
            (Field::Period, _) => row.sample.and_then(|it| it.period()).unwrap_or(0).to_string(),
            (Field::Detail, Some(record)) => printable(&record.message(|address| {
                let location = self.locate(row, address);
                let (function, offset) = location.symbol_and_offset()?;
                Some((function.name().to_owned(), offset))
            })),
            (Field::Detail | Field::Fields, _) if row.sample.is_none() => row.details.clone(),
            (Field::Detail | Field::Fields, _) => {
                let fields = row.sample.iter().flat_map(Sample::fields);
                printable(&Vec::from_iter(fields.map(|field| field.to_string())).join(" "))
            }
            (Field::CallChain, _) => {
                Vec::from_iter(row.calls.iter().map(|at| format!("{at:x}"))).join(",")
            }
            (Field::BranchStack, _) => {
                let branches = row.branches.iter();
                Vec::from_iter(branches.map(|b| format!("{:x}/{:x}", b.from.get(), b.to.get())))
                    .join(",")
            }
        }
    }

    fn readable(&self, row: &Row, out: &mut Vec<u8>) {
        let has_clock = row.sample.is_some() || self.capture.system.clock().is_some();
        let time = match row.time {
            Some(time) if has_clock => {
                format!("{}.{:09}", time / 1_000_000_000, time % 1_000_000_000)
            }
            time => time.map(|ticks| ticks.to_string()).unwrap_or_default(),
        };
        let place =
            |address: u64| format!("{address:x} {}", self.locate(row, address).symbol_text());
        let [cpu, name, detail] =
            [Field::Cpu, Field::Event, Field::Detail].map(|field| self.field(field, row));
        // A tracepoint's address is always the same one, in the kernel.
        let is_tracepoint = row.sample.is_some_and(|sample| sample.tracepoint().is_some());
        let at = row.ip.filter(|_| !is_tracepoint).map(|ip| place(ip) + " ").unwrap_or_default();
        let line = format!("{:>6} {cpu:>3} {time:>17} {name:<18} {at}{detail}", row.thread.tid);
        let _ = writeln!(out, "{}", line.trim_end());
        for address in &row.calls {
            let _ = writeln!(out, "{:29}in     {}", "", place(*address));
        }
        for branch in row.branches {
            let (from, to) = (place(branch.from.get()), place(branch.to.get()));
            let _ = writeln!(out, "{:29}branch {from} => {to}", "");
        }
    }
}
