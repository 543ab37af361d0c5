//! Where the flow is lost, and where it is found again.

use auxtrace_flow::{Cause, Code, Reason};
use auxtrace_pt::Config;
use auxtrace_synth::pt::Packets;

use crate::harness::decode;
use crate::scene::{ELSEWHERE, Scene};

const BAD: [u8; 1] = [0xc9];
const BAD_PACKET: [Cause; 1] = [cause(Reason::BadPacket)];

const fn cause(reason: Reason) -> Cause {
    let address = None;
    Cause { reason, address }
}

#[test]
fn bytes_before_the_first_psb_are_a_gap_but_padding_is_not() {
    let s = Scene::new("a: syscall");
    s.expect(Packets::new().raw(&[0; 50]).sync(s.at("a")).pgd(None), "a", &[]);
    // They end as a PSB begins.
    let mut trace = Packets::new();
    trace.raw(&[0, 0, 7, 0x02, 0x82]).sync(s.at("a")).pgd(None);
    let gaps = s.decode(&trace).decoded.gaps;
    assert_eq!(gaps, [(Reason::NoSync.into(), 2..5)]);
}

#[test]
fn a_trace_that_stops_short_is_truncated() {
    let s = Scene::new("a: jz b; b: jmp *");
    let truncated = [Reason::Truncated.into()];
    s.expect(s.from("a").tnt("T").raw(&[0x2d, 0]), "a", &truncated);
    let outcome = s.expect(s.from("a").tnt("TT"), "a b", &truncated);
    assert_eq!(outcome.branches().len(), 1);
}

#[test]
fn an_endless_loop_is_found_although_it_lies_in_two_pieces_of_code() {
    // Each is a jump to the other.
    let memory = vec![(0x1000, Code::new(vec![0xeb, 0x00])), (0x1002, Code::new(vec![0xeb, 0xfc]))];
    let mut trace = Packets::new();
    trace.sync(0x1000).tnt("T").raw(&[0; 100]);
    let decoded = decode(&Config::default(), &trace.take(), &memory);
    assert_eq!(decoded.instructions, []);
    assert!(matches!(decoded.causes()[..], [Cause { reason: Reason::EndlessLoop, .. }]));
}

fn caller() -> Scene {
    Scene::new("a: call *; b: jz c; c: nop; d: syscall; e: f3 0f ae e0; f: syscall")
}

#[test]
fn after_a_call_into_unknown_code_flow_resumes_at_the_first_certain_address() {
    let s = caller();
    let gap = [Reason::NoMapping.at(ELSEWHERE)];
    let mut lost = s.from("a");
    lost.tip(ELSEWHERE).tnt("TNT").tip(ELSEWHERE + 9).tnt("T");
    s.expect(&lost, "a", &gap);
    let resumed = |more: &dyn Fn(&mut Packets) -> &mut Packets, path| {
        s.expect(more(&mut lost.clone()).pgd(None), path, &gap)
    };
    resumed(&|trace| trace.pgd(None).pge(s.at("f")), "a f");
    resumed(&|trace| trace.pge(s.at("f")), "a f");
    resumed(&|trace| trace.fup(s.at("c")).tip(s.at("f")), "a f");
    resumed(&|trace| trace.mode_tsx(true).fup(s.at("c")), "a c d");
    resumed(&|trace| trace.ptw(1, true).fup(s.at("e")), "a e f");
    resumed(&|trace| trace.sync(s.at("c")), "a c d");
    // The gap runs from the first packet that could not be used to the one that ends it.
    let outcome = resumed(&|trace| trace.pgd(None).pge(s.at("f")), "a f");
    let start = s.from("a").tip(ELSEWHERE).size();
    assert_eq!(outcome.decoded.gaps[0].1, start..lost.size() + 1);
}

#[test]
fn outcomes_may_wait_behind_a_tip_until_another_packet_forces_them_out() {
    let s = caller();
    let gap = [Reason::NoMapping.at(ELSEWHERE)];
    let mut trace = s.from("a");
    trace.tip(ELSEWHERE).tip(ELSEWHERE + 9).tip(s.at("b")).tnt("N");
    s.expect(&trace, "a b", &gap);
    // The call's own TIP was deferred, and the outcome may be from either side of the return.
    let mut trace = s.from("a");
    s.expect(trace.tnt("T").tip(ELSEWHERE).tip(s.at("b")).tnt("N"), "a", &[gap[0]; 2]);
    // An interrupt forces out all that waits.
    let mut trace = s.from("a");
    trace.tip(ELSEWHERE).tnt("T").fup(ELSEWHERE).pgd(None).pge(ELSEWHERE).tip(s.at("b"));
    s.expect(trace.tnt("N"), "a b", &gap);
}

#[test]
fn a_return_from_a_call_made_in_a_gap_is_put_down_to_that_gap() {
    let s = Scene::new("a: call *; b: nop; r: ret");
    let mut trace = s.from("a");
    trace.tip(ELSEWHERE).tnt("T").pgd(None).pge(s.at("b")).tnt("T");
    let outcome = s.expect(&trace, "a b r", &[Reason::NoMapping.at(ELSEWHERE); 2]);
    assert_eq!(outcome.branches(), [(s.at("a"), ELSEWHERE)]);
}

#[test]
fn an_overflow_three_calls_deep_resumes_in_another_function() {
    let s = Scene::new(
        "a: call f; f0: nop; f: call g; g0: nop; g: call h; h0: nop; h: jz h;
         other: nop; r: ret; end: syscall",
    );
    let mut trace = s.from("a");
    trace.tnt("T").ovf().tsc(9).mnt(0);
    let gap = [Reason::Overflow.into()];
    let mut by_fup = trace.clone();
    by_fup.fup(s.at("other")).tip(s.at("end")).pgd(None);
    s.expect(&by_fup, "a f g h other r end", &gap);
    // The FUP of a sleep does not say that tracing is on.
    trace.sleep(s.at("h")).pge(s.at("other"));
    let outcome = s.expect(trace.tnt("T"), "a f g h other r", &[gap[0]; 2]);
    assert_eq!(outcome.branches().len(), 4);
}

#[test]
fn after_an_overflow_an_address_may_be_compressed_against_the_last_or_zero() {
    let s = Scene::new("a: jmp *; b: syscall");
    let gap = [Reason::Overflow.into()];
    s.expect(s.from("a").ovf().fup(s.at("b")).pgd(None), "b", &gap);
    let mut trace = s.from("a");
    trace.tip(ELSEWHERE).ovf().raw(&[0x5d]);
    trace.raw(&s.at("b").to_le_bytes()[..4]).pgd(None);
    s.expect(&trace, "a b", &gap);
}

#[test]
fn an_overflow_can_end_psb_plus() {
    let s = Scene::new("a: nop; b: nop; c: syscall");
    let mut trace = s.from("a");
    trace.psb().fup(s.at("b")).ovf().fup(s.at("c")).pgd(None);
    s.expect(&trace, "a c", &[Reason::Overflow.into()]);
}

#[test]
fn a_jump_to_itself_is_a_gap_and_no_branch() {
    let s = Scene::new("a: jz spin; spin: jmp spin; b: jz c; c: syscall");
    let gap = [Reason::EndlessLoop.at(s.at("spin"))];
    for start in [s.from("a").tnt("TNTNTT"), s.from("a").tnt("T").tip(s.at("b"))] {
        start.tnt("TTN").tip(s.at("b")).tnt("N");
        start.sync(s.at("b")).tnt("N").pgd(None);
        let outcome = s.expect(start, "a b c", &gap);
        assert_eq!(outcome.branches(), [(s.at("a"), s.at("spin"))]);
    }
    s.expect(s.from("spin").pgd(None), "", &gap);
    s.expect(s.from("spin").fup(s.at("b")).pgd(None), "", &gap);
    // A program that really spins leaves by an interrupt.
    s.expect(s.from("spin").fup(s.at("spin")).pgd(None), "", &[]);
}

#[test]
fn code_that_contradicts_the_trace_is_not_followed_further() {
    let s = Scene::new("a: jz b; b: jmp *; c: jz d; d: syscall");
    let at = |label| [Reason::Mismatch.at(s.at(label))];
    s.expect(s.from("a").tip(s.at("c")).tip(s.at("c")).tnt("T"), "", &at("a"));
    s.expect(s.from("b").tnt("T").tnt("T").tip(s.at("c")), "b", &at("b"));
    s.expect(s.from("a").fup(s.at("c")).tip(s.at("d")).pgd(None), "d", &at("a"));
    s.expect(s.from("a").sync(s.at("d")).pgd(None), "d", &at("a"));
}

#[test]
fn after_a_bad_packet_only_a_whole_address_in_known_code_is_believed() {
    let s = caller();
    let mut lost = s.from("b");
    lost.tnt("N").raw(&BAD).tnt("T").pgd(None);
    let after = |more: &dyn Fn(&mut Packets) -> &mut Packets, path| {
        s.expect(more(&mut lost.clone()).pgd(None), path, &BAD_PACKET);
    };
    after(&|trace| trace.pge(s.at("f")), "b");
    after(&|trace| trace.widen(6).pge(ELSEWHERE), "b");
    after(&|trace| trace.widen(6).pge(s.at("f")), "b f");
    after(&|trace| trace.widen(6).fup(s.at("c")).tip(s.at("f")), "b f");
    after(&|trace| trace.ovf().widen(8).fup(s.at("c")), "b c d");
    after(&|trace| trace.widen(6).tip(s.at("c")), "b");
    after(&|trace| trace.widen(6).tip(s.at("c")).pgd(None).pge(s.at("f")), "b f");
    // This would be a TSC, were it not for the PSB within it.
    after(&|trace| trace.raw(&[0x19, 1, 2]).sync(s.at("f")), "b f");
}

#[test]
fn packets_out_of_order_are_bad() {
    let s = caller();
    s.expect(s.from("d").pgd(None).tnt("T"), "d", &BAD_PACKET);
    s.expect(s.from("c").fup(s.at("d")).tnt("T"), "c", &BAD_PACKET);
    s.expect(s.from("b").tnt("N").psb_end(), "b", &BAD_PACKET);
    s.expect(s.from("b").psb().tnt("N"), "", &BAD_PACKET);
    let missing_pgd = [Reason::LostData.into()];
    s.expect(s.from("b").tnt("N").psb().psb_end(), "b", &missing_pgd);
}
