//! Coverage of lines, functions and branches, as an lcov tracefile.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use foldhash::HashMap;

use super::instructions::{CountedCode, add};
use crate::file::printable;
use crate::image::Symbol;
use crate::parallel::par_map;

type SourceLine<'a> = (&'a str, u32);
/// The inlined calls that lead to a copy of a line: each one's function and line, innermost first.
type Callers<'a> = Vec<(Option<&'a str>, Option<&'a str>, u32)>;

#[derive(Default)]
struct LineCoverage {
    count: u64,
    /// How often each conditional branch was taken, and how often not.
    branches: Vec<[u64; 2]>,
}

#[derive(Default)]
struct FileCoverage<'a> {
    /// By symbol: the first line, and the number of calls.
    functions: BTreeMap<&'a str, (u32, u64)>,
    lines: BTreeMap<u32, LineCoverage>,
}

#[derive(Default)]
pub struct Coverage<'a>(BTreeMap<&'a str, FileCoverage<'a>>);

/// What one symbol's code adds.
#[derive(Default)]
struct SymbolCoverage<'a> {
    start: Option<SourceLine<'a>>,
    copies: HashMap<(SourceLine<'a>, Callers<'a>), u64>,
    branches: Vec<(SourceLine<'a>, [u64; 2])>,
}

impl<'a> SymbolCoverage<'a> {
    fn new(code: &CountedCode<'a>, symbol: &Symbol) -> Self {
        let own = code.frames(symbol.start).last().filter(|_| !symbol.name.is_fragment());
        let start = own.and_then(|frame| {
            Some((frame.file?, [frame.first_line, frame.line].into_iter().find(|&it| it != 0)?))
        });
        let mut coverage = Self { start, ..Self::default() };
        for instruction in code.listing(symbol) {
            let mut frames = code.frames(instruction.address);
            let frame = frames.next().filter(|frame| frame.line != 0);
            let Some(line) = frame.and_then(|it| Some((it.file?, it.line))) else { continue };
            let callers = frames.map(|it| (it.linkage_name(), it.file, it.line)).collect();
            let count = coverage.copies.entry((line, callers)).or_default();
            *count = instruction.count.max(*count);
            if instruction.is_conditional_branch() {
                let taken = code.taken(instruction.address);
                coverage.branches.push((line, [taken, instruction.count.saturating_sub(taken)]));
            }
        }
        coverage
    }
}

impl<'a> Coverage<'a> {
    /// The Nth branch of a line adds up with the Nth of another build, as it does in lcov.
    pub fn add_build(&mut self, code: &CountedCode<'a>) {
        let symbols = code.image.symbols();
        let parts = par_map(symbols, |it| SymbolCoverage::new(code, it));
        let (mut copies, mut branches) = (HashMap::default(), HashMap::default());
        for (symbol, part) in symbols.iter().zip(parts) {
            if let Some((file, line)) = part.start {
                let functions = &mut self.0.entry(file).or_default().functions;
                let (_, calls) = functions.entry(symbol.name.linkage()).or_insert((line, 0));
                add(calls, code.calls(symbol));
            }
            for (copy, count) in part.copies {
                copies.entry(copy).and_modify(|most| *most = count.max(*most)).or_insert(count);
            }
            for (line, ways) in part.branches {
                let index = *branches.entry(line).and_modify(|index| *index += 1).or_insert(0);
                let sums = &mut self.line(line).branches;
                sums.resize(sums.len().max(index + 1), [0; 2]);
                sums[index].iter_mut().zip(ways).for_each(|(sum, count)| add(sum, count));
            }
        }
        copies.into_iter().for_each(|((line, _), count)| add(&mut self.line(line).count, count));
    }

    fn line(&mut self, (file, line): SourceLine<'a>) -> &mut LineCoverage {
        self.0.entry(file).or_default().lines.entry(line).or_default()
    }

    pub fn write(&self) -> String {
        let mut text = String::new();
        let written = self.0.iter().try_for_each(|(path, file)| file.write(path, &mut text));
        written.expect("a string takes any text");
        text
    }
}

impl FileCoverage<'_> {
    fn write(&self, path: &str, out: &mut String) -> fmt::Result {
        writeln!(out, "TN:\nSF:{path}")?;
        for (name, (line, _)) in &self.functions {
            writeln!(out, "FN:{line},{}", printable(name))?;
        }
        for (name, (_, calls)) in &self.functions {
            writeln!(out, "FNDA:{calls},{}", printable(name))?;
        }
        write_totals("FN", self.functions.values().map(|(_, calls)| *calls), out)?;
        for (number, line) in &self.lines {
            for (block, ways) in line.branches.iter().enumerate() {
                for (way, count) in ways.iter().enumerate() {
                    let count: &dyn fmt::Display = if *ways == [0; 2] { &"-" } else { count };
                    writeln!(out, "BRDA:{number},{block},{way},{count}")?;
                }
            }
        }
        let branches = self.lines.values().flat_map(|line| line.branches.as_flattened());
        write_totals("BR", branches.copied(), out)?;
        for (number, line) in &self.lines {
            writeln!(out, "DA:{number},{}", line.count)?;
        }
        write_totals("L", self.lines.values().map(|line| line.count), out)?;
        writeln!(out, "end_of_record")
    }
}

/// How many of a kind were found, and how many were hit.
fn write_totals(kind: &str, counts: impl Iterator<Item = u64>, out: &mut String) -> fmt::Result {
    let (found, hit) = counts.fold((0, 0), |(found, hit), count| (found + 1, hit + count.min(1)));
    writeln!(out, "{kind}F:{found}\n{kind}H:{hit}")
}
