//! Runs a small static program under qemu-user, and writes `perf.data` beside it: the trace that
//! hardware would have given. `testdata/make.sh` uses it.

#[path = "../tests/common/maker/mod.rs"]
mod maker;
#[path = "../tests/common/qemu.rs"]
mod qemu;

use std::error::Error;
use std::path::PathBuf;

use auxtrace_isa::{Instructions, Isa, Kind};
use auxtrace_synth::{Instruction, Op, Step};
use maker::{Maker, Setup, Thread, Unit};
use object::{Architecture, Object, ObjectSection};

/// After this many instructions the thread is interrupted, and moves to the other CPU.
const TIME_SLICE: usize = 200_000;
const THREAD: Thread = Thread {
    pid: 1000,
    tid: 1000,
};
const PAGE: u64 = 0x1000;

fn main() -> Result<(), Box<dyn Error>> {
    let binary = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: emulate PROGRAM")?);
    let file = std::fs::read(&binary)?;
    let elf = object::File::parse(&*file)?;
    let (unit, isa) = match elf.architecture() {
        Architecture::Aarch64 => (Unit::etm(), Isa::A64),
        other => return Err(format!("{other:?} has no trace unit here").into()),
    };
    let text = elf.section_by_name(".text").ok_or("no .text section")?;
    let (offset, size) = text.file_range().ok_or("no code")?;
    let (start, code) = (text.address(), text.data()?);

    let name = binary.file_name().ok_or("no file name")?.to_string_lossy();
    let path = format!("/{name}");
    let mut maker = Maker::new(binary.parent().ok_or("no folder")?, Setup::per_cpu(unit, 2));
    maker.exec(THREAD, &name);
    maker.build_id(&path, elf.build_id()?.ok_or("no build id")?);
    let pages = start / PAGE * PAGE..(start + size).next_multiple_of(PAGE);
    maker.map_file(THREAD, &path, pages, offset / PAGE * PAGE);

    let addresses = qemu::instructions(unit.arch(), &binary);
    let mut run = addresses.iter().copied().peekable();
    for cpu in (0..2).cycle().take(addresses.len().div_ceil(TIME_SLICE)) {
        let mut flow = Vec::new();
        for _ in 0..TIME_SLICE {
            let Some(address) = run.next() else { break };
            if flow.last().and_then(Step::next).is_none() {
                flow.push(Step::On(address));
            }
            let instruction = classify(isa, &code[(address - start) as usize..], address)?;
            let next = run
                .peek()
                .copied()
                .filter(|_| instruction.op != Op::SystemCall);
            flow.push(step(instruction, next));
        }
        if let Some(address) = flow.last().and_then(Step::next) {
            let handler = None;
            flow.push(Step::Interrupt { address, handler });
        }
        maker.run(THREAD, cpu, &flow);
    }
    maker.exit(THREAD);
    println!(
        "{}: {} instructions",
        maker.finish().display(),
        addresses.len()
    );
    Ok(())
}

fn classify(isa: Isa, code: &[u8], address: u64) -> Result<Instruction, String> {
    let Some(Ok(decoded)) = Instructions::new(isa, code, 0, address).next() else {
        return Err(format!("no instruction at {address:#x}"));
    };
    let target = address.wrapping_add_signed(decoded.displacement);
    let svc = 0xd400_0001_u32.to_le_bytes();
    let op = match decoded.kind {
        Kind::Plain if isa == Isa::A64 && code.starts_with(&svc) => Op::SystemCall,
        Kind::Plain => Op::Plain,
        Kind::Jump if decoded.conditional => Op::JumpIf(target),
        Kind::Jump => Op::Jump(target),
        Kind::Call => Op::Call(target),
        Kind::IndirectJump => Op::IndirectJump,
        Kind::IndirectCall => Op::IndirectCall,
        Kind::Return => Op::Return,
        Kind::FarCall => Op::SystemCall,
        other => return Err(format!("{other:?} at {address:#x} is not emulated")),
    };
    let size = decoded.size;
    Ok(Instruction { address, size, op })
}

fn step(instruction: Instruction, next: Option<u64>) -> Step {
    let taken = match instruction.op {
        Op::Plain | Op::SystemCall => false,
        Op::JumpIf(_) => next != Some(instruction.end()),
        _ => true,
    };
    Step::Run {
        instruction,
        taken,
        next,
    }
}
