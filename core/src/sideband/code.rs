//! Finds the code at an address.

use std::ops::Range;
use std::ptr;

use auxtrace_flow::{Absent, Code, Reason, Region};

use super::history::{CodeHistory, ProcessLayer};
use super::layer::{Backing, CodeEntry, Layer, intersection};
use super::versions::Versions;
use super::{KernelSpace, Mapping};

/// Code at an address.
#[derive(Clone)]
struct CodeAt<'a> {
    code: &'a Code,
    /// An address less its offset in `code`.
    bias: u64,
    /// The offsets around it that are code.
    executable: Range<u64>,
}

impl CodeAt<'_> {
    fn is(&self, other: &Self) -> bool {
        ptr::eq(self.code, other.code) && self.bias == other.bias
    }
}

/// What is at an address, and which entry put it there.
struct Hit<'a> {
    entry: &'a CodeEntry,
    code: Result<CodeAt<'a>, Reason>,
}

/// A search for one address.
struct Lookup {
    address: u64,
    /// The addresses for which all has gone the same way so far.
    alike: Range<u64>,
}

impl Lookup {
    fn new(address: u64) -> Self {
        Self { address, alike: 0..u64::MAX }
    }

    fn narrow(&mut self, range: &Range<u64>) {
        self.alike = intersection(&self.alike, range);
    }

    /// What `entry` has at the address. A loader maps a file's whole span before it maps or frees
    /// the rest, so where the file has no code, the entry counts for nothing.
    fn read<'a>(&mut self, entry: &'a CodeEntry) -> Option<Hit<'a>> {
        let offset = entry.offset.checked_add(self.address - entry.addresses.start)?;
        let (code, executable, is_code, is_module) = match &entry.content {
            Backing::Bytes(code) => (code, 0..code.bytes().len() as u64, true, false),
            Backing::File(binary) => {
                let Ok(image) = binary.image() else {
                    return Some(Hit { entry, code: Err(Reason::MissingCode) });
                };
                let (range, is_code) = range_around(image.executable(), offset);
                (image.code(), range, is_code, image.is_module())
            }
        };
        let start = self.address.saturating_sub(offset - executable.start);
        self.narrow(&(start..self.address.saturating_add(executable.end - offset)));
        let bias = self.address.wrapping_sub(offset);
        // What a module's file lacks was filled in when it was loaded.
        let found = is_code.then_some(CodeAt { code, bias, executable });
        (is_code || is_module).then(|| Hit { entry, code: found.ok_or(Reason::MissingCode) })
    }

    /// Chooses between `first`, which is in force as `versions` begins, and what comes `later`.
    fn choose<'a>(
        &mut self,
        versions: Versions,
        first: Option<&'a CodeEntry>,
        later: impl Iterator<Item = &'a CodeEntry>,
    ) -> Option<Hit<'a>> {
        let mut chosen = first.and_then(|entry| self.read(entry));
        for entry in later {
            let (inside, have) = (entry.version <= versions.to, chosen.is_some());
            let matters = if versions.timed { inside && !have } else { inside || !have };
            if !matters {
                break;
            }
            let Some(hit) = self.read(entry) else {
                continue;
            };
            let agrees = |earlier: &Hit| match (&earlier.code, &hit.code) {
                (Ok(earlier), Ok(found)) => earlier.is(found),
                (earlier, found) => earlier.is_err() && found.is_err(),
            };
            if !chosen.as_ref().is_none_or(agrees) {
                return Some(Hit { entry, code: Err(Reason::AmbiguousCode) });
            }
            chosen = Some(hit);
        }
        chosen
    }

    fn search<'a>(&mut self, layer: &'a Layer, versions: Versions) -> Option<Hit<'a>> {
        let covering = layer.covering(self.address);
        self.narrow(&covering.addresses);
        self.choose(versions, covering.last(versions.from), covering.after(versions.from))
    }

    /// Like [`search`](Self::search), but heeding exec and fork.
    fn search_process<'a>(
        &mut self,
        history: &'a CodeHistory,
        layer: ProcessLayer,
        versions: Versions,
    ) -> Option<Hit<'a>> {
        let (first, alike) = history.in_force(layer, versions.process, versions.from, self.address);
        self.narrow(&alike);
        let own = history.process(versions.process).layer(layer).covering(self.address);
        self.choose(versions, first, own.after(versions.from))
    }
}

/// The range of `ranges` that holds `offset`, or else the hole between them that does.
fn range_around(ranges: &[Range<u64>], offset: u64) -> (Range<u64>, bool) {
    let (below, above) = ranges.split_at(ranges.partition_point(|range| range.start <= offset));
    let end = above.first().map_or(u64::MAX, |range| range.start);
    match below.last() {
        Some(range) if offset < range.end => (range.clone(), true),
        range => (range.map_or(0, |range| range.end)..end, false),
    }
}

impl CodeHistory {
    /// The first layer with code at the address wins, or else the first with anything. Also says
    /// whether that is the kernel's.
    fn search(&self, lookup: &mut Lookup, versions: Versions) -> Option<(Hit<'_>, bool)> {
        let shared = &self.shared;
        let jit_versions = match self.process(versions.process).jit_untimed {
            true => Versions { from: 0, to: u32::MAX, timed: false, ..versions },
            false => versions,
        };
        // No record says whose the images are that the user gave.
        let given_as_kernel = KernelSpace::UPPER_HALF.contains(lookup.address);
        let mut best: Option<(Hit, bool)> = None;
        for layer in 0..6 {
            // An image with no address of the user's is no stand-in for a file that is known.
            let known = |(it, _): &(Hit, bool)| {
                let named = it.entry.binary().is_some_and(|binary| binary.build_id().is_some());
                named || matches!(it.code, Err(Reason::AmbiguousCode))
            };
            let (hit, kernel) = match layer {
                0 => (lookup.search_process(self, ProcessLayer::Files, versions), false),
                1 => (lookup.search_process(self, ProcessLayer::Jit, jit_versions), false),
                2 => (lookup.search(&shared.kcore, versions), true),
                3 => (lookup.search(&shared.kernel, versions), true),
                4 => (lookup.search(&shared.fixed, versions), given_as_kernel),
                _ if best.as_ref().is_some_and(known) => break,
                _ => (lookup.search(&shared.unclaimed, versions), given_as_kernel),
            };
            match hit {
                Some(hit @ Hit { code: Ok(_), .. }) => return Some((hit, kernel)),
                // JIT code lies in anonymous memory, so its doubt is the better reason.
                Some(hit) if best.is_none() || layer == 1 => best = Some((hit, kernel)),
                _ => {}
            }
        }
        best
    }

    fn code(&self, versions: Versions, address: u64) -> (Result<CodeAt<'_>, Reason>, Range<u64>) {
        let mut lookup = Lookup::new(address);
        let patch = lookup.search(&self.shared.patches, versions);
        let hit = patch.or_else(|| Some(self.search(&mut lookup, versions)?.0));
        // No range can hold the last address.
        let hit = hit.filter(|_| address < u64::MAX);
        (hit.map_or(Err(Reason::NoMapping), |hit| hit.code), lookup.alike)
    }

    pub fn region(&self, versions: Versions, address: u64) -> Result<Region<'_>, Absent> {
        let (found, mut addresses) = match self.code(versions, address) {
            (Ok(found), addresses) => (found, addresses),
            (Err(reason), addresses) => return Err(Absent { addresses, reason }),
        };
        // An instruction can straddle the edge of a mapping that made no difference.
        let same_at = |address: u64| {
            found.executable.contains(&address.wrapping_sub(found.bias)).then_some(())?;
            let (other, addresses) = self.code(versions, address);
            other.is_ok_and(|other| other.is(&found)).then_some(addresses)
        };
        while let Some(below) = addresses.start.checked_sub(1).and_then(same_at) {
            addresses.start = below.start;
        }
        while let Some(above) = same_at(addresses.end) {
            addresses.end = above.end;
        }
        let offset = addresses.start.wrapping_sub(found.bias) as usize;
        Ok(Region { addresses, code: found.code, offset })
    }

    /// A patch belongs to the file that it is in.
    pub fn mapping(&self, versions: Versions, address: u64) -> Option<Mapping> {
        match self.search(&mut Lookup::new(address), versions) {
            Some((hit, kernel)) => hit.entry.mapping(kernel),
            None => self.shared.vmlinux.as_ref()?.mapping(address),
        }
    }

    /// It covers only the addresses for which the answer is the same.
    pub fn linked_mapping(&self, versions: Versions, address: u64) -> Option<Mapping> {
        let mut lookup = Lookup::new(address);
        let (hit, kernel) = self.search(&mut lookup, versions)?;
        let vmlinux = self.shared.vmlinux.as_ref().filter(|_| kernel);
        let linked = vmlinux.and_then(|vmlinux| lookup.search(vmlinux.layer(), versions));
        let whole = linked.unwrap_or(hit).entry.mapping(kernel)?;
        let addresses = intersection(&whole.addresses, &lookup.alike);
        let offset = whole.offset.checked_add(addresses.start - whole.addresses.start)?;
        Some(Mapping { addresses, offset, ..whole })
    }
}
