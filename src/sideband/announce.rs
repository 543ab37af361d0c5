//! Retells a process's mappings to a reader of perf.data, for whom each replaces what it overlaps.

use super::Mapping;
use super::history::History;
use super::layer::{Entry, intersection};
use super::view::View;

impl History {
    pub fn mappings_since(&self, known: Option<View>, view: View) -> Vec<Mapping> {
        let (process, now) = (self.process(view.process), view.settled());
        match known.filter(|known| known.process == view.process) {
            Some(known) if known.settled() <= now => {
                let new = process.files.between(known.settled(), now);
                new.iter().filter_map(|entry| entry.mapping(false)).collect()
            }
            // Threads are not merged in exact order, so one can be behind another.
            Some(known) if process.last_exec(known.settled()) == process.last_exec(view.from) => {
                let undone = process.files.between(now, known.settled());
                undone.iter().flat_map(|entry| self.under(entry, view)).collect()
            }
            _ => {
                let shared = self.shared.announced.iter();
                let shared = shared.filter(|it| known.is_none() || !it.kernel).cloned();
                shared.chain(self.all(view)).collect()
            }
        }
    }

    /// The parts of mappings that `view` has where a later entry will be.
    fn under(&self, later: &Entry, view: View) -> Vec<Mapping> {
        let (mut mappings, mut address) = (Vec::new(), later.addresses.start);
        while address < later.addresses.end {
            let (entry, alike) =
                self.in_force(|it| &it.files, view.process, view.settled(), address);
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
    fn all(&self, view: View) -> impl Iterator<Item = Mapping> {
        let mut lists = Vec::new();
        let mut next = Some((view.process, view.from, view.settled()));
        while let Some((index, from, to)) = next {
            let process = self.process(index);
            let exec = process.last_exec(from);
            lists.push(process.files.between(exec.unwrap_or(0), to));
            next = process.parent.filter(|_| exec.is_none()).map(|(index, at)| (index, at, at));
        }
        let later = self.process(view.process).files.between(view.settled(), u32::MAX);
        let entries = later.iter().rev().chain(lists.into_iter().rev().flatten());
        entries.filter_map(|entry| entry.mapping(false))
    }
}
