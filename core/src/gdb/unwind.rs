//! How GDB comes to unwind the inferred call stack, with no stack in the trace.
//!
//! GDB takes the unwind rule for an address from the first file that has one. So its first file is
//! a small one of ours, with one rule for all addresses: each frame is 16 bytes, and its return
//! address lies in a table far above. A frame's address follows from its depth, so GDB tells frames
//! apart as in a live program. The frames themselves cannot be read, so no variable gets a value
//! from them, and a symbol over them labels any pointer that GDB works out from one.

use gimli::constants::*;
use object::elf;

use super::architecture::Architecture;

const FRAME: u64 = 16;
/// The addresses that frames may have. The table of return addresses follows, and is as large.
const STACK: u64 = 1 << 26;
/// Room above the outermost frame, for GDB's idea of where its variables are.
const MARGIN: u64 = 1 << 20;
const MAX_DEPTH: usize = ((STACK - 2 * MARGIN) / FRAME) as usize;
const SYMBOL: &str = "address_not_in_trace";

/// A call stack, as GDB reads it.
pub struct Backtrace {
    architecture: Architecture,
    /// Outermost first.
    return_addresses: Vec<u64>,
}

/// Where no program has code: above 52 bits, or in what Cortex-M cannot execute.
fn lowest_address(architecture: Architecture) -> u64 {
    if architecture.word() == 8 { 0x55 << 48 } else { 0xe400_0000 }
}

impl Backtrace {
    /// `return_addresses` come innermost first.
    pub fn new(architecture: Architecture, return_addresses: impl Iterator<Item = u64>) -> Self {
        let mut return_addresses: Vec<_> = return_addresses.take(MAX_DEPTH).collect();
        return_addresses.reverse();
        Self { architecture, return_addresses }
    }

    pub fn return_address(&self) -> Option<u64> {
        self.return_addresses.last().copied()
    }

    /// The innermost frame's address, which is its caller's stack pointer.
    pub fn frame_address(&self) -> u64 {
        self.outermost() - FRAME * self.return_addresses.len() as u64
    }

    /// The stack pointer within the innermost frame.
    pub fn pointer(&self) -> u64 {
        self.frame_address() - FRAME
    }

    /// The table's entry at `address`: a frame's return address, or 0 for the outermost.
    pub fn read(&self, address: u64) -> Option<u64> {
        let below = (self.outermost() + STACK).checked_sub(address).filter(|it| it % FRAME == 0)?;
        match usize::try_from(below / FRAME).ok()?.checked_sub(1) {
            Some(index) => self.return_addresses.get(index).copied(),
            None => Some(0),
        }
    }

    fn outermost(&self) -> u64 {
        lowest_address(self.architecture) + STACK - MARGIN
    }
}

/// Little-endian fields of the given sizes.
fn pack(fields: &[(u64, usize)]) -> Vec<u8> {
    fields.iter().flat_map(|&(value, size)| value.to_le_bytes().into_iter().take(size)).collect()
}

/// A `.debug_frame` section with the rule.
fn debug_frame(architecture: Architecture) -> Vec<u8> {
    let (word, (stack_pointer, return_address)) =
        (architecture.word(), architecture.dwarf_registers());
    let mut to_table = Vec::new();
    leb128::write::unsigned(&mut to_table, STACK).expect("a vector takes any length");
    let frame_address = [
        // The next multiple of 16 above the stack pointer.
        &[DW_OP_breg0.0 + stack_pointer, 0, DW_OP_lit15.0, DW_OP_or.0, DW_OP_plus_uconst.0, 1][..],
        // Without a return address, ask for an unavailable register. That ends the backtrace.
        &[DW_OP_dup.0, DW_OP_plus_uconst.0],
        &to_table,
        &[DW_OP_deref.0, DW_OP_bra.0, 2, 0, DW_OP_breg0.0, 0],
    ]
    .concat();
    let (version, no_augmentation, alignment) = (1, 0, 1);
    let common = [
        &u32::MAX.to_le_bytes()[..],
        &[version, no_augmentation, alignment, alignment, return_address],
        &[DW_CFA_def_cfa_expression.0, frame_address.len() as u8],
        &frame_address,
        &[DW_CFA_offset_extended.0, return_address],
        &to_table,
    ]
    .concat();
    let all_addresses = pack(&[(0, 4), (0, word), (u64::MAX, word)]);
    let entry = |mut body: Vec<u8>| {
        body.resize((4 + body.len()).next_multiple_of(word) - 4, DW_CFA_nop.0);
        [pack(&[(body.len() as u64, 4)]), body].concat()
    };
    [entry(common), entry(all_addresses)].concat()
}

/// The ELF file that holds the rule and the symbol.
pub fn file(architecture: Architecture) -> Vec<u8> {
    let (word, start) = (architecture.word(), lowest_address(architecture));
    let names = format!("\0.bss\0.debug_frame\0.symtab\0.strtab\0{SYMBOL}\0");
    let name = |name: &str| (names.find(name).unwrap_or(0) as u64, 4);

    let kind = (u64::from(elf::STB_GLOBAL << 4 | elf::STT_OBJECT), 2);
    let (section, address, size) = ((1, 2), (start, word), (STACK, word));
    let symbol = pack(&match word {
        8 => [name(SYMBOL), kind, section, address, size],
        _ => [name(SYMBOL), address, size, kind, section],
    });
    let symbols = [vec![0; symbol.len()], symbol.clone()].concat();

    let (header_size, section_size, sections, strings) = (40 + 3 * word, 16 + 6 * word, 5, 4);
    let (mut table, mut contents) = (vec![0; section_size], Vec::new());
    for (title, kind, bytes) in [
        (".bss", elf::SHT_NOBITS, &[][..]),
        (".symtab", elf::SHT_SYMTAB, &symbols),
        (".debug_frame", elf::SHT_PROGBITS, &debug_frame(architecture)),
        (".strtab", elf::SHT_STRTAB, names.as_bytes()),
    ] {
        let (flags, address, size) = match kind {
            elf::SHT_NOBITS => (elf::SHF_ALLOC | elf::SHF_WRITE, start, STACK),
            _ => (0, 0, bytes.len() as u64),
        };
        let (link, first_global, entry_size) =
            if kind == elf::SHT_SYMTAB { (strings, 1, symbol.len() as u64) } else { (0, 0, 0) };
        let offset = (header_size + sections * section_size + contents.len()) as u64;
        table.extend(pack(&[name(title), (kind.into(), 4)]));
        table.extend(pack(&[flags.into(), address, offset, size].map(|it| (it, word))));
        table.extend(pack(&[(link, 4), (first_global, 4), (1, word), (entry_size, word)]));
        contents.extend(bytes);
    }

    let class = if word == 8 { elf::ELFCLASS64 } else { elf::ELFCLASS32 };
    let is_arm = architecture.elf_machine() == elf::EM_ARM;
    let flags = if is_arm { elf::EF_ARM_EABI_VER5 } else { 0 };
    let sizes = [header_size, 0, 0, section_size, sections, strings as usize];
    [
        [&elf::ELFMAG[..], &[class, elf::ELFDATA2LSB, elf::EV_CURRENT], &[0; 9]].concat(),
        pack(&[elf::ET_EXEC, architecture.elf_machine()].map(|it| (it.into(), 2))),
        // GDB ends a backtrace at the entry point, and 0 is where it takes unknown functions to be.
        pack(&[(elf::EV_CURRENT.into(), 4), (start, word)]),
        pack(&[(0, word), (header_size as u64, word), (flags.into(), 4)]),
        pack(&sizes.map(|it| (it as u64, 2))),
        table,
        contents,
    ]
    .concat()
}
