//! Arm's snapshot directories: `snapshot.ini` lists device files and `trace.ini`, which lists buffers.

mod buffer;
mod device;
mod ini;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::fixed::{FixedSystem, MemoryDump};
use super::{Capture, Error, Instrumentation, Source, Stream};
use crate::file::{Folder, printable};
use crate::image::{Binary, Images};
use crate::sideband::Guest;
use device::{CoreDevice, SourceDevice};
pub(super) use ini::parse_number;
use ini::{IniFile, list};

const INDEX: &str = "snapshot.ini";
/// The most devices, and the most buffers. A formatter has only 111 trace ids.
const MAX_ITEMS: usize = 4096;
/// A device's file is a few kilobytes.
const MAX_INI_BYTES: usize = 16 << 20;
/// A dump counts once for each source that can see it.
const MAX_DUMPS: usize = 1 << 18;

pub(super) fn is_index(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(INDEX))
}

pub(super) fn is_snapshot(folder: &Folder) -> bool {
    folder.has(&SnapshotReader::new(folder).resolve(INDEX))
}

pub(super) fn open(path: &Path, folder: &Folder, images: &Images) -> Result<Capture, Error> {
    SnapshotReader::new(folder).read(path, images)
}

/// The names of all the files that the snapshot refers to.
pub(super) fn files(folder: &Folder, images: &Images) -> Result<BTreeSet<String>, Error> {
    let mut reader = SnapshotReader::new(folder);
    reader.read(folder.path(), images)?;
    Ok(reader.files)
}

struct SnapshotReader<'a> {
    folder: &'a Folder,
    files: BTreeSet<String>,
    /// For each folder that has been listed, its real names by their lower case.
    listings: HashMap<PathBuf, HashMap<String, String>>,
    ini_bytes: usize,
    /// Cores usually share their dumps, and so the blocks decoded from them.
    dumps: HashMap<String, Arc<Binary>>,
    instrumentation: Instrumentation,
    warnings: Vec<String>,
    facts: Vec<(&'static str, String)>,
}

impl<'a> SnapshotReader<'a> {
    fn new(folder: &'a Folder) -> Self {
        Self {
            folder,
            files: BTreeSet::new(),
            listings: HashMap::default(),
            ini_bytes: 0,
            dumps: HashMap::default(),
            instrumentation: Instrumentation::default(),
            warnings: Vec::new(),
            facts: vec![("format", "Arm snapshot".into())],
        }
    }

    fn read(&mut self, path: &Path, images: &Images) -> Result<Capture, Error> {
        let index = self.ini(INDEX)?;
        let header = index.section("snapshot");
        if let Some(version) = header.get("version")?.filter(|it| it.split('.').next() != Some("1"))
        {
            return Err(header.error(format!("the version is {version}; only 1.0 is known")));
        }
        let (cores, source_files) = self.devices(&index)?;
        let Some(metadata) = index.section("trace").get("metadata")? else {
            return Err(index.error("it has no `metadata=` under [trace], so it holds no trace"));
        };
        let trace = self.ini(metadata)?;
        let units = source_files.iter().map(|file| self.trace_source(file, &cores, &trace));
        let mut units = units.collect::<Result<Vec<_>, _>>()?;

        let (listing, links) = (trace.section("trace_buffers"), trace.section("source_buffers"));
        let buffers: Vec<_> = list(listing.require("buffers")?).collect();
        if buffers.len() > MAX_ITEMS {
            return Err(listing.error(format!("there are over {MAX_ITEMS} buffers")));
        } else if buffers.len() > 1 && links.pairs.is_empty() {
            return Err(
                trace.error("with several buffers, [source_buffers] must say whose each is")
            );
        }
        let mut linked = HashMap::<String, BTreeSet<String>>::default();
        for (source, buffers) in &links.pairs {
            // A source's other streams, such as `ETM_0(stream:1)`, are data trace.
            let source = source.strip_suffix("(stream:0)").unwrap_or(source).trim();
            linked.entry(source.into()).or_default().extend(list(buffers).map(str::to_lowercase));
        }
        let writes = |unit: &SourceDevice, buffer: &String| {
            let buffers = linked.get(&unit.name.to_lowercase());
            linked.is_empty() || buffers.is_some_and(|it| it.contains(buffer))
        };
        units.retain(|unit| linked.is_empty() || linked.contains_key(&unit.name.to_lowercase()));

        // What the user places explicitly comes before the dumps, and other images after them.
        let given = MemoryDump::given(&images.placed());
        let (before, after) = given.split_at(images.fixed().len());
        let (mut sources, mut memories, mut writers) = (Vec::new(), Vec::new(), Vec::new());
        for unit in &units {
            writers.push((unit, unit.unit.as_ref().map(|_| sources.len())));
            let SourceDevice { unit: Some(unit), name, core, trace_id, .. } = unit else {
                continue;
            };
            if core.is_none() {
                self.warn(format!(
                    "{name} has no code: [core_trace_sources] ties it to no core with a device file"
                ));
            }
            let cpu = core.map(|index| index as u32);
            sources.push(Source { unit: unit.clone(), trace_id: *trace_id, cpu });
            let dumps = core.map_or(&[][..], |index| &cores[index].dumps);
            if memories.iter().map(Vec::len).sum::<usize>() + dumps.len() > MAX_DUMPS {
                return Err(index.error(format!("its sources see over {MAX_DUMPS} dumps in all")));
            }
            memories.push([before, dumps, after].concat());
        }

        let (mut runs, mut seen, mut traced_buffers) = (Vec::new(), BTreeSet::new(), 0);
        for buffer in buffers.into_iter().filter(|it| seen.insert(it.to_lowercase())) {
            let section = trace.section(buffer);
            let name = section.require("name")?.to_lowercase();
            let mut writers = writers.clone();
            writers.retain(|(unit, _)| writes(unit, &name));
            traced_buffers += usize::from(writers.iter().any(|(_, source)| source.is_some()));
            runs.extend(self.buffer(&section, &writers)?);
        }

        let system = FixedSystem::new(memories.iter().map(Vec::as_slice));
        Ok(Capture {
            path: path.into(),
            sources,
            streams: vec![Stream { unrelated_runs: traced_buffers > 1, ..Stream::in_order(runs) }],
            system: Arc::new(system.with_guest(Guest::new(images))),
            instrumentation: std::mem::take(&mut self.instrumentation),
            warnings: std::mem::take(&mut self.warnings),
            facts: std::mem::take(&mut self.facts),
        })
    }

    /// The cores, and the files of the trace sources.
    fn devices(&mut self, index: &IniFile) -> Result<(Vec<CoreDevice>, Vec<IniFile>), Error> {
        let listing = index.section("device_list");
        if !(1..=MAX_ITEMS).contains(&listing.pairs.len()) {
            return Err(listing.error(format!("there must be from 1 to {MAX_ITEMS} device files")));
        }
        let (mut cores, mut units, mut seen) = (Vec::new(), Vec::new(), HashSet::default());
        for (_, name) in listing.pairs.iter().filter(|it| !it.1.is_empty() && seen.insert(&it.1)) {
            let file = self.ini(name)?;
            match file.section("device").require("class")?.to_lowercase().as_str() {
                "core" => cores.push(self.core(&file)?),
                "trace_source" => units.push(file),
                // Sinks, links and buses say nothing that decoding needs.
                _ => {}
            }
        }
        Ok((cores, units))
    }

    fn ini(&mut self, name: &str) -> Result<IniFile, Error> {
        let name = self.resolve(name);
        let path = self.folder.path().join(&name);
        let bytes = self.folder.open(name).map_err(|error| Error::new(&path, error))?;
        self.ini_bytes += bytes.len();
        if self.ini_bytes > MAX_INI_BYTES {
            return Err(Error::description(path, "with it, the ini files are over 16 MiB in all"));
        }
        IniFile::parse(path, &bytes)
    }

    fn dump_file(&mut self, name: &str) -> Arc<Binary> {
        let name = self.resolve(name);
        let entry = self.dumps.entry(name);
        entry.or_insert_with_key(|name| Binary::dump(self.folder, name)).clone()
    }

    /// The real name of a file that may have been named on Windows, with `\` and in any letter case.
    fn resolve(&mut self, name: &str) -> String {
        let mut name = name.replace('\\', "/");
        if !self.folder.has(&name) {
            let mut folder = self.folder.clone();
            let parts = name.split('/').filter(|part| !matches!(*part, "" | ".")).map(|part| {
                let listing = self.listings.entry(folder.path().into()).or_insert_with(|| {
                    // Of names that differ only in case, the first counts.
                    let names = folder.names().unwrap_or_default().into_iter().rev();
                    names.map(|name| (name.to_lowercase(), name)).collect()
                });
                let real = listing.get(&part.to_lowercase())?.clone();
                folder = folder.join(&real);
                Some(real)
            });
            name = parts.collect::<Option<Vec<_>>>().map_or(name.clone(), |parts| parts.join("/"));
        }
        self.files.insert(name.clone());
        name
    }

    fn warn(&mut self, warning: String) {
        self.warnings.push(printable(&warning));
    }

    fn fact(&mut self, name: &'static str, value: String) {
        self.facts.push((name, printable(&value)));
    }
}
