//! What one worker knows of addresses. Processes that map the same code share it.

use std::ops::Range;
use std::sync::Arc;

use auxtrace_flow::Space;
use foldhash::HashMap;
use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use object::{Object, ObjectSection};

use super::functions::{Function, FunctionId, Functions, Role, ScopeId, without_cold};
use crate::capture::{Mapping, System};
use crate::image::{Binary, Image, Location};

/// Flow moves among a few libraries at a time.
const RECENT: usize = 8;

/// A byte of code, wherever it is loaded: the number of its [`MappedCode`], and 32 bits of offset.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Site(pub u64);

/// What a call stack needs to know of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct AddressInfo {
    /// What a frame here is shown as.
    pub function: FunctionId,
    /// The function or, where its extent is unknown, all such code of its binary.
    pub body: FunctionId,
    pub is_bounded: bool,
    /// Whether a function starts here.
    pub is_entry: bool,
    /// Whether a program does.
    pub is_program_entry: bool,
    pub is_kernel: bool,
    pub role: Role,
}

impl AddressInfo {
    /// Whether both are known to be in one function.
    pub fn is_in_function_of(self, other: Self) -> bool {
        self.is_bounded && self.body == other.body
    }
}

/// Addresses whose sites follow one another.
#[derive(Clone, Copy, Default)]
pub(super) struct SiteRange {
    space: Space,
    start: u64,
    length: u64,
    first: u64,
}

impl SiteRange {
    #[inline]
    pub fn site(&self, address: u64) -> Option<Site> {
        let offset = address.wrapping_sub(self.start);
        (offset < self.length).then(|| Site(self.first + offset))
    }
}

/// The code that a range of sites is in.
struct MappedCode {
    binary: Option<Arc<Binary>>,
    offset: u64,
    is_kernel: bool,
}

/// What an ELF file says of its functions, even when it is stripped.
struct Outline {
    entry: Option<u64>,
    /// From the unwind tables, in order. They are read when a symbol is first lacking.
    extents: Option<Vec<Range<u64>>>,
}

/// How a function is named, with its start in the binary.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Naming {
    Symbol(u64),
    Start(u64),
    Binary,
}

#[derive(Default)]
pub(super) struct Sites {
    pub functions: Arc<Functions>,
    /// The latest first.
    recent: [SiteRange; RECENT],
    codes: Vec<MappedCode>,
    /// By the addresses in memory of the binary and of the code, which a patch has of its own; the
    /// offset and length; and whether it is the kernel's.
    numbers: HashMap<(usize, usize, u64, u64, bool), u64>,
    /// By the image's address in memory.
    outlines: HashMap<usize, Outline>,
    /// By the binary's. The flag is off for a cold part, whose start is not the function's.
    named: HashMap<(usize, Naming), (FunctionId, Role, bool)>,
    /// By site, and whether it is called.
    known: HashMap<(Site, bool), AddressInfo>,
    scopes: HashMap<Site, ScopeId>,
}

impl Sites {
    pub fn new(functions: Arc<Functions>) -> Self {
        Self { functions, ..Self::default() }
    }

    /// The range that holds `address`, and its site.
    #[inline]
    pub fn find(&mut self, system: &dyn System, space: Space, address: u64) -> (SiteRange, Site) {
        let site = |it: &SiteRange| it.site(address).filter(|_| it.space == space);
        let found = self.recent.iter().find_map(|range| Some((*range, site(range)?)));
        found.unwrap_or_else(|| self.open(system, space, address))
    }

    /// The system's answer can take a search through all of a process's ancestors.
    #[cold]
    fn open(&mut self, system: &dyn System, space: Space, address: u64) -> (SiteRange, Site) {
        let (region, code) = match system.region(space, address) {
            Ok(region) => (region.addresses, std::ptr::from_ref(region.code).addr()),
            Err(absent) => (absent.addresses, 0),
        };
        // Other code can lie over a part of a mapping, but not of a region.
        let mapping = system.mapping(space, address);
        let mapped = mapping.as_ref().map_or(&region, |it| &it.addresses);
        let start = region.start.max(mapped.start).max(address >> 32 << 32).min(address);
        let last = region.end.min(mapped.end).saturating_sub(1).min(address | 0xffff_ffff);
        // Where there is no code, the region says nothing of where mappings end.
        let (start, length) = match code {
            0 => (address, 1),
            _ => (start, last.max(address) - start + 1),
        };
        let is_kernel = [mapping.as_ref(), None].iter().any(|&it| Mapping::is_kernel(it, address));
        let (binary, offset) = mapping.map_or((None, start), |it| {
            (Some(it.binary), start.wrapping_sub(it.addresses.start).wrapping_add(it.offset))
        });
        let key = (address_of(binary.as_ref()), code, offset, length, is_kernel);
        let number = *self.numbers.entry(key).or_insert_with(|| {
            self.codes.push(MappedCode { binary, offset, is_kernel });
            self.codes.len() as u64 - 1
        });
        self.recent.rotate_right(1);
        self.recent[0] = SiteRange { space, start, length, first: number << 32 };
        (self.recent[0], Site(number << 32 | (address - start)))
    }

    /// That a site `is_called` shows that a function starts there.
    #[inline]
    pub fn info(&mut self, site: Site, is_called: bool) -> AddressInfo {
        self.known.get(&(site, is_called)).copied().unwrap_or_else(|| {
            let info = self.describe(site, is_called);
            self.known.insert((site, is_called), info);
            info
        })
    }

    pub fn scope(&mut self, site: Site, function: FunctionId) -> ScopeId {
        let code = &self.codes[(site.0 >> 32) as usize];
        *(self.scopes.entry(site))
            .or_insert_with(|| self.functions.scope(&code.location(site), function))
    }

    fn describe(&mut self, site: Site, is_called: bool) -> AddressInfo {
        let code = &self.codes[(site.0 >> 32) as usize];
        let offset = code.offset(site);
        let (mut naming, mut symbol) = (Naming::Binary, None);
        let (mut own_address, mut is_program_entry) = (None, false);
        if let Some(image) = code.binary.as_ref().and_then(|it| it.image().ok()) {
            let address = *own_address.insert(image.address(offset).unwrap_or(offset));
            let outline = self.outlines.entry(Arc::as_ptr(image).addr());
            let outline = outline.or_insert_with(|| Outline::of(image));
            (is_program_entry, symbol) = (outline.entry == Some(address), image.symbol(offset));
            naming = match symbol {
                Some(symbol) => Naming::Symbol(symbol.start),
                None => outline.start_of(image, address).map_or(naming, Naming::Start),
            };
        }
        let mut named = |naming| {
            *self.named.entry((address_of(code.binary.as_ref()), naming)).or_insert_with(|| {
                let binary = code.location(site).binary();
                let name = match (naming, symbol) {
                    (Naming::Start(start), _) => format!("{binary}+{start:#x}"),
                    (_, Some(symbol)) => without_cold(symbol.name()).into(),
                    (_, None) => format!("[{}]", binary.trim_matches(['[', ']'])),
                };
                let (role, is_hot) = (Role::of(&name), symbol.is_none_or(|it| it.name() == name));
                let function = Function { name, binary, is_inlined: false };
                (self.functions.id(function, symbol.map(|it| it.name.linkage())), role, is_hot)
            })
        };
        let (body, role, is_hot) = named(naming);
        let (is_bounded, is_entry) = match naming {
            Naming::Symbol(start) | Naming::Start(start) => {
                (true, is_hot && own_address == Some(start))
            }
            Naming::Binary => (false, false),
        };
        let function = match own_address {
            Some(start) if is_called && !is_bounded => named(Naming::Start(start)).0,
            _ => body,
        };
        let is_kernel = code.is_kernel;
        AddressInfo { function, body, is_bounded, is_entry, is_program_entry, is_kernel, role }
    }
}

impl MappedCode {
    fn offset(&self, site: Site) -> u64 {
        self.offset.wrapping_add(site.0 & 0xffff_ffff)
    }

    fn location(&self, site: Site) -> Location {
        let binary = self.binary.clone();
        binary.map_or(Location::NOWHERE, |binary| Location::new(binary, self.offset(site)))
    }
}

fn address_of(binary: Option<&Arc<Binary>>) -> usize {
    binary.map_or(0, |it| Arc::as_ptr(it).addr())
}

impl Outline {
    fn of(image: &Image) -> Self {
        let entry = object::File::parse(&**image.file()).map(|file| file.entry());
        Self { entry: entry.ok().filter(|&entry| entry != 0), extents: None }
    }

    fn start_of(&mut self, image: &Image, address: u64) -> Option<u64> {
        let extents =
            self.extents.get_or_insert_with(|| unwind_extents(image.file()).unwrap_or_default());
        let before = &extents[..extents.partition_point(|it| it.start <= address)];
        let extent = before.last().filter(|it| it.contains(&address))?;
        Some(extent.start)
    }
}

fn unwind_extents(elf: &[u8]) -> Option<Vec<Range<u64>>> {
    let file = object::File::parse(elf).ok()?;
    let section = file.section_by_name(".eh_frame")?;
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let mut table = EhFrame::new(section.data().ok()?, LittleEndian);
    table.set_address_size(if file.is_64() { 8 } else { 4 });
    let (mut entries, mut extents) = (table.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(fde) = partial.parse(EhFrame::cie_from_offset)
        {
            extents.push(fde.initial_address()..fde.end_address());
        }
    }
    extents.sort_by_cached_key(|it| it.start);
    Some(extents)
}
