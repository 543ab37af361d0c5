//! Names PLT stubs. Linkers order and size them differently, so each stub is read for the GOT slot
//! that it jumps through, and named after that slot's relocation.

use std::ops::Range;

use foldhash::HashMap;
use object::elf::{FileHeader32, FileHeader64, SHF_ALLOC};
use object::read::elf::{ElfFile, FileHeader, Rel, Rela, SectionHeader, Sym};
use object::{Architecture, Endianness, Object, ObjectSection, SymbolIndex};

use super::budget::Budget;
use super::symbols::SymbolEntry;

struct Stub {
    range: Range<u64>,
    slot: u64,
}

/// `functions` name the targets of the stubs that have no symbol, those of indirect functions.
pub(super) fn stubs(elf: &[u8], functions: &[SymbolEntry]) -> Vec<SymbolEntry> {
    match object::File::parse(elf) {
        Ok(object::File::Elf32(file)) => entries::<FileHeader32<_>>(&file, functions),
        Ok(object::File::Elf64(file)) => entries::<FileHeader64<_>>(&file, functions),
        _ => Vec::new(),
    }
}

fn entries<Elf: FileHeader<Endian = Endianness>>(
    file: &ElfFile<Elf>,
    functions: &[SymbolEntry],
) -> Vec<SymbolEntry> {
    let got = file.section_by_name(".got.plt").or(file.section_by_name(".got"));
    let got = got.map_or(0, |it| it.address());
    let (targets, symbols) = (slot_targets(file, functions), file.elf_dynamic_symbol_table());
    let mut budget = Budget::for_size(file.data().len());
    let mut named = |stub: Stub| {
        let &(index, resolver) = targets.get(&stub.slot).filter(|_| !budget.is_spent())?;
        let name = match symbols.symbol(SymbolIndex(index as usize)) {
            Ok(symbol) => symbol.name(file.endian(), symbols.strings()).ok(),
            Err(_) => Some(resolver?.as_bytes()),
        };
        budget.spend(name.map_or(file.data().len(), <[u8]>::len));
        Some(SymbolEntry::sized(stub.range, format!("{}@plt", String::from_utf8_lossy(name?))))
    };
    let mut entries = Vec::new();
    for name in [".plt", ".plt.sec", ".plt.got", ".iplt"] {
        let Some(section) = file.section_by_name(name) else {
            continue;
        };
        let (start, code) = (section.address(), section.data().unwrap_or_default());
        let Some(end) = start.checked_add(code.len() as u64) else {
            continue;
        };
        let mut stubs = match file.architecture() {
            Architecture::Aarch64 => a64(start, code),
            Architecture::Arm => a32(start, code),
            Architecture::I386 => x86(start, code, Some(got)),
            Architecture::X86_64 | Architecture::X86_64_X32 => x86(start, code, None),
            _ => continue,
        };
        let mut next = end;
        for stub in stubs.iter_mut().rev() {
            (stub.range.end, next) = (next, stub.range.start);
        }
        // What resolves lazily bound calls has no name of its own.
        entries.push(SymbolEntry { sized: false, ..SymbolEntry::sized(start..end, name) });
        entries.extend(stubs.into_iter().filter_map(&mut named));
    }
    entries
}

/// By slot: the index of its dynamic symbol, and the name of the function that resolves it.
fn slot_targets<'a, Elf: FileHeader<Endian = Endianness>>(
    file: &ElfFile<Elf>,
    functions: &'a [SymbolEntry],
) -> HashMap<u64, (u32, Option<&'a str>)> {
    let (endian, data) = (file.endian(), file.data());
    let mut by_address = HashMap::<u64, &str>::default();
    for entry in functions {
        let name = by_address.entry(entry.range.start).or_insert(entry.name.linkage());
        if entry.name.linkage().len() < name.len() {
            *name = entry.name.linkage();
        }
    }
    let mut targets = HashMap::default();
    let mut add = |slot: u64, target| {
        if target != (0, None) {
            targets.insert(slot, target);
        }
    };
    for section in file.elf_section_table().iter() {
        if section.sh_flags(endian).into() & u64::from(SHF_ALLOC) == 0 {
            continue;
        }
        if let Ok(Some((relocations, _))) = section.rela(endian, data) {
            for it in relocations {
                let resolver = by_address.get(&(it.r_addend(endian).into() as u64)).copied();
                add(it.r_offset(endian).into(), (it.r_sym(endian, false), resolver));
            }
        } else if let Ok(Some((relocations, _))) = section.rel(endian, data) {
            for it in relocations {
                add(it.r_offset(endian).into(), (it.r_sym(endian), None));
            }
        }
    }
    targets
}

fn stub(start: u64, slot: u64) -> Stub {
    let range = start..start;
    Stub { range, slot }
}

fn words(code: &[u8]) -> Vec<u32> {
    code.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

/// `[bti c;] adrp x16, page; ldr x17, [x16, offset]; …`
fn a64(start: u64, code: &[u8]) -> Vec<Stub> {
    const BTI_C: u32 = 0xd503_245f;
    let words = words(code);
    let found = words.windows(2).enumerate().filter_map(|(index, pair)| {
        let (adrp, ldr, address) = (pair[0], pair[1], start + 4 * index as u64);
        (adrp & 0x9f00_001f == 0x9000_0010 && ldr & 0xffc0_03ff == 0xf940_0211).then(|| {
            let pages = i64::from((adrp << 8) as i32 >> 13) << 2 | i64::from(adrp >> 29 & 3);
            let page = (address & !0xfff).wrapping_add_signed(pages << 12);
            let landing_pad = if words[..index].last() == Some(&BTI_C) { 4 } else { 0 };
            stub(address - landing_pad, page.wrapping_add(u64::from(ldr >> 10 & 0xfff) * 8))
        })
    });
    found.collect()
}

/// `add ip, pc, #…; add ip, ip, #…; ldr pc, [ip, #…]!`
fn a32(start: u64, code: &[u8]) -> Vec<Stub> {
    let immediate = |word: u32| (word & 0xff).rotate_right((word >> 8 & 0xf) * 2);
    let words = words(code);
    let found = words.windows(3).enumerate().filter_map(|(index, three)| {
        let address = start + 4 * index as u64;
        let opcodes = [three[0] >> 12, three[1] >> 12, three[2] >> 12];
        (opcodes == [0xe28fc, 0xe28cc, 0xe5bcf]).then(|| {
            let parts = [8, immediate(three[0]), immediate(three[1]), three[2] & 0xfff];
            stub(address, parts.into_iter().fold(address as u32, u32::wrapping_add).into())
        })
    });
    found.collect()
}

/// `[endbr;] [bnd] jmp *slot`, every 8 or 16 bytes. 32-bit code reaches its slot from `got`.
fn x86(start: u64, code: &[u8], got: Option<u64>) -> Vec<Stub> {
    let found = (0..code.len()).step_by(8).filter_map(|at| {
        let mut rest = &code[at..];
        for prefix in [&b"\xf3\x0f\x1e\xfa"[..], b"\xf3\x0f\x1e\xfb", b"\xf2"] {
            rest = rest.strip_prefix(prefix).unwrap_or(rest);
        }
        let ([0xff, mode, operand @ ..], after) = rest.split_first_chunk::<6>()? else {
            return None;
        };
        let displacement = i64::from(i32::from_le_bytes(*operand));
        let next = start + (code.len() - after.len()) as u64;
        let slot = match (mode, got) {
            (0x25, None) => next.wrapping_add_signed(displacement),
            (0x25, Some(_)) => u32::from_le_bytes(*operand).into(),
            (0xa3, Some(got)) => got.wrapping_add_signed(displacement),
            _ => return None,
        };
        Some(stub(start + at as u64, slot))
    });
    found.collect()
}
