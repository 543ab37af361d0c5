//! Scenarios that read as a program, its packets and the flow that they stand for.

use auxtrace_flow::{Cause, Event};
use auxtrace_pt::{Config, Erratum};
use auxtrace_synth::pt::Packets;
use auxtrace_synth::{Arch, Assembler, Op, Program};

use crate::harness::{Decoded, decode, memory};

/// An address with no code.
pub const ELSEWHERE: u64 = 0x7f00_0000_1000;

pub struct Scene {
    pub program: Program,
    pub config: Config,
    /// Each instruction's address and label.
    labels: Vec<(u64, String)>,
}

impl Scene {
    /// From instructions such as `"a: jz c; b: ret; c: 0f 05"`. Bytes stand for themselves.
    pub fn new(source: &str) -> Self {
        let (mut code, mut labels) = (Assembler::new(Arch::X86_64, 0x40_0000), vec![]);
        for line in source.split(';') {
            let (label, text) = line.split_once(':').unwrap();
            labels.push((code.here(), label.trim().into()));
            code.label(label.trim());
            match text.split_whitespace().collect::<Vec<_>>()[..] {
                ["nop"] => code.plain(1),
                ["jz", to] => code.jump_if(to),
                ["jmp", "*"] => code.indirect_jump(),
                ["jmp", to] => code.jump(to),
                ["call", "*"] => code.indirect_call(),
                ["call", to] => code.call(to),
                ["ret"] => code.ret(),
                ["syscall"] => code.system_call(),
                ["iret"] => code.exception_return(),
                ref bytes => {
                    let bytes = bytes.iter().map(|it| u8::from_str_radix(it, 16).unwrap());
                    code.raw(Op::Plain, &bytes.collect::<Vec<_>>())
                }
            };
        }
        Self { program: code.finish(), config: Config::default(), labels }
    }

    pub fn with(mut self, erratum: Erratum) -> Self {
        self.config.more_errata = [erratum].into_iter().collect();
        self
    }

    pub fn at(&self, label: &str) -> u64 {
        self.program.address(label)
    }

    /// A trace that begins with tracing on at a label.
    pub fn from(&self, label: &str) -> Packets {
        let mut packets = Packets::new();
        packets.sync(self.at(label));
        packets
    }

    pub fn decode(&self, packets: &Packets) -> Outcome {
        let memory = memory(std::slice::from_ref(&self.program));
        let decoded = decode(&self.config, &packets.clone().take(), &memory);
        Outcome { path: self.path(&decoded.instructions), gaps: decoded.causes(), decoded }
    }

    /// The labels of some instructions.
    pub fn path(&self, instructions: &[u64]) -> String {
        let label = |address| self.labels.iter().find(|it| it.0 == address);
        let labels = instructions.iter().map(|&it| label(it).map_or("?", |it| &it.1));
        labels.collect::<Vec<_>>().join(" ")
    }

    /// Asserts that the packets give this path and these gaps.
    #[track_caller]
    pub fn expect(&self, packets: &Packets, path: &str, gaps: &[Cause]) -> Outcome {
        let outcome = self.decode(packets);
        assert_eq!((outcome.path.as_str(), &outcome.gaps[..]), (path, gaps));
        outcome
    }
}

pub struct Outcome {
    pub path: String,
    pub gaps: Vec<Cause>,
    pub decoded: Decoded,
}

impl Outcome {
    pub fn branches(&self) -> Vec<(u64, u64)> {
        let branches = self.decoded.branches.iter();
        branches.map(|it| (it.from, it.to)).collect()
    }

    /// Each with the number of instructions before it.
    pub fn events(&self) -> &[(usize, Event)] {
        &self.decoded.events
    }
}
