//! Where the instructions ran, by function or by line.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::instructions::add;
use super::spots::{Grouping, Spot, Spots};
use crate::Error;
use crate::image::{UNKNOWN, file_name};
use crate::output::calls::sampled::check_alike;
use crate::output::profile::Counts;
use crate::output::table::{self, Cell, Column, TableFormat, Type, choose};

/// The instructions of some [`Counts`], or the periods of their samples, by function or by line.
///
/// ```
/// use auxtrace::profile::{Counts, Grouping, Hotspots};
///
/// let capture = auxtrace::Opener::new().symfs("testdata/pt").open("testdata/pt/perf.data")?;
/// let mut counts = Counts::default();
/// let report = capture.decoder().count_hotspots(&mut counts)?;
/// let columns = Hotspots::new(&counts, None, Grouping::Function)?.columns(&["insns".into()])?;
/// let auxtrace::Values::Unsigned(instructions) = &columns[0].values else { unreachable!() };
/// assert_eq!(instructions.iter().sum::<u64>(), report.instructions);
/// # Ok::<(), auxtrace::Error>(())
/// ```
pub struct Hotspots<'a> {
    grouping: Grouping,
    spots: Spots<'a>,
    baseline: Option<Spots<'a>>,
}

impl<'a> Hotspots<'a> {
    /// Names each distinct instruction once, on all cores. A `baseline` must count the same thing:
    /// traced instructions, or the samples of one event.
    pub fn new(
        counts: &'a Counts,
        baseline: Option<&'a Counts>,
        grouping: Grouping,
    ) -> Result<Self, Error> {
        let mut spots = Spots::new(counts, grouping)?;
        let baseline = baseline.map(|counts| Spots::new(counts, grouping)).transpose()?;
        if let Some(Spots { event, warnings, .. }) = &baseline {
            check_alike([spots.event, *event])?;
            let others = warnings.iter().filter(|it| !spots.warnings.contains(it));
            let others = Vec::from_iter(others.map(|it| format!("in the baseline, {it}")));
            spots.warnings.extend(others);
        }
        Ok(Self { grouping, spots, baseline })
    }

    /// What the rows lack, each with its remedy.
    pub fn warnings(&self) -> &[String] {
        &self.spots.warnings
    }

    /// The rows, the largest first; with a baseline, those that changed most. `fields` are the names
    /// that `trace report -F` takes; with none, it has the usual ones.
    pub fn columns(&self, fields: &[String]) -> Result<Vec<Column>, Error> {
        let has_baseline = self.baseline.is_some();
        let view = HotspotView::new(self.grouping, has_baseline, fields, TableFormat::Csv)?;
        let fields = self.fields(&view).map(|(name, field)| (name, field.kind()));
        Ok(Column::of_rows(fields, &view.cells(&self.rows())))
    }

    fn fields(&self, view: &HotspotView) -> impl Iterator<Item = (&'static str, HotspotField)> {
        let is_period = view.is_usual && self.spots.event.is_some();
        view.fields.iter().map(move |&(name, field)| match field {
            HotspotField::Instructions if is_period => (PERIOD.0, field),
            _ => (name, field),
        })
    }

    fn rows(&self) -> Vec<SpotRow<'_>> {
        let mut rows = HashMap::<Spot, SpotRow>::default();
        for (side, spots) in [&self.spots].into_iter().chain(&self.baseline).enumerate() {
            for (spot, count) in spots.iter() {
                let row = rows.entry(spot.row()).or_default();
                add(&mut row.counts[side], count);
                (row.most, row.spot) = (row.most, row.spot).max((count, spot));
            }
        }
        let mut rows: Vec<_> = rows.into_values().collect();
        rows.sort_unstable_by_key(|row| (Reverse((row.change().abs(), row.counts[0])), row.spot));
        for row in &mut rows {
            row.source = row.spot.line.map(|(file, line)| format!("{}:{line}", file_name(file)));
        }
        rows
    }
}

#[derive(Default)]
struct SpotRow<'a> {
    /// Of those that make up the row, the one with the `most` instructions.
    spot: Spot<'a>,
    most: u64,
    /// Now, and in the baseline.
    counts: [u64; 2],
    source: Option<String>,
}

impl SpotRow<'_> {
    fn change(&self) -> i128 {
        i128::from(self.counts[0]) - i128::from(self.counts[1])
    }

    fn cell(&self, field: HotspotField, total: f64) -> Cell<'_> {
        let text = |text| Option::map_or(text, Cell::Unknown, Cell::Text);
        match field {
            HotspotField::Share => Cell::Percent(100.0 * self.counts[0] as f64 / total),
            HotspotField::Instructions => Cell::Number(self.counts[0]),
            HotspotField::Baseline => Cell::Number(self.counts[1]),
            HotspotField::Change => Cell::Difference(self.change()),
            HotspotField::Function => text(self.spot.function),
            HotspotField::Binary => text(self.spot.binary.filter(|&name| name != UNKNOWN)),
            HotspotField::File => text(self.spot.line.map(|(file, _)| file)),
            HotspotField::Line => {
                self.spot.line.map_or(Cell::Unknown, |it| Cell::Number(it.1.into()))
            }
            HotspotField::Source => text(self.source.as_deref()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum HotspotField {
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

impl HotspotField {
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
const FIELDS: [(&str, HotspotField); 9] = [
    ("change", HotspotField::Change),
    ("share", HotspotField::Share),
    ("insns", HotspotField::Instructions),
    ("baseline", HotspotField::Baseline),
    ("dso", HotspotField::Binary),
    ("file", HotspotField::File),
    ("line", HotspotField::Line),
    ("srcline", HotspotField::Source),
    ("function", HotspotField::Function),
];

/// What `insns` is called for samples. Either name can be asked for.
const PERIOD: (&str, HotspotField) = ("period", HotspotField::Instructions);

/// The fields and the format in which [`Hotspots`] are written.
pub struct HotspotView {
    fields: Vec<(&'static str, HotspotField)>,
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
            HotspotField::Baseline | HotspotField::Change => has_baseline,
            HotspotField::File | HotspotField::Line | HotspotField::Source => grouping.is_by_line(),
            HotspotField::Share
            | HotspotField::Instructions
            | HotspotField::Function
            | HotspotField::Binary => true,
        });
        let is_usual = fields.is_empty();
        let is_aligned = is_usual && format == TableFormat::Text;
        let hidden: &[_] = if is_aligned {
            &[HotspotField::File, HotspotField::Line]
        } else {
            &[HotspotField::Source]
        };
        let fields = match fields {
            [] => offered.filter(|(_, field)| !hidden.contains(field)).collect(),
            _ => choose(offered.chain([PERIOD]).map(|it| (it.0, it)), fields)
                .map_err(Error::setting)?,
        };
        Ok(Self { fields, format, is_usual, is_aligned })
    }

    /// The rows of `hotspots`.
    pub fn text(&self, hotspots: &Hotspots) -> Vec<u8> {
        let names: Vec<_> = hotspots.fields(self).map(|(name, _)| name).collect();
        let rows = hotspots.rows();
        match self.is_aligned {
            true => table::for_people(&names, &self.cells(&rows)),
            false => table::for_programs(self.format, &names, &self.cells(&rows)),
        }
    }

    fn cells<'a>(&self, rows: &'a [SpotRow]) -> Vec<Vec<Cell<'a>>> {
        let total = rows.iter().map(|row| row.counts[0] as f64).sum::<f64>().max(1.0);
        let cells = |row: &'a SpotRow| self.fields.iter().map(|it| row.cell(it.1, total)).collect();
        rows.iter().map(cells).collect()
    }
}
