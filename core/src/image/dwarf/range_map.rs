//! Indices by address, from ranges that may overlap.

use std::collections::BinaryHeap;
use std::ops::Range;

/// Each entry holds from its address to that of the next.
pub struct RangeMap(Vec<(u64, Option<u32>)>);

impl RangeMap {
    /// Where ranges overlap, the greatest index counts.
    pub fn new(mut ranges: Vec<(Range<u64>, u32)>) -> Self {
        let mut edges: Vec<_> = ranges.iter().flat_map(|(it, _)| [it.start, it.end]).collect();
        edges.sort_unstable();
        ranges.sort_unstable_by_key(|(range, _)| range.start);
        let (mut waiting, mut open) = (ranges.into_iter().peekable(), BinaryHeap::new());
        let entry = |edge| {
            while let Some((range, value)) = waiting.next_if(|(range, _)| range.start <= edge) {
                open.push((value, range.end));
            }
            while open.peek().is_some_and(|&(_, end)| end <= edge) {
                open.pop();
            }
            (edge, open.peek().map(|&(value, _)| value))
        };
        let mut entries: Vec<_> = edges.into_iter().map(entry).collect();
        entries.dedup_by_key(|(_, value)| *value);
        Self(entries)
    }

    pub fn get(&self, address: u64) -> Option<u32> {
        self.0[..self.0.partition_point(|(start, _)| *start <= address)].last()?.1
    }

    /// The ranges that have an index, in order.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.windows(2).filter(|pair| pair[0].1.is_some()).map(|pair| pair[0].0..pair[1].0)
    }
}
