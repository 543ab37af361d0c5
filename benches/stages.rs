//! Each stage of decoding by itself, on one thread: `cargo bench --bench stages`.
//!
//! The flow is random, so a processor predicts it worse than a real program's.

use std::hint::black_box;
use std::sync::LazyLock;

use auxtrace::internals::capture::{self, Capture};
use auxtrace::internals::image::{Images, Search};
use auxtrace::internals::output::{Exact, Sampler};
use auxtrace::internals::pipeline::{
    self, DecodedChunk, Index, Merge, Output, Reader, Stitcher, Stretch, Workers,
};
use auxtrace_etm::frames::Unpacked;
use auxtrace_flow::Workspace;
use auxtrace_synth::{Odds, etm};
use auxtrace_testing::maker::{Maker, Setup, Sink, Unit, Workload};
use divan::Bencher;
use divan::counter::{BytesCount, ItemsCount};
use tempfile::TempDir;

const PROTOCOLS: [&str; 2] = ["etm", "pt"];

fn main() {
    LazyLock::force(&CAPTURES);
    divan::main();
}

static CAPTURES: LazyLock<[(Capture, TempDir); 2]> = LazyLock::new(|| {
    // Without frames, as the walk by itself would not know their trace id.
    let ete = Unit::Etm(etm::Options { ete: true, ..etm::Options::default() }, Sink::Trbe);
    [ete, Unit::pt()].map(|unit| {
        let folder = tempfile::tempdir().unwrap();
        let mut maker = Maker::new(folder.path(), Setup::per_cpu(unit, 1));
        let (functions, slice_length, odds) = (200, 5_000_000, Odds::CALM);
        Workload { functions, slice_length, odds, ..Workload::default() }
            .stream(&mut maker, |_, _| {});
        let search = Search { symfs: vec![folder.path().into()], ..Search::default() };
        let options = capture::Options { images: Images::new(search).unwrap(), raw: None };
        (Capture::open(&maker.finish(), &options).unwrap(), folder)
    })
});

fn capture(protocol: &str) -> &'static Capture {
    &CAPTURES[usize::from(protocol == "pt")].0
}

/// Unpacking a chunk of formatter frames.
#[divan::bench]
fn frames(bencher: Bencher) {
    let data: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(240 << 10).collect();
    let (frames, mut unpacked) = (etm::frames(0x10, &data), Unpacked::default());
    bencher.counter(BytesCount::of_slice(&frames)).bench_local(|| {
        unpacked.clear();
        unpacked.unpack(&frames, 0, &mut None)
    });
}

/// The general parser, which `show packets` uses. The walk needs it only for rare packets.
#[divan::bench(args = PROTOCOLS, sample_count = 10)]
fn packets(bencher: Bencher, protocol: &str) {
    let capture = capture(protocol);
    bencher.counter(BytesCount::new(capture.trace_bytes())).bench_local(|| {
        pipeline::list_packets(capture, &mut |packet| {
            black_box(packet.offset);
            Ok(())
        })
    });
}

/// Joining the tapes.
#[divan::bench(args = PROTOCOLS, sample_count = 10)]
fn stitch(bencher: Bencher, protocol: &str) {
    let workers = Workers::new(capture(protocol));
    let workspace = || Workspace::new(&*workers.capture.system);
    let mut own = workspace();
    bencher
        .counter(BytesCount::new(workers.capture.trace_bytes()))
        .with_inputs(|| decode(&workers, &mut workspace()).collect::<Vec<_>>())
        .bench_local_values(|chunks| {
            let mut stitcher = Stitcher::new(&workers, Merge::new(true));
            chunks.into_iter().for_each(|decoded| stitcher.stitch(decoded, &mut own));
            stitcher
        });
}

/// From tapes to samples in memory. The items are instructions.
#[divan::bench(args = ["i100000il64", "i10000il64", "b", "exact"], sample_count = 10)]
fn write(bencher: Bencher, samples: &str) {
    let capture = capture("etm");
    match samples {
        "exact" => render(bencher, capture, &Exact::new(capture, 64)),
        itrace => render(bencher, capture, &Sampler::new(capture, &itrace.parse().unwrap())),
    }
}

fn decode<'a>(
    workers: &Workers<'a>,
    workspace: &mut Workspace,
) -> impl Iterator<Item = DecodedChunk<'a>> {
    let index = Index::new(workers.capture, pipeline::default_chunk_bytes(workers.capture));
    (0..index.count()).map(move |it| workers.decode(index.chunk(workers.capture, 0, it), workspace))
}

fn render<O: Output>(bencher: Bencher, capture: &Capture, output: &O) {
    let kept = pipeline::run(capture, &Keep(output.batch_instructions())).unwrap();
    let (mut code, mut out) = (capture.reader(), Vec::new());
    bencher.counter(ItemsCount::new(kept.report.instructions)).bench_local(|| {
        let (mut carry, mut tally) = Default::default();
        for batch in &kept.carry {
            out.clear();
            let prelude = output.prepare(&mut carry, batch, &mut code);
            output.render(prelude, batch, &mut code, &mut tally, &mut out);
            black_box(&out);
        }
    });
}

/// Keeps the flow, in batches of so many instructions.
struct Keep(u64);

impl Output for Keep {
    type Carry = Vec<Vec<Stretch>>;
    type Prelude = ();
    type Tally = ();

    fn batch_instructions(&self) -> u64 {
        self.0
    }

    fn prepare(&self, kept: &mut Self::Carry, batch: &[Stretch], _: &mut Reader) {
        kept.push(batch.to_vec());
    }

    fn render(&self, (): (), _: &[Stretch], _: &mut Reader, (): &mut (), _: &mut Vec<u8>) {}
}
