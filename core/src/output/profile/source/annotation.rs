//! A function's source and instructions, with their counts.

use std::cmp::Reverse;
use std::fmt::{self, Write};
use std::path::{Path, PathBuf};

use auxtrace_isa::Kind;
use foldhash::HashMap;

use super::instructions::{CountedCode, Instruction, count_at, total};
use super::{lacks_lines, loops};
use crate::file::{Bytes, printable};
use crate::image::{Name, SourceFrame, Symbol, UNKNOWN, file_name};
use crate::output::profile::Counts;
use crate::output::table::Cell;
use crate::output::views::Disassembler;
use crate::parallel::par_map;
use crate::{Error, ErrorKind};

/// The most targets that are listed for an indirect branch.
const MAX_TARGETS: usize = 3;
/// Notes start in one column, unless the instruction's text is longer than this.
const ASSEMBLY_WIDTH: usize = 32;

/// A function's source and instructions with their counts, for people to read.
#[non_exhaustive]
pub struct Annotation {
    /// The listing of each copy of the function, the busiest first.
    pub text: String,
    /// What the text lacks, each with its remedy.
    pub warnings: Vec<String>,
}

/// A function with its cold parts, or what was inlined into one.
struct Listing<'c, 'a> {
    code: &'c CountedCode<'a>,
    symbol: &'a Symbol,
    /// The function that was asked for, if it was inlined into `symbol`.
    inlined: Option<&'a Name>,
    instructions: Vec<Instruction>,
    trips: HashMap<u64, f64>,
}

impl Counts {
    /// Annotates every function called `function`, and its inlined copies. A source file that is not
    /// at its recorded path is looked for under `source_folders`, by ever shorter ends of that path.
    #[doc(hidden)]
    pub fn annotate(
        &self,
        function: &str,
        source_folders: &[PathBuf],
        disassemble: fn(crate::Isa, u64, &[u8]) -> String,
    ) -> Result<Annotation, Error> {
        let (code, mut warnings) = self.code().map_err(|it| self.refuse(it))?;
        let mut listings: Vec<_> = code.iter().flat_map(|it| listings(it, function)).collect();
        if listings.is_empty() {
            return Err(Error::new(ErrorKind::Unavailable, why_absent(&code, function)));
        }
        listings.sort_by_cached_key(|it| (it.inlined.is_some(), Reverse(total(&it.instructions))));
        let all = code.iter().map(CountedCode::total).fold(0, u64::saturating_add);
        let mut writer = Annotator {
            text: String::new(),
            sources: HashMap::default(),
            source_folders,
            disassemble,
            all: all.max(self.health.totals.instructions),
        };
        listings.iter().try_for_each(|it| writer.listing(it)).expect("a string takes any text");

        for code in
            code.iter().filter(|&code| listings.iter().any(|it| std::ptr::eq(it.code, code)))
        {
            warnings.extend((!code.has_lines()).then(|| lacks_lines(code.counted)));
            warnings.extend(code.lacks_split_file());
        }
        let absent: Vec<_> = writer.sources.iter().filter(|it| it.1.is_none()).collect();
        warnings.extend(absent.iter().map(|(path, _)| path).min().map(|path| {
            let more = match absent.len() - 1 {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            format!(
                "cannot read the source file {path}{more}; run this in the folder of the build, or \
                 say where the sources are with --source DIR"
            )
        }));
        Ok(Annotation { text: writer.text, warnings })
    }
}

fn listings<'c, 'a>(code: &'c CountedCode<'a>, wanted: &str) -> Vec<Listing<'c, 'a>> {
    let mut fragments = HashMap::<_, Vec<_>>::default();
    for symbol in code.image.symbols().iter().filter(|it| it.name.is_fragment()) {
        fragments.entry(symbol.name.function()).or_default().push(symbol);
    }
    let listing = |symbol: &'a Symbol| {
        let cold = fragments.get(symbol.name.linkage()).map_or(&[][..], Vec::as_slice);
        let parts = || [symbol].into_iter().chain(cold.iter().copied());
        let mut ran = parts().flat_map(|part| code.ran_in(part.start..part.end)).peekable();
        ran.peek()?;
        let mut known = HashMap::default();
        let mut copy = |instruction: &Instruction| {
            let names = code.frames(instruction.address).filter_map(|frame| frame.declared());
            let mut is_wanted = |name: &&Name| {
                *known.entry(std::ptr::from_ref(*name)).or_insert_with(|| name.matches(wanted))
            };
            names.filter(&mut is_wanted).last()
        };
        let inlined = match symbol.name.matches(wanted) {
            true => None,
            false if symbol.name.is_fragment() => return None,
            false => Some(ran.find_map(&mut copy)?),
        };
        let mut instructions: Vec<_> = parts().flat_map(|part| code.listing(part)).collect();
        let trips = loops::mean_trips(code, &instructions);
        instructions.retain(|it| inlined.is_none() || copy(it).is_some());
        // A clone such as `f.constprop.0` is declared as `f`.
        let own = code.frames(symbol.start).last().and_then(|frame| frame.declared());
        let inlined = inlined.filter(|_| !own.is_some_and(|name| name.matches(wanted)));
        Some(Listing { code, symbol, inlined, instructions, trips })
    };
    par_map(code.image.symbols(), listing).into_iter().flatten().collect()
}

fn why_absent(code: &[CountedCode], wanted: &str) -> String {
    let name = printable(wanted);
    let has = |code: &&CountedCode| code.image.symbols().iter().any(|it| it.name.matches(wanted));
    if let Some(code) = code.iter().find(has) {
        return format!(
            "`{name}` is in {}, but never ran; `trace report` lists what did",
            code.counted
        );
    }
    let ran = code.iter().flat_map(CountedCode::symbols_that_ran).map(|it| &it.name);
    let hint = Name::nearest(ran, wanted).map(|it| format!(" (did you mean `{it}`?)"));
    format!(
        "no function `{name}` ran{}; `trace report` lists those that did",
        hint.unwrap_or_default()
    )
}

struct Annotator<'w, 'a> {
    text: String,
    /// The lines of each file that was needed, if it could be read.
    sources: HashMap<&'a str, Option<Vec<String>>>,
    source_folders: &'w [PathBuf],
    disassemble: Disassembler,
    /// The instructions in all binaries.
    all: u64,
}

impl<'a> Annotator<'_, 'a> {
    fn listing(&mut self, listing: &Listing<'_, 'a>) -> fmt::Result {
        let Listing { code, instructions, .. } = listing;
        self.heading(listing)?;
        let number = |count| Cell::Number(count).for_people();
        let counts = instructions.iter().map(|it| number(it.count).len());
        let count_width = counts.fold("count".len(), usize::max);
        let addresses = instructions.iter().map(|it| Cell::Address(it.address).for_people().len());
        let address_width = addresses.fold("address".len(), usize::max);
        writeln!(self.text, "{:>count_width$}  {:>address_width$}", "count", "address")?;
        let (mut shown, mut next) = (None, None);
        for instruction @ &Instruction { address, count, size, isa, .. } in instructions {
            if next.replace(instruction.end()).is_some_and(|next| next < address) {
                writeln!(self.text, "{:count_width$}  {:>address_width$}", "", "...")?;
            }
            let frame = code.frames(address).next().filter(|frame| frame.line != 0);
            if let Some(frame) =
                frame.filter(|it| shown.replace((it.file, it.line)) != Some((it.file, it.line)))
            {
                let source = self.source(&frame, listing.inlined);
                writeln!(self.text, "{:count_width$}  {source}", "")?;
            }
            let offset = code.image.offset(address).unwrap_or(0) as usize;
            let bytes = code.image.code().bytes().get(offset..offset + usize::from(size));
            let assembly = (self.disassemble)(isa, address, bytes.unwrap_or_default());
            let (count, notes) = (number(count), notes(listing, instruction).join("; "));
            let line = format!(
                "{count:>count_width$}  {address:>address_width$x}    {assembly:<ASSEMBLY_WIDTH$}  {notes}"
            );
            writeln!(self.text, "{}", line.trim_end())?;
        }
        Ok(())
    }

    fn heading(
        &mut self,
        Listing { code, symbol, inlined, instructions, .. }: &Listing,
    ) -> fmt::Result {
        let (count, binary) = (total(instructions), printable(file_name(&code.counted.path)));
        let share = Cell::Percent(100.0 * count as f64 / self.all as f64).for_people();
        let out = &mut self.text;
        out.push_str(if out.is_empty() { "" } else { "\n" });
        inlined.iter().try_for_each(|name| write!(out, "{}, inlined into ", name.readable()))?;
        writeln!(out, "{} in {binary}", symbol.name())?;
        write!(out, "{} instructions, {share} of all", Cell::Number(count).for_people())?;
        match code.calls(symbol) {
            _ if inlined.is_some() => writeln!(out, "\n"),
            1 => writeln!(out, ", in 1 call\n"),
            calls => writeln!(out, ", in {} calls\n", Cell::Number(calls).for_people()),
        }
    }

    /// `file:line`, the line's text, and the inlined function unless that is the `listed` one.
    fn source(&mut self, frame: &SourceFrame<'a>, listed: Option<&Name>) -> String {
        let path = frame.file.unwrap_or(UNKNOWN);
        let lines = self.sources.entry(path).or_insert_with(|| read(path, self.source_folders));
        let text = lines.as_ref().and_then(|lines| lines.get(frame.line as usize - 1));
        let name = frame.name().filter(|name| {
            frame.is_inlined && listed.is_none_or(|listed| listed.linkage() != name.linkage())
        });
        let name = name.map(|name| format!("  [inlined {}]", name.short())).unwrap_or_default();
        let line =
            format!("{}:{}  {}{name}", file_name(path), frame.line, text.map_or("", |it| it));
        line.trim_end().into()
    }
}

fn read(path: &str, folders: &[PathBuf]) -> Option<Vec<String>> {
    let parts: Vec<_> = path.split(['/', '\\']).collect();
    let inside = parts.rsplit(|part| *part == "..").next()?;
    let ends = (0..inside.len()).map(|start| PathBuf::from_iter(&inside[start..]));
    let moved = ends.flat_map(|end| folders.iter().map(move |folder| folder.join(&end)));
    let bytes =
        [Path::new(path).into()].into_iter().chain(moved).find_map(|it| Bytes::open(it).ok())?;
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.trim_start_matches('\u{feff}').lines();
    Some(lines.map(|line| printable(&line.trim().replace('\t', " "))).collect())
}

/// What the counts say of an instruction: the loop that starts there, and where it led.
fn notes(Listing { code, trips, .. }: &Listing, instruction: &Instruction) -> Vec<String> {
    let &Instruction { address, count, kind, .. } = instruction;
    let share = |part: u64| format!("{:.1}%", 100.0 * part as f64 / count as f64);
    let mut notes = Vec::from_iter(trips.get(&address).map(|it| format!("loop of {it:.1} trips")));
    if count != 0 && instruction.is_conditional_branch() {
        notes.push(match code.taken(address) {
            0 => "never taken".into(),
            taken if taken == count => "always taken".into(),
            taken => format!("taken {}", share(taken)),
        });
    }
    let place = |to| match code.symbol(to) {
        Some(symbol) if symbol.start == to => symbol.name.short(),
        _ => format!("{to:x}"),
    };
    let mut targets: Vec<_> = code.targets(address).map(|(to, count)| (place(to), count)).collect();
    match kind {
        Kind::Call => notes.extend(targets.pop().map(|(name, _)| name)),
        Kind::IndirectCall | Kind::IndirectJump => {
            let exits = count_at(&code.counted.exits, address);
            targets.extend((exits != 0).then(|| ("another binary".into(), exits)));
            targets.sort_by_cached_key(|(_, count)| Reverse(*count));
            let listed = targets.iter().take(MAX_TARGETS);
            notes.extend(listed.map(|(name, count)| format!("{} to {name}", share(*count))));
            let more = targets.len().saturating_sub(MAX_TARGETS);
            notes.extend((more != 0).then(|| format!("{more} more")));
        }
        _ => {}
    }
    notes
}
