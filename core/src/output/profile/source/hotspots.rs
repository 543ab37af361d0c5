//! Where the instructions ran, by function or by line.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use foldhash::HashMap;

use super::instructions::{CountedCode, Instruction, add};
use super::{ADD_LINES, lacks_lines};
use crate::file::printable;
use crate::image::{Location, SourceFrame, UNKNOWN, file_name};
use crate::output::calls::sampled::check_alike;
use crate::output::profile::Counts;
use crate::output::table::{self, Cell, Column, RowWriter, TableFormat, Type, choose};
use crate::parallel::par_map;
use crate::{Error, ErrorKind};

/// How many instructions a worker names at a time.
const BATCH: usize = 4096;
/// How many binaries without line tables are named.
const MAX_WARNINGS: usize = 3;

/// What a row of [`Hotspots`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grouping {
    /// A function. An instruction belongs to its innermost inlined function.
    Function,
    /// A function, with all that was inlined into it.
    Symbol,
    /// A source line: that of an instruction's innermost inlined function.
    Line,
    /// A source line: for inlined code, that of its outermost call.
    SymbolLine,
}

/// All is safe to print.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Spot<'a> {
    line: Option<(&'a str, u32)>,
    function: Option<&'a str>,
    binary: Option<&'a str>,
}

impl<'a> Spot<'a> {
    /// That of an instruction with these `frames`, in the function that `symbol` names.
    fn of<F: Iterator<Item = SourceFrame<'a>>>(
        grouping: Grouping,
        symbol: impl FnOnce() -> Option<&'a str>,
        frames: impl FnOnce() -> F,
    ) -> Self {
        let frame = match grouping {
            Grouping::Symbol => return Self { function: symbol(), ..Self::default() },
            Grouping::Function | Grouping::Line => frames().next(),
            Grouping::SymbolLine => frames().last(),
        };
        let frame = frame.unwrap_or_default();
        let has_line = grouping != Grouping::Function && frame.line != 0;
        let line = frame.file.filter(|_| has_line).map(|file| (file, frame.line));
        Self { line, function: frame.function(), binary: None }
    }

    /// A line has one row, though it may be in several functions and binaries.
    fn row(self) -> Self {
        if self.line.is_some() { Self { line: self.line, ..Self::default() } } else { self }
    }
}

/// The instructions of some [`Counts`], or the periods of their samples, by function or by line.
pub struct Hotspots<'a> {
    /// The spots of each binary, under its file name.
    binaries: Vec<(String, HashMap<Spot<'a>, u64>)>,
    /// The instructions that were decoded, but are in no binary's counts.
    unplaced: u64,
    /// What was sampled, if the counts are not of traced instructions.
    event: Option<&'a str>,
    warnings: Vec<String>,
}

impl<'a> Hotspots<'a> {
    /// Names each distinct instruction once, on rayon's current pool of threads.
    pub fn new(counts: &'a Counts, grouping: Grouping) -> Result<Self, Error> {
        let traced = (!counts.binaries.is_empty()).then_some(None);
        check_alike(traced.into_iter().chain(counts.samples.events().map(Some)))?;
        if let Some(event) = counts.samples.events().next() {
            return Self::of_samples(counts, event, grouping);
        }
        let (code, mut warnings) = counts.code().map_err(|it| counts.refuse(it))?;
        let spots = |code: &CountedCode<'a>| {
            let (batches, mut spots) = (Vec::from_iter(code.ran.chunks(BATCH)), HashMap::default());
            for batch in par_map(&batches, |it| count(code, it, grouping)) {
                batch
                    .into_iter()
                    .for_each(|(spot, count)| add(spots.entry(spot).or_default(), count));
            }
            (printable(file_name(&code.counted.path)), spots)
        };
        let binaries = par_map(&code, spots);
        if matches!(grouping, Grouping::Line | Grouping::SymbolLine) {
            let bare: Vec<_> =
                code.iter().filter(|it| !it.has_lines()).map(|it| it.counted).collect();
            if bare.len() == code.len() {
                let meant = bare.iter().find(|it| it.is_program).unwrap_or(&bare[0]);
                return Err(Error::new(ErrorKind::Unavailable, lacks_lines(meant)));
            }
            let names: Vec<_> = bare.iter().map(|it| printable(file_name(&it.path))).collect();
            let more = if names.len() > MAX_WARNINGS { " and others" } else { "" };
            warnings.extend((!names.is_empty()).then(|| {
                let names = names[..names.len().min(MAX_WARNINGS)].join(", ");
                format!("{names}{more}: no line tables, so rows are functions; {ADD_LINES}")
            }));
        }
        warnings.extend(code.iter().filter_map(CountedCode::lacks_split_file));
        let placed = code.iter().map(CountedCode::total).fold(0, u64::saturating_add);
        let unplaced = counts.health.totals.instructions.saturating_sub(placed);
        Ok(Self { binaries, unplaced, event: None, warnings })
    }

    fn of_samples(counts: &'a Counts, event: &'a str, grouping: Grouping) -> Result<Self, Error> {
        let name = |&(place, period): &&'a (Location, u64)| {
            (place.binary(), Spot::of(grouping, || place.function(), || place.frames()), *period)
        };
        let named = par_map(&Vec::from_iter(counts.samples.places()), name);
        let has_lines = named.iter().any(|(_, spot, _)| spot.line.is_some());
        if matches!(grouping, Grouping::Line | Grouping::SymbolLine) && !has_lines {
            let why = format!("no sample is in a binary with line tables; {ADD_LINES}");
            return Err(Error::new(ErrorKind::Unavailable, why));
        }
        let mut binaries = BTreeMap::<String, HashMap<Spot, u64>>::new();
        for (binary, spot, period) in named {
            add(binaries.entry(binary).or_default().entry(spot).or_default(), period);
        }
        let binaries = binaries.into_iter().collect();
        Ok(Self { binaries, unplaced: 0, event: Some(event), warnings: Vec::new() })
    }

    /// Fails unless both count the same thing: traced instructions, or the samples of one event.
    pub fn check_baseline(&self, baseline: &Hotspots) -> Result<(), Error> {
        check_alike([self.event, baseline.event])
    }

    /// What the rows lack, each with its remedy.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Writes the rows, the largest first; with a `baseline`, those that changed most.
    pub fn write(
        &self,
        view: &HotspotView,
        baseline: Option<&Hotspots>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let names: Vec<_> = self.fields(view).map(|(name, _)| name).collect();
        self.with_rows(view, baseline, |rows| {
            if view.is_aligned {
                return table::write_aligned(&names, &rows, out);
            }
            let mut writer = RowWriter::new(view.format, &names, out);
            writer.header()?;
            rows.into_iter().try_for_each(|row| writer.row(row))?;
            writer.finish()
        })
    }

    /// The same rows, as a column for each field.
    pub fn columns(&self, view: &HotspotView, baseline: Option<&Hotspots>) -> Vec<Column> {
        let fields = self.fields(view).map(|(name, field)| (name, field.kind()));
        self.with_rows(view, baseline, |rows| Column::of_rows(fields, &rows))
    }

    fn fields(&self, view: &HotspotView) -> impl Iterator<Item = (&'static str, Field)> {
        let is_period = view.is_usual && self.event.is_some();
        view.fields.iter().map(move |&(name, field)| match field {
            Field::Instructions if is_period => (PERIOD.0, field),
            _ => (name, field),
        })
    }

    fn with_rows<T>(
        &self,
        view: &HotspotView,
        baseline: Option<&Hotspots>,
        take: impl FnOnce(Vec<Vec<Cell>>) -> T,
    ) -> T {
        let mut rows = HashMap::<Spot, Row>::default();
        let sides = self.spots().map(|it| (it, 0));
        for ((spot, count), side) in
            sides.chain(baseline.iter().flat_map(|it| it.spots()).map(|it| (it, 1)))
        {
            let row = rows.entry(spot.row()).or_default();
            add(&mut row.counts[side], count);
            (row.most, row.spot) = (row.most, row.spot).max((count, spot));
        }
        let mut rows: Vec<_> = rows.into_values().collect();
        rows.sort_unstable_by_key(|row| (Reverse((row.change().abs(), row.counts[0])), row.spot));
        let total = rows.iter().map(|row| row.counts[0] as f64).sum::<f64>().max(1.0);
        let sources: Vec<_> = rows.iter().map(Row::source).collect();
        let cells = rows.iter().zip(&sources).map(|(row, source)| {
            view.fields.iter().map(move |(_, field)| row.cell(*field, source, total))
        });
        take(cells.map(Vec::from_iter).collect())
    }

    fn spots(&self) -> impl Iterator<Item = (Spot<'_>, u64)> {
        let placed = self.binaries.iter().flat_map(|(name, spots)| {
            spots.iter().map(|(spot, &count)| (Spot { binary: Some(name), ..*spot }, count))
        });
        placed.chain((self.unplaced != 0).then_some((Spot::default(), self.unplaced)))
    }
}

fn count<'a>(
    code: &CountedCode<'a>,
    instructions: &[Instruction],
    grouping: Grouping,
) -> HashMap<Spot<'a>, u64> {
    let spot = |at| Spot::of(grouping, || code.symbol(at).map(|it| it.name()), || code.frames(at));
    let named: Vec<_> = instructions.iter().map(|it| (spot(it.address), it.count)).collect();
    let mut spots = HashMap::default();
    for run in named.chunk_by(|a, b| a.0 == b.0) {
        let sum = spots.entry(run[0].0).or_default();
        run.iter().for_each(|(_, count)| add(sum, *count));
    }
    spots
}

#[derive(Default)]
struct Row<'a> {
    /// Of those that make up the row, the one with the `most` instructions.
    spot: Spot<'a>,
    most: u64,
    /// Now, and in the baseline.
    counts: [u64; 2],
}

impl<'a> Row<'a> {
    fn change(&self) -> i128 {
        i128::from(self.counts[0]) - i128::from(self.counts[1])
    }

    fn source(&self) -> Option<String> {
        self.spot.line.map(|(file, line)| format!("{}:{line}", file_name(file)))
    }

    fn cell(&self, field: Field, source: &'a Option<String>, total: f64) -> Cell<'a> {
        let text = |text: Option<&'a str>| text.map_or(Cell::Unknown, Cell::Text);
        match field {
            Field::Share => Cell::Percent(100.0 * self.counts[0] as f64 / total),
            Field::Instructions => Cell::Number(self.counts[0]),
            Field::Baseline => Cell::Number(self.counts[1]),
            Field::Change => Cell::Difference(self.change()),
            Field::Function => text(self.spot.function),
            Field::Binary => text(self.spot.binary.filter(|&name| name != UNKNOWN)),
            Field::File => text(self.spot.line.map(|(file, _)| file)),
            Field::Line => self.spot.line.map_or(Cell::Unknown, |it| Cell::Number(it.1.into())),
            Field::Source => text(source.as_deref()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    Share,
    Instructions,
    Baseline,
    Change,
    Function,
    Binary,
    File,
    Line,
    /// The file's name without its folder, and the line.
    Source,
}

impl Field {
    fn kind(self) -> Type {
        match self {
            Self::Share => Type::Percent,
            Self::Instructions | Self::Baseline | Self::Line => Type::Number,
            Self::Change => Type::Difference,
            Self::Function | Self::Binary | Self::File | Self::Source => Type::Text,
        }
    }
}

/// In the order of the default layouts.
const FIELDS: [(&str, Field); 9] = [
    ("change", Field::Change),
    ("share", Field::Share),
    ("insns", Field::Instructions),
    ("baseline", Field::Baseline),
    ("dso", Field::Binary),
    ("file", Field::File),
    ("line", Field::Line),
    ("srcline", Field::Source),
    ("function", Field::Function),
];

/// What `insns` is called for samples. Either name can be asked for.
const PERIOD: (&str, Field) = ("period", Field::Instructions);

/// The fields and the format in which [`Hotspots`] are written.
pub struct HotspotView {
    fields: Vec<(&'static str, Field)>,
    format: TableFormat,
    /// Whether no fields were named.
    is_usual: bool,
    is_aligned: bool,
}

impl HotspotView {
    /// `fields` are the names that `trace report -F` takes. With none, text is laid out for people.
    pub fn new(
        grouping: Grouping,
        has_baseline: bool,
        fields: &[String],
        format: TableFormat,
    ) -> Result<Self, Error> {
        let offered = FIELDS.into_iter().filter(|(_, field)| match field {
            Field::Baseline | Field::Change => has_baseline,
            Field::File | Field::Line | Field::Source => {
                matches!(grouping, Grouping::Line | Grouping::SymbolLine)
            }
            Field::Share | Field::Instructions | Field::Function | Field::Binary => true,
        });
        let is_usual = fields.is_empty();
        let is_aligned = is_usual && format == TableFormat::Text;
        let hidden: &[_] = if is_aligned { &[Field::File, Field::Line] } else { &[Field::Source] };
        let fields = match fields {
            [] => offered.filter(|(_, field)| !hidden.contains(field)).collect(),
            _ => choose(offered.chain([PERIOD]).map(|it| (it.0, it)), fields)
                .map_err(Error::setting)?,
        };
        Ok(Self { fields, format, is_usual, is_aligned })
    }
}
