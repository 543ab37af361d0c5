//! Which function an address is in.

use std::ops::Range;
use std::sync::Arc;

use addr2line::gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use auxtrace_flow::Space;
use foldhash::HashMap;
use object::{Object, ObjectSection};

use crate::capture::System;
use crate::image::Image;
use crate::output::names::Location;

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
    pub role: Role,
}

/// What a function's name says about how it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Plain,
    /// It can return a second time.
    Setjmp,
    /// It goes to one of its callers, however far out.
    Unwinder,
}

impl Role {
    fn of(name: &str) -> Self {
        if name.ends_with("setjmp") {
            Self::Setjmp
        } else if name.contains("longjmp") || name.starts_with("_Unwind_") {
            Self::Unwinder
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

#[derive(Default)]
pub(super) struct Functions {
    list: Vec<Arc<Function>>,
    ids: HashMap<Arc<Function>, FunctionId>,
    /// By the image's address in memory.
    outlines: HashMap<usize, Outline>,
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
        let location = Location::of(system, space, address);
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
        Place { function, body, is_bounded, is_entry, is_program_entry, role }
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
