//! Collects sideband records as the file has them.

use std::sync::Arc;

use foldhash::HashMap;

use super::versions::MAX_CHANGES;
use super::{PerfClock, TooMany};
use crate::image::{BuildId, Image, Images, KERNEL, file_name};
use crate::perfdata::{self, BuildIdRecord, FileIdentity, Mmap, Record, Task, Thread, misc};

/// What the sideband must know of the recording.
pub(crate) struct Recording<'a> {
    pub images: &'a Images,
    pub kcore: Option<Arc<Image>>,
    pub clock: Option<PerfClock>,
    /// Whether moments are times, and not positions in the file.
    pub has_times: bool,
    /// Whether those are on a clock that the user chose, and not on perf's own.
    pub own_clock: bool,
    pub traces_kernel: bool,
    pub has_samples: bool,
    /// Whether tracing was switched on by an exec.
    pub starts_at_exec: bool,
    /// A thread of the traced program.
    pub target: Option<u32>,
}

/// An executable mapping.
pub(super) struct RecordedMapping {
    pub start: u64,
    pub len: u64,
    pub pgoff: u64,
    pub path: String,
    pub build_id: Option<BuildId>,
}

/// A patch to the kernel's code.
pub(super) struct KernelPatch {
    pub address: u64,
    pub old: Box<[u8]>,
    pub new: Box<[u8]>,
}

pub(super) enum LogEntry {
    Fork {
        task: Task,
        copies_code: bool,
    },
    Exit {
        cpu: Option<u32>,
        thread: Thread,
    },
    Comm {
        thread: Thread,
        name: Arc<[u8]>,
        exec: bool,
    },
    Map {
        thread: Thread,
        map: Box<RecordedMapping>,
    },
    /// A sample named the thread.
    Seen(Thread),
    Switch {
        cpu: u32,
        from: Option<Thread>,
        to: Option<Thread>,
    },
    /// Tracing started.
    Start {
        cpu: Option<u32>,
        thread: Thread,
    },
    /// The trace so far was moved to the buffer.
    Drain {
        cpu: Option<u32>,
        tid: Option<u32>,
    },
    TextPoke(Box<KernelPatch>),
    /// Kernel code that is in no file was loaded, or freed. At moment 0, it was there already.
    Symbol {
        map: Box<RecordedMapping>,
        freed: bool,
    },
}

/// Records of different CPUs are out of order in a file, so they are collected before they count.
#[derive(Default)]
pub(crate) struct RecordLog {
    pub(super) entries: Vec<(u64, LogEntry)>,
    pub(super) kernel_maps: Vec<RecordedMapping>,
    pub(super) build_ids: HashMap<String, BuildId>,
    /// Whether the file says when threads came and went.
    pub has_switches: bool,
    changes: u32,
}

impl RecordLog {
    /// Takes note of a record if it is sideband. `thread` and `cpu` are from its `sample_id`.
    pub fn add(
        &mut self,
        record: &Record,
        flags: u16,
        moment: u64,
        thread: Option<Thread>,
        cpu: Option<u32>,
    ) -> Result<(), TooMany> {
        let mut log = |entry| self.entries.push((moment, entry));
        match *record {
            Record::Fork(task) => {
                log(LogEntry::Fork { task, copies_code: flags & misc::FORK_EXEC == 0 })
            }
            Record::Exit(Task { pid, tid, .. }) => {
                log(LogEntry::Exit { cpu, thread: Thread { pid, tid } })
            }
            Record::Comm(perfdata::Comm { pid, tid, name, exec }) => {
                log(LogEntry::Comm { thread: Thread { pid, tid }, name: name.into(), exec });
            }
            Record::ItraceStart(thread) => log(LogEntry::Start { cpu, thread }),
            Record::Aux(aux) if aux.size > 0 => {
                log(LogEntry::Drain { cpu, tid: thread.map(|it| it.tid) })
            }
            Record::Switch(switch) => {
                if let (Some(cpu), Some(thread)) = (cpu, thread) {
                    match switch.out {
                        true => self.switch(moment, cpu, Some(thread), switch.other),
                        false => self.switch(moment, cpu, switch.other, Some(thread)),
                    }
                }
            }
            Record::TextPoke(perfdata::TextPoke { address, old, new }) => {
                log(LogEntry::TextPoke(Box::new(KernelPatch {
                    address,
                    old: old.into(),
                    new: new.into(),
                })));
                return self.count_change();
            }
            // A trampoline's code comes in a TEXT_POKE; that of a BPF program is not recorded.
            Record::Ksymbol(symbol) if symbol.kind == perfdata::Ksymbol::BPF => {
                let path = format!("[{}]", String::from_utf8_lossy(symbol.name));
                let (start, len) = (symbol.address, symbol.len.into());
                let map = Box::new(RecordedMapping { start, len, pgoff: 0, path, build_id: None });
                // The recorder lists those that were there before it under no thread.
                let moment = if thread.is_some_and(|it| it.tid == 0) && !symbol.unregister {
                    0
                } else {
                    moment
                };
                self.entries.push((moment, LogEntry::Symbol { map, freed: symbol.unregister }));
                return self.count_change();
            }
            Record::Mmap(mmap) if mmap.is_executable() => return self.map(moment, &mmap),
            Record::BuildId(build_id) => self.add_build_id(build_id),
            _ => {}
        }
        Ok(())
    }

    /// Takes note of a thread that a sample names.
    pub fn see(&mut self, moment: u64, thread: Option<Thread>) {
        self.entries.extend(thread.map(|thread| (moment, LogEntry::Seen(thread))));
    }

    /// A context switch, of which one side may be unknown.
    pub fn switch(&mut self, moment: u64, cpu: u32, from: Option<Thread>, to: Option<Thread>) {
        self.has_switches = true;
        self.entries.push((moment, LogEntry::Switch { cpu, from, to }));
    }

    pub fn add_build_id(&mut self, entry: BuildIdRecord) {
        let path = String::from_utf8_lossy(entry.path);
        // perf names the kernel after its vmlinux, if it found one.
        let is_kernel = entry.cpumode == misc::KERNEL && file_name(&path).starts_with("vmlinux");
        let path = if is_kernel { KERNEL } else { &path };
        if let (misc::KERNEL | misc::USER, Some(id)) = (entry.cpumode, BuildId::new(entry.id)) {
            self.build_ids.entry(path.to_owned()).or_insert(id);
        }
    }

    fn map(&mut self, moment: u64, mmap: &Mmap) -> Result<(), TooMany> {
        let &Mmap { pid, tid, start, len, pgoff, .. } = mmap;
        let build_id = match mmap.identity {
            FileIdentity::BuildId(id) => BuildId::new(id),
            FileIdentity::Inode { .. } => None,
        };
        let path = String::from_utf8_lossy(mmap.path).into_owned();
        let map = RecordedMapping { start, len, pgoff, path, build_id };
        match mmap.cpumode {
            // simpleperf's stand-in for all that it cannot place.
            misc::KERNEL if map.path == "[bpf]" && start == 0 => {}
            misc::KERNEL => self.kernel_maps.push(map),
            0 | misc::USER => {
                let (thread, map) = (Thread { pid, tid }, Box::new(map));
                self.entries.push((moment, LogEntry::Map { thread, map }));
            }
            _ => {} // A guest's.
        }
        self.count_change()
    }

    fn count_change(&mut self) -> Result<(), TooMany> {
        self.changes += 1;
        if self.changes > MAX_CHANGES { Err(TooMany::CHANGES) } else { Ok(()) }
    }
}
