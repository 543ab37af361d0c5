//! What is reported besides the path, and after which instruction.

use auxtrace_flow::Event::*;
use auxtrace_flow::{Power, Reason, Transaction};
use auxtrace_synth::pt::Packets;

use crate::scene::Scene;

#[test]
fn system_calls_and_interrupts_are_events_and_not_branches() {
    let s = Scene::new("a: syscall; b: nop; c: syscall; d: nop; kernel: iret");
    let mut trace = s.from("a");
    trace.tip(s.at("kernel")).tip(s.at("b"));
    trace.fup(s.at("c")).pgd(None).pge(s.at("c")).pgd(None);
    let outcome = s.expect(&trace, "a kernel b c", &[]);
    let (number, address) = (None, s.at("c"));
    let events = [
        (1, SystemCall(s.at("b"))),
        (2, ExceptionReturn),
        (3, Exception { number, address }),
        (3, TraceOff),
        (3, TraceOn(address)),
        (4, SystemCall(s.at("d"))),
        (4, TraceOff),
    ];
    assert_eq!(outcome.events(), events);
    assert_eq!(outcome.branches(), []);
}

#[test]
fn transactions_commit_or_go_to_their_handler() {
    let s = Scene::new("begin: c7 f8 00 00 00 00; a: nop; end: 0f 01 d5; b: jmp begin; h: jz h");
    let mut trace = s.from("begin");
    trace.mode_tsx(true).fup(s.at("begin")).mode_tsx(false).fup(s.at("end"));
    trace.mode_tsx(true).fup(s.at("begin")).mode_tsx_abort().fup(s.at("end"));
    let outcome = s.expect(trace.tip(s.at("h")).tnt("N"), "begin a end b begin a h", &[]);
    let wanted = [
        (0, Transaction::Start),
        (2, Transaction::Commit),
        (4, Transaction::Start),
        (6, Transaction::Abort),
    ];
    assert_eq!(outcome.events(), wanted.map(|(at, it)| (at, Transaction(it))));
}

#[test]
fn while_tracing_is_off_mode_tsx_has_no_fup_and_may_be_no_news() {
    let s = Scene::new("a: nop; b: nop");
    let mut trace = Packets::new();
    trace.psb().psb_end().mode_tsx(false).mode_tsx(true);
    let outcome = s.expect(trace.pge(s.at("a")).fup(s.at("b")).pgd(None), "a", &[]);
    let start = [Transaction(Transaction::Start), TraceOn(s.at("a"))];
    assert_eq!(outcome.events()[..2], start.map(|it| (0, it)));
}

#[test]
fn each_written_value_follows_its_instruction_even_in_a_loop_with_no_other_trace() {
    let s = Scene::new("w: f3 48 0f ae e0; j: jmp w");
    let mut trace = s.from("w");
    trace.ptw(7, false).ptw(8, true).fup(s.at("w")).ptw(9, false);
    let outcome = s.expect(&trace, "w j w j w", &[]);
    assert_eq!(outcome.events(), [(1, Value(7)), (3, Value(8)), (5, Value(9))]);
}

#[test]
fn a_sleep_is_no_interrupt() {
    let s = Scene::new("a: 0f 01 c9; b: jz a");
    let mut trace = s.from("a");
    trace.cbr(30).cbr(30).sleep(s.at("b")).tnt("N");
    let (state, sub_state, hardware) = (2, 0, false);
    let (last_state, deepest_state, reason) = (2, 2, 1);
    let (hints, extensions) = (0x10, 1);
    #[rustfmt::skip]
    let wanted = [
        (0, Power::Ratio(30)),
        (0, Power::Wait { hints, extensions }),
        (0, Power::Sleep { state, sub_state, hardware }),
        (1, Power::Halt),
        (1, Power::Wake { last_state, deepest_state, reason }),
    ];
    let outcome = s.expect(&trace, "a b", &[]);
    assert_eq!(outcome.events(), wanted.map(|(at, it)| (at, Power(it))));
}

#[test]
fn event_trace_numbers_an_interrupt_and_its_own_fups_are_none() {
    let s = Scene::new("sti: fb; a: nop; b: jz a; kernel: iret");
    let mut trace = s.from("sti");
    trace.raw(&[0x99, 0b101]).fup(s.at("a"));
    trace.raw(&[0x02, 0x53, 0]).raw(&0xdead_u64.to_le_bytes());
    trace.cfe(1, 14, false).fup(s.at("b")).tip(s.at("kernel"));
    trace.cfe(2, 0, true).fup(s.at("kernel")).tip(s.at("b"));
    trace.raw(&[0xd9, 0xc0, 5, 0, 0]).fup(s.at("b")).tnt("N");
    let control = |name, vector| (1, Control { name, vector });
    let (name, value, number, address) = ("CR2", 0xdead, Some(14), s.at("b"));
    let events = [
        (1, ControlData { name, value }),
        control("INTR", 14),
        (2, Exception { number, address }),
        (2, control("IRET", 0).1),
        (3, ExceptionReturn),
        (3, Trigger(5)),
    ];
    assert_eq!(s.expect(&trace, "sti a kernel b", &[]).events(), events);
}

#[test]
fn a_trace_without_branches_has_events_and_short_overflows() {
    let mut s = Scene::new("a: nop");
    s.config.no_branches = true;
    let mut trace = Packets::new();
    trace.psb().psb_end().mode_exec(32).fup(s.at("a"));
    let overflow = trace.size();
    trace.ovf().ptw(1, true).fup(s.at("a")).pip(0x3000);
    let outcome = s.expect(&trace, "", &[Reason::Overflow.into()]);
    assert_eq!(outcome.decoded.gaps[0].1, overflow..overflow + 2);
    assert_eq!(outcome.events()[1..], [(0, Value(1)), (0, PageTable(0x3000))]);
}
