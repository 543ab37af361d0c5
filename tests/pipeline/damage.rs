//! Damage loses only what it touches, and every byte is accounted for.

use auxtrace::Report;
use auxtrace::internals::perfdata::Aux;
use auxtrace_flow::Reason;
use auxtrace_synth::etm::{self, Buffer, Encoder, Formatter, Options};
use auxtrace_synth::{Arch, Assembler, Expected, Odds, Program, Runner, Script, Step};
use fastrand::Rng;

use crate::harness::{Case, PROCESS, random_setup, seeds};
use crate::maker::{Flows, Setup, Sink, Unit};

/// Spoils a stretch of trace, but keeps its length.
pub fn spoil(trace: &mut [u8], rng: &mut Rng) {
    let start = rng.usize(..trace.len());
    let end = trace.len().min(start + rng.usize(1..200));
    match rng.u8(..5) {
        0 => trace[start] ^= 1 << rng.u8(..8),
        1 => trace[start..end].fill(0),
        2 => trace[start..end].fill(0xff),
        3 => rng.fill(&mut trace[start..end]),
        _ => trace.copy_within(start..end, rng.usize(..=start)),
    }
}

/// The harness checks that the bytes add up, and that no division of the work changes the result.
fn a_spoilt_record_spares_the_one_before(arch: Arch) {
    let mut gaps = 0;
    for seed in seeds(12) {
        let mut rng = Rng::with_seed(seed);
        let programs = [Program::random(arch, 0x40_0000, 20, seed)];
        let mut runner = Runner::new(&programs, Odds::BUSY, seed);
        let [before, spoilt, after] = [500, 4000, 500].map(|length| runner.flow(length));
        let (case, trace_bytes) = Case::record(random_setup(arch, seed), |maker| {
            maker.exec(PROCESS, "app");
            maker.map(PROCESS, "/app", &programs[0]);
            maker.run(PROCESS, 0, &before);
            maker.switch_in(PROCESS, 0);
            maker.steps(0, &spoilt);
            maker.switch_out_with(0, 0, |trace| (0..3).for_each(|_| spoil(trace, &mut rng)));
            maker.run(PROCESS, 0, &after);
            maker.trace_bytes()
        });
        let decoded = case.decode_every_way();
        // PT's stream ends with the padding of its last AUXTRACE record.
        assert!((trace_bytes..trace_bytes + 8).contains(&decoded.report.trace_bytes), "{case}");
        let instructions = &decoded.threads[&PROCESS.tid].instructions;
        assert!(instructions.starts_with(&Expected::of(&before).instructions), "{case}");
        // PT has one stream, so it may need some of the next record to find its feet.
        if arch == Arch::A64 {
            assert!(instructions.ends_with(&Expected::of(&after).instructions), "{case}");
        }
        gaps += decoded.report.gaps.len();
    }
    assert!(gaps > 6, "the damage was too mild to test anything");
}

#[test]
pub fn spoilt_etm() {
    a_spoilt_record_spares_the_one_before(Arch::A64);
}

#[test]
pub fn spoilt_pt() {
    a_spoilt_record_spares_the_one_before(Arch::X86_64);
}

#[test]
fn a_record_that_stops_inside_a_packet_is_not_joined_to_the_next() {
    let mut code = Assembler::new(Arch::A64, 0x40_0000);
    code.function("top").plain(1).jump_if("top").label("far").indirect_jump();
    let programs = [code.finish()];
    // The second record resumes just where the first is cut, which invites a join.
    let mut first = Script::new(&programs);
    first.on("top").taken().taken().not_taken();
    let known = first.finish();
    first.to("top");
    let mut second = Script::new(&programs);
    second.on("far").to("top").taken().interrupt();

    let options = Options { ete: true, ..Options::default() };
    let (case, ()) = Case::record(Setup::per_thread(Unit::Etm(options, Sink::Trbe)), |maker| {
        maker.exec(PROCESS, "app");
        maker.map(PROCESS, "/app", &programs[0]);
        maker.switch_in(PROCESS, 0);
        maker.steps(0, &known);
        // Three bytes of a nine-byte address, which would swallow half of the next A-Sync.
        maker.switch_out_with(0, 0, |trace| trace.extend([0x9d, 0x01, 0x02]));
        maker.run(PROCESS, 0, &second.finish());
    });
    let decoded = case.decode_every_way();
    let flow = [known, vec![Step::Overflow], second.finish()].concat();
    decoded.assert_is(&Flows::from([(PROCESS.tid, flow)]));
    assert_eq!(decoded.reasons(), [Reason::Truncated]);
    assert_eq!(decoded.report.gap_bytes, 3);
}

/// A cut anywhere leaves a true beginning, and the next record whole.
#[test]
fn etm_cut_at_any_byte_invents_nothing() {
    for seed in seeds(12) {
        let programs = [Program::random(Arch::A64, 0x40_0000, 20, seed)];
        let mut runner = Runner::new(&programs, Odds::BUSY, seed);
        let [cut, whole] = [1500, 300].map(|length| runner.flow(length));
        let options = Options { ete: true, ..Options::random(seed) };
        let (case, ()) = Case::record(Setup::per_thread(Unit::Etm(options, Sink::Trbe)), |maker| {
            maker.exec(PROCESS, "app");
            maker.map(PROCESS, "/app", &programs[0]);
            maker.switch_in(PROCESS, 0);
            maker.steps(0, &cut);
            let length = |trace: &[u8]| Rng::with_seed(seed).usize(1..trace.len());
            maker.switch_out_with(0, Aux::TRUNCATED, |trace| trace.truncate(length(trace)));
            maker.run(PROCESS, 0, &whole);
        });
        let decoded = case.decode_every_way();
        let thread = &decoded.threads[&PROCESS.tid];
        let (cut, whole) = (Expected::of(&cut), Expected::of(&whole));
        let instructions = thread.instructions.strip_suffix(&whole.instructions[..]);
        assert!(instructions.is_some_and(|kept| cut.instructions.starts_with(kept)), "{case}");
        let branches = thread.branches.strip_suffix(&whole.branches[..]);
        assert!(branches.is_some_and(|kept| cut.branches.starts_with(kept)), "{case}");
        assert!(decoded.reasons().contains(&Reason::LostData), "{case}");
    }
}

/// A buffer that wrapped starts anywhere. From its first sync point on, all is true.
#[test]
fn etm_that_starts_at_any_byte_invents_nothing() {
    for seed in seeds(12) {
        let programs = [Program::random(Arch::A64, 0x40_0000, 20, seed)];
        let flow = Runner::new(&programs, Odds::BUSY, seed).flow(4000);
        let options = Options { ete: true, sync_period: 64, ..Options::random(seed) };
        let (case, ()) = Case::record(Setup::per_thread(Unit::Etm(options, Sink::Trbe)), |maker| {
            maker.exec(PROCESS, "app");
            maker.map(PROCESS, "/app", &programs[0]);
            maker.switch_in(PROCESS, 0);
            maker.steps(0, &flow);
            let lost = |trace: &[u8]| Rng::with_seed(seed).usize(1..trace.len() / 4);
            maker.switch_out_with(0, 0, |trace| drop(trace.drain(..lost(trace))));
        });
        let decoded = case.decode_every_way();
        let (thread, expected) = (&decoded.threads[&PROCESS.tid], Expected::of(&flow));
        assert!(expected.instructions.ends_with(&thread.instructions), "{case}");
        assert!(expected.branches.ends_with(&thread.branches), "{case}");
        assert!(thread.instructions.len() > expected.instructions.len() / 2, "{case}");
    }
}

#[test]
fn a_barrier_is_a_gap() {
    let programs = [Program::random(Arch::A64, 0x40_0000, 20, 1)];
    let mut runner = Runner::new(&programs, Odds::BUSY, 1);
    let [before, after] = [(); 2].map(|()| runner.flow(1000));
    let encode = |flow: &[Step]| {
        let mut encoder = Encoder::new(Options::default(), 1);
        encoder.thread(PROCESS.tid);
        flow.iter().for_each(|step| encoder.step(step));
        encoder.take()
    };
    let mut formatter = Formatter::new(None);
    formatter.write(0x10, &encode(&before));
    formatter.barrier();
    formatter.write(0x10, &encode(&after));
    let frames = formatter.take();

    let (case, ()) = Case::record(Setup::per_thread(Unit::etm()), |maker| {
        maker.exec(PROCESS, "app");
        maker.map(PROCESS, "/app", &programs[0]);
        maker.switch_in(PROCESS, 0);
        maker.switch_out_with(0, 0, |trace| *trace = frames);
    });
    let decoded = case.decode_every_way();
    decoded
        .assert_is(&Flows::from([(PROCESS.tid, [before, vec![Step::Overflow], after].concat())]));
    assert_eq!(decoded.reasons(), [Reason::LostData]);
}

#[test]
fn trace_under_an_unclaimed_id_is_a_gap() {
    let programs = [Program::random(Arch::A64, 0x40_0000, 20, 1)];
    let flow = Runner::new(&programs, Odds::BUSY, 1).flow(1000);
    let trace = etm::encode(&flow, Options::default(), 1);
    let mut formatter = Formatter::new(None);
    formatter.interleave(&[(0x10, &trace), (0x11, &trace)], 30, 1);
    let sources = [(0x10, Options::default())];
    let case = Case::snapshot(&programs, &sources, Buffer::Frames(&formatter.take()));
    let decoded = case.decode_every_way();
    assert_eq!(decoded.report.instructions, 1000);
    assert_eq!(decoded.report.gap_bytes, trace.len() as u64);
    assert!(decoded.reasons().iter().all(|&reason| reason == Reason::UnknownSource));
}

#[test]
fn before_the_first_id_only_frames_of_zeros_are_padding() {
    let programs = [Program::random(Arch::A64, 0x40_0000, 20, 1)];
    let flow = Runner::new(&programs, Odds::BUSY, 1).flow(1000);
    let mut frames = [[0; 16], [0; 16], [2; 16], [0; 16], [4; 16]].concat();
    frames.extend(etm::frames(0x10, &etm::encode(&flow, Options::default(), 1)));
    let case = Case::snapshot(&programs, &[(0x10, Options::default())], Buffer::Frames(&frames));
    let Report { instructions, gaps, .. } = case.decode_every_way().report;
    let gaps: Vec<_> = gaps.iter().map(|gap| (gap.reason, gap.offset, gap.bytes)).collect();
    assert_eq!((instructions, &gaps[..]), (1000, &[(Reason::NoSync, 32, 30)][..]));
}
