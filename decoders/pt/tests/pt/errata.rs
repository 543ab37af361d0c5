//! Each erratum, with and without its workaround.

use auxtrace_flow::{Cause, Event, Reason};
use auxtrace_pt::{Config, Cpu, Errata, Erratum, Erratum::*};
use auxtrace_synth::pt::Packets;

use crate::scene::Scene;

/// Asserts what the trace gives on a processor with only this erratum, and that one without it
/// makes something else of it.
#[track_caller]
fn needs(erratum: Erratum, mut s: Scene, trace: &Packets, path: &str, gaps: &[Cause]) {
    // One that lacks it, which an unknown processor does not show for BDM70.
    s.config.cpu = cpu(if erratum == Bdm70 { 0x7a } else { 0 });
    let without = s.decode(trace);
    assert!(without.path != path || without.gaps != gaps);
    s.with(erratum).expect(trace, path, gaps);
}

fn cpu(model: u8) -> Option<Cpu> {
    Some(Cpu { family: 6, model, stepping: 0 })
}

fn plain() -> Scene {
    Scene::new("a: nop; b: jz c; c: syscall; d: syscall")
}

fn overflow() -> [Cause; 1] {
    [Reason::Overflow.into()]
}

#[test]
fn the_processor_selects_them_and_more_can_be_added() {
    let names = |errata: Errata| {
        let all = Erratum::ALL.iter().copied().filter(|&it| errata.has(it));
        all.map(Erratum::name).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(names(Errata::of(None)), "BDM70");
    assert_eq!(names(Errata::of(cpu(0x3d))), "BDM64 BDM70");
    let skylake = "BDM70 SKD007 SKD010 SKD022 SKL014 SKL168";
    assert_eq!(names(Errata::of(cpu(0x5e))), skylake);
    assert_eq!(names(Errata::of(cpu(0x8f))), "BDM70 SKD022 SKZ84");
    let mut config = Config::default();
    (config.cpu, config.more_errata) = (cpu(0x5c), [Skz84].into_iter().collect());
    assert_eq!(names(config.errata()), "APL11 APL12 SKZ84");
}

#[test]
fn bdm64_takes_the_target_from_the_abort() {
    let scene = || Scene::new("a: jz t; n: jmp *; t: nop; u: jz n; handler: syscall");
    let s = scene().with(Bdm64);
    let begin = |label| s.from(label).mode_tsx(true).fup(s.at(label)).clone();
    let abort = |trace: &mut Packets, label| {
        trace.mode_tsx_abort().fup(s.at(label));
        trace.tip(s.at("handler")).pgd(None).clone()
    };
    let wrong_outcome = abort(begin("a").tnt("N"), "t");
    needs(Bdm64, scene(), &wrong_outcome, "a handler", &[]);
    assert_eq!(s.decode(&wrong_outcome).branches(), [(s.at("a"), s.at("t"))]);
    let wrong_tip = abort(begin("n").tip(s.at("a")), "u");
    needs(Bdm64, scene(), &wrong_tip, "n handler", &[]);
    assert_eq!(s.decode(&wrong_tip).branches(), [(s.at("n"), s.at("u"))]);
    s.expect(&abort(begin("n").tip(s.at("t")), "u"), "n t handler", &[]);
}

#[test]
fn bdm70_allows_a_fup_in_the_psb_before_tracing_starts() {
    let s = plain();
    let mut trace = s.from("c");
    trace.pgd(None).sync(s.at("a")).pge(s.at("d")).pgd(None);
    needs(Bdm70, s, &trace, "c d", &[]);
}

#[test]
fn skd007_finds_an_overflow_within_a_cyc() {
    let s = plain();
    let mut trace = s.from("a");
    trace.raw(&[0xff]).ovf().fup(s.at("d")).pgd(None);
    needs(Skd007, s, &trace, "d", &overflow());
    // These cycles end in the same byte as OVF begins with.
    let s = plain().with(Skd007);
    let outcome = s.expect(s.from("a").cyc(63).tnt("N"), "a b", &[]);
    assert_eq!(outcome.events(), [(0, Event::Cycles(63))]);
}

#[test]
fn skd010_does_without_the_fup_after_an_overflow() {
    let s = plain();
    let lost = s.from("a").ovf().clone();
    let mut by_tip = lost.clone();
    needs(Skd010, plain(), by_tip.tip(s.at("d")).pgd(None), "d", &overflow());
    let mut by_interrupt = lost.clone();
    by_interrupt.tnt("T").tip(s.at("c")).fup(s.at("c")).tip(s.at("d"));
    needs(Skd010, plain(), by_interrupt.pgd(None), "d", &overflow());
    let mut by_pge = lost.clone();
    by_pge.pgd(None).pge(s.at("d")).pgd(None);
    needs(Skd010, plain(), &by_pge, "d", &overflow());
}

#[test]
fn skd022_counts_the_vm_entry_that_stopped_tracing() {
    let scene = || Scene::new("a: nop; entry: 0f 01 c3; b: syscall");
    let s = scene().with(Skd022);
    let stopped = s.from("a").fup(s.at("entry")).pgd(None).clone();
    needs(Skd022, scene(), &stopped, "a entry", &[]);
    let mut interrupted = s.from("a");
    s.expect(interrupted.fup(s.at("entry")).tip(s.at("b")).pgd(None), "a b", &[]);
}

#[test]
fn skl014_stops_at_a_direct_branch_even_if_the_filter_is_unknown() {
    let scene =
        || Scene::new("a: jmp b; b: call out; c: nop; out: nop; d: jz c; e: jmp f; f: syscall");
    let s = scene().with(Skl014);
    needs(Skl014, scene(), s.from("b").pgd(None), "b", &[]);
    let either = [Reason::UnknownPath.at(s.at("b"))];
    needs(Skl014, scene(), s.from("a").pgd(None), "a", &either);
    s.expect(s.from("e").pgd(None), "e f", &[]);
}

#[test]
fn skl168_costs_no_time_after_the_psb() {
    let mut s = plain().with(Skl168);
    (s.config.mtc_period, s.config.tsc_ctc_ratio) = (Some(0), Some((100, 1)));
    s.config.nominal_ratio = Some(10);
    let last_times = |lost: bool| {
        let mut trace = Packets::new();
        trace.psb().tsc(1000).tma(10, 0).cbr(20).psb_end();
        if !lost {
            trace.cyc(200).mtc(11);
        }
        trace.psb().tsc(1110).tma(11, 10).cbr(20).psb_end();
        let outcome = s.decode(trace.cyc(180).mtc(12).cyc(50));
        let times = outcome.events().iter().filter_map(|it| match it.1 {
            Event::Time(ticks @ 1110..) => Some(ticks),
            _ => None,
        });
        times.collect::<Vec<_>>()
    };
    assert_eq!([true, false].map(last_times), [[1110, 1200, 1225]; 2]);
}

#[test]
fn apl11_allows_a_pgd_after_an_overflow() {
    let s = plain();
    let mut trace = s.from("a");
    trace.ovf().pgd(Some(s.at("c"))).pge(s.at("d")).pgd(None);
    needs(Apl11, s, &trace, "d", &overflow());
}

#[test]
fn apl12_allows_a_fup_after_an_overflow_while_tracing_is_off() {
    let s = plain();
    let stray = s.from("a").ovf().fup(s.at("a")).clone();
    let mut trace = stray.clone();
    needs(Apl12, plain(), trace.pge(s.at("d")).pgd(None), "d", &overflow());
    let mut trace = stray.clone();
    trace.psb().psb_end().pge(s.at("d")).pgd(None);
    needs(Apl12, plain(), &trace, "d", &overflow());
    s.with(Apl12).expect(stray.clone().tnt("N"), "a b", &overflow());
}

#[test]
fn skz84_skips_a_corrupt_tma_and_the_byte_after_it() {
    let s = plain();
    let mut trace = s.from("a");
    trace.tma(1, 0x8000).raw(&[0x06]).tnt("N").pgd(None);
    needs(Skz84, s, &trace, "a b c", &[]);
}
