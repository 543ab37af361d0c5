//! Intel PT's own options and gaps, through the command.

use std::fs;

use assert_cmd::cargo::cargo_bin_cmd;
use auxtrace_synth::pt::Packets;
use auxtrace_synth::{Arch, Assembler, Program};
use serde_json::Value;
use tempfile::TempDir;

const JIT: u64 = 0x7f00_0000_0000;

fn program() -> Program {
    let mut code = Assembler::new(Arch::X86_64, 0x40_0000);
    code.function("main").indirect_call();
    code.label("back").jump_if("exit").label("exit").system_call();
    code.function("one").call("two").function("two").call("three");
    code.function("three").call("deep").function("deep").jump_if("deep");
    code.function("guard").jump_if("spin").label("spin").jump("spin");
    code.function("caller").call("outside").label("after").system_call();
    code.function("outside").plain(1).ret();
    code.finish()
}

struct Dump(TempDir);

struct Shown {
    status: i32,
    lines: Vec<String>,
    gaps: Vec<Value>,
    summary: String,
}

impl Dump {
    fn new(trace: &mut Packets) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("dump"), trace.take()).unwrap();
        fs::write(folder.path().join("app"), program().elf()).unwrap();
        Self(folder)
    }

    fn show(&self, arguments: &str) -> Shown {
        let mut trace = cargo_bin_cmd!("trace");
        trace.current_dir(&self.0).arg("show").args(arguments.split(' '));
        let rest = "dump --raw pt --image app --strict --report report";
        let output = trace.args(rest.split(' ')).output().unwrap();
        let report = fs::read(self.0.path().join("report")).unwrap();
        let report: Value = serde_json::from_slice(&report).unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        Shown {
            status: output.status.code().unwrap(),
            lines: text.lines().map(Into::into).collect(),
            gaps: report["gaps"].as_array().unwrap().clone(),
            summary: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// Asserts the instructions, and the reason and any address of each gap.
    #[track_caller]
    fn expect(&self, options: &str, instructions: &[u64], gaps: &[(&str, Option<u64>)]) {
        let shown = self.show(format!("insns -F ip {options}").trim());
        let wanted: Vec<_> = instructions.iter().map(|it| format!("{it:x}")).collect();
        assert_eq!(shown.lines, wanted);
        let found = shown.gaps.iter();
        let found = found.map(|gap| (gap["reason"].as_str().unwrap(), gap["address"].as_u64()));
        assert_eq!(found.collect::<Vec<_>>(), gaps);
        assert_eq!(shown.status, if gaps.is_empty() { 0 } else { 3 });
    }
}

fn labels<const N: usize>(names: [&str; N]) -> [u64; N] {
    let program = program();
    names.map(|name| program.address(name))
}

#[test]
fn a_call_into_anonymous_code_is_a_gap_until_an_image_supplies_it() {
    let [main, back, exit] = labels(["main", "back", "exit"]);
    let mut trace = Packets::new();
    trace.sync(main).tip(JIT).tnt("NTN").pgd(None);
    let dump = Dump::new(trace.pge(exit).pgd(None));
    dump.expect("", &[main, exit], &[("no-mapping", Some(JIT))]);
    // jz .+2; ret
    fs::write(dump.0.path().join("jit"), [0x74, 0, 0xc3]).unwrap();
    let all = [main, JIT, JIT + 2, back, exit, exit];
    dump.expect(&format!("--image jit@{JIT:#x}"), &all, &[]);
}

#[test]
fn noretcomp_is_advised_only_where_returns_are_compressed() {
    let [main, back] = labels(["main", "back"]);
    let dump = Dump::new(Packets::new().sync(main).tip(JIT).tnt("NT").tip(back).tnt("N").pgd(None));
    assert!(dump.show("insns").summary.contains("noretcomp"));
    assert!(!dump.show("insns --reg IA32_RTIT_CTL=0x2800").summary.contains("noretcomp"));
}

#[test]
fn a_dump_without_tnt_has_gaps_that_do_not_blame_the_code() {
    let [main, back, exit, one, two, three, deep] =
        labels(["main", "back", "exit", "one", "two", "three", "deep"]);
    let dump = Dump::new(Packets::new().sync(main).tip(one).tip(back).fup(exit).pgd(None));
    let gaps = [("unknown-path", Some(deep)), ("unknown-path", Some(back))];
    dump.expect("--reg IA32_RTIT_CTL=0x80000000002800", &[main, one, two, three], &gaps);
}

#[test]
fn events_are_shown_at_their_fups_and_by_their_own_names() {
    let [main, exit] = labels(["main", "exit"]);
    let mut trace = Packets::new();
    trace.psb().psb_end().ptw(7, true).fup(exit).pge(main).cfe(3, 0, false).fup(main).pgd(None);
    let shown = Dump::new(&mut trace).show("events -F event,ip");
    let wanted = [("value", exit), ("trace-on", main), ("control", main), ("smi", main)];
    assert_eq!(shown.lines[..4], wanted.map(|(name, at)| format!("{name} {at:x}")));
}

#[test]
fn an_overflow_three_calls_deep_is_one_gap() {
    let path = labels(["one", "two", "three", "deep", "back", "exit"]);
    let mut trace = Packets::new();
    trace.sync(path[0]).tnt("T").ovf().fup(path[4]);
    Dump::new(trace.tnt("N").pgd(None)).expect("", &path, &[("overflow", None)]);
}

#[test]
fn a_call_out_of_the_filter_ends_the_flow_with_no_gap() {
    let [caller, after, outside] = labels(["caller", "after", "outside"]);
    let dump = Dump::new(Packets::new().sync(caller).pgd(None).pge(after).pgd(None));
    let filter =
        format!("--reg IA32_RTIT_ADDR1_A={caller:#x} --reg IA32_RTIT_ADDR1_B={:#x}", outside - 1);
    let skylake = "--reg CPUID_1_EAX=0x506e3";
    for options in [&filter, skylake, "--errata skl014,APL11"] {
        dump.expect(options, &[caller, after], &[]);
    }
    // With ADDR1_CFG at 0, the addresses are no filter.
    let shown = dump.show(&format!("insns -F ip {filter} --reg IA32_RTIT_CTL=0x2000"));
    assert!(shown.lines.contains(&format!("{outside:x}")));
}

#[test]
fn a_jump_to_itself_is_a_gap_up_to_the_next_psb() {
    let [guard, spin, exit] = labels(["guard", "spin", "exit"]);
    let mut trace = Packets::new();
    trace.sync(guard).tnt("TNTTNN").tnt("NT").sync(exit).pgd(None);
    Dump::new(&mut trace).expect("", &[guard, exit], &[("endless-loop", Some(spin))]);
}
