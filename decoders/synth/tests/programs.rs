//! The programs are what they claim to be, and the flows and the walker do what they promise.

use std::process::Command;

use auxtrace_isa::{Instructions, Isa, Kind};
use auxtrace_synth::{
    Arch, Assembler, Branch, Expected, Odds, Op, Program, Runner, Script, Step, oracle,
};

#[test]
fn the_code_decodes_to_what_the_assembler_meant() {
    for (arch, isa) in [(Arch::A64, Isa::A64), (Arch::X86_64, Isa::X86_64)] {
        let program = Program::random(arch, 0x40_0000, 200, 1);
        let decoder = Instructions::new(isa, &program.code, 0, program.base);
        for (meant, decoded) in program.instructions.iter().zip(decoder) {
            let decoded = decoded.unwrap();
            let target = meant.address.wrapping_add_signed(decoded.displacement);
            let op = match decoded.kind {
                Kind::Jump if decoded.conditional => Op::JumpIf(target),
                Kind::Jump => Op::Jump(target),
                Kind::Call => Op::Call(target),
                Kind::IndirectJump => Op::IndirectJump,
                Kind::IndirectCall => Op::IndirectCall,
                Kind::Return => Op::Return,
                Kind::FarCall => Op::SystemCall,
                Kind::FarReturn => Op::ExceptionReturn,
                Kind::Barrier => Op::Barrier,
                Kind::Wait => Op::Wait,
                _ => Op::Plain,
            };
            let as_traced = match (arch, meant.op) {
                (Arch::A64, Op::SystemCall) | (Arch::X86_64, Op::Barrier | Op::Wait) => Op::Plain,
                (_, op) => op,
            };
            assert_eq!((op, decoded.size), (as_traced, meant.size));
        }
    }
}

#[test]
fn readelf_finds_the_build_id_and_symbols() {
    if !oracle::available("readelf") {
        return;
    }
    let program = Program::random(Arch::A64, 0x40_0000, 3, 1);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, program.elf()).unwrap();
    let output = Command::new("readelf").arg("-aW").arg(file.path()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.contains(&program.build_id().map(|byte| format!("{byte:02x}")).concat()));
    let address = format!("{:016x}", program.address("recurse"));
    assert!(text.lines().any(|line| line.contains(&address) && line.ends_with(" recurse")));
}

#[test]
fn random_flows_are_possible_and_varied() {
    for arch in [Arch::A64, Arch::X86_64] {
        let mut steps = Vec::new();
        for seed in 0..20 {
            let programs = [0x40_0000, 0x7f12_3456_0000]
                .map(|base| Program::random(arch, base, 20, seed + base));
            let mut runner = Runner::new(&programs, Odds::WILD, seed);
            let flow = [runner.flow(2500), runner.flow(2500)].concat();
            assert_eq!(Expected::of(&flow).instructions.len(), 5000);
            steps.extend(flow);
        }
        let has = |wanted: fn(&[Step]) -> bool| steps.windows(2).any(wanted);
        assert!(has(|s| matches!(s, [Step::Run { taken: true, .. }, Step::Interrupt { .. }])));
        assert!(has(
            |s| matches!(s, [Step::Interrupt { address, .. }, Step::On(to)] if address != to)
        ));
        assert!(has(|s| matches!(s, [_, Step::Interrupt { handler: Some(_), .. }])));
        assert!(has(|s| matches!(s, [Step::Overflow, Step::On(_)])));
        assert!(has(|s| matches!(s, [Step::Off(_), Step::On(_)])));
    }
}

#[test]
fn a_branch_stack_carries_on_only_where_the_flow_left() {
    let mut code = Assembler::new(Arch::A64, 0x1000);
    code.function("top").jump_if("top").label("rest").plain(1).system_call();
    code.label("after").plain(1).system_call();
    let programs = [code.finish()];
    let mut script = Script::new(&programs);
    script.on("top").taken().interrupt(); // 0
    script.on("top").taken().not_taken().leave(); // 1, 2, 2, 2
    script.on("after").leave(); // 2, 2
    script.on("top").taken().taken().overflow(); // 0, 1
    script.on("top").taken().interrupt(); // 0
    script.on("rest").leave(); // 0, 0
    let expected = Expected::of(&script.finish());
    let depths: Vec<_> = expected.samples(1, 64).iter().map(|s| s.stack.len()).collect();
    assert_eq!(depths, [0, 1, 2, 2, 2, 2, 2, 0, 1, 0, 0, 0]);
    assert_eq!(expected.branches, [Branch { from: 0x1000, to: 0x1000 }; 5]);
    let sampled: Vec<_> = expected.samples(5, 1).iter().map(|s| (s.ip, s.stack.len())).collect();
    assert_eq!(sampled, [(0x1008, 1), (0x1000, 0)]);
}
