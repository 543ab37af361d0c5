//! The report's byte counts, against the sizes of what went into the capture.

use auxtrace::Report;
use auxtrace_synth::etm::{self, Buffer, Formatter, Options};
use auxtrace_synth::{Arch, Odds, Program, Runner, pt};
use fastrand::Rng;

use crate::damage::spoil;
use crate::harness::{Case, PROCESS, seeds};
use crate::maker::{Setup, Unit};

/// Spoils it in a few places, or none, and cuts both ends.
fn damage(trace: &mut Vec<u8>, rng: &mut Rng) {
    (0..rng.u8(..4)).for_each(|_| spoil(trace, rng));
    trace.truncate(rng.usize(trace.len() / 2..=trace.len()));
    trace.drain(..rng.usize(..trace.len() / 4));
}

/// Each of the sources' bytes is decoded or in a gap, and all the others are padding.
#[track_caller]
fn assert_accounts(case: &Case, of_sources: usize, in_all: usize) -> Report {
    let report = case.decode_every_way().report;
    let counted = [report.decoded_bytes + report.gap_bytes, report.padding_bytes];
    assert_eq!(counted, [of_sources, in_all - of_sources].map(|bytes| bytes as u64), "{case}");
    report
}

#[test]
fn every_byte_of_damaged_etm_is_counted_once() {
    for seed in seeds(12) {
        let mut rng = Rng::with_seed(seed);
        let programs = [Program::random(Arch::A64, 0x40_0000, 20, seed)];
        let flow = Runner::new(&programs, Odds::WILD, seed).flow(2000);
        let sources = [(0x10, Options::random(seed))];
        let mut trace = etm::encode(&flow, sources[0].1, seed);
        damage(&mut trace, &mut rng);
        let bare = Case::snapshot(&programs, &sources, Buffer::Bare(&trace));
        assert_accounts(&bare, trace.len(), trace.len());

        let stray = vec![0xf6; rng.usize(1..100)];
        let mut formatter = Formatter::new(rng.bool().then_some(3));
        formatter.interleave(&[(0x10, &trace), (0x14, &stray)], 30, seed);
        let frames = formatter.take();
        let framed = Case::snapshot(&programs, &sources, Buffer::Frames(&frames));
        let of_sources = trace.len() + stray.len();
        let report = assert_accounts(&framed, of_sources, frames.len());
        assert!(report.gap_bytes >= stray.len() as u64, "{framed}");
    }
}

#[test]
fn every_byte_of_damaged_pt_is_counted_once() {
    for seed in seeds(12) {
        let programs = [Program::random(Arch::X86_64, 0x40_0000, 20, seed)];
        let setup = Setup::per_thread(Unit::Pt(pt::Options::random(seed)));
        let (case, size) = Case::record(setup, |maker| {
            maker.exec(PROCESS, "app");
            maker.map(PROCESS, "/app", &programs[0]);
            maker.switch_in(PROCESS, 0);
            maker.steps(0, &Runner::new(&programs, Odds::WILD, seed).flow(2000));
            maker.switch_out_with(0, 0, |trace| damage(trace, &mut Rng::with_seed(seed)));
            // The file pads it with PAD packets.
            maker.trace_bytes().next_multiple_of(8) as usize
        });
        assert_accounts(&case, size, size);
    }
}
