//! Source lines, from DWARF.

use std::borrow::Cow;
use std::sync::Mutex;

use addr2line::gimli::{DwarfSections, EndianSlice, RunTimeEndian, SectionId};
use object::{Object, ObjectSection};

use crate::file::{Bytes, printable};

/// A place in the source. It displays as `file:number`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    /// Safe to print.
    pub file: String,
    pub number: u32,
}

impl std::fmt::Display for Line {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.number)
    }
}

type Context<'a> = addr2line::Context<EndianSlice<'a, RunTimeEndian>>;

self_cell::self_cell! {
    struct Dwarf {
        owner: DwarfSections<Bytes>,
        #[not_covariant]
        dependent: Context,
    }
}

/// The lock is for addr2line, which parses each unit when it is first asked about.
pub(super) struct Lines(Mutex<Dwarf>);

impl Lines {
    pub fn new(elf: &Bytes) -> Option<Self> {
        let file = object::File::parse(&**elf).ok()?;
        let endian = match file.endianness() {
            object::Endianness::Little => RunTimeEndian::Little,
            object::Endianness::Big => RunTimeEndian::Big,
        };
        let load = |id: SectionId| {
            let bytes = file.section_by_name(id.name()).and_then(|it| content(elf, &it));
            Ok::<_, ()>(bytes.unwrap_or_else(|| Vec::new().into()))
        };
        let dwarf = Dwarf::try_new(DwarfSections::load(load).ok()?, |sections| {
            Context::from_dwarf(sections.borrow(|bytes| EndianSlice::new(bytes, endian)))
        });
        Some(Self(Mutex::new(dwarf.ok()?)))
    }

    pub fn at(&self, address: u64) -> Option<Line> {
        self.0.lock().ok()?.with_dependent(|_, context| {
            let location = context.find_location(address).ok()??;
            Some(Line { file: printable(location.file?), number: location.line? })
        })
    }
}

fn content(elf: &Bytes, section: &object::Section) -> Option<Bytes> {
    // Deflate cannot do better than about 1,000 to 1, so a larger size is false.
    let stored = section.compressed_data().ok()?;
    if stored.uncompressed_size / 1100 > stored.data.len() as u64 {
        return None;
    }
    match stored.decompress().ok()? {
        Cow::Owned(bytes) => Some(bytes.into()),
        Cow::Borrowed(_) => section.file_range().and_then(|(at, len)| elf.get_slice(at, len)),
    }
}
