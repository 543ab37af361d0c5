//! Small perf.data files, as each recorder writes them.

use std::fs;
use std::path::Path;

use auxtrace::Opener;
use auxtrace::internals::perfdata::{Ksymbol, Mmap, NONE, Record, TextPoke, misc};
use auxtrace::profile::Counts;
use auxtrace_synth::{Odds, Program, Runner, etm};

use crate::maker::{Maker, Samples, Setup, Sink, Thread, Unit, Workload, dialects};
use crate::{corpus, seed};

pub fn captures() {
    let ete = etm::Options { ete: true, ..Default::default() };
    let units = [
        Unit::etm(),
        Unit::Etm(etm::Options::default(), Sink::Shared),
        Unit::Etm(ete, Sink::Trbe),
        Unit::pt(),
    ];
    let setups = units.map(|unit| [Setup::per_thread(unit.clone()), Setup::per_cpu(unit, 2)]);
    for (number, setup) in setups.concat().into_iter().enumerate() {
        // Binaries are found by their build ids, however deep they lie.
        let folder = corpus(&format!("fixtures/symfs/{number}/perf.data")).with_file_name("");
        let samples =
            Samples { trace_size: if number == 7 { 200 } else { 0 }, ..Default::default() };
        let mut maker = Maker::new(
            &folder,
            Setup {
                drain_at: 200,
                mixed_layouts: number % 3 == 0,
                kernel: number % 4 == 1,
                samples: setup.per_cpu.then_some(samples),
                ..setup.clone()
            },
        );
        let workload = Workload {
            processes: 1 + usize::from(setup.per_cpu),
            threads: 2,
            libraries: 1,
            functions: 3,
            slices: 5,
            slice_length: 150,
            odds: Odds::BUSY,
        };
        workload.record(&mut maker);
        let (thread, address) = (Thread { pid: 1000, tid: 1000 }, 0xffff_8000_0000_1000);
        if setup.per_cpu {
            let programs = [Program::random(setup.unit.arch(), 0x5000_0000, 3, 1)];
            maker.map(thread, "/sampled", &programs[0]);
            maker.switch_in(thread, 0);
            maker.steps(0, &Runner::new(&programs, Odds::BUSY, 1).flow(100));
            maker.sample(0, programs[0].base);
            maker.knock(0, 7);
            maker.switch_out(0);
        }
        let (kind, name) = (Ksymbol::BPF, b"bpf_prog");
        let symbol = Ksymbol { address, len: 64, kind, unregister: false, name };
        maker.sideband(thread, Record::Ksymbol(symbol));
        maker.sideband(thread, Record::TextPoke(TextPoke { address, old: &[0; 4], new: &[1; 4] }));
        let (cpumode, path) = (misc::KERNEL, b"[kernel.kallsyms]_text");
        let kernel =
            Mmap { cpumode, pid: NONE, start: address, len: 0x1000, path, ..Mmap::default() };
        maker.sideband(thread, Record::Mmap(kernel));
        maker.exit(thread);

        let path = maker.finish();
        let file = fs::read(&path).unwrap();
        seed_counts(&path, &folder, number);
        // The last one stays, for GDB's requests.
        fs::rename(path, corpus("fixtures/threads.data")).unwrap();
        seed("perf_data", &format!("file-{number}"), &[&file]);
        seed("perf_data", &format!("pipe-{number}"), &[&dialects::piped(&file, number % 2 == 0)]);
        let android = dialects::simpleperf(&file, number % 4 == 1, 16);
        seed("perf_data", &format!("simpleperf-{number}"), &[&android]);
        seed("archive", &format!("folder-{number}"), &[b"data", &file]);
    }
}

/// The capture's saved counts, twice over, without their checksum.
fn seed_counts(capture: &Path, symfs: &Path, number: usize) {
    let capture = Opener::new().symfs(symfs).open(capture).unwrap();
    let mut counts = Counts::default();
    capture.decoder().count_branches(&mut counts).unwrap();
    let Ok(saved) = counts.save(None) else { return };
    let body = &saved[..saved.len() - 4];
    seed("text", &format!("counts-{number}"), &[b"counts", body, body]);
}
