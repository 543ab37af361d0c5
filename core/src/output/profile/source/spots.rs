//! Names the function or line of each instruction that ran, or of each sample.

use foldhash::HashMap;

use super::instructions::{CountedCode, Instruction, add};
use super::{ADD_LINES, lacks_lines};
use crate::file::printable;
use crate::image::{Location, SourceFrame, file_name};
use crate::output::calls::sampled::check_alike;
use crate::output::profile::Counts;
use crate::parallel::par_map;
use crate::{Error, ErrorKind};

/// How many instructions a worker names at a time.
const BATCH: usize = 4096;
/// How many binaries without line tables are named.
const MAX_WARNINGS: usize = 3;

/// What a row of [`Hotspots`](super::Hotspots) is.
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

impl Grouping {
    pub(super) fn is_by_line(self) -> bool {
        matches!(self, Self::Line | Self::SymbolLine)
    }
}

/// All is safe to print.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Spot<'a> {
    pub line: Option<(&'a str, u32)>,
    pub function: Option<&'a str>,
    pub binary: Option<&'a str>,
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
    pub fn row(self) -> Self {
        if self.line.is_some() { Self { line: self.line, ..Self::default() } } else { self }
    }
}

/// The instructions of some [`Counts`], or the periods of their samples, by function or by line.
pub struct Spots<'a> {
    /// The spots of each binary, under its file name.
    binaries: Vec<(String, HashMap<Spot<'a>, u64>)>,
    /// The instructions that were decoded, but are in no binary's counts.
    unplaced: u64,
    /// What was sampled, if the counts are not of traced instructions.
    pub event: Option<&'a str>,
    pub warnings: Vec<String>,
}

impl<'a> Spots<'a> {
    /// Names each distinct instruction once, in parallel.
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
        if grouping.is_by_line() {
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
        if grouping.is_by_line() && !has_lines {
            let why = format!("no sample is in a binary with line tables; {ADD_LINES}");
            return Err(Error::new(ErrorKind::Unavailable, why));
        }
        let mut binaries = HashMap::<String, HashMap<Spot, u64>>::default();
        for (binary, spot, period) in named {
            add(binaries.entry(binary).or_default().entry(spot).or_default(), period);
        }
        let binaries = binaries.into_iter().collect();
        Ok(Self { binaries, unplaced: 0, event: Some(event), warnings: Vec::new() })
    }

    pub fn iter(&self) -> impl Iterator<Item = (Spot<'_>, u64)> {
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
