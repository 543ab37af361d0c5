//! The machine of a snapshot or a raw dump, whose code never moves.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use auxtrace_flow::{
    Absent, Context, Memory, Reason, Region, Scope, Security, Space, Thread, Time,
};
use foldhash::{HashMap, HashSet};

use super::{KernelSpace, Mapping, System};
use crate::image::{Binary, Placement};
use crate::sideband::Guest;

/// A set of Arm's address spaces, a bit for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct AddressSpaces(u8);

impl AddressSpaces {
    const EL1S: u8 = 1;
    const EL2S: u8 = 1 << 1;
    const EL3: u8 = 1 << 2;
    const EL1N: u8 = 1 << 3;
    const EL2N: u8 = 1 << 4;
    const EL1R: u8 = 1 << 5;
    const EL2R: u8 = 1 << 6;
    const ROOT: u8 = 1 << 7;
    pub const ANY: Self = Self(u8::MAX);

    /// By a snapshot's name for it. EL0 shares the space of EL1.
    pub fn named(name: &str) -> Option<Self> {
        Some(Self(match name.to_ascii_uppercase().as_str() {
            "EL1S" | "SP" => Self::EL1S,
            "EL2S" => Self::EL2S,
            "EL3" => Self::EL3,
            "EL1N" | "P" | "NP" => Self::EL1N,
            "EL2N" | "EL2" | "H" => Self::EL2N,
            "EL1R" => Self::EL1R,
            "EL2R" => Self::EL2R,
            "ROOT" => Self::ROOT,
            "S" => Self::EL1S | Self::EL2S | Self::EL3,
            "N" => Self::EL1N | Self::EL2N,
            "R" => Self::EL1R | Self::EL2R,
            "ANY" => u8::MAX,
            _ => return None,
        }))
    }

    /// What a core can be fetching from: one space, or a whole security state if the trace
    /// does not give the exception level.
    const FETCHABLE: [u8; 11] = [
        Self::EL1S,
        Self::EL2S,
        Self::EL3,
        Self::EL1S | Self::EL2S | Self::EL3,
        Self::EL1N,
        Self::EL2N,
        Self::EL1N | Self::EL2N,
        Self::EL1R,
        Self::EL2R,
        Self::EL1R | Self::EL2R,
        Self::ROOT,
    ];

    /// An index into `FETCHABLE`.
    fn fetchable(context: &Context) -> usize {
        match (context.security, context.level) {
            (Security::Root, _) | (Security::Realm, Some(3..)) => 10,
            (_, Some(3..)) => 2,
            (Security::Secure, Some(2)) => 1,
            (Security::Secure, Some(_)) => 0,
            (Security::Secure, None) => 3,
            (Security::NonSecure, Some(2)) => 5,
            (Security::NonSecure, Some(_)) => 4,
            (Security::NonSecure, None) => 6,
            (Security::Realm, Some(2)) => 8,
            (Security::Realm, Some(_)) => 7,
            (Security::Realm, None) => 9,
        }
    }
}

/// Code that a core can fetch from some spaces.
#[derive(Clone)]
pub(super) struct MemoryDump {
    pub mapping: Mapping,
    pub spaces: AddressSpaces,
}

impl MemoryDump {
    /// The code that the user gave, which is in every space.
    pub fn given(placements: &[Placement]) -> Vec<Self> {
        let mut binaries = HashMap::default();
        let dump = |it: &Placement| {
            let binary = binaries.entry(Arc::as_ptr(&it.image));
            let mapping = Mapping {
                addresses: it.start..it.start + it.len,
                offset: it.offset,
                binary: binary.or_insert_with(|| Binary::of(it.image.clone())).clone(),
                kernel: KernelSpace::UPPER_HALF.contains(it.start),
            };
            let spaces = AddressSpaces::ANY;
            Self { mapping, spaces }
        };
        placements.iter().map(dump).collect()
    }
}

#[derive(Default)]
pub(super) struct FixedSystem {
    /// By [`Space`]: mappings in order of address, with no overlap.
    spaces: Vec<Vec<Mapping>>,
    /// For each source, the space of each of [`AddressSpaces::FETCHABLE`].
    sources: Vec<[Space; AddressSpaces::FETCHABLE.len()]>,
    /// For each source, whether it has dumps of EL1 alone, which a guest then runs.
    describes_el1: Vec<bool>,
    binaries: Vec<Arc<Binary>>,
    guest: Guest,
}

impl FixedSystem {
    /// `cores[source]` is what each source's core can fetch. Where dumps overlap, the first counts.
    pub fn new<'a>(cores: impl IntoIterator<Item = &'a [MemoryDump]>) -> Self {
        let mut fixed = Self::default();
        let (mut known, mut listed) = (HashMap::default(), HashSet::default());
        for dumps in cores {
            let spaces = AddressSpaces::FETCHABLE.map(|fetchable| {
                let visible = dumps.iter().filter(|it| it.spaces.0 & fetchable != 0);
                let visible = visible.map(|it| &it.mapping);
                // The same code is the same space, so that a change of level costs nothing.
                let key = |it: &Mapping| (it.addresses.clone(), it.offset, Arc::as_ptr(&it.binary));
                let key: Vec<_> = visible.clone().map(key).collect();
                *known.entry(key).or_insert_with(|| {
                    fixed.spaces.push(without_overlap(visible));
                    Space(fixed.spaces.len() as u64 - 1)
                })
            });
            fixed.sources.push(spaces);
            let el1 = AddressSpaces::EL1S | AddressSpaces::EL1N | AddressSpaces::EL1R;
            fixed.describes_el1.push(dumps.iter().any(|it| it.spaces.0 & !el1 == 0));
            let binaries = dumps.iter().map(|it| &it.mapping.binary);
            fixed.binaries.extend(binaries.filter(|it| listed.insert(Arc::as_ptr(it))).cloned());
        }
        fixed
    }

    pub fn with_guest(self, guest: Guest) -> Self {
        Self { guest, ..self }
    }

    fn mappings(&self, space: Space) -> &[Mapping] {
        self.spaces.get(space.0 as usize).map_or(&[], Vec::as_slice)
    }

    /// The mapping that holds `address`, or the hole that does.
    fn find(&self, space: Space, address: u64) -> Result<&Mapping, Range<u64>> {
        let mappings = self.mappings(space);
        let (below, rest) =
            mappings.split_at(mappings.partition_point(|it| it.addresses.end <= address));
        match rest.first() {
            Some(next) if next.addresses.start <= address => Ok(next),
            next => Err(below.last().map_or(0, |it| it.addresses.end)
                ..next.map_or(u64::MAX, |it| it.addresses.start)),
        }
    }
}

fn without_overlap<'a>(mappings: impl Iterator<Item = &'a Mapping>) -> Vec<Mapping> {
    // The starts and ends of what is covered so far.
    let mut covered = BTreeMap::<u64, u64>::new();
    let mut pieces = Vec::new();
    for mapping in mappings.filter(|it| !it.addresses.is_empty()) {
        let Range { start, end } = mapping.addresses;
        let mut keep = |addresses: Range<u64>| {
            if !addresses.is_empty() {
                pieces.push(Mapping {
                    offset: mapping.offset.saturating_add(addresses.start - start),
                    addresses,
                    ..mapping.clone()
                });
            }
        };
        let (mut free_end, mut union) = (end, start..end);
        while let Some((&from, &to)) = covered.range(..end).next_back().filter(|it| *it.1 > start) {
            covered.remove(&from);
            keep(to..free_end);
            free_end = from;
            union = union.start.min(from)..union.end.max(to);
        }
        keep(start..free_end);
        covered.insert(union.start, union.end);
    }
    pieces.sort_by_cached_key(|it| it.addresses.start);
    pieces
}

impl Memory for FixedSystem {
    fn region(&self, space: Space, address: u64) -> Result<Region<'_>, Absent> {
        if !space.is_host() {
            return self.guest.region(space, address);
        }
        let absent = |addresses, reason| Absent { addresses, reason };
        let mapping = self.find(space, address).map_err(|hole| absent(hole, Reason::NoMapping))?;
        let addresses = mapping.addresses.clone();
        match mapping.binary.image() {
            Ok(image) => {
                Ok(Region { addresses, code: image.code(), offset: mapping.offset as usize })
            }
            Err(_) => Err(absent(addresses, Reason::MissingCode)),
        }
    }
}

impl System for FixedSystem {
    fn scope(&self, _run: usize, source: usize, context: &Context, _time: Time) -> Scope {
        // Linux keeps the thread's id in the context id. Software that does not leaves it 0.
        let tid = context.context_id.filter(|&id| id != 0).map(|id| id as i32);
        let guest = context.machine.space().filter(|_| !self.describes_el1[source]);
        Scope {
            thread: tid.map_or(Thread::UNKNOWN, |tid| Thread { pid: tid, tid }),
            space: guest.unwrap_or(self.sources[source][AddressSpaces::fetchable(context)]),
            ..Scope::default()
        }
    }

    fn mapping(&self, space: Space, address: u64) -> Option<Mapping> {
        self.find(space, address).ok().cloned().or_else(|| self.guest.mapping(space, address))
    }

    fn mappings_since(&self, known: Option<Space>, space: Space) -> Vec<Mapping> {
        match known {
            Some(known) if known == space => Vec::new(),
            _ => self.mappings(space).to_vec(),
        }
    }

    fn binaries(&self) -> Vec<Arc<Binary>> {
        self.binaries.clone()
    }
}
