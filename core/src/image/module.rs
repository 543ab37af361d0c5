//! A kernel module's text, laid out and linked as far as its `.ko` file allows.
//!
//! A branch to the kernel or to another module gets its target only when the module is loaded.
//! Such a branch is left out of the code, so that decoding reports a gap there and invents nothing.

use object::elf::{
    R_AARCH64_CALL26, R_AARCH64_CONDBR19, R_AARCH64_JUMP26, R_AARCH64_TSTBR14, R_X86_64_PC32,
    R_X86_64_PLT32,
};
use object::{
    Architecture, Object, ObjectSection, ObjectSymbol, Relocation, RelocationFlags,
    RelocationTarget, SectionIndex,
};

use super::Unusable;
use super::elf::CodeSegment;
use super::symbols::{SymbolEntry, Symbols, is_code, listed};

/// The kernel aligns no text more coarsely than its largest page.
const MAX_ALIGNMENT: u64 = 1 << 16;

/// Where a section of the file is in the text. A module's are in order of index.
pub(super) struct TextSection {
    index: SectionIndex,
    start: u64,
}

pub(super) struct Module {
    pub text: Vec<u8>,
    pub sections: Vec<TextSection>,
    /// The parts of `text` that do not depend on where anything else was loaded.
    pub certain: Vec<CodeSegment>,
}

impl Module {
    pub fn lay_out(bytes: &[u8]) -> Result<Self, Unusable> {
        let file = object::File::parse(bytes)?;
        if !matches!(file.architecture(), Architecture::Aarch64 | Architecture::X86_64) {
            return Err(Unusable::Unsupported("a 32-bit module; record with --kcore"));
        }
        let (mut text, mut sections) = (Vec::new(), Vec::new());
        for section in file.sections().filter(is_code) {
            match section.name()? {
                // It is loaded elsewhere, and freed once it has run.
                name if name.starts_with(".init") => continue,
                // The kernel decides its size, and so the place of all that follows.
                ".plt" | ".text.ftrace_trampoline" if text.is_empty() => {
                    let why =
                        "the kernel decides where this module's text starts; record with --kcore";
                    return Err(Unusable::Unsupported(why));
                }
                ".plt" | ".text.ftrace_trampoline" => break,
                _ => {}
            }
            let code = section.data()?;
            let start =
                (text.len() as u64).next_multiple_of(section.align().clamp(1, MAX_ALIGNMENT));
            if start + code.len() as u64 > 2 * bytes.len() as u64 + MAX_ALIGNMENT {
                return Err(Unusable::Unsupported("a module whose sections overlap"));
            }
            text.resize(start as usize, 0);
            text.extend_from_slice(code);
            let index = section.index();
            sections.push(TextSection { index, start });
        }

        let mut holes = Vec::new();
        for section in &sections {
            for (offset, relocation) in file.section_by_index(section.index)?.relocations() {
                let at = section.start.saturating_add(offset);
                let target = target(&file, &sections, &relocation);
                if link(&mut text, file.architecture(), at, &relocation, target) == Some(false) {
                    holes.push(at);
                }
            }
        }
        holes.sort_unstable();
        let (mut certain, mut offset) = (Vec::new(), 0);
        for hole in holes.into_iter().chain([text.len() as u64]) {
            if hole > offset {
                let (address, size) = (offset, hole - offset);
                certain.push(CodeSegment { address, offset, size });
            }
            offset = hole + 4;
        }
        Ok(Self { text, sections, certain })
    }
}

fn start_of(sections: &[TextSection], index: SectionIndex) -> Option<u64> {
    let at = sections.binary_search_by_key(&index.0, |it| it.index.0).ok()?;
    Some(sections[at].start)
}

fn target(file: &object::File, sections: &[TextSection], relocation: &Relocation) -> Option<u64> {
    let RelocationTarget::Symbol(index) = relocation.target() else {
        return None;
    };
    let symbol = file.symbol_by_index(index).ok()?;
    let address = start_of(sections, symbol.section_index()?)?.wrapping_add(symbol.address());
    Some(address.wrapping_add_signed(relocation.addend()))
}

/// If the four bytes at `at` belong to a direct branch, says whether its target could be filled in.
fn link(
    text: &mut [u8],
    architecture: Architecture,
    at: u64,
    relocation: &Relocation,
    target: Option<u64>,
) -> Option<bool> {
    let RelocationFlags::Elf { r_type } = relocation.flags() else {
        return None;
    };
    let (before, rest) = text.split_at_mut_checked(at.try_into().ok()?)?;
    let word = rest.first_chunk_mut::<4>()?;
    let x86_branch = matches!(before, [.., 0xe8 | 0xe9] | [.., 0x0f, 0x80..=0x8f]);
    // The field's lowest bit, its width, and the bits of the distance that it leaves out.
    let (low, width, scale) = match (architecture, r_type) {
        (Architecture::X86_64, R_X86_64_PC32 | R_X86_64_PLT32) if x86_branch => (0, 32, 0),
        (Architecture::Aarch64, R_AARCH64_CALL26 | R_AARCH64_JUMP26) => (0, 26, 2),
        (Architecture::Aarch64, R_AARCH64_CONDBR19) => (5, 19, 2),
        (Architecture::Aarch64, R_AARCH64_TSTBR14) => (5, 14, 2),
        _ => return None,
    };
    let Some(target) = target else {
        return Some(false);
    };
    let mask = (u32::MAX >> (32 - width)) << low;
    let field = ((target.wrapping_sub(at) >> scale) as u32) << low;
    *word = (u32::from_le_bytes(*word) & !mask | field & mask).to_le_bytes();
    Some(true)
}

pub(super) fn symbols(bytes: &[u8], sections: &[TextSection]) -> Symbols {
    let Ok(file) = object::File::parse(bytes) else {
        return Symbols::default();
    };
    let entry = |symbol: object::Symbol| {
        SymbolEntry::of(&file, &symbol, start_of(sections, symbol.section_index()?)?)
    };
    Symbols::new(listed(&file, bytes.len()).filter_map(entry).collect())
}
