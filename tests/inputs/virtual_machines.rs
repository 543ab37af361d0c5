//! A host and a guest that take turns, with different code at the same addresses.

use std::path::PathBuf;

use auxtrace::raw::{Raw, RawProtocol};
use auxtrace::{Opener, Reason};
use auxtrace_synth::pt::Packets;
use auxtrace_synth::{Arch, Assembler, Odds, Op, Program, Runner, Step, etm, pt};
use auxtrace_testing::maker::Mode::{self, *};
use auxtrace_testing::maker::{Maker, Setup, Sink, Thread, Unit};
use fastrand::Rng;
use tempfile::TempDir;

const USER: u64 = 0x40_0000;
const KERNEL: u64 = 0xffff_8000_0800_0000;
/// Where the guest's kernel was linked.
const LINKED: u64 = KERNEL - 0x4c0_0000;

struct Recording {
    folder: TempDir,
    /// Each instruction that ran.
    ran: Vec<(Mode, u64)>,
    time: std::ops::Range<u64>,
}

/// What a decoding gives: instructions with their times, and the reasons for its gaps.
#[derive(Debug, PartialEq)]
struct Decoded(Vec<(u64, Option<u64>)>, Vec<Reason>);

fn record(setup: Setup, seed: u64) -> Recording {
    let (folder, mut rng) = (TempDir::new().unwrap(), Rng::with_seed(seed));
    let arch = setup.unit.arch();
    let program = |base, mode| [Program::random(arch, base, 8, 4 * seed + mode as u64)];
    let programs =
        [(2 * USER, HostUser), (KERNEL, HostKernel), (USER, GuestUser), (KERNEL, GuestKernel)]
            .map(|(base, mode)| program(base, mode));
    let mut runners = programs.each_ref().map(|it| Runner::new(it, Odds::CALM, rng.u64(..)));
    let mut entry = Assembler::new(arch, KERNEL + 0x10_0000);
    entry.function("enter").vm_entry();
    let entry = entry.finish();
    std::fs::write(folder.path().join("guest"), program(LINKED, GuestKernel)[0].elf()).unwrap();

    let mut maker = Maker::new(folder.path(), setup);
    let thread = Thread { pid: 100, tid: 100 };
    maker.exec(thread, "vmm");
    maker.map(thread, "/vmm", &programs[HostUser as usize][0]);
    // The host never runs this, as it would then be entered where the guest was left now and again.
    maker.map(thread, "/library", &program(USER, HostUser)[0]);
    maker.map(thread, "/kernel", &programs[HostKernel as usize][0]);
    maker.map(thread, "/entry", &entry);
    let (start, mut ran) = (maker.nanoseconds(), Vec::new());
    maker.switch_in(thread, 0);
    let mut play = |from: Mode, to: Mode, steps: &[Step]| {
        maker.enter(0, to);
        maker.steps(0, steps);
        ran.extend(steps.iter().filter_map(|step| match step {
            Step::Run { instruction, .. } => Some((from, instruction.address)),
            _ => None,
        }));
    };

    let (mut mode, mut guest) = (HostKernel, GuestKernel);
    let mut flow = runners[mode as usize].flow(100);
    play(mode, mode, &flow[..1]);
    for _ in 0..40 {
        guest = if mode.is_guest() { mode } else { guest };
        let choices = match mode {
            HostUser => &[HostKernel][..],
            HostKernel => &[HostUser, guest, guest, GuestKernel],
            GuestKernel => &[HostKernel, GuestUser, GuestUser],
            GuestUser => &[HostKernel, GuestKernel],
        };
        let next = choices[rng.usize(..choices.len())];
        let next_flow = runners[next as usize].flow(rng.usize(50..600));
        let target = next_flow[0].next();
        let leave = |next| match *flow.last().unwrap() {
            Step::Interrupt { address, .. } => Step::Interrupt { address, handler: next },
            Step::Run { instruction, taken, .. } => Step::Run { instruction, taken, next },
            step => panic!("{step:?}"),
        };
        play(mode, mode, &flow[1..flow.len() - 1]);
        if next == HostKernel || mode == GuestUser {
            play(mode, next, &[leave(target)]);
        } else {
            let enters = next.is_guest() && !mode.is_guest();
            let code = if enters { &entry } else { &programs[mode as usize][0] };
            let instruction = *code.instructions.last().unwrap();
            assert_eq!(instruction.op, Op::ExceptionReturn);
            play(mode, mode, &[leave(Some(instruction.address))]);
            play(mode, next, &[Step::Run { instruction, taken: false, next: target }]);
        }
        (mode, flow) = (next, next_flow);
    }
    play(mode, mode, &flow[1..]);
    maker.switch_out(0);
    let time = start..maker.nanoseconds();
    maker.finish();
    Recording { folder, ran, time }
}

fn decode(opener: Opener, capture: PathBuf) -> Decoded {
    let capture = opener.open(capture).unwrap();
    let [whole, chunked] = [None, Some(256)].map(|chunk_bytes| {
        let mut ran = Vec::new();
        let report = (capture.decoder().chunk_bytes(chunk_bytes))
            .for_each(|flow| ran.extend(flow.instructions().map(|ip| (ip, flow.time()))));
        Decoded(ran, report.unwrap().gaps.iter().map(|gap| gap.reason).collect())
    });
    assert!(whole == chunked);
    whole
}

/// If returns are `predicted`, a gap also costs those whose calls came before it.
fn check(setup: Setup, predicted: bool, seed: u64) {
    let timed = setup.per_cpu;
    let Recording { folder, ran, time } = record(setup, seed);
    for given in [false, true] {
        let mut opener = Opener::new().symfs(folder.path());
        if given {
            opener = opener.guest_vmlinux(folder.path().join("guest"), Some(KERNEL));
        }
        let Decoded(found, gaps) = decode(opener, folder.path().join("perf.data"));
        let known = |mode: Mode| !mode.is_guest() || given && mode == GuestKernel;
        let mut rest = ran.iter().filter(|it| known(it.0)).map(|it| it.1);
        let all = rest.clone().count();
        let invented = found.iter().position(|it| !rest.any(|ip| ip == it.0));
        assert_eq!(invented, None, "seed {seed}, {given}");
        assert!(gaps.contains(&Reason::Guest), "seed {seed}, {given}");
        if predicted {
            assert!(2 * found.len() > all / 2, "seed {seed}, {given}");
        } else {
            assert_eq!(found.len(), all, "seed {seed}, {given}");
            assert!(gaps.iter().all(|&it| it == Reason::Guest), "seed {seed}: {gaps:?}");
        }
        let mut times = found.iter().filter_map(|it| it.1);
        assert!(!timed || times.all(|it| time.contains(&it)), "seed {seed}, {given}");
    }
}

#[test]
fn pt_keeps_a_guests_code_and_clock_apart() {
    for seed in 0..24 {
        let options = pt::Options::random(seed);
        let predicted = options.return_compression;
        check(Setup::per_cpu(Unit::Pt(options), 1), predicted, seed);
    }
}

#[test]
fn etm_keeps_a_guests_levels_apart() {
    for seed in 0..24 {
        // Without the VMID, only its addresses show that the host is at EL2.
        let thread_id = [etm::ThreadId::Vmid, etm::ThreadId::None][seed as usize % 2];
        let options = etm::Options { thread_id, ..etm::Options::random(seed) };
        let sink = if options.ete { Sink::Trbe } else { Sink::Own };
        check(Setup::per_thread(Unit::Etm(options, sink)), options.return_stack > 0, seed);
    }
}

/// Decodes bare PT with a loop as its image, and counts the instructions.
fn dump(packets: &mut Packets) -> (usize, Vec<Reason>) {
    let folder = TempDir::new().unwrap();
    let mut code = Assembler::new(Arch::X86_64, USER);
    code.function("spin").jump_if("spin").vm_entry();
    let [image, dump] = ["image", "dump"].map(|name| folder.path().join(name));
    std::fs::write(&image, code.finish().elf()).unwrap();
    std::fs::write(&dump, packets.take()).unwrap();
    let Decoded(ran, gaps) =
        decode(Opener::new().raw(Raw::new(RawProtocol::Pt)).image(image, None), dump);
    (ran.len(), gaps)
}

fn in_guest() -> Packets {
    let mut packets = Packets::new();
    packets.psb().pip_non_root(0x5000).mode_exec(64).fup(USER).psb_end().tnt("TTT");
    packets
}

#[test]
fn a_dump_of_a_guest_alone_runs_the_images() {
    assert_eq!(dump(&mut in_guest()), (3, vec![]));
    let (ran, gaps) = dump(in_guest().fup(USER).pip(0x9000).tip(USER).tnt("TT"));
    assert_eq!((ran, gaps), (2, vec![Reason::Guest]));
}

#[test]
fn an_overflow_may_hide_a_vm_entry() {
    let mut packets = in_guest();
    packets.fup(USER).pip(0x9000).tip(USER).tnt("TT").ovf().widen(6).fup(USER).tnt("TTTT");
    packets.psb().pip(0x9000).mode_exec(64).fup(USER).psb_end().tnt("T");
    assert_eq!(dump(&mut packets), (3, vec![Reason::Guest, Reason::Overflow, Reason::Guest]));
}
