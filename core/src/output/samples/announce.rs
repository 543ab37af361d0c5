//! The names and mappings that samples need, each written just before it is first needed.

use std::collections::BTreeMap;
use std::ops::Range;

use auxtrace_flow::{Space, Thread};
use foldhash::{HashMap, HashSet};

use super::layout::{SampleLayout, cpumode};
use crate::capture::{Fork, Mapping};
use crate::image::KERNEL;
use crate::perfdata::{BuildIdRecord, Comm, Features, Mmap, NONE, Record, SampleId, Task};

/// Linux's `PATH_MAX`. A longer name is corrupt, and might not fit in a record.
const MAX_NAME: usize = 4096;

/// The pids of templates start here, far above any that Linux gives.
const TEMPLATE_PIDS: u32 = 1 << 30;

#[derive(Default)]
pub struct Announcer {
    /// What a reader has been told of each process, and of each thread.
    processes: HashMap<i32, Space>,
    threads: HashMap<Thread, (Space, Vec<u8>)>,
    /// The templates that it has been told of, by number.
    templates: HashSet<u32>,
    /// The kernel's mappings that it has been told of, by their addresses and paths.
    kernel: HashSet<(Range<u64>, String)>,
    /// By path and whether it is the kernel's.
    build_ids: BTreeMap<(String, bool), crate::image::BuildId>,
}

impl Announcer {
    /// Appends what a reader has yet to learn about a thread that runs in `space`.
    pub fn announce(
        &mut self,
        layout: &SampleLayout,
        thread: Thread,
        space: Space,
        out: &mut Vec<u8>,
    ) {
        // perf takes a guest's kernel from its own --guestvmlinux.
        if !space.is_host() {
            return;
        }
        let system = &layout.capture.system;
        let [pid, tid] = [thread.pid, thread.tid].map(i32::cast_unsigned);
        if let Some(fork) = system.fork(self.processes.get(&thread.pid).copied(), space) {
            self.fork(layout, pid, fork, out);
            self.processes.insert(thread.pid, space);
            // perf starts the thread afresh, with no name.
            self.threads.remove(&Thread { tid: thread.pid, ..thread });
        }
        let known = self.threads.get(&thread);
        if known.is_none_or(|(known, _)| *known != space) {
            // AutoFDO ignores the samples of a thread that has no name.
            let name = clip(system.name(thread, space).unwrap_or(b"unknown"));
            if known.is_none_or(|(_, known)| known != name) {
                let comm = Comm { pid, tid, name, exec: false };
                Record::Comm(comm).encode(layout.attr(), &SampleId::default(), out);
            }
            self.threads.insert(thread, (space, name.to_vec()));
        }
        let known = self.processes.insert(thread.pid, space);
        if known != Some(space) {
            self.map_all(layout, [pid, tid], system.mappings_since(known, space), out);
        }
    }

    /// Makes a process a copy of its template, after any templates that this needs.
    fn fork(&mut self, layout: &SampleLayout, pid: u32, fork: Fork, out: &mut Vec<u8>) {
        let mut line = vec![(pid, fork)];
        while let Some(template) = line.last().and_then(|(_, fork)| fork.template)
            && self.templates.insert(template.number)
            && let Some(fork) = layout.capture.system.template(template)
        {
            line.push((TEMPLATE_PIDS + template.number, fork));
        }
        for (pid, Fork { template, mappings }) in line.into_iter().rev() {
            if let Some(parent) = template.map(|it| TEMPLATE_PIDS + it.number) {
                // BOLT ignores a fork at 0 microseconds.
                let task = Task { pid, tid: pid, ppid: parent, ptid: parent, time: 1000 };
                Record::Fork(task).encode(layout.attr(), &SampleId::default(), out);
            }
            if pid >= TEMPLATE_PIDS {
                // AutoFDO counts nothing in the mappings of a process with no name.
                let comm = Comm { pid, tid: pid, name: b"template", exec: false };
                Record::Comm(comm).encode(layout.attr(), &SampleId::default(), out);
            }
            self.map_all(layout, [pid, pid], mappings, out);
        }
    }

    fn map_all(
        &mut self,
        layout: &SampleLayout,
        thread: [u32; 2],
        all: Vec<Mapping>,
        out: &mut Vec<u8>,
    ) {
        for mut mapping in all {
            mapping.kernel |= layout.is_kernel(mapping.addresses.start);
            let key = || (mapping.addresses.clone(), mapping.binary.path().into());
            if !mapping.kernel || self.kernel.insert(key()) {
                self.map(layout, thread, &mapping, out);
            }
        }
    }

    fn map(
        &mut self,
        layout: &SampleLayout,
        thread: [u32; 2],
        mapping: &Mapping,
        out: &mut Vec<u8>,
    ) {
        let Mapping { addresses, offset, binary, kernel } = mapping;
        if let Some(id) = binary.build_id().or_else(|| binary.image().ok()?.build_id()) {
            self.build_ids.insert((binary.path().into(), *kernel), id);
        }
        let [pid, tid] = if *kernel { [NONE, 0] } else { thread };
        // perf takes the kernel's offset to be the address of the symbol after the bracket.
        let path = match binary.path() {
            KERNEL => format!("{KERNEL}{}", binary.anchor().unwrap_or("_text")),
            // It ignores any other name among the kernel's mappings.
            path if *kernel && !path.starts_with(['/', '[']) => format!("[{path}]"),
            path => path.into(),
        };
        let mmap = Mmap {
            cpumode: cpumode(*kernel),
            pid,
            tid,
            start: addresses.start,
            len: addresses.end - addresses.start,
            pgoff: *offset,
            path: clip(path.as_bytes()),
            ..Mmap::default()
        };
        Record::Mmap(mmap).encode(layout.attr(), &SampleId::default(), out);
    }

    pub fn add_build_ids(&self, features: &mut Features) {
        for ((path, kernel), id) in &self.build_ids {
            let (cpumode, path) = (cpumode(*kernel), clip(path.as_bytes()));
            features.add_build_id(BuildIdRecord { cpumode, id: id.as_bytes(), path });
        }
    }
}

fn clip(name: &[u8]) -> &[u8] {
    &name[..name.len().min(MAX_NAME)]
}
