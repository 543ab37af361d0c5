//! The profile that clang, rustc and GCC read: counts by function, inlined call and line.

use std::collections::BTreeMap;

use auxtrace_isa::Kind;
use foldhash::HashSet;

use super::instructions::{CountedCode, Instruction, add};
use crate::image::{SourceFrame, Symbol};
use crate::parallel::par_map;

/// A line, counted from its function's first so that edits elsewhere do not move it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LineOffset {
    pub offset: u16,
    pub discriminator: u32,
}

#[derive(Default)]
pub struct LineSamples<'a> {
    pub count: u64,
    /// The functions that it called.
    pub targets: BTreeMap<&'a str, u64>,
}

/// A function, or an inlined copy of one.
#[derive(Default)]
pub struct FunctionSamples<'a> {
    pub entries: u64,
    /// The bytes of instructions that ran, with those of the inlined calls.
    pub total: u64,
    pub lines: BTreeMap<LineOffset, LineSamples<'a>>,
    pub inlined: BTreeMap<(LineOffset, &'a str), FunctionSamples<'a>>,
}

pub type SampleProfile<'a> = BTreeMap<&'a str, FunctionSamples<'a>>;

/// What differs between the compilers' readings of a profile.
pub struct Dialect {
    /// Splits a discriminator into the part that is kept, and how many runs one run stands for.
    pub discriminator: fn(u32) -> (u32, u64),
    pub name: for<'a> fn(&SourceFrame<'a>) -> Option<&'a str>,
    /// Whether a branch of this kind to a function's start is listed with its target.
    pub lists_target: fn(Kind) -> bool,
}

impl<'a> FunctionSamples<'a> {
    /// `combine` joins the counts of a line that both have.
    fn merge(&mut self, other: Self, combine: fn(u64, u64) -> u64) {
        add(&mut self.entries, other.entries);
        add(&mut self.total, other.total);
        for (offset, LineSamples { count, targets }) in other.lines {
            let line = self.lines.entry(offset).or_default();
            line.count = combine(line.count, count);
            targets.into_iter().for_each(|(to, n)| add(line.targets.entry(to).or_default(), n));
        }
        for (call, callee) in other.inlined {
            self.inlined.entry(call).or_default().merge(callee, combine);
        }
    }

    /// A line whose call was duplicated ran at least as often as its targets were called.
    fn cover_targets(&mut self) {
        for line in self.lines.values_mut() {
            line.count =
                line.targets.values().copied().fold(0, u64::saturating_add).max(line.count);
        }
        self.inlined.values_mut().for_each(Self::cover_targets);
    }
}

/// Adds up `other`, which is of another build, and `profile`.
pub fn add_build<'a>(profile: &mut SampleProfile<'a>, other: SampleProfile<'a>) {
    for (name, function) in other {
        profile.entry(name).or_default().merge(function, u64::saturating_add);
    }
}

/// The functions that ran, with a count of 0 for their lines that did not.
pub fn of_build<'a>(code: &CountedCode<'a>, dialect: &Dialect) -> SampleProfile<'a> {
    let ran: HashSet<_> = code.symbols_that_ran().map(|it| it.name.function()).collect();
    let parts = par_map(code.image.symbols(), |symbol| {
        ran.contains(symbol.name.function()).then(|| of_symbol(code, symbol, dialect))
    });
    let mut profile = SampleProfile::new();
    for (name, part) in parts.into_iter().flatten().flatten() {
        match profile.get_mut(name) {
            Some(function) => function.merge(part, u64::max),
            None => _ = profile.insert(name, part),
        }
    }
    let within = code.counted.branches.0.iter().map(|&((_, to), count)| (to, count));
    for (to, count) in within.chain(code.counted.entries.0.iter().copied()) {
        if let Some(name) = callee(code, to, dialect) {
            add(&mut profile.entry(name).or_default().entries, count);
        }
    }
    profile.values_mut().for_each(FunctionSamples::cover_targets);
    profile
}

fn of_symbol<'a>(code: &CountedCode<'a>, symbol: &Symbol, dialect: &Dialect) -> SampleProfile<'a> {
    let (mut profile, mut stack) = (SampleProfile::new(), Vec::new());
    for Instruction { address, count, size, kind, .. } in code.listing(symbol) {
        stack.clear();
        stack.extend(code.frames(address).map_while(|frame| {
            let (discriminator, factor) = (dialect.discriminator)(frame.discriminator);
            let offset = frame.line.wrapping_sub(frame.first_line) as u16;
            Some(((dialect.name)(&frame)?, LineOffset { offset, discriminator }, factor))
        }));
        let Some(&(name, mut offset, _)) = stack.last() else { continue };
        let bytes = count.saturating_mul(size.into());
        let mut function = profile.entry(name).or_default();
        add(&mut function.total, bytes);
        for &(name, inner, _) in stack.iter().rev().skip(1) {
            function = function.inlined.entry((offset, name)).or_default();
            add(&mut function.total, bytes);
            offset = inner;
        }
        let line = function.lines.entry(offset).or_default();
        line.count = line.count.max(count.saturating_mul(stack[0].2));
        if count != 0 && kind.is_branch() && (dialect.lists_target)(kind) {
            for (to, count) in code.targets(address) {
                callee(code, to, dialect)
                    .inspect(|to| add(line.targets.entry(to).or_default(), count));
            }
        }
    }
    profile
}

/// The function that starts at `address`.
fn callee<'a>(code: &CountedCode<'a>, address: u64, dialect: &Dialect) -> Option<&'a str> {
    code.symbol(address).filter(|it| it.start == address && !it.name.is_fragment())?;
    (dialect.name)(&code.frames(address).last()?)
}
