//! Writes a perf.data file record by record, beside the binaries that it names.

use std::fs;
use std::io::Cursor;
use std::path::PathBuf;

use auxtrace::internals::capture::{Capture, Options, Run};
use auxtrace::internals::image::{Images, Search};
use auxtrace::internals::perfdata::sample_type::*;
use auxtrace::internals::perfdata::*;
use auxtrace_flow::{Context, Reason, Scope, Time};
use auxtrace_synth::{Arch, Assembler, Op, Program};
use tempfile::TempDir;

pub const PMU: u32 = 8;
pub const TID_A: u32 = 100;
pub const MS: u64 = 1_000_000;

pub struct File {
    pub folder: TempDir,
    pub writer: PerfWriter<Cursor<Vec<u8>>>,
    pub features: Features<'static>,
    /// The `sample_id` of the next records.
    pub id: SampleId,
    pub per_cpu: bool,
    pub search: Search,
    arch: Arch,
}

/// A user-only trace event. Per thread, its records have neither time nor CPU.
pub fn attr(per_cpu: bool) -> Attr {
    Attr {
        kind: PMU,
        config: 1 << 10,
        sample_type: IP | TID | IDENTIFIER | if per_cpu { TIME | CPU } else { 0 },
        flags: attr_flag::SAMPLE_ID_ALL | attr_flag::EXCLUDE_KERNEL,
        ..Attr::default()
    }
}

/// ETMv4 units that trace context ids, with trace ids from 0x10 in steps of 2.
pub fn etm_info(cpus: u32) -> AuxtraceInfo {
    let cpu = |cpu| {
        let (trcconfigr, trctraceidr) = (1 << 6, 0x10 + 2 * cpu);
        let registers = Etm4Registers { trcconfigr, trctraceidr, ..Default::default() };
        CsEtmCpu { cpu, registers: CsEtmRegisters::Etm4(registers) }
    };
    let cpus = (0..cpus).map(cpu).collect();
    AuxtraceInfo::CsEtm(CsEtmInfo { version: 1, pmu_type: PMU, snapshot: false, cpus })
}

/// A tick is a nanosecond.
pub fn pt_info() -> IntelPtInfo {
    IntelPtInfo {
        pmu_type: PMU,
        time_mult: 1,
        cap_user_time_zero: true,
        tsc_bit: 1 << 10,
        per_cpu_mmaps: true,
        ..IntelPtInfo::default()
    }
}

impl File {
    pub fn new(attrs: &[Attr], info: AuxtraceInfo) -> Self {
        let event = |(id, &attr)| RecordedEvent { attr, ids: vec![id], name: format!("event{id}") };
        let events = (1..).zip(attrs).map(event).collect();
        let folder = TempDir::new().unwrap();
        let mut file = Self {
            search: Search { symfs: vec![folder.path().into()], ..Search::default() },
            folder,
            writer: PerfWriter::new(Cursor::new(Vec::new()), events).unwrap(),
            features: Features::default(),
            id: SampleId { pid: TID_A, tid: TID_A, id: 1, ..SampleId::default() },
            per_cpu: attrs[0].samples(TIME),
            arch: if matches!(info, AuxtraceInfo::IntelPt(_)) { Arch::X86_64 } else { Arch::A64 },
        };
        file.add(Record::AuxtraceInfo(info));
        file
    }

    /// A page of code for the traced processor, whose every byte is `mark`.
    pub fn marked(&self, mark: u8, base: u64) -> Program {
        let mut code = Assembler::new(self.arch, base);
        code.function("_text");
        for _ in 0..1024 {
            code.raw(Op::Plain, &[mark; 4]);
        }
        code.finish()
    }

    pub fn etm(per_cpu: bool) -> Self {
        Self::new(&[attr(per_cpu)], etm_info(4))
    }

    pub fn pt(per_cpu: bool) -> Self {
        Self::new(&[attr(per_cpu)], AuxtraceInfo::IntelPt(pt_info()))
    }

    pub fn add(&mut self, record: Record) -> &mut Self {
        self.writer.write_record(&record, &self.id).unwrap();
        self
    }

    pub fn at(&mut self, time: u64) -> &mut Self {
        self.id.time = time;
        self
    }

    pub fn on(&mut self, cpu: u32) -> &mut Self {
        self.id.cpu = cpu;
        self
    }

    pub fn by(&mut self, pid: u32, tid: u32) -> &mut Self {
        (self.id.pid, self.id.tid) = (pid, tid);
        self
    }

    pub fn thread(&self) -> Thread {
        Thread { pid: self.id.pid, tid: self.id.tid }
    }

    pub fn start(&mut self) -> &mut Self {
        self.add(Record::ItraceStart(self.thread()))
    }

    pub fn switch(&mut self, out: bool) -> &mut Self {
        self.add(Record::Switch(Switch { out, other: None }))
    }

    pub fn comm(&mut self, name: &str, exec: bool) -> &mut Self {
        let Thread { pid, tid } = self.thread();
        self.add(Record::Comm(Comm { pid, tid, name: name.as_bytes(), exec }))
    }

    pub fn fork(&mut self, pid: u32, tid: u32) -> &mut Self {
        let SampleId { pid: ppid, tid: ptid, time, .. } = self.id;
        self.add(Record::Fork(Task { pid, ppid, tid, ptid, time }))
    }

    pub fn exit(&mut self) -> &mut Self {
        let SampleId { pid, tid, time, .. } = self.id;
        self.add(Record::Exit(Task { pid, tid, time, ..Task::default() }))
    }

    pub fn mmap(&mut self, path: &str, start: u64, len: u64, pgoff: u64) -> &mut Self {
        let (Thread { pid, tid }, path) = (self.thread(), path.as_bytes());
        self.add(Record::Mmap(Mmap { pid, tid, start, len, pgoff, path, ..Mmap::default() }))
    }

    /// Maps the page of a [`marked`](Self::marked) binary.
    pub fn map(&mut self, mark: u8, start: u64) -> &mut Self {
        let name = format!("/lib{mark}.so");
        if !self.path(&name).exists() {
            self.save(&name, &self.marked(mark, 0x1000).elf());
        }
        self.mmap(&name, start, 0x1000, Program::FILE_OFFSET)
    }

    pub fn aux(&mut self, offset: u64, size: u64, flags: u64) -> &mut Self {
        self.add(Record::Aux(Aux { offset, size, flags }))
    }

    pub fn trace(&mut self, offset: u64, bytes: &[u8]) -> &mut Self {
        let cpu = if self.per_cpu { self.id.cpu } else { NONE };
        let record = Auxtrace { offset, tid: self.id.tid, cpu, ..Auxtrace::default() };
        self.writer.write_auxtrace(record, &[bytes]).unwrap();
        self
    }

    /// The `index`th run of 16 bytes in this buffer.
    pub fn run(&mut self, index: u64) -> &mut Self {
        self.aux(16 * index, 16, 0).trace(16 * index, &[1; 16])
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name.trim_start_matches('/'))
    }

    pub fn save(&self, name: &str, bytes: &[u8]) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    /// Writes the file as `data`, so that its folder is a capture too.
    pub fn finish(self) -> Saved {
        let bytes = self.writer.finish(self.features).unwrap().into_inner();
        fs::write(self.folder.path().join("data"), &bytes).unwrap();
        Saved { folder: self.folder, search: self.search, bytes }
    }

    pub fn open(self) -> Opened {
        let saved = self.finish();
        Opened { capture: saved.open().unwrap(), saved }
    }
}

pub struct Saved {
    pub folder: TempDir,
    pub search: Search,
    pub bytes: Vec<u8>,
}

impl Saved {
    pub fn open(&self) -> Result<Capture, auxtrace::internals::capture::Error> {
        let options = Options { images: Images::new(self.search.clone()).unwrap(), raw: None };
        Capture::open(self.folder.path(), &options)
    }

    /// Opens other bytes in its place. An earlier capture of it must be gone.
    pub fn open_as(&self, bytes: &[u8]) -> Result<Capture, auxtrace::internals::capture::Error> {
        fs::write(self.folder.path().join("data"), bytes).unwrap();
        self.open()
    }
}

pub struct Opened {
    pub capture: Capture,
    pub saved: Saved,
}

impl Opened {
    pub fn runs(&self) -> Vec<&Run> {
        runs(&self.capture)
    }

    /// The scope of an ETM source whose context id is `tid`.
    pub fn within(&self, run: usize, source: usize, tid: u32) -> Scope {
        let context = Context { context_id: Some(tid), ..Context::default() };
        self.capture.system.scope(self.runs()[run].id, source, &context, Time::Unknown)
    }

    /// The scope of the first PT source.
    pub fn at(&self, time: u64) -> Scope {
        self.capture.system.scope(0, 0, &Context::default(), Time::At(time))
    }

    /// The byte of code at an address.
    pub fn code(&self, scope: Scope, address: u64) -> Result<u8, Reason> {
        let region = self.capture.system.region(scope.space, address).map_err(|it| it.reason)?;
        assert!(region.addresses.contains(&address));
        Ok(region.code.bytes()[region.offset + (address - region.addresses.start) as usize])
    }
}

pub fn runs(capture: &Capture) -> Vec<&Run> {
    capture.streams.iter().flat_map(|stream| &stream.runs).collect()
}

pub fn bytes(run: &Run) -> Vec<u8> {
    run.spans.iter().flat_map(|span| span.bytes.iter().copied()).collect()
}

/// Each run's trace, and whether there is a loss before it and after it.
pub fn layout(capture: &Capture) -> Vec<(bool, Vec<u8>, bool)> {
    let describe = |run: &Run| (run.lost_before.is_some(), bytes(run), run.lost_after.is_some());
    runs(capture).into_iter().map(describe).collect()
}

/// Bytes that are never zero and do not repeat soon.
pub fn stream(len: usize) -> Vec<u8> {
    (0..len as u32).map(|n| (n.wrapping_mul(0x9e37_79b1) >> 24) as u8 | 1).collect()
}

pub fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases: 100,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
