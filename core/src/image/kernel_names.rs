//! Names for the kernel and its modules where their code is not at hand, from kallsyms.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::path::{KERNEL, PathKind, file_name};
use super::search_path::{SearchPath, cache_entry};
use super::symbols::{Symbol, SymbolEntry, Symbols};
use super::{BuildId, kallsyms};
use crate::file::Bytes;

/// Where an archive keeps the file, among its binaries.
pub(super) const ARCHIVED: &str = "proc/kallsyms";

const PAGE: u64 = 4096;

/// One capture's kernel. The file is looked for when the first name is needed.
pub struct KernelNames {
    places: Arc<SearchPath>,
    build_id: Option<BuildId>,
    /// A symbol and its address in the capture, which may be of another boot than the file.
    anchor: (String, u64),
    table: OnceLock<Option<KallsymsTable>>,
}

struct KallsymsTable {
    file: Bytes,
    /// An address in the file, less the same one in the capture.
    shift: u64,
    kernel: Symbols,
    /// By name, with the address of each one's first symbol.
    modules: HashMap<String, (u64, Symbols)>,
}

impl KernelNames {
    pub(super) fn new(
        places: Arc<SearchPath>,
        build_id: Option<BuildId>,
        anchor: (String, u64),
    ) -> Self {
        Self { places, build_id, anchor, table: OnceLock::new() }
    }

    /// The function at `offset` in the kernel or module `path` that was mapped at `start`, and how
    /// far into it that is.
    pub(super) fn at(&self, path: &str, start: u64, offset: u64) -> Option<(&Symbol, u64)> {
        let (table, address) = (self.table()?, start.wrapping_add(offset));
        let (symbols, address) = if PathKind::of(path) == PathKind::Kernel {
            (&table.kernel, address.wrapping_add(table.shift))
        } else {
            // The kernel's build id does not vouch for a module that was loaded anew.
            let module = table.modules.get(&module_name(path));
            (&module.filter(|(first, _)| first.wrapping_sub(start) < PAGE)?.1, address)
        };
        symbols.at(address).map(|symbol| (symbol, address - symbol.start))
    }

    pub(super) fn anchor(&self) -> &str {
        &self.anchor.0
    }

    pub(super) fn file(&self) -> Option<&Bytes> {
        Some(&self.table()?.file)
    }

    fn table(&self) -> Option<&KallsymsTable> {
        let read = |file| KallsymsTable::new(file, &self.anchor);
        self.table.get_or_init(|| self.candidates().find_map(read)).as_ref()
    }

    fn candidates(&self) -> impl Iterator<Item = Bytes> {
        let (places, id) = (&*self.places, self.build_id);
        let archived = places.archive.iter().flat_map(|it| it.open(ARCHIVED));
        let cached = places.caches().flat_map(move |cache| {
            let open = move |id: String| cache.open(cache_entry(&cache, KERNEL, &id, "kallsyms"));
            id.into_iter().flat_map(BuildId::spellings).flat_map(open)
        });
        let here = id.filter(|_| places.symfs.is_empty()).into_iter();
        let here = here.filter(|&id| BuildId::in_notes("/sys/kernel/notes") == Some(id));
        let here = here.flat_map(|_| kallsyms::open("/proc/kallsyms".as_ref()));
        places.kallsyms.iter().cloned().chain(archived).chain(cached).chain(here)
    }
}

impl KallsymsTable {
    fn new(file: Bytes, (anchor, address): &(String, u64)) -> Option<Self> {
        let text = String::from_utf8_lossy(&file);
        let shift = kallsyms::address_of(&file, anchor)?.wrapping_sub(*address);
        let mut parts: HashMap<Option<&str>, Vec<SymbolEntry>> = HashMap::default();
        for line in kallsyms::lines(&text) {
            parts.entry(line.module).or_default().extend(line.entry());
        }
        // simpleperf maps the kernel up to the end of memory, but its last symbol ends long before.
        let mut kernel = parts.remove(&None).unwrap_or_default();
        let last = kernel.iter().map(|it| it.range.start).max().unwrap_or(0);
        kernel.iter_mut().for_each(|it| it.range.end = last.saturating_add(PAGE));
        let module = |(name, entries): (Option<&str>, Vec<SymbolEntry>)| {
            let first = entries.iter().map(|it| it.range.start).min()?;
            Some((name?.to_owned(), (first, Symbols::new(entries))))
        };
        let modules = parts.into_iter().filter_map(module).collect();
        Some(Self { file: file.clone(), shift, kernel: Symbols::new(kernel), modules })
    }
}

/// As the kernel spells it. It is recorded as `[NAME]`, or by its file.
fn module_name(path: &str) -> String {
    let file = file_name(path).trim_matches(['[', ']']);
    file.split_once(".ko").map_or(file, |(name, _)| name).replace('-', "_")
}
