//! `trace show events`, on traces whose events are known.

use std::fs;

use auxtrace_synth::etm::{self, Context, Element};
use auxtrace_synth::pt::Packets;
use auxtrace_synth::{Arch, Assembler, Op, Program, Script};

use crate::command::Folder;
use crate::maker::{Maker, Samples, Setup, Thread, Unit, Workload};

const THREAD: Thread = Thread { pid: 100, tid: 100 };

fn raw_events(program: &Program, trace: &[u8], options: &str) -> Vec<String> {
    let folder = Folder::new();
    fs::write(folder.path().join("dump"), trace).unwrap();
    fs::write(folder.path().join("app"), program.elf()).unwrap();
    folder.events(&format!("dump --image app -F event,sym,detail {options}"))
}

#[test]
fn intel_pt_has_every_kind() {
    let mut code = Assembler::new(Arch::X86_64, 0x40_0000);
    code.function("write").raw(Op::Plain, &[0xf3, 0x48, 0x0f, 0xae, 0xe0]);
    code.function("begin").plain(1).function("commit").plain(1).function("abort").plain(1);
    code.function("failed").system_call().function("resumed").plain(1);
    code.function("woken").jump_if("woken").function("struck").jump_if("struck");
    code.function("handler").exception_return();
    let program = code.finish();
    let at = |label| program.address(label);

    let mut trace = Packets::new();
    trace.psb().psb_end().mode_exec(64).pge(at("write")).ptw(0xbeef, false);
    trace.mode_tsx(true).fup(at("begin")).mode_tsx(false).fup(at("commit"));
    trace.mode_tsx(true).fup(at("abort")).mode_tsx_abort().fup(at("abort")).tip(at("failed"));
    trace.pgd(None).pge(at("resumed")).cbr(30).sleep(at("woken")).tnt("N");
    trace.fup(at("struck")).tip(at("handler")).tip(at("struck")).ovf();
    let expected = [
        "trace-on write+0x0 -",
        "value write+0x0 value=0xbeef",
        "transaction-start begin+0x0 -",
        "transaction-commit commit+0x0 -",
        "transaction-start abort+0x0 -",
        "transaction-abort abort+0x0 -",
        "syscall resumed+0x0 -",
        "trace-off - -",
        "trace-on resumed+0x0 -",
        "power-ratio - ratio=30",
        "power-wait woken+0x0 hints=0x10 extensions=0x1",
        "power-sleep woken+0x0 state=C2 sub_state=0 by=software",
        "power-halt woken+0x0 -",
        "power-wake woken+0x0 last=C2 deepest=C2 reason=interrupt",
        "exception struck+0x0 -",
        "exception-return - -",
        "gap - reason=overflow",
    ];
    assert_eq!(raw_events(&program, &trace.take(), "--raw pt"), expected);
}

#[test]
fn trace_without_branches_has_events() {
    let program = Assembler::new(Arch::X86_64, 0x40_0000).function("main").ret().finish();
    let trace = Packets::new().psb().psb_end().ptw(1, false).pip(0x3000).take();
    let events = raw_events(&program, &trace, "--raw pt --reg IA32_RTIT_CTL=0x1000");
    assert_eq!(events, ["value - value=0x1", "page-table - cr3=0x3000"]);
}

#[test]
fn ete_has_exceptions_transactions_and_instrumentation() {
    let mut code = Assembler::new(Arch::A64, 0x40_0000);
    code.function("main").jump("next").function("next").plain(1).function("struck").ret();
    let program = code.finish();
    let mut packets = etm::Packets::new(etm::Options { ete: true, ..Default::default() }, 0);
    for element in [
        Element::SYNC,
        Element::TraceOn,
        Element::AddressWithContext(program.address("main"), Context::default()),
        Element::TransactionStart,
        Element::Atom(true),
        Element::TransactionCommit,
        Element::Instrumentation(0xabc),
        Element::Event(5),
        Element::Exception { number: 14, address: program.address("struck"), is_target: false },
    ] {
        packets.write(element);
    }
    let expected = [
        "trace-on main+0x0 -",
        "transaction-start main+0x0 -",
        "transaction-commit next+0x0 -",
        "value next+0x0 value=0xabc",
        "trigger - mask=0x5",
        "exception struck+0x0 number=14 name=IRQ",
    ];
    assert_eq!(raw_events(&program, &packets.take(), "--raw ete"), expected);
}

/// A thread is sampled in `work`, and then hits the tracepoint in a system call. Gives their times.
fn sampled(folder: &Folder, setup: Setup, samples: Samples) -> [u64; 2] {
    let mut code = Assembler::new(setup.unit.arch(), 0x40_0000);
    code.function("main").call("work").function("back").system_call();
    code.function("done").system_call();
    code.function("work").plain(2).function("miss").ret();
    let programs = [code.finish()];
    let mut maker = Maker::new(folder.path(), Setup { samples: Some(samples), ..setup });
    maker.exec(THREAD, "app");
    maker.map(THREAD, "/app", &programs[0]);
    maker.switch_in(THREAD, 1);
    maker.steps(1, &Script::new(&programs).on("main").run_to("miss").interrupt().finish());
    let miss = maker.sample(1, programs[0].address("miss"));
    maker.steps(1, &Script::new(&programs).on("miss").to("back").leave().finish());
    let knock = maker.knock(1, -3);
    maker.steps(1, &Script::new(&programs).on("done").leave().finish());
    maker.switch_out(1);
    maker.finish();
    [miss, knock]
}

fn names(folder: &Folder, options: &str) -> String {
    let mut names = folder.events(&format!("-F event {options}"));
    names.retain(|name| !name.starts_with("trace-") && !name.starts_with("power-"));
    names.join(" ")
}

#[test]
fn samples_are_placed_among_the_traces_events() {
    for unit in [Unit::etm(), Unit::pt()] {
        let folder = Folder::new();
        let [miss, knock] = sampled(&folder, Setup::per_cpu(unit, 2), Samples::default());
        let all = "switch-in exception cache-misses syscall house:knock syscall switch-out";
        assert_eq!(names(&folder, ""), all);

        let among_calls = "call exception cache-misses return syscall house:knock syscall";
        assert_eq!(names(&folder, "--itrace=cr"), format!("switch-in {among_calls} switch-out"));
        let calls = folder.events("--itrace=c -F event,sym,detail");
        let is_call = |line: &&String| line.starts_with("call main+0x0 to=0x4");
        assert!(calls.iter().find(is_call).unwrap().ends_with(" to_sym=work+0x0"));
        assert!(!calls.iter().any(|line| line.starts_with("return")));

        let lines = folder.events("-F event,comm,tid,cpu,time,period,sym,fields,detail");
        for line in [
            format!("cache-misses app 100 1 {miss} 1000 miss+0x0 period=1000 period=1000"),
            format!("house:knock app 100 1 {knock} 1 [unknown] door=-3 at door -3"),
        ] {
            assert!(lines.contains(&line), "no `{line}` in {lines:#?}");
        }

        let seconds = |time| format!("{}.{:09}", time / 1_000_000_000, time % 1_000_000_000);
        let readable = format!("100 1 {} house:knock at door -3", seconds(knock));
        assert!(folder.events("").contains(&readable));
        let between = format!("--time {},{}", seconds(miss), seconds(knock));
        assert_eq!(names(&folder, &between), "cache-misses syscall house:knock");
        folder.trace("show events --symfs . --tid 7").said(1, "matches --tid");
        folder.trace("show events --symfs . --cpu 0").said(1, "matches --cpu");
    }
}

#[test]
fn the_trace_completes_a_kernel_chain_and_leaves_a_whole_one() {
    const KERNEL: u64 = -128i64 as u64;
    const USER: u64 = -512i64 as u64;
    for (chain, expected) in [
        (&[][..], "ffffffff81001234,400008"),
        (
            &[KERNEL, 0xffff_0000_0000_0010, 0xffff_0000_0000_0020],
            "ffff000000000010,ffff000000000020,400008",
        ),
        (&[KERNEL, 0xffff_0000_0000_0010, USER, 0x777], "ffff000000000010,777"),
    ] {
        let folder = Folder::new();
        sampled(&folder, Setup::per_cpu(Unit::etm(), 2), Samples { chain, ..Samples::default() });
        let lines = folder.events("--itrace=G -F event,callchain");
        assert!(lines.contains(&format!("house:knock {expected}")), "{lines:#?}");
    }
}

#[test]
fn damaged_samples_never_crash() {
    let folder = Folder::new();
    let samples = Samples { trace_size: 512, chain: &[1, 2], ..Samples::default() };
    sampled(&folder, Setup::per_cpu(Unit::pt(), 2), samples);
    let whole = fs::read(folder.path().join("perf.data")).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..60 {
        let mut file = whole.clone();
        for _ in 0..rng.usize(1..12) {
            file[rng.usize(..whole.len())] = [0, 0xff, rng.u8(..)][rng.usize(..3)];
        }
        fs::write(folder.path().join("perf.data"), file).unwrap();
        let command = ["show events", "decode"][round % 2];
        let run = folder.trace(&format!("{command} --symfs . --itrace=crLG"));
        assert!(matches!(run.status, Some(0 | 1)), "round {round}: {}", run.messages);
    }
}

#[test]
fn samples_on_another_clock_come_last_and_get_no_stacks() {
    let own_clock = Samples { own_clock: true, ..Samples::default() };
    for (setup, samples) in [
        (Setup::per_thread(Unit::etm()), Samples::default()),
        (Setup::per_cpu(Unit::pt(), 2), own_clock),
    ] {
        let folder = Folder::new();
        sampled(&folder, setup, samples);
        let names = names(&folder, "").replace(" switch-in", "").replace(" switch-out", "");
        assert_eq!(names, "exception syscall syscall cache-misses house:knock");
        folder.trace("show events --symfs .").said(0, "they come after its events");
        for command in ["show events", "decode"] {
            folder.trace(&format!("{command} --symfs . --itrace=L")).said(1, "with timestamps");
        }
        assert!(!folder.path().join("decoded.data").exists());
    }
}

#[test]
fn cpus_are_merged_by_time_for_any_number_of_workers() {
    for unit in [Unit::etm(), Unit::pt()] {
        let folder = Folder::new();
        let mut maker = Maker::new(folder.path(), Setup::per_cpu(unit, 4));
        Workload { processes: 2, threads: 3, slices: 30, ..Workload::default() }.record(&mut maker);
        maker.finish();
        let lines = folder.events("-F time,event,tid -j 1");
        assert_eq!(lines, folder.events("-F time,event,tid -j 4"));
        assert_eq!(folder.events("--itrace=cr -j 1"), folder.events("--itrace=cr -j 4"));
        assert_eq!(lines.iter().filter(|line| line.contains("switch-out")).count(), 30);
        let time = |line: &String| line.split(' ').next().unwrap().parse::<u64>().unwrap();
        assert!(lines.iter().map(time).filter(|time| *time != 0).is_sorted());
    }
}

#[test]
fn without_switch_records_the_trace_gives_the_switches() {
    let program = Assembler::new(Arch::A64, 0x40_0000).function("main").system_call().finish();
    let programs = [program];
    let options = etm::Options { thread_id: etm::ThreadId::ContextId, ..Default::default() };
    let mut encoder = etm::Encoder::new(options, 0);
    for tid in [7, 7, 9] {
        encoder.thread(tid);
        Script::new(&programs).on("main").leave().finish().iter().for_each(|it| encoder.step(it));
    }
    let registers = format!("--raw etm4 --reg TRCCONFIGR={:#x}", options.registers().trcconfigr);
    let mut events = raw_events(&programs[0], &encoder.take(), &registers);
    events.retain(|line| line.starts_with("switch"));
    assert_eq!(events, ["switch-in - prev_tid=7"]);
}

#[test]
fn mistakes_are_explained() {
    let folder = Folder::new();
    let mut maker = Maker::new(folder.path(), Setup::per_cpu(Unit::pt(), 1));
    Workload::default().record(&mut maker);
    maker.finish();
    folder.trace("show events --symfs . --itrace=L").said(1, "record some with -e");
    folder.trace("show events --itrace=i10iL").said(2, "only b, c, r, L and G");
    folder.trace("show events -F colour").said(2, "callchain");
}
