//! Which instruction each packet belongs to.

use auxtrace_flow::{Event, Reason};
use auxtrace_synth::pt::Packets;

use crate::scene::{ELSEWHERE, Scene};

#[test]
fn a_deferred_tip_comes_after_outcomes_that_follow_it() {
    let s = Scene::new("a: call *; b: jz d; c: nop; d: syscall; f: jz g; g: jmp *; h: ret");
    let mut trace = s.from("a");
    trace.tnt("NTT").tip(s.at("f")).tip(s.at("h")).pgd(None);
    s.expect(&trace, "a f g h b d", &[]);
}

#[test]
fn a_return_pops_whether_or_not_it_is_compressed() {
    let s = Scene::new("a: call f; b: syscall; f: call g; skipped: nop; h: ret; g: ret");
    s.expect(s.from("a").tip(s.at("h")).tnt("T").pgd(None), "a f g h b", &[]);
}

#[test]
fn far_calls_and_calls_to_the_next_instruction_push_nothing() {
    let s = Scene::new("a: call f; b: syscall; f: call pc; pc: ff 18; r: ret; far: cb");
    let mut trace = s.from("a");
    trace.tip(s.at("far")).tip(s.at("r")).tnt("T").pgd(None);
    let outcome = s.expect(&trace, "a f pc far r b", &[]);
    assert_eq!(outcome.branches().len(), 3);
}

#[test]
fn the_return_stack_keeps_the_newest_64() {
    let s = Scene::new("f: jz r; c: call f; r: ret");
    for (returns, gaps) in [(64, vec![]), (65, vec![Reason::Mismatch.at(s.at("r"))])] {
        let mut trace = s.from("f");
        trace.tnt(&"N".repeat(40)).tnt(&"N".repeat(40)).tnt("T");
        trace.tnt(&"T".repeat(40)).tnt(&"T".repeat(returns - 40));
        let outcome = s.decode(&trace);
        assert_eq!((outcome.branches().len(), outcome.gaps), (81 + 64, gaps));
    }
}

#[test]
fn calls_before_a_psb_are_forgotten() {
    let s = Scene::new("a: call f; b: syscall; f: nop; r: ret");
    let mut trace = s.from("a");
    trace.sync(s.at("r"));
    s.expect(trace.clone().tip(s.at("b")).pgd(None), "a f r b", &[]);
    s.expect(trace.tnt("T"), "a f r", &[Reason::Mismatch.at(s.at("r"))]);
}

#[test]
fn without_return_compression_no_outcome_stands_for_a_return() {
    let mut s = Scene::new("a: call r; b: syscall; r: ret");
    s.config.no_return_compression = true;
    s.expect(s.from("a").tnt("T"), "a r", &[Reason::Mismatch.at(s.at("r"))]);
}

/// `b8` takes two bytes more in 16-bit code than in 32-bit code, and `48` is a prefix in 64-bit.
pub fn mode_changes() -> (Scene, Packets, &'static str) {
    let s = Scene::new(
        "a: 48 90; far64: ff 28;
         b: 48; c: b8 01 02 03 04; jump32: eb 00; far32: ea 00 00 00 00 08 00;
         d: b8 01 02; call16: e8 01 00; far16: cb; ret16: c3;
         e: 48 90; end: syscall",
    );
    let mut trace = s.from("a");
    trace.mode_exec(32).tip(s.at("b")).mode_exec(16).tip(s.at("d"));
    trace.tnt("T").mode_exec(64).tip(s.at("e"));
    trace.fup(s.at("end")).mode_exec(32).tip(s.at("b"));
    trace.fup(s.at("c")).pgd(None);
    trace.mode_exec(64).pge(s.at("e")).pgd(None);
    let path = "a far64 b c jump32 far32 d call16 ret16 far16 e b e end";
    (s, trace, path)
}

#[test]
fn the_mode_changes_at_the_target_of_a_far_transfer() {
    let (s, trace, path) = mode_changes();
    s.expect(&trace, path, &[]);
}

#[test]
fn the_mode_outlasts_a_psb_while_tracing_is_off() {
    let s = Scene::new("a: 48; b: 90; c: nop");
    let mut trace = Packets::new();
    trace.psb().psb_end().mode_exec(32).pge(s.at("a"));
    trace.fup(s.at("b")).pgd(None).psb().psb_end();
    s.expect(trace.pge(s.at("a")).fup(s.at("c")).pgd(None), "a a b", &[]);
}

#[test]
fn psb_plus_comes_in_any_order() {
    let s = Scene::new("a: 48; b: 90; c: nop");
    let mut trace = Packets::new();
    trace.psb().fup(s.at("a")).mnt(1).mode_exec(32).psb_end();
    s.expect(trace.fup(s.at("c")).pgd(None), "a b", &[]);
}

#[test]
fn a_suppressed_address_leaves_the_last_ip_alone() {
    let s = Scene::new("a: syscall; b: syscall");
    s.expect(s.from("a").pgd(None).pge(s.at("b")).pgd(None), "a b", &[]);
}

#[test]
fn tracing_stops_at_the_branch_that_has_the_packets_target() {
    let s = Scene::new("a: jmp b; b: call c; c: nop; d: jz f; e: jmp *; f: nop");
    for (target, path, branches) in
        [("b", "a", 1), ("c", "a b", 2), ("f", "a b c d", 3), ("e", "a b c d", 2)]
    {
        let outcome = s.expect(s.from("a").pgd(Some(s.at(target))), path, &[]);
        assert_eq!(outcome.branches().len(), branches);
    }
    let outcome = s.expect(s.from("e").pgd(Some(ELSEWHERE)), "e", &[]);
    assert_eq!(outcome.branches(), [(s.at("e"), ELSEWHERE)]);
    assert_eq!(s.expect(s.from("e").pgd(None), "e", &[]).branches(), []);
    let contradiction = [Reason::Mismatch.at(s.at("d"))];
    s.expect(s.from("c").pgd(Some(ELSEWHERE)), "", &contradiction);
}

#[test]
fn with_no_target_tracing_stops_at_a_far_transfer_or_a_load_of_cr3() {
    let s = Scene::new("a: call b; b: 0f 22 d8; c: jmp d; d: 48 0f 07");
    s.expect(s.from("a").pgd(None), "a b", &[]);
    // The load that has a PIP did not stop it.
    s.expect(s.from("a").pip(0x5000).pgd(None), "a b c d", &[]);
}

#[test]
fn a_direct_call_that_leaves_the_filter_is_the_last_instruction() {
    let mut s = Scene::new(
        "a: call f; b: syscall; f: jmp c; c: call out; back: ret; out: nop; more: syscall",
    );
    s.config.filters.push(s.at("a")..s.at("out"));
    let mut trace = s.from("a");
    trace.pgd(None).pge(s.at("back")).tnt("T").pgd(None);
    let outcome = s.expect(&trace, "a f c back b", &[]);
    assert!(outcome.branches().contains(&(s.at("c"), s.at("out"))));
}

#[test]
fn a_conditional_branch_leaves_the_filter_without_giving_its_target() {
    let mut s = Scene::new("a: nop; b: jz cold; c: ret; cold: syscall");
    s.config.filters.push(s.at("a")..s.at("cold"));
    let outcome = s.expect(s.from("a").pgd(None), "a b", &[]);
    assert_eq!(outcome.branches(), [(s.at("b"), s.at("cold"))]);
}

#[test]
fn a_conditional_branch_that_leaves_the_filter_either_way_is_not_counted() {
    let mut s = Scene::new("a: nop; b: jz cold; c: ret; cold: syscall");
    s.config.filters.push(s.at("a")..s.at("c"));
    assert_eq!(s.expect(s.from("a").pgd(None), "a b", &[]).branches(), []);
}

#[test]
fn an_int_instruction_retires_unless_event_trace_says_otherwise() {
    let s = Scene::new("a: nop; int: cd 80; b: nop");
    let outcome = s.expect(s.from("a").fup(s.at("int")).pgd(None), "a int", &[]);
    assert_eq!(outcome.events()[0], (2, Event::SystemCall(s.at("b"))));
    for (kind, path) in [(14, "a int"), (1, "a")] {
        let mut trace = s.from("a");
        s.expect(trace.cfe(kind, 128, false).fup(s.at("int")).pgd(None), path, &[]);
    }
}

#[test]
fn nothing_is_listed_past_the_last_packet() {
    let s = Scene::new("a: jz b; b: nop; c: jmp *");
    s.expect(s.from("a").tnt("T"), "a", &[]);
    s.expect(s.from("a").tnt("T").fup(s.at("c")), "a b", &[]);
    s.expect(s.from("a").tnt("T").raw(&[0x02, 0x83]), "a", &[]);
}
