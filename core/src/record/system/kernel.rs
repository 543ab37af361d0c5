//! The running kernel's code: where it is, its functions and its build ids.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use rustix::param::page_size;

use super::symbols::FunctionTable;
use crate::image::{BuildId, KERNEL, kallsyms};

/// kallsyms has no sizes. The last function of a module or BPF program is taken to end within this.
const LONGEST_FUNCTION: u64 = 64 << 10;
pub const HIDDEN: &str =
    "the kernel's addresses are hidden: run as root, with kernel.kptr_restrict below 2";

pub struct Kallsyms {
    pub file: String,
}

impl Kallsyms {
    pub fn read() -> Self {
        Self { file: fs::read_to_string("/proc/kallsyms").unwrap_or_default() }
    }

    /// The symbol that the kernel's own code starts at, and that code; `None` if it is hidden.
    pub fn text(&self) -> Option<(&'static str, Range<u64>)> {
        let find = |name| kallsyms::address_of(self.file.as_bytes(), name);
        let (first, start) =
            (["_text", "_stext"].into_iter()).find_map(|it| Some((it, find(it)?)))?;
        Some((first, start..find("_etext")?)).filter(|(_, text)| !text.is_empty())
    }

    /// Whole pages that cover the image's `text` and the code outside it.
    pub fn code_pages(&self, text: Range<u64>) -> Vec<Range<u64>> {
        let outside = kallsyms::lines(&self.file).filter(|it| it.module.and(it.entry()).is_some());
        let outside = outside.map(|it| it.address..it.address.saturating_add(LONGEST_FUNCTION));
        let mut ranges: Vec<Range<u64>> = outside.chain([text]).collect();
        ranges.sort_by_cached_key(|range| range.start);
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
}

/// The kernel's functions, for filters.
pub fn functions() -> Result<FunctionTable, String> {
    let kernel = Kallsyms::read();
    let (_, text) = kernel.text().ok_or(HIDDEN)?;
    let mut functions: Vec<_> = kallsyms::lines(&kernel.file).filter_map(|it| it.entry()).collect();
    functions.sort_by_cached_key(|function| function.range.start);
    let mut next = u64::MAX;
    for aliases in functions.chunk_by_mut(|a, b| a.range.start == b.range.start).rev() {
        let start = aliases[0].range.start;
        let end = std::mem::replace(&mut next, start).min(start.saturating_add(LONGEST_FUNCTION));
        aliases.iter_mut().for_each(|function| function.range.end = end);
    }
    Ok(FunctionTable { functions, segments: vec![text], build_id: None })
}

/// The kernel's image, or a module.
pub struct KernelObject {
    pub name: String,
    /// For the image, the symbol at its start, by which a reader sees how far it was moved.
    pub anchor: Option<&'static str>,
    pub range: Range<u64>,
    pub build_id: Option<BuildId>,
}

/// The image, then the modules; `None` if their addresses are hidden.
pub fn parts() -> Option<Vec<KernelObject>> {
    let (anchor, range) = Kallsyms::read().text()?;
    let image = KernelObject {
        name: KERNEL.into(),
        anchor: Some(anchor),
        range,
        build_id: BuildId::in_notes("/sys/kernel/notes"),
    };
    let files = module_files();
    let modules = fs::read_to_string("/proc/modules").unwrap_or_default();
    let module = |line: &str| {
        let [name, size, _, _, _, start, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let start = u64::from_str_radix(start.strip_prefix("0x")?, 16).ok()?;
        Some(KernelObject {
            name: (files.get(name)).map_or(format!("[{name}]"), |file| file.display().to_string()),
            anchor: None,
            range: start..start.checked_add(size.parse().ok()?)?,
            build_id: BuildId::in_notes(&format!("/sys/module/{name}/notes/.note.gnu.build-id")),
        })
    };
    let mut modules: Vec<KernelObject> = modules.lines().filter_map(module).collect();
    // A module's size includes its data, which lies elsewhere.
    modules.sort_by_cached_key(|module| module.range.start);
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
