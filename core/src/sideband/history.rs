//! How each process's code, and the kernel's, changed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use super::TooMany;
use super::kernel::SharedCode;
use super::layer::{CodeEntry, Layer, intersection};
use super::versions::{MAX_CHANGES, MAX_PROCESSES, Versions};
use crate::parallel::lock;

/// The process of threads that no record names. It has no code of its own.
pub(super) const NO_PROCESS: u32 = 0;

/// In a line of forks, what is found in earlier generations is remembered this often.
const GENERATIONS: u32 = 16;

/// One of the layers that each process has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ProcessLayer {
    Files,
    Jit,
}

/// The process and version of the entry in force, if any, and the addresses for which that holds.
type InForce = (Option<(u32, u32)>, Range<u64>);

/// The versions that differ from the one before, each with its moment.
#[derive(Default)]
struct VersionTimes(Vec<(u64, u32)>);

impl VersionTimes {
    /// The version in force at a moment, and the moment of the next.
    fn at(&self, moment: u64) -> (u32, u64) {
        let (past, future) = self.0.split_at(self.0.partition_point(|it| it.0 <= moment));
        (past.last().map_or(0, |it| it.1), future.first().map_or(u64::MAX, |it| it.0))
    }
}

#[derive(Default)]
pub(super) struct Process {
    /// The process that it is a copy of, and in which version.
    pub parent: Option<(u32, u32)>,
    /// How many parents lead up to it, and how many mappings they had made since the last exec.
    generation: u32,
    pub inherited: usize,
    pub files: Layer,
    pub jit: Layer,
    /// Whether its JIT code has times that mean nothing here.
    pub jit_untimed: bool,
    execs: Vec<u32>,
    changes: VersionTimes,
}

impl Process {
    pub fn layer(&self, own: ProcessLayer) -> &Layer {
        match own {
            ProcessLayer::Files => &self.files,
            ProcessLayer::Jit => &self.jit,
        }
    }

    /// How many mappings it and its parents have made, from the last exec up to `version`.
    pub fn mappings(&self, version: u32) -> usize {
        let exec = self.last_exec(version);
        let own = self.files.between(exec.unwrap_or(0), version).len();
        own + if exec.is_some() { 0 } else { self.inherited }
    }

    /// The version of its last exec up to `version`, which dropped all its earlier code.
    pub fn last_exec(&self, version: u32) -> Option<u32> {
        self.execs[..self.execs.partition_point(|&exec| exec <= version)].last().copied()
    }
}

/// It must be told of everything in the order of moments.
pub(super) struct CodeHistory {
    pub shared: SharedCode,
    processes: Vec<Process>,
    /// What a process inherited, by its layer and the first address.
    inherited: Mutex<BTreeMap<(u32, ProcessLayer, u64), InForce>>,
    kernel_changes: VersionTimes,
    version: u32,
}

impl CodeHistory {
    pub fn new(shared: SharedCode) -> Self {
        let processes = vec![Process::default()];
        let (inherited, kernel_changes) = Default::default();
        Self { shared, processes, inherited, kernel_changes, version: 0 }
    }

    /// A [`Space`](auxtrace_flow::Space) that was not made here has no process.
    pub fn process(&self, index: u32) -> &Process {
        self.processes.get(index as usize).unwrap_or(&self.processes[NO_PROCESS as usize])
    }

    /// Adds a process: a copy of `parent` as it is now, or an empty one.
    pub fn spawn(&mut self, parent: Option<u32>) -> Result<u32, TooMany> {
        let index = self.processes.len() as u32;
        if index > MAX_PROCESSES {
            return Err(TooMany { what: "processes", limit: MAX_PROCESSES });
        }
        // Skipping parents that added nothing keeps a long line of forks quick to search.
        let parent = parent.and_then(|index| match self.process(index) {
            parent if parent.changes.0.is_empty() => parent.parent,
            _ => Some((index, self.version)),
        });
        let (generation, inherited) = parent.map_or((0, 0), |(index, version)| {
            (self.process(index).generation + 1, self.process(index).mappings(version))
        });
        self.processes.push(Process { parent, generation, inherited, ..Process::default() });
        Ok(index)
    }

    fn next_version(&mut self) -> Result<u32, TooMany> {
        if self.version == MAX_CHANGES {
            return Err(TooMany::CHANGES);
        }
        self.version += 1;
        Ok(self.version)
    }

    fn change(&mut self, process: u32, moment: u64) -> Result<(&mut Process, u32), TooMany> {
        let version = self.next_version()?;
        let process = &mut self.processes[process as usize];
        process.changes.0.push((moment, version));
        Ok((process, version))
    }

    pub fn exec(&mut self, process: u32, moment: u64) -> Result<(), TooMany> {
        self.change(process, moment).map(|(process, version)| process.execs.push(version))
    }

    pub fn map(&mut self, process: u32, moment: u64, entry: CodeEntry) -> Result<(), TooMany> {
        let (process, version) = self.change(process, moment)?;
        process.files.push(CodeEntry { version, ..entry });
        Ok(())
    }

    pub fn compile(
        &mut self,
        process: u32,
        moment: u64,
        entry: CodeEntry,
        timed: bool,
    ) -> Result<(), TooMany> {
        let (process, version) = self.change(process, moment)?;
        process.jit.push(CodeEntry { version, ..entry });
        process.jit_untimed |= !timed;
        Ok(())
    }

    /// Adds to the kernel's code; as a patch, even where kcore has other code.
    pub fn change_kernel(
        &mut self,
        moment: u64,
        entry: CodeEntry,
        patch: bool,
    ) -> Result<(), TooMany> {
        let version = self.next_version()?;
        self.kernel_changes.0.push((moment, version));
        let layer = if patch { &mut self.shared.patches } else { &mut self.shared.kernel };
        layer.push(CodeEntry { version, ..entry });
        Ok(())
    }

    /// The first version in which a process's code was as it is at `moment`, so that changes to
    /// other processes make no new space; and the moment at which it next changes.
    pub fn version_at(&self, process: u32, moment: u64) -> (u32, u64) {
        let (own, kernel) =
            (self.process(process).changes.at(moment), self.kernel_changes.at(moment));
        (own.0.max(kernel.0), own.1.min(kernel.1))
    }

    /// The moment at which the process of `versions` changes next.
    pub fn end_of(&self, versions: Versions) -> u64 {
        let changes = &self.process(versions.process).changes.0;
        let next = changes.get(changes.partition_point(|it| it.1 <= versions.settled()));
        next.map_or(u64::MAX, |it| it.0)
    }

    pub fn addresses_of(&self, path: &str, offset: u64) -> Vec<u64> {
        let entries = self.processes.iter().flat_map(|process| process.files.entries());
        let address = |entry: &CodeEntry| {
            entry.binary().filter(|binary| binary.path() == path)?;
            let address = entry.addresses.start.checked_add(offset.checked_sub(entry.offset)?)?;
            entry.addresses.contains(&address).then_some(address)
        };
        let mut addresses: Vec<u64> = entries.filter_map(address).collect();
        addresses.sort_unstable();
        addresses.dedup();
        addresses
    }

    /// The entry in force at an address of a process, heeding exec and fork, and the addresses
    /// around it of which the same is true.
    pub fn in_force(
        &self,
        own: ProcessLayer,
        process: u32,
        version: u32,
        address: u64,
    ) -> (Option<&CodeEntry>, Range<u64>) {
        let (mut found, mut alike) = (None, 0..u64::MAX);
        // The first process on the way whose parents are worth remembering, and `alike` up to it.
        let mut heir = None;
        let mut next = Some((process, version));
        while let Some((index, version)) = next {
            let process = self.process(index);
            let (covering, exec) =
                (process.layer(own).covering(address), process.last_exec(version));
            alike = intersection(&alike, &covering.addresses);
            let entry = covering.last(version).filter(|entry| Some(entry.version) > exec);
            found = entry.map(|entry| (index, entry.version));
            next = process.parent.filter(|_| exec.is_none() && found.is_none());
            if next.is_some() && process.generation.is_multiple_of(GENERATIONS) {
                if let Some((known, range)) = self.recall(index, own, address) {
                    (found, alike) = (known, intersection(&alike, &range));
                    break;
                }
                heir.get_or_insert_with(|| (index, std::mem::replace(&mut alike, 0..u64::MAX)));
            }
        }
        if let Some((index, nearer)) = heir {
            let mut inherited = lock(&self.inherited);
            inherited.insert((index, own, alike.start), (found, alike.clone()));
            alike = intersection(&alike, &nearer);
        }
        let entry = |(index, version)| self.process(index).layer(own).between(0, version).last();
        (found.and_then(entry), alike)
    }

    fn recall(&self, process: u32, own: ProcessLayer, address: u64) -> Option<InForce> {
        let inherited = lock(&self.inherited);
        let (_, known) =
            inherited.range((process, own, 0)..=(process, own, address)).next_back()?;
        known.1.contains(&address).then(|| known.clone())
    }
}
