//! The DWARF of one file: its sections, and its units' headers.

use std::io::Read;
use std::sync::{Arc, OnceLock};

use flate2::bufread::ZlibDecoder;
use gimli::{AttributeValue, RunTimeEndian, SectionId, UnitOffset};
use object::{CompressionFormat, Object, ObjectSection};

use super::{Slice, UnitRef};
use crate::file::Bytes;

/// The sections that lines and functions are read from. The others need not be decompressed.
const NEEDED: [SectionId; 12] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugCuIndex,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugTuIndex,
];

pub struct DwarfSections {
    contents: Vec<(SectionId, Bytes)>,
    endian: RunTimeEndian,
}

impl DwarfSections {
    /// In a `.dwo` or `.dwp` file, which `is_split`, the sections have other names.
    pub fn read(elf: &Bytes, is_split: bool) -> Option<Self> {
        let file = object::File::parse(&**elf).ok()?;
        let endian =
            if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        let section = |id: SectionId| {
            let name = if is_split { id.dwo_name()? } else { id.name() };
            // With type units, a `.dwo` file has several of one name. The compile unit's is the last.
            let last = file.sections().filter(|it| it.name() == Ok(name)).last();
            // Older tools rename the sections that they compress.
            let renamed = || file.section_by_name(&name.replacen('.', ".z", 1));
            Some((id, content(elf, &last.or_else(renamed)?)?))
        };
        // A package's index points into every section, whether or not that is read.
        let unread = [SectionId::DebugLoc, SectionId::DebugLocLists, SectionId::DebugMacro];
        let unread = unread.into_iter().chain([SectionId::DebugMacinfo]).filter(|_| is_split);
        Some(Self {
            contents: NEEDED.into_iter().chain(unread).filter_map(section).collect(),
            endian,
        })
    }

    pub fn get(&self, id: SectionId) -> gimli::Result<Slice<'_>> {
        let found = self.contents.iter().find(|(it, _)| *it == id);
        Ok(Slice::new(found.map_or(&[], |(_, bytes)| bytes), self.endian))
    }

    /// In bytes, unpacked.
    pub fn size(&self) -> usize {
        self.contents.iter().map(|(_, bytes)| bytes.len()).sum()
    }

    pub fn dwarf(&self) -> Option<gimli::Dwarf<Slice<'_>>> {
        gimli::Dwarf::load(|id| self.get(id)).ok()
    }
}

fn content(elf: &Bytes, section: &object::Section) -> Option<Bytes> {
    // Deflate cannot do better than about 1,000 to 1, so a larger size is false.
    let stored = section.compressed_data().ok()?;
    if stored.uncompressed_size / 1100 > stored.data.len() as u64 {
        return None;
    }
    let (packed, size) = (stored.data, stored.uncompressed_size);
    let unpacker: Box<dyn Read> = match stored.format {
        CompressionFormat::None => {
            return section.file_range().and_then(|(at, len)| elf.get_slice(at, len));
        }
        CompressionFormat::Zlib => Box::new(ZlibDecoder::new(packed)),
        CompressionFormat::Zstandard => Box::new(zstd::Decoder::with_buffer(packed).ok()?),
        _ => return None,
    };
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size as usize).ok()?;
    unpacker.take(size + 1).read_to_end(&mut bytes).ok()?;
    (bytes.len() as u64 == size).then(|| bytes.into())
}

type LazyUnit<'a> = OnceLock<Option<Box<gimli::Unit<Slice<'a>>>>>;

pub struct Units<'a> {
    pub dwarf: Arc<gimli::Dwarf<Slice<'a>>>,
    units: Vec<(gimli::UnitHeader<Slice<'a>>, LazyUnit<'a>)>,
    /// Those of the file into which `dwz` has moved what several binaries share.
    supplementary: Option<Box<Self>>,
}

impl<'a> Units<'a> {
    pub fn new(mut dwarf: gimli::Dwarf<Slice<'a>>, supplementary: Option<Self>) -> Self {
        dwarf.sup = supplementary.as_ref().map(|it| it.dwarf.clone());
        let mut headers = dwarf.units();
        let headers = std::iter::from_fn(|| headers.next().ok()?);
        let units = headers.map(|header| (header, OnceLock::new())).collect();
        Self { dwarf: Arc::new(dwarf), units, supplementary: supplementary.map(Box::new) }
    }

    pub fn len(&self) -> usize {
        self.units.len()
    }

    pub fn get(&self, index: usize) -> Option<UnitRef<'_, 'a>> {
        let (header, unit) = self.units.get(index)?;
        let unit = unit.get_or_init(|| self.dwarf.unit(*header).ok().map(Box::new));
        Some(unit.as_ref()?.unit_ref(&self.dwarf))
    }

    /// The index of the unit that holds an offset in `.debug_info`.
    pub fn index_of(&self, offset: gimli::DebugInfoOffset) -> Option<usize> {
        self.units.partition_point(|(header, _)| header.offset() <= offset.into()).checked_sub(1)
    }

    /// The entry that an attribute in `unit` refers to.
    pub fn follow<'u>(
        &'u self,
        unit: UnitRef<'u, 'a>,
        reference: AttributeValue<Slice<'a>>,
    ) -> Option<(&'u Self, UnitRef<'u, 'a>, UnitOffset)> {
        let (units, offset) = match reference {
            AttributeValue::UnitRef(offset) => return Some((self, unit, offset)),
            AttributeValue::DebugInfoRef(offset) => (self, offset),
            AttributeValue::DebugInfoRefSup(offset) => (self.supplementary.as_deref()?, offset),
            _ => return None,
        };
        let unit = units.get(units.index_of(offset)?)?;
        Some((units, unit, offset.to_unit_offset(&unit.header)?))
    }
}
