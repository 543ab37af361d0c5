//! Calls and returns as an indented tree.

use std::io::Write;
use std::time::Duration;

use auxtrace_flow::Cause;

use super::{Axis, Change, FunctionId, Moment, Survey, View, by_slot};
use crate::capture::Capture;
use crate::flow::{Error, Options, Report};
use crate::image::Location;
use crate::output::text::{UnknownField, choose};

#[derive(Clone, Copy)]
enum Field {
    Pid,
    Tid,
    Cpu,
    Time,
    Depth,
    Kind,
    Symbol,
    Binary,
    Site,
    Duration,
    Instructions,
}

const FIELDS: [(&str, Field); 11] = [
    ("kind", Field::Kind),
    ("depth", Field::Depth),
    ("sym", Field::Symbol),
    ("dso", Field::Binary),
    ("line", Field::Site),
    ("duration", Field::Duration),
    ("insns", Field::Instructions),
    ("pid", Field::Pid),
    ("tid", Field::Tid),
    ("cpu", Field::Cpu),
    ("time", Field::Time),
];

/// What to print of the call tree.
pub struct TreeColumns {
    fields: Vec<Field>,
    max_depth: usize,
}

impl TreeColumns {
    /// The fields with these names or, if there are none, a tree for people to read. Only the
    /// outermost `max_depth` frames are shown.
    pub fn new(names: &[String], max_depth: usize) -> Result<Self, UnknownField> {
        let fields = choose(FIELDS.into_iter(), names)?;
        Ok(Self { fields, max_depth })
    }
}

/// Decodes `capture`, twice over, and writes a line for each call and return.
pub fn write_tree(
    capture: &Capture,
    options: &Options,
    columns: &TreeColumns,
    out: &mut (dyn Write + Send),
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Report, Error> {
    let survey = &Survey::new(capture, options, progress)?;
    if columns.fields.is_empty() && survey.axis() != Axis::Instructions {
        writeln!(out, "# tid, CPU, {}, duration, instructions", survey.axis())?;
    }
    Ok(survey.show(&Tree { capture, survey, columns }, out, progress)?.0)
}

struct Tree<'a> {
    capture: &'a Capture,
    survey: &'a Survey<'a>,
    columns: &'a TreeColumns,
}

#[derive(Clone, Copy)]
struct Call {
    function: FunctionId,
    return_to: Option<u64>,
    at: Moment,
}

enum Text {
    Call(Call),
    Return(Call),
    /// A call that made none, with the moment of its return.
    Leaf(Call, Moment),
    Gap(Option<Cause>),
}

struct Line {
    moment: Moment,
    depth: usize,
    text: Text,
}

#[derive(Default)]
struct Open {
    frames: Vec<Call>,
    /// A call whose line waits, as it may turn out to be a leaf.
    held: Option<Line>,
}

impl View for Tree<'_> {
    /// By slot.
    type State = Vec<Open>;
    type Item = Line;

    fn note(&self, threads: &mut Vec<Open>, at: Moment, change: Change, lines: &mut Vec<Line>) {
        let (open, max_depth) = (by_slot(threads, at.slot), self.columns.max_depth);
        let (depth, is_plain) = (open.frames.len(), !self.columns.fields.is_empty());
        let line = |depth, text| Line { moment: at, depth, text };
        match change {
            Change::Enter { function, return_to } => {
                let call = Call { function, return_to, at };
                open.frames.push(call);
                if depth < max_depth {
                    lines.extend(open.held.replace(line(depth, Text::Call(call))));
                    lines.extend(open.held.take_if(|_| is_plain));
                }
            }
            Change::Leave => {
                let left = open.frames.pop().filter(|_| depth <= max_depth);
                lines.extend(left.map(|call| match open.held.take() {
                    Some(held) => Line { text: Text::Leaf(call, at), ..held },
                    None => line(depth - 1, Text::Return(call)),
                }));
            }
            Change::Gap(cause) if !is_plain => {
                lines.extend(open.held.take());
                lines.push(line(depth.min(max_depth), Text::Gap(cause)));
            }
            Change::End => *open = Open::default(),
            _ => {}
        }
    }

    fn write(&self, line: &Line, out: &mut Vec<u8>) {
        // Writing to memory does not fail.
        let _ = match &line.text {
            _ if self.columns.fields.is_empty() => self.for_people(line, out),
            Text::Call(call) => self.fields(line, "call", call, out),
            Text::Return(call) => self.fields(line, "return", call, out),
            Text::Leaf(..) | Text::Gap(_) => Ok(()),
        };
    }
}

impl Line {
    /// The time and the instructions from call to return.
    fn cost(&self) -> Option<(u64, u64)> {
        let (call, end) = match self.text {
            Text::Return(call) => (call.at, self.moment),
            Text::Leaf(_, end) => (self.moment, end),
            Text::Call(_) | Text::Gap(_) => return None,
        };
        Some((end.time - call.time, end.position - call.position))
    }
}

impl Tree<'_> {
    fn cpu(&self, line: &Line) -> i64 {
        let cpu = self.capture.sources[line.moment.source].cpu;
        cpu.map_or(-1, i64::from)
    }

    fn fields(
        &self,
        line: &Line,
        kind: &str,
        call: &Call,
        out: &mut Vec<u8>,
    ) -> std::io::Result<()> {
        let (duration, instructions) = line.cost().unwrap_or_default();
        let function = self.survey.function(call.function);
        let thread = self.survey.thread(line.moment.slot);
        let site = || Location::of_call(&*self.capture.system, call.at.space, call.return_to);
        for field in &self.columns.fields {
            match field {
                Field::Pid => write!(out, "{} ", thread.pid),
                Field::Tid => write!(out, "{} ", thread.tid),
                Field::Cpu => write!(out, "{} ", self.cpu(line)),
                Field::Time => write!(out, "{} ", line.moment.time),
                Field::Depth => write!(out, "{} ", line.depth),
                Field::Kind => write!(out, "{kind} "),
                Field::Symbol => write!(out, "{} ", function.name),
                Field::Binary => write!(out, "{} ", function.binary),
                Field::Site => write!(out, "{} ", site().line_text()),
                Field::Duration => write!(out, "{duration} "),
                Field::Instructions => write!(out, "{instructions} "),
            }?;
        }
        out.pop();
        writeln!(out)
    }

    fn for_people(&self, line: &Line, out: &mut Vec<u8>) -> std::io::Result<()> {
        let (time, cost) = (line.moment.time, line.cost());
        write!(out, "{:>6} {:>3} ", self.survey.thread(line.moment.slot).tid, self.cpu(line))?;
        if self.survey.axis() != Axis::Instructions {
            let duration = if self.survey.axis() != Axis::Ticks {
                write!(out, "{}.{:09}", time / 1_000_000_000, time % 1_000_000_000)?;
                cost.map(|(time, _)| format!("{:?}", Duration::from_nanos(time)))
            } else {
                write!(out, "{time}")?;
                cost.map(|(ticks, _)| format!("{ticks} ticks"))
            };
            write!(out, " {:>12} ", duration.unwrap_or_default())?;
        }
        match cost {
            Some((_, instructions)) => write!(out, "{instructions:>10} insns | ")?,
            None => write!(out, "{:16} | ", "")?,
        }
        out.resize(out.len() + 2 * line.depth, b' ');
        let name = |call: &Call| &self.survey.function(call.function).name;
        match &line.text {
            Text::Call(call) => writeln!(out, "{} {{", name(call)),
            Text::Return(call) => writeln!(out, "}} {}", name(call)),
            Text::Leaf(call, _) => writeln!(out, "{}", name(call)),
            Text::Gap(Some(cause)) => writeln!(out, "-- gap: {}", cause.reason.name()),
            Text::Gap(None) => writeln!(out, "-- gap"),
        }
    }
}
