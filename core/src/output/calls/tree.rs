//! Calls and returns as an indented tree.

use std::io::Write;
use std::time::Duration;

use auxtrace_flow::Cause;

use super::{Axis, CallFilter, CallSink, CallSurvey};
use crate::capture::Capture;
use crate::flow::stack::{Change, Function, FunctionId, Moment, by_slot};
use crate::flow::{Error, Options, Report, Tails};
use crate::output::table::Cell;
use crate::output::views::{End, Field, Label, Labels, Layout, Origin, Row, Rows};

/// Decodes `capture`, and writes a line for each call and return within the outermost
/// `max_depth` frames.
pub fn write_tree(
    capture: &Capture,
    options: &Options,
    layout: &Layout,
    (filter, max_depth): (&CallFilter, usize),
    out: &mut (dyn Write + Send),
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Report, Error> {
    let (ref survey, calls) = CallSurvey::new(capture, options, filter, progress)?;
    if layout.is_for_people() && survey.axis() != Axis::Instructions {
        writeln!(out, "# tid, CPU, {}, duration, instructions", survey.axis())?;
    }
    let tree = &Tree { capture, survey, layout, max_depth };
    let Some(count) = layout.last else {
        return Ok(survey.show(calls, tree, out)?.0);
    };
    let ((report, (_, tails)), mut text) =
        (survey.show(calls, &LastLines { tree, count }, out)?, Vec::new());
    tree.write(&Vec::from_iter(tails.into_rows()), &mut text);
    out.write_all(&text)?;
    Ok(report)
}

/// Holds back each thread's last lines, and drops the others.
struct LastLines<'a> {
    tree: &'a Tree<'a>,
    count: u64,
}

impl CallSink for LastLines<'_> {
    type State = (Vec<TreeFrames>, Tails<usize, TreeLine>);
    type Item = TreeLine;

    fn note(
        &self,
        (threads, tails): &mut Self::State,
        at: Moment,
        change: Change,
        lines: &mut Vec<TreeLine>,
    ) {
        self.tree.note(threads, at, change, lines);
        lines.drain(..).for_each(|line| tails.push(line.moment.slot, line, self.count));
    }
}

struct Tree<'a> {
    capture: &'a Capture,
    survey: &'a CallSurvey<'a>,
    layout: &'a Layout,
    max_depth: usize,
}

#[derive(Clone, Copy)]
struct Call {
    function: FunctionId,
    return_to: Option<u64>,
    at: Moment,
    /// Known once it has ended.
    is_abandoned: bool,
}

enum Text {
    Call(Call),
    Return(Call),
    /// A call that made none, with the moment of its return.
    Leaf(Call, Moment),
    Gap(Option<Cause>),
}

struct TreeLine {
    moment: Moment,
    depth: usize,
    text: Text,
}

#[derive(Default)]
struct TreeFrames {
    frames: Vec<Call>,
    /// A call whose line waits, as it may turn out to be a leaf.
    held: Option<TreeLine>,
    /// The line of a PLT stub that has just ended. It is dropped if the stub's target comes next.
    stub: Option<TreeLine>,
}

impl CallSink for Tree<'_> {
    /// By slot.
    type State = Vec<TreeFrames>;
    type Item = TreeLine;

    fn note(
        &self,
        threads: &mut Vec<TreeFrames>,
        at: Moment,
        change: Change,
        lines: &mut Vec<TreeLine>,
    ) {
        let (open, max_depth) = (by_slot(threads, at.slot), self.max_depth);
        let (depth, is_plain) = (open.frames.len(), !self.layout.is_for_people());
        let mut at = at;
        if matches!(
            change,
            Change::Enter { .. } | Change::Leave { .. } | Change::Gap(_) | Change::End
        ) {
            match (open.stub.take(), change) {
                (
                    Some(TreeLine { text: Text::Leaf(stub, end), .. }),
                    Change::Enter { return_to, .. },
                ) if end.position == at.position && stub.return_to == return_to => {
                    at = stub.at;
                }
                (stub, _) => lines.extend(stub),
            }
        }
        let line = |depth, text| TreeLine { moment: at, depth, text };
        match change {
            Change::Enter { function, return_to, .. } => {
                let call = Call { function, return_to, at, is_abandoned: false };
                open.frames.push(call);
                if depth < max_depth {
                    lines.extend(open.held.replace(line(depth, Text::Call(call))));
                    lines.extend(open.held.take_if(|_| is_plain));
                }
            }
            Change::Leave { is_abandoned } => {
                let left = open.frames.pop().filter(|_| depth <= max_depth);
                let left = left.map(|call| Call { is_abandoned, ..call });
                let Some(call) = left else { return };
                let leaf =
                    open.held.take().map(|held| TreeLine { text: Text::Leaf(call, at), ..held });
                match leaf {
                    Some(_) if self.survey.function(call.function).name.ends_with("@plt") => {
                        open.stub = leaf
                    }
                    Some(leaf) => lines.push(leaf),
                    None => lines.push(line(depth - 1, Text::Return(call))),
                }
            }
            Change::Gap(cause) if !is_plain => {
                lines.extend(open.held.take());
                lines.push(line(depth.min(max_depth), Text::Gap(cause)));
            }
            Change::End => *open = TreeFrames::default(),
            _ => {}
        }
    }

    fn write(&self, lines: &[TreeLine], out: &mut Vec<u8>) {
        let mut labels = Labels::default();
        let mut rows = Rows::new(self.capture, self.layout, &mut labels, out);
        for line in lines {
            if let Some(out) = rows.for_people() {
                // Writing to memory does not fail.
                let _ = self.for_people(line, out);
            } else if let Text::Call(call) | Text::Return(call) = &line.text {
                let Moment { slot, source, time, .. } = line.moment;
                let (source, thread) = (&self.capture.sources[source], self.survey.thread(slot));
                let row = CallRow { line, call, function: self.survey.function(call.function) };
                rows.write(&Origin::new(source, thread, call.at.space, Some(time)), &[row]);
            }
        }
    }
}

struct CallRow<'a> {
    line: &'a TreeLine,
    call: &'a Call,
    function: &'a Function,
}

impl Row for CallRow<'_> {
    /// Within the call instruction.
    fn address(&self, _: End) -> Option<u64> {
        self.call.return_to.map(|address| address.wrapping_sub(1))
    }

    fn cell<'a>(&'a self, field: Field, _: &'a mut String) -> Option<Cell<'a>> {
        Some(match field {
            Field::Kind if matches!(self.line.text, Text::Call(_)) => Cell::Text("call"),
            Field::Kind => Cell::Text("return"),
            Field::Depth => Cell::Number(self.line.depth as u64),
            Field::Inlined => Cell::Number(self.function.is_inlined.into()),
            Field::Duration => Cell::Number(self.line.cost()?.0),
            Field::Instructions => Cell::Number(self.line.cost()?.1),
            Field::Of(_, Label::Symbol | Label::Function) => Cell::Text(&self.function.name),
            Field::Of(_, Label::Binary) => Cell::Text(&self.function.binary),
            _ => return None,
        })
    }
}

impl TreeLine {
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
    fn cpu(&self, line: &TreeLine) -> i64 {
        let cpu = self.capture.sources[line.moment.source].cpu;
        cpu.map_or(-1, i64::from)
    }

    fn for_people(&self, line: &TreeLine, out: &mut Vec<u8>) -> std::io::Result<()> {
        let (time, cost) = (line.moment.time, line.cost());
        write!(out, "{:>6} {:>3} ", self.survey.thread(line.moment.slot).tid, self.cpu(line))?;
        if self.survey.axis() != Axis::Instructions {
            let duration = if let Axis::Nanoseconds(_) = self.survey.axis() {
                write!(out, "{}.{:09}", time / 1_000_000_000, time % 1_000_000_000)?;
                cost.map(|(time, _)| format!("{:?}", Duration::from_nanos(time)))
            } else {
                write!(out, "{time}")?;
                let unit = if self.survey.axis() == Axis::Cycles { "cycles" } else { "ticks" };
                cost.map(|(count, _)| format!("{count} {unit}"))
            };
            write!(out, " {:>12} ", duration.unwrap_or_default())?;
        }
        match cost {
            Some((_, instructions)) => write!(out, "{instructions:>10} insns | ")?,
            None => write!(out, "{:16} | ", "")?,
        }
        out.resize(out.len() + 2 * line.depth, b' ');
        let name = |call: &Call| &self.survey.function(call.function).name;
        let mark = |call: &Call| if call.is_abandoned { " (no return)" } else { "" };
        match &line.text {
            Text::Call(call) => writeln!(out, "{} {{", name(call)),
            Text::Return(call) => writeln!(out, "}} {}{}", name(call), mark(call)),
            Text::Leaf(call, _) => writeln!(out, "{}{}", name(call), mark(call)),
            Text::Gap(Some(cause)) => writeln!(out, "-- gap: {}", cause.reason.name()),
            Text::Gap(None) => writeln!(out, "-- gap"),
        }
    }
}
