//! One flow, as each recorder writes it.

use auxtrace_synth::Step;

use crate::maker::{Maker, Setup, Thread, Unit, dialects};
use crate::support::{Scratch, assert_says, branches, flow, program};

const THREAD: Thread = Thread { pid: 100, tid: 100 };

/// A per-CPU capture with several AUXTRACE records. Its program is at `path` in the folder.
fn record(scratch: &Scratch, path: &str) -> (Vec<u8>, Vec<Step>) {
    let programs = [program(1)];
    let setup = Setup { drain_at: 1, ..Setup::per_cpu(Unit::etm(), 2) };
    let mut maker = Maker::new(&scratch.path(""), setup);
    maker.exec(THREAD, "app");
    maker.map(THREAD, path, &programs[0]);
    let slices = [0, 1, 0].map(|cpu| {
        let flow = flow(&programs, cpu.into());
        maker.run(THREAD, cpu, &flow);
        flow
    });
    (std::fs::read(maker.finish()).unwrap(), slices.concat())
}

#[test]
fn a_pipe_is_read_from_a_file_or_standard_input_compressed_or_not() {
    let scratch = Scratch::new();
    let (file, flow) = record(&scratch, "/app");
    for compress in [false, true] {
        let piped = dialects::piped(&file, compress);
        scratch.write("piped", &piped);
        scratch.assert_decodes("piped --symfs .", &flow);
        let ran = scratch.trace_fed("show branches - --symfs . --strict -F from,to", piped);
        assert!(ran.code == 0 && ran.out == branches(&flow), "{}", ran.err);
    }
}

#[test]
fn simpleperfs_file_is_read_as_it_is() {
    let scratch = Scratch::new();
    let (file, flow) = record(&scratch, "/data/local/tmp/app");
    scratch.write("symbols/system/bin/app", scratch.read("data/local/tmp/app"));
    for compress in [false, true] {
        scratch.write("android.data", dialects::simpleperf(&file, compress, 0x1_0008));
        scratch.assert_decodes("android.data --symfs symbols", &flow);
        let info = scratch.trace("info android.data").out;
        assert_says(&info, &["simpleperf", "lacking  /data/local/tmp/app"]);
        assert!(!info.contains("Warning"), "{info}");
    }
}
