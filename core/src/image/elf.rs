//! What an ELF file's headers say. This touches a few pages, however large the file is.

use std::fs::{self, File};

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{Endianness, FileKind, ReadRef};

use super::{BuildId, Unusable};

/// Bytes of a file, and the address that the file gives them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct CodeSegment {
    pub address: u64,
    pub offset: u64,
    pub size: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Headers {
    pub build_id: Option<BuildId>,
    /// `e_type` and `e_machine`.
    pub kind: u16,
    pub machine: u16,
    /// The address of the lowest loadable segment, executable or not.
    pub base: u64,
    /// The executable segments. A separate debug file has none.
    pub code: Vec<CodeSegment>,
    pub has_symtab: bool,
    pub has_lines: bool,
}

impl Headers {
    pub fn parse<'a>(bytes: impl ReadRef<'a>) -> Result<Self, Unusable> {
        match FileKind::parse(bytes) {
            Ok(FileKind::Elf32) => Self::parse_as::<FileHeader32<Endianness>>(bytes),
            Ok(FileKind::Elf64) => Self::parse_as::<FileHeader64<Endianness>>(bytes),
            _ => Err(Unusable::NotElf),
        }
    }

    fn parse_as<'a, Elf: FileHeader<Endian = Endianness>>(
        bytes: impl ReadRef<'a>,
    ) -> Result<Self, Unusable> {
        let header = Elf::parse(bytes)?;
        let endian = header.endian()?;
        let segments = header.program_headers(endian, bytes)?;
        // A loader needs no section table, so a file without a sound one still has code.
        let sections = header.sections(endian, bytes).unwrap_or_default();
        let loaded = segments.iter().filter(|it| it.p_type(endian) == elf::PT_LOAD);

        // A debug file keeps the program headers, but its code sections hold no bytes.
        let mut text = sections
            .iter()
            .filter(|it| it.sh_flags(endian).into() & u64::from(elf::SHF_EXECINSTR) != 0)
            .peekable();
        let debug_only =
            text.peek().is_some() && text.all(|it| it.sh_type(endian) == elf::SHT_NOBITS);

        let code: Vec<_> = loaded
            .clone()
            .filter(|it| !debug_only && it.p_flags(endian) & elf::PF_X != 0)
            .map(|it| CodeSegment {
                address: it.p_vaddr(endian).into(),
                offset: it.p_offset(endian).into(),
                size: it.p_filesz(endian).into(),
            })
            .filter(|it| it.size != 0)
            .collect();
        if code.iter().any(|it| it.offset.saturating_add(it.size) > bytes.len().unwrap_or(0)) {
            return Err(Unusable::CutShort);
        }

        let in_sections = sections.iter().filter_map(|it| it.notes(endian, bytes).ok()?);
        let in_segments = segments.iter().filter_map(|it| it.notes(endian, bytes).ok()?);
        let has = |name: &str| {
            let section = sections.section_by_name(endian, name.as_bytes());
            section.is_some_and(|(_, it)| it.sh_type(endian) != elf::SHT_NOBITS)
        };
        Ok(Self {
            build_id: in_sections.chain(in_segments).find_map(|it| build_id(it, endian)),
            kind: header.e_type(endian),
            machine: header.e_machine(endian),
            base: loaded.map(|it| it.p_vaddr(endian).into()).min().unwrap_or(0),
            code,
            has_symtab: has(".symtab"),
            has_lines: has(".debug_line") || has(".zdebug_line"),
        })
    }

    /// The layout of bytes that are all code, with addresses equal to offsets.
    pub fn flat(size: usize) -> Self {
        let whole = CodeSegment { address: 0, offset: 0, size: size as u64 };
        Self { code: vec![whole], ..Self::default() }
    }
}

impl BuildId {
    /// The build id of the ELF file `bytes`.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        Headers::parse(bytes).ok()?.build_id
    }

    /// The same without mapping the file, for one that may shrink meanwhile. It moves the cursor.
    pub fn of_file(file: &File) -> Option<Self> {
        Headers::parse(&object::ReadCache::new(file)).ok()?.build_id
    }

    /// The one in a file of ELF notes of this machine, such as `/sys/kernel/notes`.
    pub(crate) fn in_notes(path: &str) -> Option<Self> {
        let (notes, endian) = (fs::read(path).ok()?, Endianness::default());
        build_id(NoteIterator::<FileHeader64<_>>::new(endian, 4, &notes).ok()?, endian)
    }
}

fn build_id<Elf: FileHeader>(notes: NoteIterator<Elf>, endian: Elf::Endian) -> Option<BuildId> {
    notes
        .map_while(Result::ok)
        .find(|it| it.name() == elf::ELF_NOTE_GNU && it.n_type(endian) == elf::NT_GNU_BUILD_ID)
        .and_then(|it| BuildId::new(it.desc()))
}

/// Reads `Tag_CPU_arch` and `Tag_CPU_arch_profile` in Arm's build attributes.
pub(super) fn m_profile(bytes: &[u8]) -> Option<u8> {
    let header = FileHeader32::<Endianness>::parse(bytes).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, bytes).ok()?;
    let (_, section) = sections.section_by_name(endian, b".ARM.attributes")?;
    let vendors = section.attributes(endian, bytes).ok()?.subsections().ok()?;
    let arm = vendors.map_while(Result::ok).find(|it| it.vendor() == b"aeabi")?;
    let mut attributes = arm.subsubsections().next().ok()??.attributes();
    let mut architecture = 0;
    loop {
        match attributes.read_tag().ok()?? {
            // The CPU's names, and the version of the ABI.
            4 | 5 | 67 => _ = attributes.read_string().ok()?,
            6 => architecture = attributes.read_integer().ok()?,
            7 if attributes.read_integer() == Ok(b'M'.into()) => {
                return Some(if architecture < 16 { 7 } else { 8 });
            }
            7 => return None,
            _ => _ = attributes.read_integer().ok()?,
        }
    }
}
