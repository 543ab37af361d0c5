//! The shapes of large captures, at a size that a test can afford.

use auxtrace_synth::{Arch, etm};

use crate::harness::{Case, units};
use crate::maker::{Setup, Sink, Unit, Workload};

fn check(setup: Setup, workload: Workload) {
    let (case, flows) = Case::record(setup, |maker| workload.record(maker));
    case.decode(Some(1024), 3).assert_is_all_of(&flows);
}

/// The context is rarely repeated, and the count, the branch stack and the calls cross every sync.
#[test]
fn one_busy_source_is_decoded_in_parallel() {
    let options = etm::Options {
        sync_period: 512,
        loose_syncs: true,
        return_stack: 15,
        ..etm::Options::default()
    };
    let workload =
        Workload { slices: 1, slice_length: 300_000, functions: 100, ..Workload::default() };
    let others = units().filter(|unit| unit.arch() != Arch::A64);
    for unit in others.chain([Unit::Etm(options, Sink::Own)]) {
        let (case, flows) = Case::record(Setup::per_thread(unit), |maker| workload.record(maker));
        let (alone, together) = (case.decode(None, 1), case.decode(Some(8 << 10), 7));
        together.assert_is_all_of(&flows);
        assert!(together.outputs == alone.outputs, "{case}");
        let report = together.report;
        assert!(report.trace_bytes > 32 << 10, "{} bytes", report.trace_bytes);
        assert!(
            report.serial_bytes < report.trace_bytes / 5,
            "{} bytes: {case}",
            report.serial_bytes
        );
    }
}

#[test]
fn many_small_records() {
    let workload = Workload { slices: 3000, slice_length: 10, ..Workload::default() };
    for unit in units() {
        check(Setup::per_cpu(unit, 2), workload);
    }
}

/// ETM's trace ids then repeat, and only the sink tells the CPUs apart.
#[test]
fn more_cpus_than_trace_ids() {
    let workload = Workload {
        processes: 4,
        threads: 64,
        slices: 600,
        slice_length: 50,
        ..Workload::default()
    };
    for unit in units().filter(|unit| !matches!(unit, Unit::Etm(_, Sink::Shared))) {
        check(Setup::per_cpu(unit, 256), workload);
    }
}

#[test]
fn many_processes_and_mappings() {
    for (processes, libraries) in [(500, 2), (2, 1000)] {
        let workload =
            Workload { processes, libraries, slices: 500, slice_length: 50, ..Workload::default() };
        check(Setup::per_cpu(Unit::etm(), 4), workload);
    }
}
