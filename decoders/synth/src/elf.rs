//! A program as a minimal ELF executable: one segment of code, a build id and symbols.

use crate::{Arch, Program};

const HEADER_SIZE: u64 = 64;
const SEGMENT_SIZE: u64 = 56;
const SECTION_SIZE: u64 = 64;
const SYMBOL_SIZE: u64 = 24;
const NOTE_OFFSET: u64 = HEADER_SIZE + 2 * SEGMENT_SIZE;
const NOTE_SIZE: u64 = 36;
const TEXT_SECTION: u64 = 2;
const STRINGS_SECTION: u64 = 4;

impl Program {
    /// Where [`elf`](Self::elf) puts the code: the file offset of a mapping at `base`.
    pub const FILE_OFFSET: u64 = 0x1000;

    /// Differs between programs whose code differs, and not with `base`.
    pub fn build_id(&self) -> [u8; 20] {
        let fnv = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let mut id = [0; 20];
        fastrand::Rng::with_seed(self.code.iter().fold(1, fnv)).fill(&mut id);
        id
    }

    /// An executable whose code is linked at `base`.
    pub fn elf(&self) -> Vec<u8> {
        let (text, size) = (Self::FILE_OFFSET, self.code.len() as u64);
        let mut strings = vec![0];
        let mut name = |name: &str| {
            let offset = strings.len() as u64;
            strings.extend(name.bytes().chain([0]));
            offset
        };

        let mut symbols = vec![0; SYMBOL_SIZE as usize];
        for symbol in &self.symbols {
            let (start, end) = (symbol.range.start, symbol.range.end);
            let global_function = 0x12;
            let fields = [name(&symbol.name), global_function, TEXT_SECTION, start, end - start];
            put(&mut symbols, [4, 2, 2, 8, 8], fields);
        }
        let names = [".note.gnu.build-id", ".text", ".symtab", ".strtab"].map(name);
        let symbols_at = (text + size).next_multiple_of(8);
        let strings_at = symbols_at + symbols.len() as u64;
        let sections_at = (strings_at + strings.len() as u64).next_multiple_of(8);

        let mut file = self.header(sections_at);
        // Type, flags, offset, two addresses, two sizes, alignment: PT_LOAD, then PT_NOTE.
        for segment in [
            [1, 5, text, self.base, self.base, size, size, 0x1000],
            [4, 4, NOTE_OFFSET, 0, 0, NOTE_SIZE, NOTE_SIZE, 4],
        ] {
            put(&mut file, [4, 4, 8, 8, 8, 8, 8, 8], segment);
        }
        let nt_gnu_build_id = 3;
        put(&mut file, [4, 4, 4], [4, 20, nt_gnu_build_id]);
        file.extend(b"GNU\0".iter().chain(&self.build_id()));
        for (offset, bytes) in [(text, &self.code), (symbols_at, &symbols), (strings_at, &strings)]
        {
            file.resize(offset as usize, 0);
            file.extend(bytes);
        }

        file.resize(sections_at as usize, 0);
        let (symbols_size, strings_size) = (symbols.len() as u64, strings.len() as u64);
        // Name, type, flags, address, offset, size, link, info, alignment, entry size.
        #[rustfmt::skip]
        let sections = [
            [0; 10],
            [names[0], 7, 0, 0, NOTE_OFFSET, NOTE_SIZE, 0, 0, 4, 0],
            [names[1], 1, 6, self.base, text, size, 0, 0, 4, 0],
            [names[2], 2, 0, 0, symbols_at, symbols_size, STRINGS_SECTION, 1, 8, SYMBOL_SIZE],
            [names[3], 3, 0, 0, strings_at, strings_size, 0, 0, 1, 0],
        ];
        for section in sections {
            put(&mut file, [4, 4, 8, 8, 8, 8, 4, 4, 8, 8], section);
        }
        file
    }

    fn header(&self, sections_at: u64) -> Vec<u8> {
        let machine = match self.arch {
            Arch::A64 => 183,
            Arch::X86_64 => 62,
        };
        let (executable, version, flags) = (2, 1, 0);
        let mut header = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
        put(&mut header, [2, 2, 4, 8], [executable, machine, version, self.base]);
        put(&mut header, [8, 8, 4, 2], [HEADER_SIZE, sections_at, flags, HEADER_SIZE]);
        put(&mut header, [2, 2], [SEGMENT_SIZE, 2]);
        put(&mut header, [2, 2, 2], [SECTION_SIZE, 5, STRINGS_SECTION]);
        header
    }
}

/// Appends little-endian fields of the given widths.
fn put<const N: usize>(out: &mut Vec<u8>, widths: [usize; N], fields: [u64; N]) {
    for (width, field) in widths.into_iter().zip(fields) {
        out.extend(&field.to_le_bytes()[..width]);
    }
}
