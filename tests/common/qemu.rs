//! Runs a small program under qemu-user, one instruction at a time, and records that run.

use std::error::Error;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use auxtrace_isa::{Instructions, Isa, Kind};
use auxtrace_synth::{Arch, Instruction, Op, Step};
use object::{Object, ObjectSection, SectionKind};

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
    log(Command::new(program(arch)).arg(binary)).0
}

/// Runs a qemu command. Gives the address of each instruction, and the few lines that it printed.
pub fn log(qemu: &mut Command) -> (Vec<u64>, String) {
    let (addresses, printed, status) = log_any(qemu);
    assert!(status.success(), "{qemu:?} failed");
    (addresses, printed)
}

/// Like [`log`], for a program that may crash. The last address is then that of its fault.
pub fn log_any(qemu: &mut Command) -> (Vec<u64>, String, ExitStatus) {
    let mut child = qemu
        .env("QEMU_LOG", "exec,nochain")
        // The setting's names before and since QEMU 8.1.
        .envs([("QEMU_SINGLESTEP", "1"), ("QEMU_ONE_INSN_PER_TB", "1")])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // Trace 0: 0x7f0000000100 [0000000000000000/0000000000400580/00000001/00000201] _start
    let address = |line: String| u64::from_str_radix(line.split('/').nth(1)?, 16).ok();
    let log = BufReader::new(child.stderr.take().unwrap()).lines();
    let addresses = log.map(Result::unwrap).filter_map(address).collect();
    let output = child.wait_with_output().unwrap();
    (addresses, String::from_utf8(output.stdout).unwrap(), output.status)
}

/// A binary's code, where it ran.
pub struct Loaded {
    name: String,
    build_id: Vec<u8>,
    pub addresses: Range<u64>,
    /// Of the first address.
    offset: u64,
    file: Vec<u8>,
}

impl Loaded {
    /// `bias` is what the loader added to each address.
    pub fn new(binary: &Path, bias: u64) -> Result<Self, Box<dyn Error>> {
        let file = std::fs::read(binary)?;
        let elf = object::File::parse(&*file)?;
        let code: Vec<_> = elf.sections().filter(|it| it.kind() == SectionKind::Text).collect();
        let (first, last) = code.first().zip(code.last()).ok_or("no code")?;
        Ok(Self {
            name: binary.file_name().ok_or("no file name")?.to_string_lossy().into(),
            build_id: elf.build_id()?.ok_or("no build id")?.into(),
            addresses: bias + first.address()..bias + last.address() + last.size(),
            offset: first.file_range().ok_or("no code")?.0,
            file: file.clone(),
        })
    }

    pub fn code_from(&self, address: u64) -> Option<&[u8]> {
        let rest = || &self.file[(self.offset + address - self.addresses.start) as usize..];
        self.addresses.contains(&address).then(rest)
    }
}

/// Records a run of the static program `binary`, to its exit or its fault.
pub fn record(arch: Arch, binary: &Path, maker: &mut Maker) -> Result<(), Box<dyn Error>> {
    let (mut addresses, _, status) = log_any(Command::new(program(arch)).arg(binary));
    let fault = if status.code().is_none() { addresses.pop() } else { None };
    record_until(arch, &[Loaded::new(binary, 0)?], &addresses, fault, maker)
}

/// Records the longest stretch in which a program that is no PIE runs only its own code.
pub fn record_own_code(arch: Arch, binary: &Path, maker: &mut Maker) -> Result<(), Box<dyn Error>> {
    let (loaded, addresses) = (Loaded::new(binary, 0)?, instructions(arch, binary));
    let stretches = addresses.split(|address| !loaded.addresses.contains(address));
    let longest = stretches.max_by_key(|stretch| stretch.len()).ok_or("nothing ran")?;
    record_run(arch, &[loaded], longest, maker)
}

/// Records a run through a program and its libraries on CPUs 0 and 1. Each is mapped by its file
/// name alone, as `/NAME`.
pub fn record_run(
    arch: Arch,
    binaries: &[Loaded],
    addresses: &[u64],
    maker: &mut Maker,
) -> Result<(), Box<dyn Error>> {
    record_until(arch, binaries, addresses, None, maker)
}

/// Likewise, and then an exception at `fault`. The encoders have only one kind, an interrupt.
pub fn record_until(
    arch: Arch,
    binaries: &[Loaded],
    addresses: &[u64],
    fault: Option<u64>,
    maker: &mut Maker,
) -> Result<(), Box<dyn Error>> {
    let isa = match arch {
        Arch::A64 => Isa::A64,
        Arch::X86_64 => Isa::X86_64,
    };
    maker.exec(THREAD, &binaries[0].name);
    for Loaded { name, build_id, addresses, offset, .. } in binaries {
        let path = format!("/{name}");
        maker.build_id(&path, build_id);
        let pages = addresses.start / PAGE * PAGE..addresses.end.next_multiple_of(PAGE);
        maker.map_file(THREAD, &path, pages, offset / PAGE * PAGE);
    }

    let mut run = addresses.iter().copied().peekable();
    for cpu in (0..2).cycle().take(addresses.len().div_ceil(TIME_SLICE)) {
        let mut flow = Vec::new();
        for _ in 0..TIME_SLICE {
            let Some(address) = run.next() else { break };
            if flow.last().and_then(Step::next).is_none() {
                flow.push(Step::On(address));
            }
            let code = binaries.iter().find_map(|binary| binary.code_from(address));
            let instruction = classify(isa, code.unwrap_or_default(), address)?;
            let next = run.peek().copied().or(fault).filter(|_| instruction.op != Op::SystemCall);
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
