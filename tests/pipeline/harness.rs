//! Decodes a capture through the library, and compares what comes out with the reference walker.

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Display};
use std::io::Cursor;
use std::ops::Range;
use std::path::{Path, PathBuf};

use auxtrace::internals::perfdata::{PerfReader, Record};
use auxtrace::{Capture, Decoder, Opener, Reason, Report, View};
use auxtrace_synth::etm::{self, Buffer};
use auxtrace_synth::{Arch, Branch, Expected, Program, Sample, pt};
use tempfile::TempDir;

use crate::maker::{Flows, Maker, Setup, Sink, Thread, Unit};

pub const PROCESS: Thread = Thread { pid: 100, tid: 100 };
const PERIOD: usize = 37;
const DEPTH: usize = 9;
/// Chunk sizes and thread counts, besides the default size on one thread.
const DIVISIONS: [(usize, usize); 2] = [(16, 1), (208, 3)];

pub fn seeds(count: u64) -> Range<u64> {
    let effort = std::env::var("TRACE_TEST_EFFORT").map_or(1, |text| text.parse().unwrap());
    0..count * effort
}

/// One of each way to write trace.
pub fn units() -> impl Iterator<Item = Unit> {
    let etm = |sink| {
        let options =
            etm::Options { ete: sink == Sink::Trbe, sync_period: 256, ..etm::Options::default() };
        Unit::Etm(options, sink)
    };
    let pt = Unit::Pt(pt::Options { psb_period: 512, ..pt::Options::default() });
    [Sink::Own, Sink::Shared, Sink::Trbe].map(etm).into_iter().chain([pt])
}

/// Each of those, per thread and per CPU.
pub fn setups() -> impl Iterator<Item = Setup> {
    units().flat_map(|unit| [Setup::per_thread(unit.clone()), Setup::per_cpu(unit, 4)])
}

pub fn random_setup(arch: Arch, seed: u64) -> Setup {
    let mut rng = fastrand::Rng::with_seed(!seed);
    let unit = match arch {
        Arch::A64 => {
            let options = etm::Options::random(seed);
            let sinks = [Sink::Own, Sink::Shared, Sink::Trbe];
            Unit::Etm(options, sinks[rng.usize(..2 + usize::from(options.ete))])
        }
        Arch::X86_64 => Unit::Pt(pt::Options::random(seed)),
    };
    let setup = if rng.bool() { Setup::per_thread(unit) } else { Setup::per_cpu(unit, 3) };
    Setup { drain_at: 1 << rng.u32(..16), seed, ..setup }
}

/// A capture and its code, in a folder that is kept if the test fails.
pub struct Case {
    folder: TempDir,
    capture: PathBuf,
    about: String,
}

impl Case {
    pub fn record<T>(setup: Setup, play: impl FnOnce(&mut Maker) -> T) -> (Self, T) {
        let (folder, about) = (TempDir::new().unwrap(), format!("{setup:?}"));
        let mut maker = Maker::new(folder.path(), setup);
        let played = play(&mut maker);
        let capture = maker.finish();
        (Self { folder, capture, about }, played)
    }

    pub fn snapshot(programs: &[Program], sources: &[(u8, etm::Options)], buffer: Buffer) -> Self {
        let (folder, about) = (TempDir::new().unwrap(), format!("{sources:?}"));
        etm::write_snapshot(folder.path(), programs, sources, buffer).unwrap();
        let capture = folder.path().into();
        Self { folder, capture, about }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn open(&self) -> Capture {
        Opener::new().symfs(self.folder()).open(&self.capture).unwrap()
    }

    /// Decodes it with the work divided in several ways, which must all give the same bytes.
    pub fn decode_every_way(&self) -> Decoded {
        let plain = self.decode(None, 1);
        for (chunk_bytes, jobs) in DIVISIONS {
            let divided = self.decode(Some(chunk_bytes), jobs);
            let about = format!("chunks of {chunk_bytes} on {jobs} threads: {self}");
            assert_same("gap", &divided.gaps(), &plain.gaps(), &about);
            for (name, bytes) in &divided.outputs {
                if *bytes != plain.outputs[name] {
                    assert_same(name, &lines(bytes), &lines(&plain.outputs[name]), &about);
                    panic!("the headers of {name} differ in {about}");
                }
            }
        }
        plain
    }

    pub fn decode(&self, chunk_bytes: Option<usize>, jobs: usize) -> Decoded {
        let capture = self.open();
        let decoder = capture.decoder().jobs(jobs).chunk_bytes(chunk_bytes);
        let itrace = format!("i{PERIOD}il{DEPTH}").parse().unwrap();
        let [mut samples, mut exact] = [(); 2].map(|()| Cursor::new(Vec::new()));
        let report = decoder.write_samples(&itrace, &mut samples).unwrap();
        decoder.write_exact_samples(DEPTH, &mut exact).unwrap();
        let instructions = View::instructions(&fields("tid ip"), |_, _, _| unreachable!());
        let branches = View::branches(&fields("tid from to cpu time"));
        let outputs = BTreeMap::from([
            ("instructions", text(&decoder, &instructions.unwrap())),
            ("branches", text(&decoder, &branches.unwrap())),
            ("samples", samples.into_inner()),
            ("exact", exact.into_inner()),
        ]);
        let decoded =
            Decoded { threads: threads(&outputs), outputs, report, about: self.to_string() };
        decoded.assert_adds_up();
        decoded
    }
}

impl Display for Case {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}, {}", self.capture.display(), self.about)
    }
}

impl Drop for Case {
    fn drop(&mut self) {
        self.folder.disable_cleanup(std::thread::panicking());
    }
}

fn fields(names: &str) -> Vec<String> {
    names.split(' ').map(String::from).collect()
}

fn text(decoder: &Decoder, view: &View) -> Vec<u8> {
    let mut out = Vec::new();
    decoder.write_text(view, &mut out).unwrap();
    out
}

/// An output's lines or records, for saying where two differ.
fn lines(output: &[u8]) -> Vec<String> {
    let Ok(reader) = PerfReader::new(output) else {
        return String::from_utf8_lossy(output).lines().map(String::from).collect();
    };
    let mut records = reader.records();
    std::iter::from_fn(|| Some(format!("{:x?}", records.read().unwrap()?.parse()))).collect()
}

/// What the outputs say of one thread.
#[derive(Default, PartialEq)]
pub struct Flow {
    pub instructions: Vec<u64>,
    pub branches: Vec<Branch>,
    pub samples: Vec<Sample>,
    /// The stacks of the exact samples, end to end.
    exact: Vec<Branch>,
}

fn threads(outputs: &BTreeMap<&str, Vec<u8>>) -> BTreeMap<u32, Flow> {
    let mut threads = BTreeMap::<u32, Flow>::new();
    for view in ["instructions", "branches"] {
        for line in str::from_utf8(&outputs[view]).unwrap().lines() {
            let mut words = line.split(' ');
            let tid: i32 = words.next().unwrap().parse().unwrap();
            let flow = threads.entry(tid as u32).or_default();
            let mut address = || u64::from_str_radix(words.next().unwrap(), 16).unwrap();
            match view {
                "instructions" => flow.instructions.push(address()),
                _ => flow.branches.push(Branch { from: address(), to: address() }),
            }
        }
    }
    for file in ["samples", "exact"] {
        let reader = PerfReader::new(&outputs[file]).unwrap();
        let mut records = reader.records();
        while let Some(record) = records.read().unwrap() {
            let Record::Sample(sample) = record.parse().unwrap() else {
                continue;
            };
            let flow = threads.entry(sample.id.tid).or_default();
            let stack = sample
                .branches
                .iter()
                .map(|entry| Branch { from: entry.from.get(), to: entry.to.get() });
            match file {
                "samples" => flow.samples.push(Sample { ip: sample.ip, stack: stack.collect() }),
                _ => flow.exact.extend(stack.rev()),
            }
        }
    }
    threads
}

pub struct Decoded {
    pub threads: BTreeMap<u32, Flow>,
    pub outputs: BTreeMap<&'static str, Vec<u8>>,
    pub report: Report,
    about: String,
}

impl Decoded {
    pub fn reasons(&self) -> Vec<Reason> {
        self.report.gaps.iter().map(|gap| gap.reason).collect()
    }

    fn gaps(&self) -> Vec<(Reason, u64, u64, Option<u64>)> {
        let gaps = self.report.gaps.iter();
        gaps.map(|gap| (gap.reason, gap.offset, gap.bytes, gap.address)).collect()
    }

    /// It is these flows, with no gap.
    #[track_caller]
    pub fn assert_is_all_of(&self, flows: &Flows) {
        assert_same("gap", &self.gaps(), &[], &self.about);
        self.assert_is(flows);
    }

    #[track_caller]
    pub fn assert_is(&self, flows: &Flows) {
        let tids: [Vec<_>; 2] = [self.threads.keys().collect(), flows.keys().collect()];
        assert_same("thread", &tids[0], &tids[1], &self.about);
        for (tid, flow) in flows {
            let (decoded, expected) = (&self.threads[tid], Expected::of(flow));
            let about = format!("thread {tid} of {}", self.about);
            assert_same("instruction", &decoded.instructions, &expected.instructions, &about);
            assert_same("branch", &decoded.branches, &expected.branches, &about);
            assert_same("sample", &decoded.samples, &expected.samples(PERIOD, DEPTH), &about);
        }
    }

    /// What must hold of any trace, however damaged.
    fn assert_adds_up(&self) {
        let (report, about) = (&self.report, &self.about);
        let accounted = report.decoded_bytes + report.padding_bytes + report.gap_bytes;
        assert_eq!(accounted, report.trace_bytes, "{about}");
        let listed: u64 = report.gaps.iter().map(|gap| gap.bytes).sum();
        assert_eq!(listed, report.gap_bytes, "{about}");
        let total =
            |count: fn(&Flow) -> usize| self.threads.values().map(count).sum::<usize>() as u64;
        assert_eq!(total(|flow| flow.instructions.len()), report.instructions, "{about}");
        assert_eq!(total(|flow| flow.branches.len()), report.branches, "{about}");
        for flow in self.threads.values() {
            assert_same("exact branch", &flow.exact, &flow.branches, about);
        }
    }
}

/// Names the first difference, as the lists are too long to print.
#[track_caller]
fn assert_same<T: PartialEq + Debug>(what: &str, got: &[T], wanted: &[T], about: &str) {
    let index = got.iter().zip(wanted).take_while(|(a, b)| a == b).count();
    let (got, wanted) = (got.get(index), wanted.get(index));
    assert!(got == wanted, "{what} {index} is {got:x?}\nand not {wanted:x?}\nin {about}");
}

pub fn is_subsequence<T: PartialEq>(part: &[T], whole: &[T]) -> bool {
    let mut rest = whole.iter();
    part.iter().all(|item| rest.any(|other| other == item))
}
