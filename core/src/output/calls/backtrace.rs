//! Each thread's stack at its last instruction.

use std::io::{self, Write};

use foldhash::HashSet;

use crate::capture::Capture;
use crate::flow::stack::{Backtraces, Detail, Entry, Function, OpenFrame, Stacks, by_slot};
use crate::flow::{Error, Options, Reader, Report, Stretch};
use crate::image::{Location, SourceFrame, UNKNOWN};
use crate::output::table::Cell;
use crate::output::views::{End, Field, Label, Labels, Layout, Origin, Row, Rows, keep, seconds};

struct LastStack {
    origin: Origin,
    address: u64,
    frames: Vec<OpenFrame>,
}

/// Decodes `capture`, and writes a row for each frame, with the inlined ones, innermost first.
pub fn write_stacks(
    capture: &Capture,
    options: &Options,
    layout: &Layout,
    out: &mut (dyn Write + Send),
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Report, Error> {
    let (mut stacks, mut threads) = (Stacks::new(Detail::Functions, u64::MAX), Vec::new());
    let report = stacks.decode(
        (capture, options),
        |_, changes, batch| {
            let (mut backtraces, mut seen) = (Backtraces::new(&changes), HashSet::default());
            let selected = batch.iter().filter(|it| !it.is_early && it.instructions != 0);
            for stretch in selected.rev().filter(|it| seen.insert(it.slot)) {
                *by_slot(&mut threads, stretch.slot) = last(capture, stretch, &mut backtraces);
            }
        },
        |(), _| {},
        (&mut io::sink(), progress),
    )?;
    let (names, mut labels, mut text) = (stacks.names(), Labels::default(), Vec::new());
    let mut rows = Rows::new(capture, layout, &mut labels, &mut text);
    for (index, LastStack { origin, address, frames }) in threads.iter().flatten().enumerate() {
        if let Some(out) = rows.for_people() {
            heading(capture, origin, index == 0, out)?;
        }
        // What was interrupted has yet to run, and a call has run.
        let callers = frames.iter().rev().map(|frame| {
            frame.return_to.map(|it| it.wrapping_sub((frame.entry == Entry::Call).into()))
        });
        let locate =
            |at: Option<u64>| (at, at.map(|it| Location::of(&*capture.system, origin.space, it)));
        let locations: Vec<_> = [Some(*address)].into_iter().chain(callers).map(locate).collect();
        let mut stack = Vec::new();
        for (frame, &(address, ref location)) in frames.iter().rev().zip(&locations) {
            let mut sources: Vec<_> = location.iter().flat_map(Location::frames).collect();
            let own = sources.pop_if(|it| !it.is_inlined).unwrap_or_default();
            for source in sources.into_iter().chain([own]) {
                let (depth, function) = (stack.len() as u64, names.function(frame.function));
                stack.push(FrameRow { depth, address, function, source });
            }
        }
        let hidden = layout.last.map_or(0, |last| (stack.len() as u64).saturating_sub(last));
        for row in stack.drain(hidden as usize..) {
            match rows.for_people() {
                Some(out) => row.for_people(out)?,
                None => rows.write(origin, &[row]),
            }
        }
    }
    drop(rows);
    out.write_all(&text)?;
    Ok(report)
}

fn last(capture: &Capture, stretch: &Stretch, backtraces: &mut Backtraces) -> Option<LastStack> {
    let (system, step) = (&*capture.system, stretch.steps().last()?);
    let address = Reader::new(system).replay(stretch.space, step).last()?.last;
    let time = stretch.last_time().map(|ticks| system.nanoseconds(ticks));
    let frames =
        backtraces.at(stretch.slot, stretch.instructions_before + stretch.instructions - 1);
    Some(LastStack {
        origin: Origin { time, ..Origin::of(capture, stretch) },
        address,
        frames: frames.into(),
    })
}

fn heading(
    capture: &Capture,
    origin: &Origin,
    is_first: bool,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    let cpu = origin.cpu.map(|cpu| format!(" on CPU {cpu}")).unwrap_or_default();
    let time = match (origin.time, capture.system.clock()) {
        (Some(time), Some(_)) => format!(" at {}", seconds(time)),
        (Some(ticks), None) => format!(" at tick {ticks}"),
        (None, _) => String::new(),
    };
    let space = if is_first { "" } else { "\n" };
    match origin.thread.tid {
        ..0 => writeln!(out, "{space}Unknown thread{cpu}{time}"),
        tid => writeln!(out, "{space}Thread {tid}{cpu}{time}"),
    }
}

struct FrameRow<'a> {
    depth: u64,
    /// The instruction, or within the call.
    address: Option<u64>,
    function: &'a Function,
    source: SourceFrame<'a>,
}

impl FrameRow<'_> {
    fn name(&self) -> &str {
        match self.source.is_inlined {
            true => self.source.function().unwrap_or(UNKNOWN),
            false => &self.function.name,
        }
    }

    fn line(&self) -> Option<String> {
        let file = self.source.file.filter(|_| self.source.line != 0)?;
        Some(format!("{file}:{}", self.source.line))
    }

    fn for_people(&self, out: &mut Vec<u8>) -> io::Result<()> {
        let address = self.address.map(|it| format!("{it:x}")).unwrap_or_default();
        let inlined = if self.source.is_inlined { " (inlined)" } else { "" };
        write!(out, "#{:<3} {address:>16} {}{inlined}", self.depth, self.name())?;
        match self.line() {
            Some(line) => writeln!(out, " at {line}"),
            None => writeln!(out, " in {}", self.function.binary),
        }
    }
}

impl Row for FrameRow<'_> {
    fn address(&self, _: End) -> Option<u64> {
        self.address
    }

    fn cell<'a>(&'a self, field: Field, text: &'a mut String) -> Option<Cell<'a>> {
        Some(match field {
            Field::Depth => Cell::Number(self.depth),
            Field::Inlined => Cell::Number(self.source.is_inlined.into()),
            Field::Of(_, Label::Function) => Cell::Text(self.name()),
            Field::Of(_, Label::Binary) => Cell::Text(&self.function.binary),
            Field::Of(_, Label::Line) => self.line().map_or(Cell::Unknown, |it| keep(it, text)),
            _ => return None,
        })
    }
}
