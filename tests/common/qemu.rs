//! Runs a small static program under qemu-user, one instruction at a time, and records that run.

#![allow(dead_code, reason = "each user takes a part")]

use std::error::Error;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use auxtrace_isa::{Instructions, Isa, Kind};
use auxtrace_synth::{Arch, Instruction, Op, Step};
use object::{Object, ObjectSection};

use crate::maker::{Maker, Thread};

/// After this many instructions the thread is interrupted, and moves to the other CPU.
const TIME_SLICE: usize = 200_000;
const THREAD: Thread = Thread { pid: 1000, tid: 1000 };
const PAGE: u64 = 0x1000;

pub fn program(arch: Arch) -> &'static str {
    match arch {
        Arch::A64 => "qemu-aarch64",
        Arch::X86_64 => "qemu-x86_64",
    }
}

/// The address of each instruction that `binary` runs. It must have one thread, and no `REP`.
pub fn instructions(arch: Arch, binary: &Path) -> Vec<u64> {
    let mut qemu = Command::new(program(arch))
        .args(["-d", "exec,nochain"])
        .arg(binary)
        // The setting's names before and since QEMU 8.1.
        .envs([("QEMU_SINGLESTEP", "1"), ("QEMU_ONE_INSN_PER_TB", "1")])
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // Trace 0: 0x7f0000000100 [0000000000000000/0000000000400580/00000001/00000201] _start
    let address = |line: String| u64::from_str_radix(line.split('/').nth(1)?, 16).ok();
    let log = BufReader::new(qemu.stderr.take().unwrap()).lines();
    let addresses = log.map(Result::unwrap).filter_map(address).collect();
    assert!(qemu.wait().unwrap().success(), "{} failed", binary.display());
    addresses
}

/// Records a run of `binary` on CPUs 0 and 1. It is mapped by its file name alone, as `/NAME`.
pub fn record(arch: Arch, binary: &Path, maker: &mut Maker) -> Result<(), Box<dyn Error>> {
    let file = std::fs::read(binary)?;
    let elf = object::File::parse(&*file)?;
    let isa = match arch {
        Arch::A64 => Isa::A64,
        Arch::X86_64 => Isa::X86_64,
    };
    let text = elf.section_by_name(".text").ok_or("no .text section")?;
    let (offset, size) = text.file_range().ok_or("no code")?;
    let (start, code) = (text.address(), text.data()?);

    let name = binary.file_name().ok_or("no file name")?.to_string_lossy();
    let path = format!("/{name}");
    maker.exec(THREAD, &name);
    maker.build_id(&path, elf.build_id()?.ok_or("no build id")?);
    let pages = start / PAGE * PAGE..(start + size).next_multiple_of(PAGE);
    maker.map_file(THREAD, &path, pages, offset / PAGE * PAGE);

    let addresses = instructions(arch, binary);
    let mut run = addresses.iter().copied().peekable();
    for cpu in (0..2).cycle().take(addresses.len().div_ceil(TIME_SLICE)) {
        let mut flow = Vec::new();
        for _ in 0..TIME_SLICE {
            let Some(address) = run.next() else { break };
            if flow.last().and_then(Step::next).is_none() {
                flow.push(Step::On(address));
            }
            let instruction = classify(isa, &code[(address - start) as usize..], address)?;
            let next = run.peek().copied().filter(|_| instruction.op != Op::SystemCall);
            flow.push(step(instruction, next));
        }
        if let Some(address) = flow.last().and_then(Step::next) {
            let handler = None;
            flow.push(Step::Interrupt { address, handler });
        }
        maker.run(THREAD, cpu, &flow);
    }
    maker.exit(THREAD);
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
    Step::Run { instruction, taken, next }
}
