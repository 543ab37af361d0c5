//! Where code or packets are lacking, what is certain is kept and nothing else.

use auxtrace_flow::{Reason, Workspace};
use auxtrace_pt::{Erratum, find_psb};
use auxtrace_synth::pt::{self, Options};
use auxtrace_synth::{Expected, Odds, Runner};

use crate::harness::{Decoded, config, decode, decode_cut, memory};
use crate::round_trip::{filtered, programs};
use crate::scene::{ELSEWHERE, Scene};

#[track_caller]
fn assert_invents_nothing(decoded: &Decoded, expected: &Expected, seed: u64) {
    let (mut instructions, mut branches) = (expected.instructions.iter(), expected.branches.iter());
    assert!(decoded.instructions.iter().all(|it| instructions.any(|of| of == it)), "{seed}");
    assert!(decoded.branches.iter().all(|it| branches.any(|of| of == it)), "{seed}");
}

/// The percentage of the instructions outside a missing library that are listed.
fn kept_without_a_library(options: impl Fn(Options) -> Options) -> usize {
    let (mut kept, mut outside) = (0, 0);
    for seed in 0..40 {
        let (programs, options) = (programs(seed), options(Options::random(seed)));
        let flow = Runner::new(&programs, Odds::BUSY, seed).flow(5000);
        let trace = pt::encode(&flow, options.clone(), seed);
        let decoded = decode(&config(&options), &trace, &memory(&programs[..2]));
        let (expected, missing) = (Expected::of(&flow), programs[2].range());
        assert_invents_nothing(&decoded, &expected, seed);
        for cause in decoded.causes() {
            assert_eq!(cause.reason, Reason::NoMapping, "{seed}");
            assert!(missing.contains(&cause.address.unwrap()));
        }
        kept += decoded.instructions.len();
        outside += expected.instructions.iter().filter(|it| !missing.contains(it)).count();
    }
    100 * kept / outside
}

#[test]
fn without_return_compression_a_missing_library_costs_little_more_than_itself() {
    for (deferred_tips, long_tnt) in [(false, false), (true, false), (true, true)] {
        let kept = kept_without_a_library(|options| Options {
            return_compression: false,
            psb_period: usize::MAX,
            deferred_tips,
            long_tnt,
            ..options
        });
        assert!(kept >= 98, "{kept}%");
    }
}

#[test]
fn a_missing_library_invents_nothing_whatever_the_processor_does() {
    let kept = kept_without_a_library(|options| options);
    assert!(kept >= 88, "{kept}%");
}

#[test]
fn missing_code_within_a_filter_invents_nothing() {
    for seed in 0..60 {
        let programs = programs(seed);
        let options = filtered(&programs, seed);
        let flow = Runner::new(&programs, Odds::BUSY, seed).flow(10_000);
        let trace = pt::encode(&flow, options.clone(), seed);
        // Direct branches lead into it too.
        let mut known = programs[0].clone();
        known.code.truncate((known.address("f4") - known.base) as usize);
        let decoded = decode(&config(&options), &trace, &memory(&[known]));
        assert_invents_nothing(&decoded, &Expected::of(&flow), seed);
        assert!(decoded.causes().iter().all(|it| it.reason == Reason::NoMapping), "{seed}");
    }
}

#[test]
fn a_callback_is_listed_as_far_as_every_division_of_the_outcomes_agrees() {
    let s = Scene::new("a: call *; f: nop; g: jz l; m: ret; l: ret");
    let gap = Reason::NoMapping.at(ELSEWHERE);
    let call = |before, after| {
        let mut trace = s.from("a");
        trace.tip(ELSEWHERE).tnt(before).tip(s.at("f")).tnt(after).pgd(None);
        trace
    };
    s.expect(&call("NNNNTT", "NTNNTT"), "a f", &[gap; 2]);
    // Each outcome that the branch could have is a T.
    s.expect(&call("TTTTTT", "TTNNTT"), "a f g l", &[gap; 2]);
}

#[test]
fn an_interrupt_can_come_before_the_first_branch_in_doubt() {
    let s = Scene::new("a: call *; f: nop; g: nop; h: jz f; i: syscall");
    let mut trace = s.from("a");
    trace.tip(ELSEWHERE).tnt("NNNNNT").tip(s.at("f")).fup(s.at("g")).pgd(None);
    s.expect(&trace, "a f", &[Reason::NoMapping.at(ELSEWHERE); 2]);
}

#[test]
fn later_packets_pick_the_outcomes_that_a_deferred_tip_left_behind() {
    let s = Scene::new("a: call *; f: jz g; g: jz h; h: syscall");
    let mut trace = s.from("a");
    trace.tip(ELSEWHERE).tnt("NNNNNT").tip(s.at("f")).tnt("N").pgd(None);
    let outcome = s.expect(&trace, "a f g h", &[Reason::NoMapping.at(ELSEWHERE)]);
    assert_eq!(outcome.branches(), [(s.at("a"), ELSEWHERE), (s.at("f"), s.at("g"))]);
}

#[test]
fn flow_resumes_where_the_divisions_meet_again() {
    let s = Scene::new("a: call *; f: nop; g: jz g; h: nop; i: jz i; j: syscall");
    let mut trace = s.from("a");
    trace.tip(ELSEWHERE).tnt("TTTTTT").tip(s.at("f")).tnt("NTTTTT").tnt("TN").pgd(None);
    s.expect(&trace, "a f i i j", &[Reason::NoMapping.at(ELSEWHERE); 2]);
}

#[test]
fn a_tip_is_a_return_if_it_follows_a_call_and_forced_out_the_tnt() {
    let s = Scene::new("a: call *; b: jz b; c: syscall");
    let gap = Reason::NoMapping.at(ELSEWHERE);
    let back = |outcomes| s.from("a").tip(ELSEWHERE).tnt(outcomes).tip(s.at("b")).clone();
    s.expect(back("TT").tnt("N").pgd(None), "a b c", &[gap]);
    // This may be an unwinder's jump, deferred until the TNT was full.
    s.expect(back("TTTTTT").tnt("N").pgd(None), "a c", &[gap; 2]);
}

#[test]
fn a_tip_is_no_return_if_a_timing_packet_can_have_forced_out_the_tnt() {
    let s = Scene::new("a: call *; b: jz d; c: jz c; e: syscall; d: jz d; f: syscall");
    let back = s.from("a").tip(ELSEWHERE).tnt("T").tip(s.at("b")).mtc(1).clone();
    let gap = Reason::NoMapping.at(ELSEWHERE);
    s.expect(back.clone().tnt("NN").pgd(None), "a b c e", &[gap]);
    // Here the T can only be that of `b`.
    s.expect(back.clone().tnt("N").pgd(None), "a b d f", &[gap]);
}

#[test]
fn without_tnt_the_flow_is_kept_up_to_each_branch_that_left_no_trace() {
    let mut s = Scene::new("a: call f; b: jmp *; c: syscall; f: nop; g: jz f; r: ret");
    s.config.no_tnt = true;
    let unknown = |label| Reason::UnknownPath.at(s.at(label));
    s.expect(s.from("a").tip(s.at("b")).tip(s.at("c")).pgd(None), "a f b c", &[unknown("g")]);
    s.expect(s.from("a").pgd(None), "a f", &[unknown("g")]);
    // The loop may have gone round before the interrupt.
    s.expect(s.from("a").fup(s.at("f")).pgd(None), "a", &[unknown("f")]);
    // The return may have been compressed, and the TIP be the jump's.
    s.expect(s.from("r").tip(s.at("c")).pgd(None), "c", &[unknown("r")]);
    s.config.no_return_compression = true;
    s.expect(s.from("r").tip(s.at("c")).pgd(None), "r c", &[]);
}

#[test]
fn no_flow_without_tnt_is_false_or_blamed_on_the_code() {
    for seed in 0..30 {
        let (programs, options) = (programs(seed), Options { tnt: false, ..Options::random(seed) });
        let flow = Runner::new(&programs, Odds::BUSY, seed).flow(4000);
        let mut config = config(&options);
        config.more_errata = Erratum::ALL.iter().copied().filter(|_| seed % 3 == 0).collect();
        let trace = pt::encode(&flow, options, seed);
        let decoded = decode(&config, &trace, &memory(&programs));
        assert_invents_nothing(&decoded, &Expected::of(&flow), seed);
        assert!(decoded.causes().iter().all(|it| it.reason == Reason::UnknownPath), "{seed}");
        assert!(decoded.instructions.len() > 100, "{seed}");
    }
}

#[test]
fn a_psb_is_found_wherever_the_trace_before_it_was_cut() {
    for seed in 0..6 {
        let programs = programs(seed);
        let options = Options { psb_period: 300, ..Options::random(seed) };
        let flow = Runner::new(&programs, Odds::BUSY, seed).flow(3000);
        let (trace, memory) = (pt::encode(&flow, options.clone(), seed), memory(&programs));
        let (config, workspace) = (config(&options), &mut Workspace::new(&memory));
        let mut branches = |trace: &[u8]| decode_cut(&config, trace, [], workspace).branches;
        let tail = &trace[200 + find_psb(&trace[200..]).unwrap()..][..100];
        for cut in 1..200 {
            let joined = branches(&[&trace[..cut], tail].concat());
            assert!(joined.starts_with(&branches(&trace[..cut])), "{seed} {cut}");
            assert!(joined.ends_with(&branches(tail)), "{seed} {cut}");
            let is_known = |to| programs.iter().any(|it| it.instruction(to).is_some());
            assert!(joined.iter().all(|it| is_known(it.to)), "{seed} {cut}");
        }
    }
}
