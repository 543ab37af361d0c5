//! Finds the code that a capture ran, and the names for it.
//!
//! A capture names a [`Binary`] by path and build id. [`Images`] looks for it on first use, and
//! gives the [`Image`] that it found, or a [`Missing`] that says where it looked.

mod apk;
mod binary;
mod binary_file;
mod budget;
mod build_id;
mod bundle;
#[cfg(unix)]
pub mod cache;
mod debug_file;
mod debuginfod;
mod dwarf;
mod elf;
mod error;
mod finder;
mod flat;
mod hex;
mod isa;
mod jitdump;
pub(crate) mod kallsyms;
mod kernel_names;
mod location;
mod module;
mod name;
mod path;
mod plt;
mod search;
mod search_path;
mod source_frame;
mod symbols;
mod symfs;

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use auxtrace_flow::Code;

use crate::file::Bytes;
pub(crate) use apk::exists;
pub use binary::Binary;
use binary_file::BinaryFile;
pub use build_id::BuildId;
use debug_file::Provenance;
pub use debuginfod::Debuginfod;
use dwarf::DebugInfo;
use elf::{CodeSegment, Headers};
pub use error::{Attempt, Error, Missing, Unusable};
pub(crate) use hex::is_hex;
pub(crate) use isa::InstructionSets;
pub use jitdump::Jitdump;
pub use location::Location;
pub(crate) use location::UNKNOWN;
pub use name::Name;
pub(crate) use path::{KERNEL, file_name};
pub use search::{Given, Images, Search};
pub use source_frame::SourceFrame;
use symbols::Symbols;
pub use symbols::{Symbol, SymbolEntry};

/// One file's code, shared by every thread, process and capture that runs it.
///
/// A place in it is a file *offset*, or an *address* as the file itself counts them. Neither
/// depends on where it was loaded.
pub struct Image {
    path: PathBuf,
    file: Bytes,
    code: Code,
    headers: Headers,
    executable: Vec<Range<u64>>,
    kind: ImageKind,
    symbols: OnceLock<Symbols>,
    debug_info: OnceLock<Option<DebugInfo>>,
}

enum ImageKind {
    /// With the means to find a separate debug file.
    Elf(Provenance),
    /// Offsets count in the text as the kernel lays it out, not in the file.
    Module(Vec<module::TextSection>),
    Kcore {
        kallsyms: Option<Bytes>,
    },
    Jit(Jitdump),
    /// With the files that it was read from.
    Flat {
        files: Vec<PathBuf>,
    },
}

/// Code of an image at a run-time address.
#[derive(Clone, Debug)]
pub struct Placement {
    pub start: u64,
    pub len: u64,
    /// The offset in `image` of the byte at `start`.
    pub offset: u64,
    pub image: Arc<Image>,
}

impl Image {
    fn new(source: BinaryFile, code: Bytes, kind: ImageKind) -> Self {
        let mut headers = source.headers;
        headers.code.sort_by_cached_key(|it| it.offset);
        // Segments can share bytes: x86's kcore shows some of its text at a second address.
        let mut executable: Vec<Range<u64>> = Vec::new();
        for CodeSegment { offset, size, .. } in headers.code.iter().copied() {
            match executable.last_mut() {
                Some(last) if offset <= last.end => last.end = last.end.max(offset + size),
                _ => executable.push(offset..offset + size),
            }
        }
        Self {
            path: source.path,
            file: source.bytes,
            code: Code::new(code),
            executable,
            headers,
            kind,
            symbols: OnceLock::new(),
            debug_info: OnceLock::new(),
        }
    }

    /// An executable, a shared library, a kernel module or a jitdump file.
    fn load(mut source: BinaryFile, origin: Provenance) -> Result<Self, Unusable> {
        let mut code = source.bytes.clone();
        let kind = if jitdump::is_jitdump(&code) {
            ImageKind::Jit(Jitdump::parse(&code)?)
        } else if source.headers.kind == object::elf::ET_REL {
            let module = module::Module::lay_out(&code)?;
            (code, source.headers.code) = (module.text.into(), module.certain);
            ImageKind::Module(module.sections)
        } else {
            ImageKind::Elf(origin)
        };
        if source.headers.code.is_empty() {
            return Err(Unusable::NoCode);
        }
        Ok(Self::new(source, code, kind))
    }

    /// The ELF file at `path`, whether or not a capture names it.
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let origin = Provenance { places: Arc::default(), recorded: path.to_string_lossy().into() };
        let image = Self::load(BinaryFile::at(path.into())?, origin);
        image.map_err(|reason| Error { path: path.into(), reason })
    }

    /// Where the file was found.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file as it was found.
    pub fn file(&self) -> &Bytes {
        &self.file
    }

    pub fn build_id(&self) -> Option<BuildId> {
        self.headers.build_id
    }

    /// The Armv7-M or Armv8-M that an Arm ELF file was built for, as 7 or 8. Armv6-M counts as 7.
    pub(crate) fn m_profile(&self) -> Option<u8> {
        elf::m_profile(&self.file)
    }

    pub(crate) fn is_module(&self) -> bool {
        matches!(self.kind, ImageKind::Module(_))
    }

    /// Whether it may be code for one of these ELF machines.
    pub(crate) fn is_for(&self, machines: &[u16]) -> bool {
        self.headers.machine == object::elf::EM_NONE || machines.contains(&self.headers.machine)
    }

    /// The bytes, by offset, with their decoded blocks.
    pub fn code(&self) -> &Code {
        &self.code
    }

    /// The offsets that hold code, in order and without overlap.
    pub fn executable(&self) -> &[Range<u64>] {
        &self.executable
    }

    /// The address of the lowest loadable segment.
    pub fn base(&self) -> u64 {
        self.headers.base
    }

    /// The address of the code at `offset`.
    pub fn address(&self, offset: u64) -> Option<u64> {
        let after = self.headers.code.partition_point(|it| it.offset <= offset);
        self.headers.code[..after].iter().rev().find_map(|segment| {
            let into = offset - segment.offset;
            (into < segment.size).then(|| segment.address.wrapping_add(into))
        })
    }

    /// The offset of the code at `address`.
    pub fn offset(&self, address: u64) -> Option<u64> {
        self.headers.code.iter().find_map(|segment| {
            let into = address.wrapping_sub(segment.address);
            (into < segment.size).then(|| segment.offset + into)
        })
    }

    /// Where its code is when each address is moved by `bias`, which may wrap.
    pub fn placements(self: &Arc<Self>, bias: u64) -> Vec<Placement> {
        let place = |segment: &CodeSegment| {
            let start = segment.address.wrapping_add(bias);
            Placement {
                start,
                len: segment.size.min(u64::MAX - start),
                offset: segment.offset,
                image: self.clone(),
            }
        };
        self.headers.code.iter().map(place).collect()
    }

    /// The function or PLT stub that holds `offset`. The first call reads the symbols.
    pub fn symbol(&self, offset: u64) -> Option<&Symbol> {
        self.symbol_table().at(self.address(offset)?)
    }

    /// The address of the code symbol `name`, such as the kernel's `_text`.
    pub fn address_of(&self, name: &str) -> Option<u64> {
        if let ImageKind::Kcore { kallsyms } = &self.kind {
            return kallsyms::address_of(kallsyms.as_deref()?, name);
        }
        symbols::address_of(&self.file, name)
            .or_else(|| symbols::address_of(&self.names_file()?, name))
    }

    /// The same for a kernel, whose `_text` is by definition where its code begins.
    pub(crate) fn link_address(&self, name: &str) -> Option<u64> {
        let first = || self.headers.code.iter().map(|it| it.address).min();
        self.address_of(name).or_else(|| first().filter(|_| name == "_text"))
    }

    /// The functions and PLT stubs, in order and without overlap.
    pub(crate) fn symbols(&self) -> &[Symbol] {
        &self.symbol_table().0
    }

    pub(crate) fn has_section(&self, name: &str) -> bool {
        let debug_file = self.separate_debug_file();
        let mut files =
            [&self.file].into_iter().chain(&debug_file).flat_map(|it| object::File::parse(&**it));
        files.any(|file| object::Object::section_by_name(&file, name).is_some())
    }

    /// A `.dwo` file that [`frames`](Self::frames) has needed, and not found.
    pub(crate) fn missing_split_file(&self) -> Option<String> {
        self.debug_info.get()?.as_ref()?.missing().map(crate::file::printable)
    }

    /// Every name that an ELF file gives to code, with aliases.
    pub(crate) fn symbol_entries(&self) -> Vec<SymbolEntry> {
        let mut entries = symbols::of_elf(&self.file, self.names_file().as_deref());
        entries.extend(plt::stubs(&self.file, &entries));
        entries
    }

    /// The source file and line of the instruction at `offset`.
    pub fn line(&self, offset: u64) -> Option<(&str, u32)> {
        self.debug_info()?.line(self.address(offset)?)
    }

    /// The functions that the instruction at `offset` is in, innermost first.
    pub fn frames(&self, offset: u64) -> impl Iterator<Item = SourceFrame<'_>> {
        let info = self.debug_info().zip(self.address(offset));
        let frames = info.map(|(info, at)| info.frames(at, &|path| self.referred_files(path)));
        let (mut frames, mut is_named) = (frames.into_iter().flatten(), false);
        std::iter::from_fn(move || {
            let frame = frames.next();
            if is_named || frame.is_some_and(|frame| frame.is_inlined) {
                return frame;
            }
            is_named = true;
            let symbol = self.symbol(offset).map(|symbol| &symbol.name);
            let frame = frame.or(symbol.map(|_| SourceFrame::default()))?;
            Some(SourceFrame { symbol, ..frame })
        })
    }

    /// What a jitdump file says was compiled, and when.
    pub fn jit(&self) -> Option<&Jitdump> {
        match &self.kind {
            ImageKind::Jit(jitdump) => Some(jitdump),
            _ => None,
        }
    }

    fn symbol_table(&self) -> &Symbols {
        self.symbols.get_or_init(|| match &self.kind {
            ImageKind::Elf(_) => Symbols::new(self.symbol_entries()),
            ImageKind::Module(sections) => module::symbols(&self.file, sections),
            ImageKind::Kcore { kallsyms } => kallsyms::symbols(kallsyms.as_deref().unwrap_or(&[])),
            ImageKind::Jit(jitdump) => jitdump.symbols(&self.file),
            ImageKind::Flat { .. } => Symbols::default(),
        })
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Image").field(&self.path).finish()
    }
}
