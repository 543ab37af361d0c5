//! Makes perf.data captures of known flows, as the kernel and perf would write them.
//!
//! It streams, so a capture can be far larger than memory.
//!
//! ```ignore
//! let mut maker = Maker::new(folder, Setup::per_cpu(Unit::etm(), 2));
//! let thread = Thread { pid: 100, tid: 100 };
//! maker.exec(thread, "app");
//! maker.map(thread, "/bin/app", &programs[0]);
//! maker.run(thread, 0, &runner.flow(10_000));
//! maker.run(thread, 1, &runner.flow(10_000));
//! let capture = maker.finish(); // to be decoded with `--symfs folder`
//! ```

pub mod dialects;
mod hardware;
mod samples;
mod setup;
mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::BufWriter;
use std::path::{Path, PathBuf};

pub use auxtrace::internals::perfdata::Thread;
use auxtrace::internals::perfdata::{
    Aux, Auxtrace, BuildIdRecord, Comm, Features, Mmap, NONE, PerfWriter, Record, SampleId, Switch,
    Task, misc,
};
use auxtrace_synth::{Program, Step};
use hardware::Hardware;
pub use hardware::Mode;
pub use samples::Samples;
use setup::{CLOCK, SIDEBAND_EVENT, TRACE_EVENT};
pub use setup::{Setup, Sink, Unit};
pub use workload::{Flows, Workload};

/// Ticks that pass before and after each record. An instruction takes one.
const KERNEL_TICKS: u64 = 1000;

/// One AUX buffer.
#[derive(Default)]
struct Buffer {
    index: u32,
    /// Where `undrained` starts in its stream.
    offset: u64,
    undrained: Vec<u8>,
}

pub struct Maker {
    folder: PathBuf,
    setup: Setup,
    writer: PerfWriter<BufWriter<File>>,
    features: Features<'static>,
    hardware: Hardware,
    /// By CPU, or by thread.
    buffers: BTreeMap<u32, Buffer>,
    /// Each CPU's trace, where only samples save any.
    rings: BTreeMap<u32, Vec<u8>>,
    /// The thread on each busy CPU.
    running: BTreeMap<u32, Thread>,
    /// The paths whose build ids are recorded.
    binaries: BTreeSet<String>,
    undrained: usize,
    trace_bytes: u64,
    now: u64,
}

impl Maker {
    /// Starts `folder/perf.data`. The binaries go under `folder` too.
    pub fn new(folder: &Path, setup: Setup) -> Self {
        let file = BufWriter::new(File::create(folder.join("perf.data")).unwrap());
        let mut writer = PerfWriter::new(file, setup.events()).unwrap();
        for record in [Record::TimeConv(CLOCK), Record::AuxtraceInfo(setup.auxtrace_info())] {
            writer.write_record(&record, &SampleId::default()).unwrap();
        }
        let mut maker = Self {
            folder: folder.into(),
            setup: setup.clone(),
            writer,
            features: setup.features(),
            hardware: Hardware::new(setup.clone()),
            buffers: BTreeMap::new(),
            rings: BTreeMap::new(),
            running: BTreeMap::new(),
            binaries: BTreeSet::new(),
            undrained: 0,
            trace_bytes: 0,
            now: 1 << 40,
        };
        for (cpu, id) in (0..setup.cpus).filter_map(|cpu| Some((cpu, setup.hw_id(cpu)?))) {
            maker.write(TRACE_EVENT, Thread { pid: 0, tid: 0 }, cpu, Record::HwId(id));
        }
        maker
    }

    /// The time on perf's clock.
    pub fn nanoseconds(&self) -> u64 {
        CLOCK.zero + ((self.now * CLOCK.mult) >> CLOCK.shift)
    }

    /// How many bytes the AUX records cover so far.
    pub fn trace_bytes(&self) -> u64 {
        self.trace_bytes
    }

    /// The process drops its mappings and takes a name.
    pub fn exec(&mut self, thread: Thread, name: &str) {
        let comm = Comm { pid: thread.pid, tid: thread.tid, name: name.as_bytes(), exec: true };
        self.sideband(thread, Record::Comm(comm));
    }

    /// A new thread if the pids are the same, and else a new process.
    pub fn fork(&mut self, parent: Thread, child: Thread) {
        self.sideband(parent, Record::Fork(self.task(parent, child)));
    }

    pub fn exit(&mut self, thread: Thread) {
        self.sideband(thread, Record::Exit(self.task(thread, thread)));
    }

    /// Maps a program at its base. The first time that `path` is named, its ELF file is written.
    pub fn map(&mut self, thread: Thread, path: &str, program: &Program) {
        if !self.binaries.contains(path) {
            let file = self.folder.join(path.trim_start_matches('/'));
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, program.elf()).unwrap();
            self.build_id(path, &program.build_id());
        }
        let len = program.code.len().next_multiple_of(0x1000) as u64;
        self.map_file(thread, path, program.base..program.base + len, Program::FILE_OFFSET);
    }

    /// Maps a file that the caller provides, or that is missing.
    pub fn map_file(
        &mut self,
        thread: Thread,
        path: &str,
        range: std::ops::Range<u64>,
        offset: u64,
    ) {
        let mmap = Mmap {
            pid: thread.pid,
            tid: thread.tid,
            start: range.start,
            len: range.end - range.start,
            pgoff: offset,
            path: path.as_bytes(),
            ..Mmap::default()
        };
        self.sideband(thread, Record::Mmap(mmap));
    }

    pub fn build_id(&mut self, path: &str, id: &[u8]) {
        self.binaries.insert(path.into());
        let (cpumode, path) = (misc::USER, path.as_bytes());
        self.features.add_build_id(BuildIdRecord { cpumode, id, path });
    }

    /// Any record of the sideband event.
    pub fn sideband(&mut self, thread: Thread, record: Record) {
        let running = self.running.iter().find(|(_, other)| **other == thread);
        let cpu = running.map_or(0, |(&cpu, _)| cpu);
        self.write(SIDEBAND_EVENT, thread, cpu, record);
    }

    /// One time slice, which is one AUX record.
    pub fn run(&mut self, thread: Thread, cpu: u32, flow: &[Step]) {
        self.switch_in(thread, cpu);
        self.steps(cpu, flow);
        self.switch_out(cpu);
    }

    /// Starts a time slice. Until it ends, other CPUs can run and mappings can change.
    pub fn switch_in(&mut self, thread: Thread, cpu: u32) {
        self.running.insert(cpu, thread);
        self.switch(thread, cpu, false);
        self.write(TRACE_EVENT, thread, cpu, Record::ItraceStart(thread));
        self.hardware.start(cpu, thread.tid);
    }

    /// The next step, which is a start, an exception or a return from one, leads into `mode`.
    pub fn enter(&mut self, cpu: u32, mode: Mode) {
        self.hardware.enter(cpu, mode);
    }

    pub fn steps(&mut self, cpu: u32, flow: &[Step]) {
        for step in flow {
            self.now += 1;
            self.hardware.step(cpu, step, self.now);
        }
    }

    pub fn switch_out(&mut self, cpu: u32) {
        self.switch_out_with(cpu, 0, |_| {});
    }

    /// Ends a time slice with more AUX `flags`, and lets `edit` damage its trace.
    pub fn switch_out_with(&mut self, cpu: u32, mut flags: u64, edit: impl FnOnce(&mut Vec<u8>)) {
        let thread = self.running.remove(&cpu).expect("the CPU is idle");
        let mut trace = self.hardware.stop(cpu);
        edit(&mut trace);
        if self.setup.samples.is_some_and(|samples| samples.trace_size != 0) {
            self.rings.entry(cpu).or_default().extend(trace);
            return self.switch(thread, cpu, true);
        }

        let key = if self.setup.per_cpu { cpu } else { thread.tid };
        let index = if self.setup.per_cpu { cpu } else { self.buffers.len() as u32 };
        let buffer = self.buffers.entry(key).or_insert(Buffer { index, ..Buffer::default() });
        let (before, size) = (buffer.undrained.len(), trace.len() as u64);
        let offset = buffer.offset + before as u64;
        buffer.undrained.extend(trace);
        if matches!(self.setup.unit, Unit::Etm(_, Sink::Trbe)) {
            flags |= Aux::CORESIGHT_RAW;
            // The driver aligns the next run, and fills the hole with Ignore packets.
            buffer.undrained.resize(buffer.undrained.len().next_multiple_of(64), 0x70);
        }
        self.undrained += buffer.undrained.len() - before;
        self.trace_bytes += size;

        self.write(TRACE_EVENT, thread, cpu, Record::Aux(Aux { offset, size, flags }));
        self.switch(thread, cpu, true);
        if self.undrained >= self.setup.drain_at {
            self.drain();
        }
    }

    /// Ends the file and gives its path.
    pub fn finish(mut self) -> PathBuf {
        assert!(self.running.is_empty(), "a time slice has not ended");
        self.drain();
        self.writer.finish(self.features).unwrap();
        self.folder.join("perf.data")
    }

    fn drain(&mut self) {
        for (&key, buffer) in &mut self.buffers {
            if buffer.undrained.is_empty() {
                continue;
            }
            let (cpu, tid) = if self.setup.per_cpu { (key, NONE) } else { (NONE, key) };
            let record = Auxtrace {
                offset: buffer.offset,
                reference: self.now,
                idx: buffer.index,
                tid,
                cpu,
                ..Auxtrace::default()
            };
            let trace = std::mem::take(&mut buffer.undrained);
            self.writer.write_auxtrace(record, &[&trace]).unwrap();
            buffer.offset += trace.len() as u64;
        }
        self.undrained = 0;
        self.writer.write_record(&Record::FinishedRound, &SampleId::default()).unwrap();
    }

    fn switch(&mut self, thread: Thread, cpu: u32, out: bool) {
        if self.setup.per_cpu {
            self.write(SIDEBAND_EVENT, thread, cpu, Record::Switch(Switch { out, other: None }));
        }
    }

    fn task(&self, parent: Thread, child: Thread) -> Task {
        Task {
            pid: child.pid,
            ppid: parent.pid,
            tid: child.tid,
            ptid: parent.tid,
            time: self.nanoseconds(),
        }
    }

    fn write(&mut self, event: u64, thread: Thread, cpu: u32, record: Record) {
        self.now += KERNEL_TICKS;
        let id =
            SampleId { pid: thread.pid, tid: thread.tid, time: self.nanoseconds(), id: event, cpu };
        self.writer.write_record(&record, &id).unwrap();
        self.now += KERNEL_TICKS;
    }
}
