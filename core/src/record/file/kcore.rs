//! A copy of the running kernel's code, which differs from vmlinux wherever it was patched.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, U16, U32, U64, pod};
use rustix::param::page_size;

use crate::record::system::kernel::{HIDDEN, Kallsyms};

type CoreHeader = FileHeader64<Endianness>;

/// `/proc/kcore`, opened before anything is written so that a lack of rights shows early.
pub struct Kcore {
    file: File,
    header: CoreHeader,
    loads: Vec<ProgramHeader64<Endianness>>,
}

impl Kcore {
    pub fn open() -> Result<Self, String> {
        let mut start = Vec::new();
        let file = File::open("/proc/kcore")
            .and_then(|file| (&file).take(1 << 20).read_to_end(&mut start).map(|_| file))
            .map_err(|error| {
                format!("/proc/kcore: {error}. It takes root, CONFIG_PROC_KCORE and no lockdown")
            })?;
        let endian = Endianness::default();
        let unusable = |error| format!("/proc/kcore is not a 64-bit core file: {error}");
        let header = *CoreHeader::parse(&*start).map_err(unusable)?;
        let mut loads = header.program_headers(endian, &*start).map_err(unusable)?.to_vec();
        loads.retain(|load| load.p_type(endian) == elf::PT_LOAD);
        Ok(Self { file, header, loads })
    }

    /// Fills `folder` as perf fills `kcore_dir`: the live code, and the names in it.
    pub fn copy(mut self, folder: &Path) -> io::Result<()> {
        let kallsyms = Kallsyms::read();
        let (_, text) = kallsyms.text().ok_or_else(|| io::Error::other(HIDDEN))?;
        let endian = Endianness::default();
        // Each piece's addresses, and where it is in /proc/kcore.
        let pieces: Vec<(Range<u64>, u64)> = (kallsyms.code_pages(text).into_iter())
            .filter_map(|range| {
                self.loads.iter().find_map(|load| {
                    let within = range.start.checked_sub(load.p_vaddr(endian))?;
                    let room = load.p_filesz(endian).checked_sub(within).filter(|&n| n > 0)?;
                    let end = range.end.min(range.start.saturating_add(room));
                    Some((range.start..end, load.p_offset(endian) + within))
                })
            })
            .collect();

        let header = CoreHeader {
            e_phoff: U64::new(endian, size_of::<CoreHeader>() as u64),
            e_phnum: U16::new(endian, pieces.len() as u16),
            ..self.header
        };
        let mut headers = pod::bytes_of(&header).to_vec();
        let table = pieces.len() * size_of::<ProgramHeader64<Endianness>>();
        let first = (headers.len() + table).next_multiple_of(page_size());
        let mut offset = first as u64;
        for (range, _) in &pieces {
            let [start, size] = [range.start, range.end - range.start].map(|n| U64::new(endian, n));
            headers.extend(pod::bytes_of(&ProgramHeader64 {
                p_type: U32::new(endian, elf::PT_LOAD),
                p_flags: U32::new(endian, elf::PF_R | elf::PF_W | elf::PF_X),
                p_offset: U64::new(endian, offset),
                p_vaddr: start,
                p_paddr: U64::new(endian, 0),
                p_filesz: size,
                p_memsz: size,
                p_align: U64::new(endian, page_size() as u64),
            }));
            offset += range.end - range.start;
        }
        headers.resize(first, 0);

        fs::create_dir(folder)?;
        let create = |name| super::output::create_private(&folder.join(name));
        let mut out = create("kcore")?;
        out.write_all(&headers)?;
        for (range, offset) in pieces {
            self.file.seek(SeekFrom::Start(offset))?;
            let size = range.end - range.start;
            if io::copy(&mut (&self.file).take(size), &mut out)? != size {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        create("kallsyms")?.write_all(kallsyms.file.as_bytes())?;
        create("modules")?.write_all(&fs::read("/proc/modules").unwrap_or_default())
    }
}
