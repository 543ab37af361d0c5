//! Places the kernel's code.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::Mapping;
use super::layer::{Backing, CodeEntry, Layer};
use super::log::RecordedMapping;
use crate::image::{Binary, Image, KERNEL, Placement};

impl RecordedMapping {
    /// If it is the kernel's: a symbol, and its address at run time.
    pub fn anchor(&self) -> Option<(&str, u64)> {
        let symbol = self.path.strip_prefix(KERNEL)?;
        // perf gives the symbol's address as the offset; simpleperf starts the mapping there.
        let address = if self.pgoff == 0 { self.start } else { self.pgoff };
        Some((if symbol.is_empty() { "_text" } else { symbol }, address))
    }
}

/// The kernel's file, where decoding does not need it. It is looked for only when asked for.
pub(super) struct Vmlinux {
    /// As recorded.
    whole: Mapping,
    symbol: String,
    /// The symbol's, at run time.
    address: u64,
    layer: OnceLock<Layer>,
}

impl Vmlinux {
    /// Its code at the run-time addresses; empty if it is not found.
    pub fn layer(&self) -> &Layer {
        self.layer.get_or_init(|| {
            let mut layer = Layer::default();
            if let Ok(image) = self.whole.binary.image()
                && let Some(linked) = image.link_address(&self.symbol)
            {
                for placement in image.placements(self.address.wrapping_sub(linked)) {
                    layer.push(CodeEntry::placed(&placement, self.whole.binary.clone()));
                }
            }
            layer
        })
    }

    /// For naming an address that the trace never goes to, such as a sample's.
    pub fn mapping(&self, address: u64) -> Option<Mapping> {
        self.whole.addresses.contains(&address).then_some(())?;
        let placed = self.layer().covering(address).last(0).and_then(|entry| entry.mapping(true));
        placed.or_else(|| self.whole.binary.image().is_err().then(|| self.whole.clone()))
    }
}

/// The code that is in every process.
#[derive(Default)]
pub(super) struct SharedCode {
    /// Changes to the kernel's code, which override all else.
    pub patches: Layer,
    /// The copy of the kernel from before the run, and over it, the code that was loaded since.
    pub kcore: Layer,
    /// The kernel's file, if decoding does not need it.
    pub vmlinux: Option<Vmlinux>,
    /// vmlinux and modules.
    pub kernel: Layer,
    /// Images whose addresses the user gave.
    pub fixed: Layer,
    /// Images that stand in for no mapping, at their own addresses.
    pub unclaimed: Layer,
    /// What a reader of perf.data is told of all these.
    pub announced: Vec<Mapping>,
}

impl SharedCode {
    /// The copy of the running kernel is at its run-time addresses, modules and all. Between those
    /// it has pages of zeros, where a module may have been loaded since.
    pub fn place_kcore(
        &mut self,
        kcore: &Arc<Image>,
        binary: &Arc<Binary>,
        kernel: Option<&RecordedMapping>,
    ) {
        const PAGE: usize = 4096;
        for Placement { start, len, offset, .. } in kcore.placements(0) {
            let part = |at, len| {
                CodeEntry::new(start + at, len, offset + at, Backing::File(binary.clone()))
            };
            if kernel.is_some_and(|map| {
                start < map.start.saturating_add(map.len) && map.start < start + len
            }) {
                self.kcore.push(part(0, len));
                continue;
            }
            let bytes = &kcore.code().bytes()[offset as usize..][..len as usize];
            let pages: Vec<_> = bytes.chunks(PAGE).map(|page| page != [0; PAGE]).collect();
            let mut at = 0;
            for alike in pages.chunk_by(bool::eq) {
                let size = (len - at).min((alike.len() * PAGE) as u64);
                if alike[0] {
                    self.kcore.push(part(at, size));
                }
                at += size;
            }
        }
    }

    /// On Arm the copy starts at `_stext`, some way into the kernel's mapping.
    pub fn has_kcore_in(&self, map: &RecordedMapping) -> bool {
        let end = map.start.saturating_add(map.len);
        let mut parts = self.kcore.entries().iter().map(|entry| &entry.addresses);
        parts.any(|part| part.start < end && map.start < part.end)
    }

    /// Where the kernel's function `name` ran, if we have both its code and its name.
    pub fn kernel_address(&self, name: &str) -> Option<u64> {
        let linked = self.vmlinux.iter().flat_map(|vmlinux| vmlinux.layer().entries());
        let modules_aside =
            |entry: &&CodeEntry| entry.binary().is_some_and(|it| it.path() == KERNEL);
        let entries = self.kcore.entries().iter();
        let entries = entries.chain(self.kernel.entries().iter().filter(modules_aside));
        let mut entries = entries.chain(self.fixed.entries()).chain(linked);
        // An image has an entry for each of its segments, and is searched only once.
        let mut offsets = HashMap::default();
        entries.find_map(|entry| {
            let image = entry.binary()?.image().ok()?;
            let search = || image.offset(image.address_of(name)?);
            let offset = (*offsets.entry(Arc::as_ptr(image)).or_insert_with(search))?;
            let address = entry.addresses.start.checked_add(offset.checked_sub(entry.offset)?)?;
            entry.addresses.contains(&address).then_some(address)
        })
    }

    /// Adds a mapping of the kernel or of a module. Only if `needed` is vmlinux looked for.
    /// Returns a warning for the user.
    pub fn place_kernel(
        &mut self,
        map: &RecordedMapping,
        binary: &Arc<Binary>,
        needed: bool,
    ) -> Option<&'static str> {
        if map.start == 0 {
            return needed.then_some(
                "the kernel's address was hidden from the recorder, so its code cannot be placed; \
                 record as root or with kernel.kptr_restrict=0, or give --image vmlinux@ADDR",
            );
        }
        let entry =
            |offset| CodeEntry::new(map.start, map.len, offset, Backing::File(binary.clone()));
        let Some((symbol, address)) = map.anchor() else {
            self.announced.extend(entry(0).mapping(true));
            self.kernel.push(entry(0));
            return None;
        };
        self.announced.extend(entry(address).mapping(true));
        if !needed {
            let (whole, symbol, layer) = (entry(0).mapping(true)?, symbol.into(), OnceLock::new());
            self.vmlinux = Some(Vmlinux { whole, symbol, address, layer });
            return None;
        }
        let Ok(vmlinux) = binary.image() else {
            self.kernel.push(entry(0));
            return None;
        };
        let Some(linked) = vmlinux.link_address(symbol) else {
            return Some(
                "vmlinux has no symbols, so the kernel's random offset is unknown; \
                 give one that is not stripped",
            );
        };
        for placement in vmlinux.placements(address.wrapping_sub(linked)) {
            self.kernel.push(CodeEntry::placed(&placement, binary.clone()));
        }
        Some(
            "the kernel's code comes from vmlinux, but a running kernel patches its code, which \
             may therefore differ; record with --kcore to keep a copy of what ran",
        )
    }
}
