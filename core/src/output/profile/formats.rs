//! One binary's counts, as the text that an optimiser reads.

use std::fmt::{self, Write};

use super::counted::{Counted, Table};
use crate::image::Image;

/// A source in another binary. llvm-profgen counts such a branch as a call of its target.
pub const ELSEWHERE: u64 = u64::MAX;

pub fn bolt(counted: &Counted) -> String {
    let mut text = String::new();
    // The last number is that of mispredictions, of which a trace says nothing.
    counted
        .branches
        .print(&mut text, |(from, to), n, out| writeln!(out, "B {from:x} {to:x} {n} 0"));
    counted.exits.print(&mut text, |from, n, out| writeln!(out, "B {from:x} X:0 {n} 0"));
    counted.entries.print(&mut text, |to, n, out| writeln!(out, "B X:0 {to:x} {n} 0"));
    counted
        .ranges
        .print(&mut text, |(start, end), n, out| writeln!(out, "F {start:x} {end:x} {n}"));
    text
}

pub fn llvm(counted: &Counted) -> String {
    let entries = counted.entries.0.iter().map(|&(to, count)| ((ELSEWHERE, to), count));
    let branches = Table(counted.branches.0.iter().copied().chain(entries).collect());
    section(&counted.ranges, "-") + &section(&branches, "->")
}

/// `None` if `number` fails for some address.
pub fn autofdo(
    counted: &Counted,
    image: &Image,
    number: fn(&Image, u64) -> Option<u64>,
) -> Option<String> {
    let renumbered = |table: &Table<(u64, u64)>| {
        let row = |&((first, second), count): &((u64, u64), u64)| {
            Some(((number(image, first)?, number(image, second)?), count))
        };
        table.0.iter().map(row).collect::<Option<_>>().map(Table)
    };
    let (ranges, branches) = (renumbered(&counted.ranges)?, renumbered(&counted.branches)?);
    // The section between them, of single addresses, is for profiles that have no ranges.
    Some(section(&ranges, "-") + "0\n" + &section(&branches, "->"))
}

fn section(table: &Table<(u64, u64)>, separator: &str) -> String {
    let mut text = format!("{}\n", table.0.len());
    table.print(&mut text, |(a, b), count, out| writeln!(out, "{a:x}{separator}{b:x}:{count}"));
    text
}

impl<K: Copy> Table<K> {
    fn print(&self, text: &mut String, line: impl Fn(K, u64, &mut String) -> fmt::Result) {
        let printed = self.0.iter().try_for_each(|&(key, count)| line(key, count, text));
        printed.expect("a string takes any text");
    }
}
