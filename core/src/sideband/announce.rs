//! Retells a process's mappings to a reader of perf.data, for whom each replaces what it overlaps.

use super::history::{CodeHistory, ProcessLayer};
use super::layer::{CodeEntry, intersection};
use super::versions::Versions;
use super::{Fork, Mapping, Template};

/// A template is made after each so many mappings, and no process is told of more that it inherited.
const TEMPLATE_MAPPINGS: usize = 64;

impl CodeHistory {
    pub fn mappings_since(&self, known: Option<Versions>, versions: Versions) -> Vec<Mapping> {
        let (process, now) = (self.process(versions.process), versions.settled());
        match known.filter(|known| known.process == versions.process) {
            Some(known) if known.settled() <= now => {
                let new = process.files.between(known.settled(), now);
                new.iter().filter_map(|entry| entry.mapping(false)).collect()
            }
            // Threads are not merged in exact order, so one can be behind another.
            Some(known)
                if process.last_exec(known.settled()) == process.last_exec(versions.from) =>
            {
                let undone = process.files.between(now, known.settled());
                undone.iter().flat_map(|entry| self.under(entry, versions)).collect()
            }
            _ => {
                let shared = self.shared.announced.iter();
                let shared = shared.filter(|it| known.is_none() || !it.kernel).cloned();
                shared.chain(self.all(versions)).collect()
            }
        }
    }

    pub fn fork(&self, known: Option<Versions>, versions: Versions) -> Option<Fork> {
        let process = self.process(versions.process);
        let is_new = known.is_none_or(|known| known.process != versions.process);
        let has_inherited = process.last_exec(versions.from).is_none();
        if !is_new || !has_inherited || process.inherited < TEMPLATE_MAPPINGS {
            return None;
        }
        let (parent, version) = process.parent?;
        let mut fork = self.since_template(parent, version, process.inherited % TEMPLATE_MAPPINGS);
        let own = process.files.between(0, versions.settled());
        // What it maps later stands in only where nothing is in force.
        let later = process.files.between(versions.settled(), u32::MAX);
        let entries = own.iter().chain(later.iter().rev());
        fork.mappings.extend(entries.filter_map(|entry| entry.mapping(false)));
        let mut ranges: Vec<_> = later.iter().collect();
        ranges.sort_by_key(|it| (it.addresses.start, it.addresses.end));
        ranges.dedup_by_key(|it| it.addresses.clone());
        fork.mappings.extend(ranges.into_iter().flat_map(|entry| self.under(entry, versions)));
        Some(fork)
    }

    pub fn template(&self, template: Template) -> Fork {
        let mut fork = self.since_template(template.process, template.number, TEMPLATE_MAPPINGS);
        if fork.template.is_none() {
            fork.mappings.splice(..0, self.shared.announced.iter().cloned());
        }
        fork
    }

    /// The last `count` mappings of a process and its parents, and the template that ends with
    /// the one before them.
    fn since_template(&self, process: u32, version: u32, count: usize) -> Fork {
        let mut entries =
            self.lineage(Versions { process, from: version, to: version, timed: true });
        let newest = entries.by_ref().take(count);
        let mut mappings: Vec<_> = newest.filter_map(|(_, entry)| entry.mapping(false)).collect();
        mappings.reverse();
        let template =
            entries.next().map(|(process, entry)| Template { process, number: entry.version });
        Fork { template, mappings }
    }

    /// What a process and its parents have mapped since the last exec, newest first, and by whom.
    fn lineage(&self, versions: Versions) -> impl Iterator<Item = (u32, &CodeEntry)> {
        let parent = |&(index, from, _): &(u32, u32, u32)| {
            let process = self.process(index);
            let parent = process.parent.filter(|_| process.last_exec(from).is_none());
            parent.map(|(index, at)| (index, at, at))
        };
        let line = std::iter::successors(
            Some((versions.process, versions.from, versions.settled())),
            parent,
        );
        line.flat_map(|(index, from, to)| {
            let process = self.process(index);
            let entries = process.files.between(process.last_exec(from).unwrap_or(0), to);
            entries.iter().rev().map(move |entry| (index, entry))
        })
    }

    /// The parts of mappings that `versions` has where a later entry will be.
    fn under(&self, later: &CodeEntry, versions: Versions) -> Vec<Mapping> {
        let (mut mappings, mut address) = (Vec::new(), later.addresses.start);
        while address < later.addresses.end {
            let (entry, alike) =
                self.in_force(ProcessLayer::Files, versions.process, versions.settled(), address);
            address = alike.end;
            mappings.extend(entry.and_then(|entry| entry.mapping(false)).map(|whole| {
                let addresses = intersection(&alike, &later.addresses);
                let offset = whole.offset.wrapping_add(addresses.start - whole.addresses.start);
                Mapping { addresses, offset, ..whole }
            }));
        }
        mappings
    }

    /// First what the process maps later, which stands in where nothing is in force, with the
    /// nearest last. Then what it inherited, and its own.
    fn all(&self, versions: Versions) -> impl Iterator<Item = Mapping> {
        let made: Vec<_> = self.lineage(versions).map(|(_, entry)| entry).collect();
        let later = self.process(versions.process).files.between(versions.settled(), u32::MAX);
        let entries = later.iter().rev().chain(made.into_iter().rev());
        entries.filter_map(|entry| entry.mapping(false))
    }
}
