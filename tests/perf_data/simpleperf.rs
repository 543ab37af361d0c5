//! What simpleperf writes differently from perf.

use auxtrace::internals::capture::Unit;
use auxtrace::internals::perfdata::*;
use auxtrace_etm::Protocol;
use auxtrace_synth::Program;

use crate::file::*;
use crate::kernel::{MOVED, kernel_at};

/// A capture whose only mapping is in the feature section, which `store` makes of its records.
fn with_initial_map(store: impl Fn(Vec<u8>) -> Vec<u8>) -> Opened {
    let mut file = File::etm(true);
    file.save("lib.so", &file.marked(1, 0x1000).elf());
    let (pid, tid, pgoff, path) = (TID_A, TID_A, Program::FILE_OFFSET, b"/lib.so");
    let mmap = Mmap { pid, tid, start: 0x5000, len: 0x1000, pgoff, path, ..Mmap::default() };
    let mut records = Vec::new();
    Record::Mmap(mmap).encode(&attr(true), &file.id, &mut records);
    file.features.set(feature::SIMPLEPERF_INIT_MAP, store(records));
    file.at(100).start().at(200).run(0);
    file.open()
}

/// One zstd frame, cut into COMPRESSED records anywhere.
fn compress(records: Vec<u8>) -> Vec<u8> {
    let record = |part: &[u8]| {
        let size = 8 + part.len() as u16;
        [&kind::COMPRESSED.to_le_bytes()[..], &[0, 0], &size.to_le_bytes(), part].concat()
    };
    zstd::encode_all(&records[..], 3).unwrap().chunks(21).flat_map(record).collect()
}

#[test]
fn initial_mappings_come_from_their_feature_section() {
    for opened in [with_initial_map(|records| records), with_initial_map(compress)] {
        assert_eq!(opened.code(opened.within(0, 0, TID_A), 0x5000), Ok(1));
        assert_eq!(opened.capture.warnings, [""; 0]);
    }
}

#[test]
fn damage_to_them_costs_no_trace() {
    let opened = with_initial_map(|records| [&records[..], &records[..20]].concat());
    assert_eq!(opened.code(opened.within(0, 0, TID_A), 0x5000), Ok(1));
    assert_eq!(layout(&opened.capture), [(false, vec![1; 16], false)]);
    assert!(opened.capture.warnings[0].contains("mappings and threads may be missing"));
}

#[test]
fn trcdevarch_tells_etmv4_from_ete() {
    for (trcdevarch, protocol) in [(0x4772_4a13, Protocol::Etm4), (0x4770_5a13, Protocol::Ete)] {
        let registers = Etm4Registers { trcdevarch: Some(trcdevarch), ..Default::default() };
        let cpus = vec![CsEtmCpu { cpu: 0, registers: CsEtmRegisters::Etm4(registers) }];
        let info = CsEtmInfo { version: 1, pmu_type: PMU, snapshot: false, cpus };
        let capture = File::new(&[attr(true)], AuxtraceInfo::CsEtm(info)).open().capture;
        assert!(matches!(&capture.sources[0].unit, Unit::Etm(it) if it.protocol == protocol));
    }
}

#[test]
fn the_mapping_of_all_memory_is_no_hidden_kernel() {
    let mut file = kernel_at(MOVED, etm_info(1));
    let mmap = Mmap { cpumode: misc::KERNEL, pid: NONE, len: u64::MAX, ..Mmap::default() };
    file.add(Record::Mmap(Mmap { path: b"[bpf]", ..mmap })).run(0);
    let capture = file.open().capture;
    assert!(!capture.warnings.concat().contains("hidden"));
    assert_eq!(capture.system.binaries().len(), 1);
}
