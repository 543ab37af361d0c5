//! The running kernel's code: where it is, its build ids, and a copy of it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader};
use object::{Endianness, U16, U32, U64, pod};
use rustix::param::page_size;

use super::symbols::{Code, Function};
use crate::image::BuildId;

type Header = FileHeader64<Endianness>;

/// kallsyms has no sizes. The last function of a module or BPF program is taken to end within this.
const LONGEST_FUNCTION: u64 = 64 << 10;
const HIDDEN: &str =
    "the kernel's addresses are hidden: run as root, with kernel.kptr_restrict below 2";

/// A line of kallsyms.
struct Symbol<'a> {
    address: u64,
    kind: &'a str,
    name: &'a str,
    in_module: bool,
}

struct Kallsyms(String);

impl Kallsyms {
    fn read() -> Self {
        Self(fs::read_to_string("/proc/kallsyms").unwrap_or_default())
    }

    fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.0.lines().filter_map(|line| {
            let mut fields = line.split_ascii_whitespace();
            Some(Symbol {
                address: u64::from_str_radix(fields.next()?, 16).ok()?,
                kind: fields.next()?,
                name: fields.next()?,
                in_module: fields.next().is_some(),
            })
        })
    }

    fn functions(&self) -> impl Iterator<Item = Symbol<'_>> {
        (self.symbols()).filter(|symbol| matches!(symbol.kind, "t" | "T" | "w" | "W"))
    }

    /// The symbol that the kernel's own code starts at, and that code; `None` if it is hidden.
    fn text(&self) -> Option<(&'static str, Range<u64>)> {
        let find = |name| self.symbols().find(|it| it.name == name).map(|it| it.address);
        let (first, start) =
            (["_text", "_stext"].into_iter()).find_map(|it| Some((it, find(it)?)))?;
        Some((first, start..find("_etext")?)).filter(|(_, text)| !text.is_empty())
    }
}

/// The kernel's functions, for filters.
pub fn code() -> Result<Code, String> {
    let kallsyms = Kallsyms::read();
    let (_, text) = kallsyms.text().ok_or(HIDDEN)?;
    let mut symbols: Vec<Symbol> = kallsyms.functions().collect();
    symbols.sort_by_key(|symbol| symbol.address);
    let function = |symbol: &Symbol| {
        let next = symbols.get(symbols.partition_point(|it| it.address <= symbol.address));
        let limit = symbol.address.saturating_add(LONGEST_FUNCTION);
        Function {
            name: symbol.name.to_owned(),
            range: symbol.address..next.map_or(limit, |next| next.address.min(limit)),
            global: matches!(symbol.kind, "T" | "W"),
        }
    };
    Ok(Code {
        functions: symbols.iter().map(function).collect(),
        segments: vec![text],
        build_id: None,
    })
}

/// The kernel's image, or a module.
pub struct Part {
    pub name: String,
    /// For the image, the symbol at its start, by which a reader sees how far it was moved.
    pub anchor: Option<&'static str>,
    pub range: Range<u64>,
    pub build_id: Option<BuildId>,
}

/// The image, then the modules; `None` if their addresses are hidden.
pub fn parts() -> Option<Vec<Part>> {
    let (anchor, range) = Kallsyms::read().text()?;
    let image = Part {
        name: "[kernel.kallsyms]".into(),
        anchor: Some(anchor),
        range,
        build_id: build_id("/sys/kernel/notes"),
    };
    let files = module_files();
    let modules = fs::read_to_string("/proc/modules").unwrap_or_default();
    let module = |line: &str| {
        let [name, size, _, _, _, start, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let start = u64::from_str_radix(start.strip_prefix("0x")?, 16).ok()?;
        Some(Part {
            name: (files.get(name)).map_or(format!("[{name}]"), |file| file.display().to_string()),
            anchor: None,
            range: start..start.checked_add(size.parse().ok()?)?,
            build_id: build_id(&format!("/sys/module/{name}/notes/.note.gnu.build-id")),
        })
    };
    let mut modules: Vec<Part> = modules.lines().filter_map(module).collect();
    // A module's size includes its data, which lies elsewhere.
    modules.sort_by_key(|module| module.range.start);
    for next in 1..modules.len() {
        modules[next - 1].range.end = modules[next - 1].range.end.min(modules[next].range.start);
    }
    Some([image].into_iter().chain(modules).collect())
}

/// The file of each installed module, by its name.
fn module_files() -> HashMap<String, PathBuf> {
    let uname = rustix::system::uname();
    let folder = Path::new("/lib/modules").join(&*uname.release().to_string_lossy());
    let list = fs::read_to_string(folder.join("modules.dep")).unwrap_or_default();
    let entry = |line: &str| {
        let (file, _) = line.split_once(':')?;
        let (name, _) = file.rsplit('/').next()?.split_once(".ko")?;
        Some((name.replace('-', "_"), folder.join(file)))
    };
    list.lines().filter_map(entry).collect()
}

fn build_id(notes: &str) -> Option<BuildId> {
    let (notes, endian) = (fs::read(notes).ok()?, Endianness::default());
    let notes = NoteIterator::<Header>::new(endian, 4, &notes).ok()?;
    let note = (notes.map_while(Result::ok))
        .find(|it| it.name() == elf::ELF_NOTE_GNU && it.n_type(endian) == elf::NT_GNU_BUILD_ID)?;
    BuildId::new(note.desc())
}

/// `/proc/kcore`, opened before anything is written so that a lack of rights shows early.
pub struct Kcore {
    file: File,
    header: Header,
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
        let header = *Header::parse(&*start).map_err(unusable)?;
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
        let pieces: Vec<(Range<u64>, u64)> = (code_ranges(&kallsyms, text).into_iter())
            .filter_map(|range| {
                self.loads.iter().find_map(|load| {
                    let within = range.start.checked_sub(load.p_vaddr(endian))?;
                    let room = load.p_filesz(endian).checked_sub(within).filter(|&n| n > 0)?;
                    let end = range.end.min(range.start.saturating_add(room));
                    Some((range.start..end, load.p_offset(endian) + within))
                })
            })
            .collect();

        let header = Header {
            e_phoff: U64::new(endian, size_of::<Header>() as u64),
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
        create("kallsyms")?.write_all(kallsyms.0.as_bytes())?;
        create("modules")?.write_all(&fs::read("/proc/modules").unwrap_or_default())
    }
}

/// Whole pages that cover the image's `text` and the code outside it.
fn code_ranges(kallsyms: &Kallsyms, text: Range<u64>) -> Vec<Range<u64>> {
    let outside = kallsyms.functions().filter(|symbol| symbol.in_module);
    let outside = outside.map(|it| it.address..it.address.saturating_add(LONGEST_FUNCTION));
    let mut ranges: Vec<Range<u64>> = outside.chain([text]).collect();
    ranges.sort_by_key(|range| range.start);
    let mask = page_size() as u64 - 1;
    let mut merged: Vec<Range<u64>> = Vec::new();
    for range in ranges {
        let range = range.start & !mask..range.end.saturating_add(mask) & !mask;
        match merged.last_mut() {
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => merged.push(range),
        }
    }
    merged
}
