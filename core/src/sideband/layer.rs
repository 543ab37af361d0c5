//! All that was ever put into one address space, indexed by address.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use auxtrace_flow::Code;

use super::Mapping;
use crate::image::{Binary, Placement};

/// Code that was put at some addresses.
pub(super) struct CodeEntry {
    /// The first version that has it; 0 if all do.
    pub version: u32,
    pub addresses: Range<u64>,
    /// The offset in `content` of the first address.
    pub offset: u64,
    pub content: Backing,
}

pub(super) enum Backing {
    File(Arc<Binary>),
    Bytes(Code),
}

impl CodeEntry {
    pub fn new(start: u64, len: u64, offset: u64, content: Backing) -> Self {
        Self { version: 0, addresses: start..start.saturating_add(len), offset, content }
    }

    pub fn placed(placement: &Placement, binary: Arc<Binary>) -> Self {
        Self::new(placement.start, placement.len, placement.offset, Backing::File(binary))
    }

    pub fn mapping(&self, kernel: bool) -> Option<Mapping> {
        let (addresses, binary) = (self.addresses.clone(), self.binary()?.clone());
        Some(Mapping { addresses, offset: self.offset, binary, kernel })
    }

    pub fn binary(&self) -> Option<&Arc<Binary>> {
        match &self.content {
            Backing::File(binary) => Some(binary),
            Backing::Bytes(_) => None,
        }
    }
}

/// Entries in the order of their versions. Nothing is ever removed, so every version can be asked
/// for; and nothing is indexed until it is, which for most processes is never.
#[derive(Default)]
pub(super) struct Layer {
    entries: Vec<CodeEntry>,
    index: OnceLock<SegmentTree>,
}

/// A segment tree. Leaf `i` is the addresses from `bounds[i]` to `bounds[i + 1]`, and is node
/// `bounds.len() + i`; the parent of node `n` is `n / 2`. Each entry is listed in the few nodes
/// that together make up its addresses.
struct SegmentTree {
    bounds: Vec<u64>,
    nodes: Vec<Vec<u32>>,
}

/// The entries that hold one address.
pub(super) struct Covering<'a> {
    entries: &'a [CodeEntry],
    nodes: &'a [Vec<u32>],
    leaf: usize,
    /// The addresses around it that the same entries hold.
    pub addresses: Range<u64>,
}

impl Layer {
    pub fn push(&mut self, entry: CodeEntry) {
        self.entries.push(entry);
    }

    pub fn entries(&self) -> &[CodeEntry] {
        &self.entries
    }

    /// The entries that came after version `after`, up to and with `last`.
    pub fn between(&self, after: u32, last: u32) -> &[CodeEntry] {
        let count = |version| self.entries.partition_point(|entry| entry.version <= version);
        &self.entries[count(after.min(last))..count(last)]
    }

    pub fn covering(&self, address: u64) -> Covering<'_> {
        let SegmentTree { bounds, nodes, .. } = self.index();
        let above = bounds.partition_point(|&bound| bound <= address);
        let start = bounds[..above].last().copied();
        Covering {
            entries: &self.entries,
            nodes,
            leaf: if start.is_some() { bounds.len() + above - 1 } else { 0 },
            addresses: start.unwrap_or(0)..bounds.get(above).copied().unwrap_or(u64::MAX),
        }
    }

    fn index(&self) -> &SegmentTree {
        self.index.get_or_init(|| SegmentTree::new(&self.entries))
    }
}

impl SegmentTree {
    fn new(entries: &[CodeEntry]) -> Self {
        let ranges = || entries.iter().map(|entry| &entry.addresses);
        let mut bounds: Vec<u64> = ranges().flat_map(|range| [range.start, range.end]).collect();
        bounds.sort_unstable();
        bounds.dedup();
        let mut nodes = vec![Vec::new(); 2 * bounds.len()];
        let leaf = |address| bounds.len() + bounds.partition_point(|&bound| bound < address);
        for (entry, range) in (0..).zip(ranges()) {
            let (mut low, mut high) = (leaf(range.start), leaf(range.end));
            while low < high {
                if low % 2 == 1 {
                    nodes[low].push(entry);
                }
                if high % 2 == 1 {
                    nodes[high - 1].push(entry);
                }
                (low, high) = (low.div_ceil(2), high / 2);
            }
        }
        Self { bounds, nodes }
    }
}

impl<'a> Covering<'a> {
    /// Each list on the way from the leaf to the root, split after `version`.
    fn split(&self, version: u32) -> impl Iterator<Item = (&'a [u32], &'a [u32])> + use<'a> {
        let (entries, nodes) = (self.entries, self.nodes);
        let path = std::iter::successors(Some(self.leaf), |node| Some(node / 2));
        path.take_while(|&node| node > 0).map(move |node| {
            let list = &nodes[node];
            list.split_at(list.partition_point(|&i| entries[i as usize].version <= version))
        })
    }

    /// The last entry that `version` has.
    pub fn last(&self, version: u32) -> Option<&'a CodeEntry> {
        let index = self.split(version).filter_map(|(old, _)| old.last()).max()?;
        Some(&self.entries[*index as usize])
    }

    /// The entries that came after `version`, in order.
    pub fn after(&self, version: u32) -> impl Iterator<Item = &'a CodeEntry> + use<'a> {
        let lists = self.split(version).map(|(_, new)| new).filter(|new| !new.is_empty());
        let (entries, mut lists) = (self.entries, lists.collect::<Vec<_>>());
        std::iter::from_fn(move || {
            let list =
                lists.iter_mut().filter(|list| !list.is_empty()).min_by_key(|list| list[0])?;
            Some(&entries[*list.split_off_first()? as usize])
        })
    }
}

pub(super) fn intersection(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}
