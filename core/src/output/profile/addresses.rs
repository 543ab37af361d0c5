//! One binary's counts by address, as the text that an optimiser reads.

use std::fmt::{self, Write};

use super::counted::{CountTable, Counted, ELSEWHERE, Trace};
use crate::image::Image;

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

/// `T` records, and `B` and `F` for the branches and ranges that are in none.
///
/// Unless the counts `are_whole`, some came without their traces. Of those, each address's branches
/// and ranges are paired in order, which keeps the count of each.
pub fn bolt_traces(counted: &Counted, are_whole: bool) -> String {
    let by_target = counted.branches.0.iter().map(|&((from, to), count)| ((to, from), count));
    // BOLT needs the returns from other binaries too, to join each call to the code after it.
    let entries = counted.entries.0.iter().map(|&(to, count)| ((to, ELSEWHERE), count));
    let mut branches = CountTable(by_target.chain(entries).collect());
    branches.tidy();
    let (mut ranges, mut traces) = (CountTable(counted.ranges.0.clone()), CountTable::default());
    let mut pair = |trace: Trace, most: u64, branch: &mut u64, range: &mut u64| {
        if let count @ 1.. = most.min(*branch).min(*range) {
            (*branch, *range) = (*branch - count, *range - count);
            traces.push(trace, count);
        }
    };
    for &(trace @ [from, to, end], count) in &counted.traces.0 {
        if let Some((branch, range)) = branches.get_mut((to, from)).zip(ranges.get_mut((to, end))) {
            pair(trace, count, branch, range);
        }
    }
    for &mut ((to, from), ref mut branch) in branches.0.iter_mut().filter(|_| !are_whole) {
        let first = ranges.0.partition_point(|((start, _), _)| *start < to);
        for ((_, end), range) in ranges.0[first..].iter_mut().take_while(|it| it.0.0 == to) {
            pair([from, to, *end], u64::MAX, branch, range);
        }
    }
    traces.tidy();
    let mut text = String::new();
    traces.print(&mut text, |[from, to, end], count, out| match from {
        ELSEWHERE => writeln!(out, "T X:0 {to:x} {end:x} {count}"),
        _ => writeln!(out, "T {from:x} {to:x} {end:x} {count}"),
    });
    let mut rest = Counted::named(counted.identity.clone(), String::new());
    for ((to, from), count) in branches.0.into_iter().filter(|(_, count)| *count != 0) {
        match from {
            ELSEWHERE => rest.entries.push(to, count),
            _ => rest.branches.push((from, to), count),
        }
    }
    ranges.0.retain(|(_, count)| *count != 0);
    text + &bolt(&Counted { ranges, exits: CountTable(counted.exits.0.clone()), ..rest })
}

pub fn llvm(counted: &Counted) -> String {
    let entries = counted.entries.0.iter().map(|&(to, count)| ((ELSEWHERE, to), count));
    let branches = CountTable(counted.branches.0.iter().copied().chain(entries).collect());
    section(&counted.ranges, "-") + &section(&branches, "->")
}

/// `None` if `number` fails for some address.
pub fn autofdo(
    counted: &Counted,
    image: &Image,
    number: fn(&Image, u64) -> Option<u64>,
) -> Option<String> {
    let renumbered = |table: &CountTable<(u64, u64)>| {
        let row = |&((first, second), count): &((u64, u64), u64)| {
            Some(((number(image, first)?, number(image, second)?), count))
        };
        table.0.iter().map(row).collect::<Option<_>>().map(CountTable)
    };
    let (ranges, branches) = (renumbered(&counted.ranges)?, renumbered(&counted.branches)?);
    // The section between them, of single addresses, is for profiles that have no ranges.
    Some(section(&ranges, "-") + "0\n" + &section(&branches, "->"))
}

fn section(table: &CountTable<(u64, u64)>, separator: &str) -> String {
    let mut text = format!("{}\n", table.0.len());
    table.print(&mut text, |(a, b), count, out| writeln!(out, "{a:x}{separator}{b:x}:{count}"));
    text
}

impl<K: Copy> CountTable<K> {
    fn print(&self, text: &mut String, line: impl Fn(K, u64, &mut String) -> fmt::Result) {
        let printed = self.0.iter().try_for_each(|&(key, count)| line(key, count, text));
        printed.expect("a string takes any text");
    }
}
