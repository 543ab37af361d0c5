//! Random flows through the encoder and back.

use auxtrace_flow::{Decoder as _, Element, Event, Reason, Workspace, follow};
use auxtrace_pt::{Decoder, Erratum, Packet, Parser, find_psb};
use auxtrace_synth::pt::{self, Encoder, Options, Timing};
use auxtrace_synth::{Arch, Branch, Expected, Odds, Program, Runner, Step};
use fastrand::Rng;

use crate::harness::{State, assert_same, config, decode, decode_cut, memory};

/// A program, a library and a kernel's worth of distance, so that every IP compression occurs.
pub fn programs(seed: u64) -> [Program; 3] {
    [0x40_0000, 0x7f12_3456_f000, 0xffff_ffff_8100_0000]
        .map(|base| Program::random(Arch::X86_64, base, 12, seed ^ base))
}

/// Options that trace only some of the first program's functions.
pub fn filtered(programs: &[Program], seed: u64) -> Options {
    Options {
        filter: Some(programs[0].base..programs[0].address("f7")),
        skl014: seed.is_multiple_of(2),
        ..Options::random(seed)
    }
}

#[test]
fn every_flow_comes_back_wherever_the_trace_is_cut() {
    for seed in 0..100 {
        let (programs, options) = (programs(seed), Options::random(seed));
        let flow = Runner::new(&programs, Odds::WILD, seed).flow(6000);
        let trace = pt::encode(&flow, options.clone(), seed);
        let (expected, mut config) = (Expected::of(&flow), config(&options));
        // Allowing for errata does no harm to sound trace.
        if seed % 3 == 0 {
            config.more_errata = Erratum::ALL.iter().copied().collect();
        }
        let decoded = decode(&config, &trace, &memory(&programs));
        assert_same(&decoded.instructions, &expected.instructions);
        assert_same(&decoded.branches, &expected.branches);
        let overflows = vec![Reason::Overflow.into(); expected.overflows];
        assert_eq!(decoded.causes(), overflows);
    }
}

#[test]
fn a_repeat_is_not_copied_to_another_caller_or_across_an_interrupt() {
    for seed in 0..40 {
        let options =
            Options { aligned_tips: seed % 2 == 0, psb_period: 4000, ..Options::default() };
        let programs = programs(seed);
        let flow =
            Runner::new(&programs, Odds { interrupt: 10 << (seed % 5), ..Odds::HABITUAL }, seed)
                .flow(20_000);
        let (trace, memory) = (pt::encode(&flow, options.clone(), seed), memory(&programs));
        let decoded = decode_cut(&config(&options), &trace, [], &mut Workspace::new(&memory));
        assert_same(&decoded.branches, &Expected::of(&flow).branches);
        assert_eq!(decoded.gaps, []);
    }
}

#[test]
fn the_encoder_can_align_tips_as_silicon_does() {
    let (programs, options) = (programs(1), Options { aligned_tips: true, ..Options::default() });
    let flow = Runner::new(&programs, Odds::BUSY, 1).flow(30_000);
    let trace = pt::encode(&flow, options.clone(), 1);
    let (mut parser, mut at, mut places) = (Parser::new(config(&options).errata()), 0, vec![]);
    while let Ok((packet, size)) = parser.parse(&trace[at..]) {
        places.extend(matches!(packet, Packet::Tip(_)).then_some((size, at % 8)));
        at += size;
    }
    assert!(places.contains(&(3, 5)) && places.contains(&(7, 7)));
    assert!(places.iter().all(|&(size, at)| if size < 7 { at + size <= 8 } else { at == 7 }));
}

#[test]
fn follow_gives_a_long_flow_and_its_gaps() {
    let (programs, options) = (programs(1), Options::default());
    let flow = Runner::new(&programs, Odds::WILD, 1).flow(30_000);
    // `follow` takes 64 KiB at a time: once it stops in the first gap, and once in the flow.
    let trace = pt::encode(&flow, options.clone(), 1);
    let junk = (128 << 10) - trace.len() / 2;
    let trace = [vec![0x0a; junk], trace].concat();
    let (decoder, expected) = (Decoder::new(&config(&options)), Expected::of(&flow));
    let (mut branches, mut causes) = (Vec::new(), Vec::new());
    let gaps = follow(decoder, &trace, &memory(&programs), |element| match element {
        Element::Branch(it) => branches.push(Branch { from: it.from, to: it.to }),
        Element::Gap(cause) => causes.push(cause),
        _ => {}
    });
    assert_same(&branches, &expected.branches);
    assert!(expected.overflows > 0);
    assert_eq!((gaps[0].cause.reason, gaps[0].bytes.clone()), (Reason::NoSync, 0..junk));
    assert_eq!(gaps.len(), 1 + expected.overflows);
    assert!(gaps.iter().map(|gap| gap.cause).eq(causes));
}

#[test]
fn a_filter_leaves_what_is_inside_it_and_no_gap() {
    for seed in 0..60 {
        let programs = programs(seed);
        let options = filtered(&programs, seed);
        let filter = options.filter.clone().unwrap();
        let odds = Odds { traced_kernel: 4, ..Odds::BUSY };
        let flow = Runner::new(&programs, odds, seed).flow(10_000);
        let trace = pt::encode(&flow, options.clone(), seed);
        let decoded = decode(&config(&options), &trace, &memory(&programs));
        let mut expected = Expected::of(&flow);
        expected.instructions.retain(|it| filter.contains(it));
        expected.branches.retain(|it| filter.contains(&it.from));
        assert_same(&decoded.instructions, &expected.instructions);
        assert_same(&decoded.branches, &expected.branches);
        assert_eq!(decoded.gaps, []);
    }
}

#[test]
fn a_guess_at_any_psb_becomes_the_decoder_from_before() {
    let mut seams = 0;
    for seed in 0..40 {
        let (programs, options) = (programs(seed), Options::random(seed));
        let flow = Runner::new(&programs, Odds::WILD, seed).flow(10_000);
        let trace = pt::encode(&flow, options.clone(), seed);
        let memory = memory(&programs);
        let workspace = &mut Workspace::new(&memory);
        let fresh = Decoder::new(&config(&options));
        let (mut whole, mut end) = (State::new(fresh.clone(), 0), 0);
        let mut from = 1;
        while let Some(found) = fresh.find_sync(&trace[from..]) {
            let mut guess = State::new(fresh.guess(), from + found);
            (from, end) = (from + found + 16, end.max(from + found));
            while !guess.decoder.is_settled() && end < trace.len() {
                end += 1;
                assert!(guess.feed(&trace[..end], false, workspace).steps.is_empty());
            }
            if guess.decoder.is_settled() {
                whole.feed(&trace[..end], false, workspace);
                assert_eq!(guess, whole);
                seams += 1;
            }
        }
    }
    assert!(seams > 500, "{seams}");
}

#[test]
fn time_is_as_exact_as_the_timing_packets() {
    let period = u64::from(pt::TSC_PER_CTC) << pt::MTC_PERIOD;
    for (timing, slack) in [(Timing::Tsc, 0), (Timing::Mtc, period - 1), (Timing::Cyc, 0)] {
        let (programs, mut rng) = (programs(1), Rng::with_seed(1));
        let options = Options { timing, psb_period: 700, ..Options::default() };
        let (mut encoder, mut starts) = (Encoder::new(options.clone(), 1), vec![]);
        let mut time = 1 << 50;
        for step in Runner::new(&programs, Odds::BUSY, 1).flow(60_000) {
            if matches!(step, Step::On(_)) {
                time += rng.u64(..30_000);
                encoder.time(time);
                starts.push(time);
            }
            encoder.step(&step);
        }
        let decoded = decode(&config(&options), &encoder.take(), &memory(&programs));
        let (mut now, mut starts) = (0, starts.into_iter());
        for (_, event) in decoded.events {
            match event {
                Event::Time(ticks) => now = ticks,
                Event::TraceOn(_) => assert!(starts.next().unwrap() - now <= slack),
                _ => {}
            }
        }
        assert_eq!(starts.len(), 0);
    }
}

#[test]
fn damage_costs_nothing_after_the_next_psb() {
    for seed in 0..200 {
        let (programs, mut rng) = (programs(seed), Rng::with_seed(seed));
        let options = Options { psb_period: 200, ..Options::random(seed) };
        let flow = Runner::new(&programs, Odds::WILD, seed).flow(4000);
        let mut trace = pt::encode(&flow, options.clone(), seed);
        let half = trace.len() / 2;
        for _ in 0..rng.u32(1..8) {
            let start = rng.usize(..half);
            rng.fill(&mut trace[start..half.min(start + (1 << (seed % 7)))]);
        }
        let mut config = config(&options);
        config.more_errata = Erratum::ALL.iter().copied().filter(|_| rng.bool()).collect();
        let memory = memory(&programs);
        let workspace = &mut Workspace::new(&memory);
        let decoded = decode_cut(&config, &trace, [], workspace);
        assert!(decoded == decode_cut(&config, &trace, 0..trace.len(), workspace));
        if let Some(psb) = find_psb(&trace[half..]) {
            let tail = decode_cut(&config, &trace[half + psb..], [], workspace);
            assert!(decoded.branches.ends_with(&tail.branches), "{seed}");
        }
    }
}
