//! Plays the log in order, to build the [`Sideband`].

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use auxtrace_flow::Code;
use foldhash::{HashMap, HashSet};

use super::history::{CodeHistory, NO_PROCESS};
use super::jit::{Jit, is_jitdump};
use super::kernel::SharedCode;
use super::layer::{Backing, CodeEntry};
use super::log::{LogEntry, RecordLog, RecordedMapping, Recording};
use super::schedule::CpuSchedule;
use super::threads::{Lifetime, ThreadTable};
use super::{Guest, Sideband, TooMany};
use crate::image::{Binary, BuildId, KERNEL};
use crate::perfdata::{NONE, Task, Thread};

struct SidebandBuilder<'a> {
    recording: &'a Recording<'a>,
    build_ids: HashMap<String, BuildId>,
    schedule: CpuSchedule,
    threads: ThreadTable,
    history: CodeHistory,
    jit: Jit,
    /// The anonymous memory that each process has mapped since it last mapped a file. A JIT's
    /// every `mprotect` maps the same again, which changes nothing.
    anonymous: HashMap<u32, HashSet<(u64, u64)>>,
    /// The binaries that the trace may need, with repeats.
    binaries: Vec<Arc<Binary>>,
    /// The process whose next mapping is the traced program.
    launched: Option<u32>,
    program: Option<Arc<Binary>>,
}

impl RecordLog {
    /// Adds to `warnings` what the user should know.
    pub fn replay(
        mut self,
        recording: &Recording,
        warnings: &mut Vec<String>,
    ) -> Result<Sideband, TooMany> {
        self.entries.sort_by_key(|(moment, _)| *moment);
        if recording.starts_at_exec {
            self.forget_launcher();
        }
        let mut builder = SidebandBuilder {
            recording,
            build_ids: self.build_ids,
            schedule: CpuSchedule::default(),
            threads: ThreadTable::default(),
            history: CodeHistory::new(SharedCode::default()),
            jit: Jit::default(),
            anonymous: HashMap::default(),
            binaries: Vec::new(),
            launched: None,
            program: None,
        };
        let kernel_binaries = builder.place_kernel(&self.kernel_maps, warnings);
        builder.outdate_kcore(&self.entries);
        // Until its first patch, the code is what that patch replaced, whatever a file says.
        for (_, logged) in self.entries.iter().rev().filter(|_| recording.traces_kernel) {
            if let LogEntry::TextPoke(poke) = logged {
                builder.history.shared.patches.push(patch(poke.address, poke.old.clone()));
            }
        }
        for (moment, logged) in self.entries {
            builder.jit.compile_until(moment, &mut builder.history)?;
            builder.play(moment, logged)?;
        }
        builder.jit.compile_until(u64::MAX, &mut builder.history)?;
        builder.binaries.extend(kernel_binaries);
        builder.place_images();
        Ok(builder.finish())
    }

    /// Drops the mappings of the recorder's child from before the exec that started the trace.
    fn forget_launcher(&mut self) {
        let first = |(_, logged): &(u64, LogEntry)| {
            matches!(logged, LogEntry::Comm { exec: true, .. } | LogEntry::Drain { .. })
        };
        if let Some(&(exec, LogEntry::Comm { thread: child, .. })) =
            self.entries.iter().find(|it| first(it))
        {
            self.entries.retain(|(moment, logged)| {
                *moment >= exec
                    || !matches!(logged, LogEntry::Map { thread, .. } if thread.pid == child.pid)
            });
        }
    }
}

fn patch(address: u64, bytes: Box<[u8]>) -> CodeEntry {
    CodeEntry::new(address, bytes.len() as u64, 0, Backing::Bytes(Code::new(bytes)))
}

impl SidebandBuilder<'_> {
    fn binary(&self, path: &str, map: &RecordedMapping) -> Arc<Binary> {
        let id = map.build_id.or_else(|| self.build_ids.get(path).copied());
        self.recording.images.binary(path, id)
    }

    /// Returns the kernel's files that the trace may need.
    fn place_kernel(
        &mut self,
        maps: &[RecordedMapping],
        warnings: &mut Vec<String>,
    ) -> Vec<Arc<Binary>> {
        let kernel = maps.iter().find(|map| map.path.starts_with(KERNEL));
        if let Some(kcore) = &self.recording.kcore {
            let binary = Binary::of(kcore.clone());
            self.history.shared.place_kcore(kcore, &binary, kernel);
        }
        let Recording { images, ref kcore, traces_kernel, has_samples, .. } = *self.recording;
        let names = kernel.and_then(|map| {
            let ((symbol, address), id) = (map.anchor()?, self.binary(KERNEL, map).build_id());
            let needed = kcore.is_none() && (traces_kernel || has_samples);
            Some(images.kernel_names(id, symbol, address, needed))
        });
        let (mut binaries, mut placed) = (Vec::new(), false);
        for map in maps {
            let is_kernel = map.path.starts_with(KERNEL);
            // x86's entry trampolines are further views of vmlinux, which only kcore has in place.
            if is_kernel && placed || map.path == "__entry_SYSCALL_64_trampoline" {
                continue;
            }
            placed |= is_kernel;
            let binary = self.binary(if is_kernel { KERNEL } else { &map.path }, map);
            names.iter().for_each(|names| binary.name_from(names, map.start));
            let shared = &mut self.history.shared;
            let needed = traces_kernel && !shared.has_kcore_in(map);
            let warning = shared.place_kernel(map, &binary, needed);
            warnings.extend(warning.map(String::from).filter(|it| !warnings.contains(it)));
            binaries.extend(needed.then_some(binary));
        }
        binaries
    }

    /// Code that the kernel loaded, and that no file holds.
    fn loaded(&self, map: &RecordedMapping) -> CodeEntry {
        CodeEntry::new(map.start, map.len, 0, Backing::File(self.binary(&map.path, map)))
    }

    /// Trace time lags, so code can seem to run before it is loaded. Where it replaced none that
    /// was freed, the copy is therefore not believed even before then.
    fn outdate_kcore(&mut self, entries: &[(u64, LogEntry)]) {
        let mut ends = BTreeMap::new();
        for logged in entries.iter().filter(|_| self.recording.kcore.is_some()) {
            let (1.., LogEntry::Symbol { map, freed }) = logged else { continue };
            let end = map.start.saturating_add(map.len);
            if *freed {
                ends.insert(map.start, end);
            } else if ends.range(..end).next_back().is_none_or(|(_, &end)| end <= map.start) {
                let entry = self.loaded(map);
                self.history.shared.kcore.push(entry);
            }
        }
    }

    fn place_images(&mut self) {
        let (images, shared) = (self.recording.images, &mut self.history.shared);
        let mut binaries = HashMap::default();
        // Backwards, so that the first one given wins.
        for (index, placement) in images.placed().iter().enumerate().rev() {
            let image = &placement.image;
            let found = || Binary::of(image.clone());
            let binary = binaries.entry(Arc::as_ptr(image)).or_insert_with(found);
            let entry = CodeEntry::placed(placement, binary.clone());
            shared.announced.extend(entry.mapping(false));
            self.binaries.push(binary.clone());
            let fixed = index < images.fixed().len();
            if fixed { &mut shared.fixed } else { &mut shared.unclaimed }.push(entry);
        }
    }

    fn play(&mut self, moment: u64, logged: LogEntry) -> Result<(), TooMany> {
        match logged {
            LogEntry::Fork { task, copies_code } => self.fork(moment, task, copies_code)?,
            LogEntry::Exit { cpu, thread } => {
                if let Some(life) = self.threads.current(thread.tid) {
                    life.exit(moment);
                }
                // An event that follows a thread ends before the thread's last switch.
                if let Some(cpu) = cpu {
                    self.schedule.leave(cpu, moment, thread);
                }
            }
            LogEntry::Comm { thread, name, exec } => {
                let life = self.life(moment, thread)?;
                life.rename(moment, name);
                let process = life.process;
                if exec {
                    self.history.exec(process, moment)?;
                    self.anonymous.remove(&process);
                    self.launched.get_or_insert(process);
                }
            }
            LogEntry::Map { thread, map } => self.map(moment, thread, &map)?,
            LogEntry::Seen(thread) => drop(self.identify(moment, thread)?),
            LogEntry::Switch { cpu, from, to } => {
                if let Some(thread) = from {
                    let thread = self.identify(moment, thread)?;
                    self.schedule.leave(cpu, moment, thread);
                }
                if let Some(thread) = to {
                    let thread = self.identify(moment, thread)?;
                    self.schedule.arrive(cpu, moment, thread);
                }
            }
            LogEntry::Start { cpu, thread } => {
                let thread = self.identify(moment, thread)?;
                self.schedule.start(cpu, moment, thread);
            }
            LogEntry::Drain { cpu, tid } => self.schedule.drain(cpu, moment, tid),
            LogEntry::TextPoke(_) | LogEntry::Symbol { .. } if !self.recording.traces_kernel => {}
            LogEntry::TextPoke(poke) => {
                self.history.change_kernel(moment, patch(poke.address, poke.new), true)?;
            }
            LogEntry::Symbol { freed: true, .. } => {}
            LogEntry::Symbol { map, .. } => {
                self.history.change_kernel(moment, self.loaded(&map), false)?;
                if moment > 0 && self.recording.kcore.is_some() {
                    let (version, _) = self.history.version_at(NO_PROCESS, moment);
                    let entry = CodeEntry { version, ..self.loaded(&map) };
                    self.history.shared.kcore.push(entry);
                }
            }
        }
        Ok(())
    }

    /// Fills in a pid that the record lacks, or takes note of the one that it has.
    fn identify(&mut self, moment: u64, thread: Thread) -> Result<Thread, TooMany> {
        let pid = match thread.pid {
            _ if thread.tid == NONE => NONE,
            NONE if thread.tid == 0 => self.life(moment, Thread { pid: 0, tid: 0 })?.pid,
            NONE => self.threads.current(thread.tid).map_or(NONE, |life| life.pid),
            _ => self.life(moment, thread)?.pid,
        };
        Ok(Thread { pid, ..thread })
    }

    /// The thread, which is taken to have begun unseen if no record has named it yet.
    fn life(&mut self, moment: u64, Thread { pid, tid }: Thread) -> Result<&mut Lifetime, TooMany> {
        if self.threads.current(tid).is_none_or(|life| life.pid != pid) {
            let process = match pid == tid {
                true => self.history.spawn(None)?,
                false => self.life(moment, Thread { pid, tid: pid })?.process,
            };
            self.threads.begin(moment, tid, pid, process);
        }
        Ok(self.threads.current(tid).expect("it has begun"))
    }

    fn fork(&mut self, moment: u64, task: Task, copies_code: bool) -> Result<(), TooMany> {
        let Task { pid, ppid, tid, ptid, .. } = task;
        if !copies_code {
            return self.life(moment, Thread { pid, tid }).map(drop);
        }
        let parent = self.life(moment, Thread { pid: ppid, tid: ptid })?;
        let (name, parent) = (parent.name(), parent.process);
        let process = match pid == tid {
            true => self.history.spawn(Some(parent))?,
            false => self.life(moment, Thread { pid, tid: pid })?.process,
        };
        let life = self.threads.begin(moment, tid, pid, process);
        name.into_iter().for_each(|name| life.rename(moment, name));
        Ok(())
    }

    fn map(&mut self, moment: u64, thread: Thread, map: &RecordedMapping) -> Result<(), TooMany> {
        let process = self.life(moment, thread)?.process;
        let library = self.recording.images.library_in(&map.path, map.pgoff);
        let (path, pgoff) =
            library.as_ref().map_or((&map.path, map.pgoff), |(path, at)| (path, *at));
        let binary = self.binary(path, map);
        if !binary.is_anonymous() {
            self.binaries.push(binary.clone());
            self.anonymous.remove(&process);
        } else if !self.anonymous.entry(process).or_default().insert((map.start, map.len)) {
            return Ok(());
        }
        if is_jitdump(&map.path) {
            return self.jit.add_dump(moment, process, binary, self.recording);
        }
        if self.launched == Some(process) {
            self.program.get_or_insert(binary.clone());
        }
        let entry = CodeEntry::new(map.start, map.len, pgoff, Backing::File(binary));
        self.history.map(process, moment, entry)
    }

    fn finish(self) -> Sideband {
        let Recording { clock, has_times, own_clock, starts_at_exec, target, .. } = *self.recording;
        let traces_kernel = self.recording.traces_kernel;
        let traces_idle = traces_kernel && !starts_at_exec && target.is_none();
        let target = target.map_or(NO_PROCESS, |tid| self.threads.at(Some(tid), 0).1);
        let attached =
            self.history.process(target).files.entries().first().and_then(CodeEntry::binary);
        let program = attached.filter(|_| !starts_at_exec).cloned().or(self.program);
        let mut seen = HashSet::default();
        let binaries = program.into_iter().chain(self.binaries);
        Sideband {
            runs: Vec::new(),
            sources: Vec::new(),
            files: Vec::new(),
            clock,
            has_times,
            timed: has_times && !own_clock,
            traces_idle,
            thread_switch: if traces_kernel { OnceLock::new() } else { None.into() },
            schedule: self.schedule,
            threads: self.threads,
            history: self.history,
            guest: Guest::new(self.recording.images),
            binaries: binaries.filter(|binary| seen.insert(Arc::as_ptr(binary))).collect(),
        }
    }
}
