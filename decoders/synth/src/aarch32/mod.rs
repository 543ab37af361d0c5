//! Random A32 and T32 code, a random flow through it, and its trace in ETMv3, PTM or ETMv4.
//!
//! ```
//! use auxtrace_synth::aarch32::{Options, Protocol, Run};
//!
//! let run = Run::random(Options::random(Protocol::Ptm, 1), 500, 1);
//! assert!(run.instructions.len() >= 500);
//! ```

mod code;
mod encoder;
mod options;

use std::path::Path;
use std::{fs, io};

use fastrand::Rng;

pub use code::Code;
use encoder::{Encoder, Restart};
pub use options::{Options, Protocol};

use crate::{Branch, Op};

/// A trace, and what a decoder must make of it.
pub struct Run {
    pub options: Options,
    pub code: Code,
    pub trace: Vec<u8>,
    pub instructions: Vec<u64>,
    pub branches: Vec<Branch>,
    /// The address that each interrupt came before.
    pub interrupts: Vec<u64>,
    pub times: Vec<u64>,
    pub overflows: usize,
}

impl Run {
    /// Runs at least `length` instructions.
    pub fn random(options: Options, length: usize, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut run = Self {
            options,
            code: Code::random(&mut random),
            trace: Vec::new(),
            instructions: Vec::new(),
            branches: Vec::new(),
            interrupts: Vec::new(),
            times: Vec::new(),
            overflows: 0,
        };
        let mut encoder = Encoder::new(options, random.fork());
        let (mut here, mut calls) = (run.code.anywhere(&mut random), Vec::new());
        encoder.sync(here, Restart::TraceOn);
        loop {
            let (op, next) = run.step(here, &mut calls, &mut encoder, &mut random);
            here = next;
            // Only ETMv3 says how far the flow is between branches.
            let is_exact = op != Op::Plain || options.protocol == Protocol::Etm3;
            match random.u32(..200) {
                _ if is_exact && run.instructions.len() >= length => break,
                0..4 => {
                    let handler = run.code.anywhere(&mut random);
                    encoder.interrupt(here, handler);
                    run.interrupts.push(here);
                    here = handler;
                }
                4..8 if is_exact => encoder.sync(here, Restart::Periodic),
                dice @ 8..10 if is_exact => {
                    here = run.code.anywhere(&mut random);
                    run.overflows += dice as usize - 8;
                    encoder.sync(here, [Restart::TraceOn, Restart::Overflow][dice as usize - 8]);
                }
                10..14 => encoder.aside(),
                _ => {}
            }
        }
        (run.trace, run.times) = encoder.finish();
        run
    }

    /// Runs the instruction at `here`; gives what it was and where the flow goes on.
    fn step(
        &mut self,
        here: u64,
        calls: &mut Vec<u64>,
        encoder: &mut Encoder,
        random: &mut Rng,
    ) -> (Op, u64) {
        let (instruction, conditional) = self.code.at(here);
        let (op, end) = (instruction.op, instruction.end());
        let exchanges = matches!(op, Op::Call(to) if Code::is_t32(to) != Code::is_t32(here));
        let passed = !conditional || random.bool() || exchanges && self.options.for_opencsd;
        let target = match op {
            _ if !passed => None,
            Op::Jump(target) | Op::JumpIf(target) | Op::Call(target) => Some(target),
            Op::Return if !calls.is_empty() => calls.pop(),
            // To where the return stack points, so that it predicts a call too.
            Op::IndirectCall if !calls.is_empty() && random.bool() => calls.pop(),
            Op::Return | Op::IndirectJump | Op::IndirectCall | Op::ExceptionReturn => {
                Some(self.code.anywhere(random))
            }
            _ => None,
        };
        if passed && matches!(op, Op::Call(_) | Op::IndirectCall) {
            calls.push(end);
        }
        self.instructions.push(here);
        let branch = target.filter(|_| op != Op::ExceptionReturn);
        self.branches.extend(branch.map(|to| Branch { from: here, to }));
        encoder.run(instruction, passed, target);
        (op, target.unwrap_or(end))
    }

    /// Fills `folder` with an Arm snapshot, whose one source has trace id 0x10.
    pub fn write_snapshot(&self, folder: &Path) -> io::Result<()> {
        let (core, unit) = match self.options.protocol {
            Protocol::Etm3 => ("Cortex-A7", "ETM3.5"),
            Protocol::Ptm => ("Cortex-A15", "PTM1.1"),
            Protocol::Etm4 => ("Cortex-A53", "ETM4"),
        };
        let (base, length) = (Code::BASE, self.code.bytes.len());
        let core = format!(
            "[device]\nname=cpu\nclass=core\ntype={core}\n\
             [dump]\nfile=code.bin\naddress={base:#x}\nlength={length:#x}\n"
        );
        let mut unit = format!("[device]\nname=etm\nclass=trace_source\ntype={unit}\n[regs]\n");
        for (name, value) in self.options.registers() {
            unit += &format!("{name}={value:#x}\n");
        }
        let snapshot = "[snapshot]\nversion=1.0\n[device_list]\ncpu=cpu.ini\netm=etm.ini\n\
                        [trace]\nmetadata=trace.ini\n";
        let metadata = "[trace_buffers]\nbuffers=buffer\n\
                        [buffer]\nname=sink\nfile=trace.bin\nformat=source_data\n\
                        [source_buffers]\netm=sink\n[core_trace_sources]\ncpu=etm\n";
        fs::write(folder.join("code.bin"), &self.code.bytes)?;
        fs::write(folder.join("trace.bin"), &self.trace)?;
        fs::write(folder.join("cpu.ini"), core)?;
        fs::write(folder.join("etm.ini"), unit)?;
        fs::write(folder.join("trace.ini"), metadata)?;
        fs::write(folder.join("snapshot.ini"), snapshot)
    }
}
