//! A kernel's profile is in vmlinux's addresses, wherever it was loaded.

use std::fs;

use auxtrace::internals::perfdata::{Mmap, NONE, Record, misc};
use auxtrace_synth::{Odds, Program, Runner, Step};
use tempfile::TempDir;

use crate::maker::{Maker, Setup, Unit};
use crate::support::{Lines, PROCESS, printed};

const LINKED: u64 = 0xffff_8000_0800_0000;
const MOVED: u64 = LINKED + 0x4c0_0000;

/// The same flow, through the kernel at another address.
fn moved(flow: &[Step], kernel: &Program) -> Vec<Step> {
    let at = |address| address - LINKED + kernel.base;
    let step = |step: &Step| match *step {
        Step::On(address) => Step::On(at(address)),
        Step::Off(address) => Step::Off(at(address)),
        Step::Overflow => Step::Overflow,
        Step::Interrupt { address, handler } => {
            Step::Interrupt { address: at(address), handler: handler.map(at) }
        }
        Step::Run { instruction, taken, next } => {
            let instruction = kernel.instruction(at(instruction.address)).unwrap();
            Step::Run { instruction, taken, next: next.map(at) }
        }
    };
    flow.iter().map(step).collect()
}

#[test]
fn the_random_offset_makes_no_difference_and_nor_does_kcore() {
    for unit in [Unit::etm(), Unit::pt()] {
        let kernel_at = |start| [Program::random(unit.arch(), start, 12, 1)];
        let vmlinux = kernel_at(LINKED);
        let flow = Runner::new(&vmlinux, Odds::CALM, 1).flow(3000);
        let wanted = Lines::of(&flow, &vmlinux[0]);
        assert!(wanted.0.len() > 20);

        for (start, has_kcore) in [(LINKED, false), (MOVED, false), (MOVED, true)] {
            let (folder, kernel) = (TempDir::new().unwrap(), kernel_at(start));
            let setup = Setup { kernel: true, ..Setup::per_cpu(unit.clone(), 1) };
            let mut maker = Maker::new(folder.path(), setup);
            let (cpumode, path) = (misc::KERNEL, b"[kernel.kallsyms]_text");
            let mmap = Mmap { cpumode, pid: NONE, path, ..Mmap::default() };
            let mmap = Mmap { start, len: 0x10_0000, pgoff: start, ..mmap };
            maker.sideband(PROCESS, Record::Mmap(mmap));
            maker.run(PROCESS, 0, &moved(&flow, &kernel[0]));
            let mut capture = maker.finish();
            if has_kcore {
                let data = std::mem::replace(&mut capture, folder.path().join("with_kcore"));
                fs::create_dir_all(capture.join("kcore_dir")).unwrap();
                fs::rename(data, capture.join("data")).unwrap();
                // Like the real one, it has no build id.
                let mut kcore = kernel[0].elf();
                let owner = memchr::memmem::find(&kcore, b"GNU\0").unwrap();
                kcore[owner..owner + 3].copy_from_slice(b"COR");
                fs::write(capture.join("kcore_dir/kcore"), kcore).unwrap();
            }
            fs::write(folder.path().join("vmlinux"), vmlinux[0].elf()).unwrap();
            let rest = "--strict --vmlinux vmlinux --binary vmlinux --format bolt";
            let text = printed(folder.path(), &format!("{} {rest}", capture.display()));
            assert_eq!(Lines::parse(&text), wanted, "at {start:x}, kcore: {has_kcore}");
        }
    }
}
