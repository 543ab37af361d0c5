//! What is reported besides the path, and after which instruction.

use auxtrace_flow::Event::*;
use auxtrace_flow::{Power, Reason, Transaction};
use auxtrace_synth::pt::Packets;

use crate::scene::Scene;

#[test]
fn a_breakpoint_is_an_exception_and_any_other_int_an_instruction() {
    let s = Scene::new("a: nop; b: cc; c: cd 80; d: nop; kernel: iret");
    let mut trace = s.from("a");
    trace.fup(s.at("b")).tip(s.at("kernel")).tip(s.at("c")).fup(s.at("c")).pgd(None);
    let outcome = s.expect(&trace, "a kernel c", &[]);
    assert_eq!(outcome.events()[0], (1, Exception { number: Some(3), address: s.at("b") }));
}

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
    let places = ["begin", "end", "begin", "end"].map(|label| Address(s.at(label)));
    let both = |((at, it), place)| [(at, place), (at, Transaction(it))];
    assert_eq!(outcome.events(), Vec::from_iter(wanted.into_iter().zip(places).flat_map(both)));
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
    let wanted =
        [(1, 7), (3, 8), (5, 9)].map(|(at, it)| [(at, Address(s.at("w"))), (at, Value(it))]);
    assert_eq!(outcome.events(), wanted.concat());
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
    let mut wanted = wanted.map(|(at, it)| [(at, Address(s.at("b"))), (at, Power(it))]).concat();
    // The ratio is bound to no FUP.
    wanted.remove(0);
    assert_eq!(outcome.events(), wanted);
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
        (1, Address(address)),
        (1, ControlData { name, value }),
        (1, Address(address)),
        control("INTR", 14),
        (2, Exception { number, address }),
        (2, Address(s.at("kernel"))),
        (2, control("IRET", 0).1),
        (3, ExceptionReturn),
        (3, Address(address)),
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
    let events = [Address(s.at("a")), Value(1), PageTable(0x3000)];
    assert_eq!(outcome.events()[1..], events.map(|it| (0, it)));
}

#[test]
fn without_branches_each_event_still_has_the_address_of_its_fup() {
    let mut s = Scene::new("a: nop");
    s.config.no_branches = true;
    let mut trace = Packets::new();
    trace.psb().psb_end().sleep(1).mode_tsx_abort().fup(2);
    for kind in [1, 2] {
        trace.raw(&[0x02, 0x53, kind]).raw(&[0; 8]).raw(&[0; 7]).mtc(kind);
    }
    trace.cfe(8, 0, true).widen(8).fup(3).ptw(7, false);
    let outcome = s.expect(&trace, "", &[]);
    let address = |&(_, event)| if let Address(address) = event { Some(address) } else { None };
    let addresses: Vec<_> = outcome.events().iter().filter_map(address).collect();
    assert_eq!((addresses, outcome.events().len()), (vec![1, 1, 1, 1, 2, 3, 3, 3], 17));
}

#[test]
fn far_transfers_vm_exits_and_smis_have_their_own_names() {
    let s = Scene::new("a: ff 18; b: cb; c: ff 28; d: cc; e: 0f 01 c3; f: 0f aa; g: nop");
    let mut trace = s.from("a");
    trace.tip(s.at("b")).tip(s.at("c")).tip(s.at("d")).fup(s.at("d")).tip(s.at("e"));
    trace.raw(&[0x02, 0x43, 1, 0, 0, 0, 0, 0]).tip(s.at("g"));
    trace.fup(s.at("g")).pip(0).tip(s.at("g"));
    trace.cfe(3, 0, false).fup(s.at("g")).tip(s.at("f")).tip(s.at("g"));
    trace.cfe(8, 0, false).fup(s.at("g")).pgd(None);
    let outcome = s.expect(&trace, "a b c e f", &[]);
    let name = |&(_, event)| if let Far { name, .. } = event { Some(name) } else { None };
    let names: Vec<_> = outcome.events().iter().filter_map(name).collect();
    assert_eq!(
        names.join(" "),
        "far-call far-return far-jump vm-entry vm-exit smi smi-return vm-exit"
    );
    assert!(outcome.events().contains(&(3, Exception { number: Some(3), address: s.at("d") })));
}
