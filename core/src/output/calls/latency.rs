//! How long each function's calls take.

use std::cmp::Reverse;
use std::io;
use std::sync::Arc;

use foldhash::HashMap;

use super::{CallFilter, CallSink, CallSurvey, Length};
use crate::Error;
use crate::capture::Capture;
use crate::flow::stack::{Change, Function, FunctionId, Moment, by_slot};
use crate::flow::{self, Options, Report};
use crate::output::table::{self, Cell, Column, TableFormat, Type, choose};
use crate::output::views::seconds;

/// The durations of each function's calls, on the timeline's axis, over any number of captures.
#[derive(Debug, Default)]
pub struct Latencies {
    functions: HashMap<Arc<Function>, TimedCalls>,
    /// One unit of the axis, once there is a call.
    unit: Option<Length>,
}

#[derive(Debug, Default)]
struct TimedCalls {
    /// How many have each duration.
    durations: HashMap<u64, u64>,
    /// With callees. A recursive call's count once.
    instructions: u64,
    /// The duration, start and thread of the first of the longest.
    longest: Option<(u64, Reverse<u64>, i32)>,
}

impl TimedCalls {
    fn add(&mut self, other: Self) {
        for (duration, count) in other.durations {
            *self.durations.entry(duration).or_default() += count;
        }
        self.instructions += other.instructions;
        self.longest = self.longest.max(other.longest);
    }

    fn count(&self) -> u64 {
        self.durations.values().sum()
    }

    /// The least duration that this share of the calls do not exceed.
    fn percentile(&self, percent: u64) -> u64 {
        let mut durations: Vec<_> = self.durations.iter().collect();
        durations.sort_unstable();
        let (rank, mut below) = ((self.count() * percent).div_ceil(100), 0);
        let reaches = |&(_, count): &(&u64, &u64)| {
            below += count;
            below >= rank
        };
        durations.into_iter().find(reaches).map_or(0, |it| *it.0)
    }
}

impl Latencies {
    /// Decodes `capture`, and adds the calls of all its threads.
    pub(crate) fn add(
        &mut self,
        capture: &Capture,
        options: &Options,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Report, flow::Error> {
        let filter = CallFilter::default();
        let (ref survey, calls) = CallSurvey::new(capture, options, &filter, progress)?;
        let unit = survey.axis().length()(1);
        if survey.ends().next().is_some() && *self.unit.get_or_insert(unit) != unit {
            return Err(flow::Error::MixedAxes(survey.axis().to_string()));
        }
        let (report, state) = survey.show(calls, &Timer(survey), &mut io::sink())?;
        for (function, calls) in survey.names.functions.iter().zip(state.functions) {
            if !calls.durations.is_empty() {
                self.functions.entry(function.clone()).or_default().add(calls);
            }
        }
        Ok(report)
    }

    /// A row for each function that was called, those with the most instructions first. `fields` are
    /// the names that `trace report --by call -F` takes; with none, it has all.
    pub fn columns(&self, fields: &[String]) -> Result<Vec<Column>, Error> {
        let view = LatencyView::new(fields, TableFormat::Csv)?;
        let fields = view.fields.iter().map(|(name, field)| (*name, field.kind()));
        Ok(Column::of_rows(fields, &self.rows(&view)))
    }

    fn rows(&self, view: &LatencyView) -> Vec<Vec<Cell<'_>>> {
        let mut rows: Vec<_> = self.functions.iter().collect();
        rows.sort_unstable_by_key(|(function, calls)| (Reverse(calls.instructions), *function));
        let cells = rows.into_iter().map(|(function, calls)| {
            view.fields.iter().map(|(_, field)| cell(*field, function, calls)).collect()
        });
        cells.collect()
    }

    /// As `--min-duration` and `--time` take it.
    fn with_unit(&self, field: LatencyField, cell: Cell) -> Option<String> {
        let Cell::Number(number) = cell else { return None };
        match (field, self.unit?) {
            (LatencyField::LongestStart, Length::Nanoseconds(_)) => Some(seconds(number)),
            (LatencyField::Percentile(_), Length::Nanoseconds(_)) => {
                Some(format!("{:?}", std::time::Duration::from_nanos(number)))
            }
            (LatencyField::Percentile(_), Length::Ticks(_)) => {
                Some(Length::Ticks(number).to_string())
            }
            (LatencyField::Percentile(_), _) => Some(Length::Instructions(number).to_string()),
            _ => None,
        }
    }
}

fn cell<'a>(field: LatencyField, function: &'a Function, calls: &TimedCalls) -> Cell<'a> {
    let (_, Reverse(start), tid) = calls.longest.unwrap_or_default();
    match field {
        LatencyField::Instructions => Cell::Number(calls.instructions),
        LatencyField::Calls => Cell::Number(calls.count()),
        LatencyField::Percentile(percent) => Cell::Number(calls.percentile(percent)),
        LatencyField::LongestThread if tid == -1 => Cell::Unknown,
        LatencyField::LongestThread => Cell::Id(tid),
        LatencyField::LongestStart => Cell::Number(start),
        LatencyField::Binary => Cell::Text(&function.binary),
        LatencyField::Function => Cell::Text(&function.name),
    }
}

#[derive(Clone, Copy)]
enum LatencyField {
    Instructions,
    Calls,
    Percentile(u64),
    LongestThread,
    LongestStart,
    Binary,
    Function,
}

impl LatencyField {
    fn kind(self) -> Type {
        match self {
            Self::Instructions | Self::Calls | Self::Percentile(_) | Self::LongestStart => {
                Type::Number
            }
            Self::LongestThread => Type::Id,
            Self::Binary | Self::Function => Type::Text,
        }
    }
}

/// In the order of the default layout.
const FIELDS: [(&str, LatencyField); 9] = [
    ("insns", LatencyField::Instructions),
    ("calls", LatencyField::Calls),
    ("p50", LatencyField::Percentile(50)),
    ("p99", LatencyField::Percentile(99)),
    ("max", LatencyField::Percentile(100)),
    ("max_tid", LatencyField::LongestThread),
    ("max_time", LatencyField::LongestStart),
    ("dso", LatencyField::Binary),
    ("function", LatencyField::Function),
];

/// The fields and the format in which [`Latencies`] are written.
pub struct LatencyView {
    fields: Vec<(&'static str, LatencyField)>,
    format: TableFormat,
    is_aligned: bool,
}

impl LatencyView {
    /// `fields` are the names that `trace report --by call -F` takes. With none, text is laid out
    /// for people.
    pub fn new(fields: &[String], format: TableFormat) -> Result<Self, Error> {
        let is_aligned = fields.is_empty() && format == TableFormat::Text;
        let fields = match fields {
            [] => FIELDS.into(),
            _ => choose(FIELDS.into_iter().map(|it| (it.0, it)), fields).map_err(Error::setting)?,
        };
        Ok(Self { fields, format, is_aligned })
    }

    /// The rows of `latencies`.
    pub fn text(&self, latencies: &Latencies) -> Vec<u8> {
        let names: Vec<_> = self.fields.iter().map(|(name, _)| *name).collect();
        let mut rows = latencies.rows(self);
        if !self.is_aligned {
            return table::for_programs(self.format, &names, &rows);
        }
        let cells = rows.iter().flatten().zip(self.fields.iter().cycle());
        let texts = Vec::from_iter(cells.map(|(it, (_, field))| latencies.with_unit(*field, *it)));
        for (cell, text) in rows.iter_mut().flatten().zip(&texts) {
            *cell = text.as_deref().map_or(*cell, Cell::Measure);
        }
        table::for_people(&names, &rows)
    }
}

struct Timer<'a>(&'a CallSurvey<'a>);

#[derive(Default)]
struct Timed {
    /// By slot.
    threads: Vec<TimedFrames>,
    /// By function.
    functions: Vec<TimedCalls>,
}

#[derive(Default)]
struct TimedFrames {
    /// Each frame, unless it was not seen to be entered.
    frames: Vec<Option<(FunctionId, Moment)>>,
    /// How many of them each function has.
    depths: HashMap<FunctionId, u32>,
}

impl CallSink for Timer<'_> {
    type State = Timed;
    type Item = ();

    fn note(&self, timed: &mut Timed, at: Moment, change: Change, _: &mut Vec<()>) {
        let (open, axis) = (by_slot(&mut timed.threads, at.slot), self.0.axis());
        match change {
            Change::Enter { function, return_to, .. } => {
                open.frames.push(return_to.map(|_| (function, at)));
                *open.depths.entry(function).or_default() += u32::from(return_to.is_some());
            }
            Change::Leave { .. } => {
                let Some((function, start)) = open.frames.pop().flatten() else { return };
                let calls = by_slot(&mut timed.functions, function.0 as usize);
                let duration = axis.of(at) - axis.of(start);
                let call = (duration, Reverse(axis.of(start)), self.0.thread(at.slot).tid);
                calls.longest = calls.longest.max(Some(call));
                *calls.durations.entry(duration).or_default() += 1;
                let depth = open.depths.entry(function).or_default();
                *depth -= 1;
                calls.instructions += if *depth == 0 { at.position - start.position } else { 0 };
            }
            Change::End => *open = TimedFrames::default(),
            _ => {}
        }
    }
}
