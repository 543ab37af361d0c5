//! Finds the code at an address.

use std::ops::Range;
use std::ptr;

use auxtrace_flow::{Absent, Code, Reason, Region};

use super::history::{History, Own};
use super::layer::{Content, Entry, Layer, intersection};
use super::view::View;
use super::{KernelSpace, Mapping};

/// Code at an address.
#[derive(Clone)]
struct Found<'a> {
    code: &'a Code,
    /// An address less its offset in `code`.
    bias: u64,
    /// The offsets around it that are code.
    executable: Range<u64>,
}

impl Found<'_> {
    fn is(&self, other: &Self) -> bool {
        ptr::eq(self.code, other.code) && self.bias == other.bias
    }
}

/// What is at an address, and which entry put it there.
struct Answer<'a> {
    entry: &'a Entry,
    code: Result<Found<'a>, Reason>,
}

/// A search for one address.
struct Probe {
    address: u64,
    /// The addresses for which all has gone the same way so far.
    alike: Range<u64>,
}

impl Probe {
    fn new(address: u64) -> Self {
        Self { address, alike: 0..u64::MAX }
    }

    fn narrow(&mut self, range: &Range<u64>) {
        self.alike = intersection(&self.alike, range);
    }

    /// What `entry` has at the address. A loader maps a file's whole span before it maps or frees
    /// the rest, so where the file has no code, the entry counts for nothing.
    fn read<'a>(&mut self, entry: &'a Entry) -> Option<Answer<'a>> {
        let offset = entry.offset.checked_add(self.address - entry.addresses.start)?;
        let (code, executable, is_code, is_module) = match &entry.content {
            Content::Bytes(code) => (code, 0..code.bytes().len() as u64, true, false),
            Content::File(binary) => {
                let Ok(image) = binary.image() else {
                    return Some(Answer { entry, code: Err(Reason::MissingCode) });
                };
                let (range, is_code) = stretch(image.executable(), offset);
                (image.code(), range, is_code, image.is_module())
            }
        };
        let start = self.address.saturating_sub(offset - executable.start);
        self.narrow(&(start..self.address.saturating_add(executable.end - offset)));
        let bias = self.address.wrapping_sub(offset);
        // What a module's file lacks was filled in when it was loaded.
        let found = is_code.then_some(Found { code, bias, executable });
        (is_code || is_module).then(|| Answer { entry, code: found.ok_or(Reason::MissingCode) })
    }

    /// Chooses between `first`, which is in force as `view` begins, and what comes `later`.
    fn choose<'a>(
        &mut self,
        view: View,
        first: Option<&'a Entry>,
        later: impl Iterator<Item = &'a Entry>,
    ) -> Option<Answer<'a>> {
        let mut chosen = first.and_then(|entry| self.read(entry));
        for entry in later {
            let (inside, have) = (entry.version <= view.to, chosen.is_some());
            let matters = if view.timed { inside && !have } else { inside || !have };
            if !matters {
                break;
            }
            let Some(answer) = self.read(entry) else {
                continue;
            };
            let agrees = |earlier: &Answer| match (&earlier.code, &answer.code) {
                (Ok(earlier), Ok(found)) => earlier.is(found),
                (earlier, found) => earlier.is_err() && found.is_err(),
            };
            if !chosen.as_ref().is_none_or(agrees) {
                return Some(Answer { entry, code: Err(Reason::AmbiguousCode) });
            }
            chosen = Some(answer);
        }
        chosen
    }

    fn search<'a>(&mut self, layer: &'a Layer, view: View) -> Option<Answer<'a>> {
        let column = layer.column(self.address);
        self.narrow(&column.addresses);
        self.choose(view, column.last(view.from), column.after(view.from))
    }

    /// Like [`search`](Self::search), but heeding exec and fork.
    fn search_process<'a>(
        &mut self,
        history: &'a History,
        layer: Own,
        view: View,
    ) -> Option<Answer<'a>> {
        let (first, alike) = history.in_force(layer, view.process, view.from, self.address);
        self.narrow(&alike);
        let own = history.process(view.process).layer(layer).column(self.address);
        self.choose(view, first, own.after(view.from))
    }
}

/// The range of `ranges` that holds `offset`, or else the hole between them that does.
fn stretch(ranges: &[Range<u64>], offset: u64) -> (Range<u64>, bool) {
    let (below, above) = ranges.split_at(ranges.partition_point(|range| range.start <= offset));
    let end = above.first().map_or(u64::MAX, |range| range.start);
    match below.last() {
        Some(range) if offset < range.end => (range.clone(), true),
        range => (range.map_or(0, |range| range.end)..end, false),
    }
}

impl History {
    /// The first layer with code at the address wins, or else the first with anything. Also says
    /// whether that is the kernel's.
    fn search(&self, probe: &mut Probe, view: View) -> Option<(Answer<'_>, bool)> {
        let shared = &self.shared;
        let jit_view = match self.process(view.process).jit_untimed {
            true => View { from: 0, to: u32::MAX, timed: false, ..view },
            false => view,
        };
        // No record says whose the images are that the user gave.
        let given_as_kernel = KernelSpace::UPPER_HALF.contains(probe.address);
        let mut best: Option<(Answer, bool)> = None;
        for layer in 0..6 {
            // An image with no address of the user's is no stand-in for a file that is known.
            let known = |(it, _): &(Answer, bool)| {
                let named = it.entry.binary().is_some_and(|binary| binary.build_id().is_some());
                named || matches!(it.code, Err(Reason::AmbiguousCode))
            };
            let (answer, kernel) = match layer {
                0 => (probe.search_process(self, Own::Files, view), false),
                1 => (probe.search_process(self, Own::Jit, jit_view), false),
                2 => (probe.search(&shared.kcore, view), true),
                3 => (probe.search(&shared.kernel, view), true),
                4 => (probe.search(&shared.fixed, view), given_as_kernel),
                _ if best.as_ref().is_some_and(known) => break,
                _ => (probe.search(&shared.unclaimed, view), given_as_kernel),
            };
            match answer {
                Some(answer @ Answer { code: Ok(_), .. }) => return Some((answer, kernel)),
                // JIT code lies in anonymous memory, so its doubt is the better reason.
                Some(answer) if best.is_none() || layer == 1 => best = Some((answer, kernel)),
                _ => {}
            }
        }
        best
    }

    fn code(&self, view: View, address: u64) -> (Result<Found<'_>, Reason>, Range<u64>) {
        let mut probe = Probe::new(address);
        let patch = probe.search(&self.shared.patches, view);
        let answer = patch.or_else(|| Some(self.search(&mut probe, view)?.0));
        // No range can hold the last address.
        let answer = answer.filter(|_| address < u64::MAX);
        (answer.map_or(Err(Reason::NoMapping), |answer| answer.code), probe.alike)
    }

    pub fn region(&self, view: View, address: u64) -> Result<Region<'_>, Absent> {
        let (found, mut addresses) = match self.code(view, address) {
            (Ok(found), addresses) => (found, addresses),
            (Err(reason), addresses) => return Err(Absent { addresses, reason }),
        };
        // An instruction can straddle the edge of a mapping that made no difference.
        let same_at = |address: u64| {
            found.executable.contains(&address.wrapping_sub(found.bias)).then_some(())?;
            let (other, addresses) = self.code(view, address);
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
    pub fn mapping(&self, view: View, address: u64) -> Option<Mapping> {
        match self.search(&mut Probe::new(address), view) {
            Some((answer, kernel)) => answer.entry.mapping(kernel),
            None => self.shared.vmlinux.as_ref()?.mapping(address),
        }
    }

    /// It covers only the addresses for which the answer is the same.
    pub fn linked_mapping(&self, view: View, address: u64) -> Option<Mapping> {
        let mut probe = Probe::new(address);
        let (answer, kernel) = self.search(&mut probe, view)?;
        let vmlinux = self.shared.vmlinux.as_ref().filter(|_| kernel);
        let linked = vmlinux.and_then(|vmlinux| probe.search(vmlinux.layer(), view));
        let whole = linked.unwrap_or(answer).entry.mapping(kernel)?;
        let addresses = intersection(&whole.addresses, &probe.alike);
        let offset = whole.offset.checked_add(addresses.start - whole.addresses.start)?;
        Some(Mapping { addresses, offset, ..whole })
    }
}
