//! Which function an address is in.

use std::ops::Range;
use std::sync::Arc;

use auxtrace_flow::Space;
use foldhash::HashMap;
use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use object::{Object, ObjectSection};

use crate::capture::{Mapping, System};
use crate::image::{Image, Location};

/// Flow moves among a few libraries at a time.
const RECENT: usize = 8;
/// The most places that are remembered.
const MAX_PLACES: usize = 1 << 20;

/// Numbers the functions as they first appear.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FunctionId(pub u32);

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Function {
    /// A symbol; `libc.so.6+0x27a40` if only its start is known; or else `[libc.so.6]`.
    pub name: String,
    pub binary: String,
}

/// What a call stack needs to know of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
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

impl Place {
    /// Whether both are known to be in one function.
    pub fn is_in_function_of(self, other: Self) -> bool {
        self.is_bounded && self.body == other.body
    }
}

/// What a function's name says about how it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Plain,
    /// It can return a second time.
    Setjmp,
    /// It goes to one of its callers, however far out.
    Unwinder,
    /// It stands for an indirect branch, against Spectre.
    Retpoline,
    /// It stands for a return, likewise.
    ReturnThunk,
}

/// How GCC, LLVM and Linux begin the names of thunks for indirect branches.
const RETPOLINES: [&str; 6] = [
    "__x86_indirect_",
    "__llvm_retpoline_",
    "__llvm_external_retpoline_",
    "__llvm_lvi_thunk_",
    "__llvm_slsblr_thunk_",
    "__call_indirect_x",
];

impl Role {
    #[inline]
    pub fn is_thunk(self) -> bool {
        matches!(self, Self::Retpoline | Self::ReturnThunk)
    }

    fn of(name: &str) -> Self {
        if name.ends_with("setjmp") {
            Self::Setjmp
        } else if name.contains("longjmp") || name.starts_with("_Unwind_") {
            Self::Unwinder
        } else if RETPOLINES.iter().any(|start| name.starts_with(start)) {
            Self::Retpoline
        } else if name.ends_with("_return_thunk")
            || name.starts_with("srso_") && name.ends_with("_safe_ret")
            || name == "__x86_return_skl"
        {
            Self::ReturnThunk
        } else {
            Self::Plain
        }
    }
}

/// What an ELF file says of its functions, even when it is stripped.
#[derive(Default)]
struct Outline {
    entry: Option<u64>,
    /// From the unwind tables, in order. They are read when a symbol is first lacking.
    extents: Option<Vec<Range<u64>>>,
}

/// Addresses that all have one mapping.
struct Window {
    space: Space,
    addresses: Range<u64>,
    mapping: Option<Mapping>,
}

#[derive(Default)]
pub(super) struct Functions {
    list: Vec<Arc<Function>>,
    ids: HashMap<Arc<Function>, FunctionId>,
    /// By the image's address in memory.
    outlines: HashMap<usize, Outline>,
    /// By binary, offset and whether it is called, so that all processes share them.
    places: HashMap<(usize, u64, bool), Place>,
    /// The mappings that were used last, the latest first.
    recent: Vec<Window>,
}

impl Functions {
    pub fn get(&self, id: FunctionId) -> &Function {
        &self.list[id.0 as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = (FunctionId, &Function)> {
        (0..).map(FunctionId).zip(self.list.iter().map(Arc::as_ref))
    }

    /// That an address `is_called` shows that a function starts there.
    pub fn place(
        &mut self,
        system: &dyn System,
        space: Space,
        address: u64,
        is_called: bool,
    ) -> Place {
        let mapping = self.mapping(system, space, address);
        let is_kernel = Mapping::is_kernel(mapping, address);
        let (binary, offset) = mapping.map_or((0, 0), |it| {
            let offset = address.wrapping_sub(it.addresses.start).wrapping_add(it.offset);
            (Arc::as_ptr(&it.binary).addr(), offset)
        });
        let key = (binary, offset, is_called);
        let place = self.places.get(&key).copied().unwrap_or_else(|| {
            if self.places.len() == MAX_PLACES {
                self.places.clear();
            }
            let place = self.describe(&Location::of(system, space, address), is_called);
            self.places.insert(key, place);
            place
        });
        Place { is_kernel, ..place }
    }

    /// The system's answer can take a search through all of a process's ancestors.
    fn mapping(&mut self, system: &dyn System, space: Space, address: u64) -> Option<&Mapping> {
        let holds = |it: &Window| it.space == space && it.addresses.contains(&address);
        let index = self.recent.iter().position(holds).unwrap_or_else(|| {
            // Other code can lie over a part of a mapping, but not of a region.
            let region = system.region(space, address).map(|region| region.addresses);
            let mapping = system.mapping(space, address);
            let addresses = match (region, &mapping) {
                (Ok(region), Some(Mapping { addresses, .. })) => {
                    region.start.max(addresses.start)..region.end.min(addresses.end)
                }
                _ => address..address.saturating_add(1),
            };
            self.recent.truncate(RECENT - 1);
            self.recent.push(Window { space, addresses, mapping });
            self.recent.len() - 1
        });
        self.recent[..=index].rotate_right(1);
        self.recent[0].mapping.as_ref()
    }

    fn describe(&mut self, location: &Location, is_called: bool) -> Place {
        let binary = location.binary();
        let (mut known, mut own_address, mut is_program_entry) = (None, None, false);
        if let Some((image, offset)) = location.in_image() {
            let address = *own_address.insert(image.address(offset).unwrap_or(offset));
            let outline = self.outlines.entry(std::ptr::from_ref(image).addr());
            let outline = outline.or_insert_with(|| Outline::of(image));
            is_program_entry = outline.entry == Some(address);
            known = match image.symbol(offset) {
                Some(symbol) => {
                    let name = without_cold(symbol.name());
                    let is_entry = symbol.start == address && name == symbol.name();
                    Some((name.to_owned(), is_entry))
                }
                None => outline
                    .start_of(image, address)
                    .map(|start| (format!("{binary}+{start:#x}"), start == address)),
            };
        }
        let is_bounded = known.is_some();
        let (name, is_entry) =
            known.unwrap_or_else(|| (format!("[{}]", binary.trim_matches(['[', ']'])), false));
        let role = Role::of(&name);
        let body = self.id(name, &binary);
        let function = match own_address {
            Some(start) if is_called && !is_bounded => {
                self.id(format!("{binary}+{start:#x}"), &binary)
            }
            _ => body,
        };
        Place { function, body, is_bounded, is_entry, is_program_entry, is_kernel: false, role }
    }

    fn id(&mut self, name: String, binary: &str) -> FunctionId {
        let binary = binary.to_owned();
        let entry = self.ids.entry(Arc::new(Function { name, binary }));
        *entry.or_insert_with_key(|function| {
            self.list.push(function.clone());
            FunctionId(self.list.len() as u32 - 1)
        })
    }
}

/// Compilers move the rare paths of `f` to `f.cold`, which runs in the same frame.
fn without_cold(name: &str) -> &str {
    let split = name.split_once(" [clone .cold").or_else(|| {
        let is_number = |rest: &str| rest.chars().all(|it| it == '.' || it.is_ascii_digit());
        name.rsplit_once(".cold").filter(|(_, rest)| is_number(rest))
    });
    split.map_or(name, |(hot, _)| hot)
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
    extents.sort_by_key(|it| it.start);
    Some(extents)
}

#[cfg(test)]
mod tests {
    #[test]
    fn cold_parts_belong_to_their_function() {
        for (name, hot) in [
            ("parse.cold", "parse"),
            ("parse.cold.12", "parse"),
            ("parse(int) [clone .cold]", "parse(int)"),
            ("Cache.coldStart", "Cache.coldStart"),
        ] {
            assert_eq!(super::without_cold(name), hot);
        }
    }
}
