//! Reports and stacks of captures that have only samples.

use std::fs::{self, File};
use std::path::Path;

use auxtrace::internals::perfdata::sample_type::{CALLCHAIN, IDENTIFIER, IP, PERIOD, TID, TIME};
use auxtrace::internals::perfdata::{
    Attr, Features, Mmap, PerfWriter, Record, RecordedEvent, SampleId, SampleRecord, attr_flag,
    misc,
};
use auxtrace::profile::Folded;
use auxtrace_synth::{Arch, Assembler, Program};
use tempfile::TempDir;

use crate::maker::Unit;
use crate::support::{open, programs, record, trace};

const KERNEL: u64 = -128_i64 as u64;
const USER: u64 = -512_i64 as u64;
const IN_KERNEL: u64 = 0xffff_ffff_8100_0000;
const MAIN: u64 = 0x40_0000;
const WORK: u64 = MAIN + 16;
const LEAF: u64 = MAIN + 32;

/// Samples of `cycles:u` and `faults` in a program of three functions.
fn sampled() -> TempDir {
    let (folder, mut code) = (TempDir::new().unwrap(), Assembler::new(Arch::A64, MAIN));
    for name in ["main", "work", "leaf"] {
        code.function(name).plain(4);
    }
    fs::write(folder.path().join("sampled"), code.finish().elf()).unwrap();
    let sample_type = IDENTIFIER | IP | TID | TIME | PERIOD | CALLCHAIN;
    let attr = Attr { sample_type, flags: attr_flag::SAMPLE_ID_ALL, ..Attr::default() };
    let event = |(id, name): (u64, &str)| RecordedEvent { attr, ids: vec![id], name: name.into() };
    let file = File::create(folder.path().join("perf.data")).unwrap();
    let mut writer =
        PerfWriter::new(file, [(1, "cycles:u"), (2, "faults")].map(event).into()).unwrap();
    let id = |id, time| SampleId { pid: 7, tid: 7, time, id, cpu: 0 };
    let (start, pgoff) = (MAIN, Program::FILE_OFFSET);
    let mmap =
        Mmap { pid: 7, tid: 7, start, len: 0x1000, pgoff, path: b"/sampled", ..Mmap::default() };
    writer.write_record(&Record::Mmap(mmap), &id(1, 1)).unwrap();
    // A call that ends its function returns to the first byte of the next.
    let samples: [(_, _, _, _, &[u64]); 5] = [
        (1, misc::USER, LEAF, 100, &[USER, LEAF, LEAF, MAIN + 8]),
        (1, misc::USER, LEAF + 4, 20, &[USER, LEAF + 8, WORK + 4, MAIN + 8]),
        (1, misc::USER, WORK, 3, &[]),
        (1, misc::KERNEL, IN_KERNEL, 50, &[KERNEL, IN_KERNEL, USER, WORK, MAIN + 8]),
        (2, misc::USER, MAIN, 1, &[USER, MAIN]),
    ];
    for (time, (event, cpumode, ip, period, chain)) in (2..).zip(samples) {
        let (id, callchain) = (id(event, time), &Vec::from_iter(chain.iter().map(|&it| it.into())));
        let sample = SampleRecord { id, cpumode, ip, period, callchain, ..SampleRecord::default() };
        writer.write_record(&Record::Sample(sample), &id).unwrap();
    }
    writer.finish(Features::default()).unwrap();
    folder
}

fn printed(folder: &Path, line: &str) -> String {
    trace(folder, &format!("{line} --symfs ."), 0).0
}

#[test]
fn a_report_weighs_each_sample_by_its_period() {
    let folder = sampled();
    let (table, said) = trace(folder.path(), "report --symfs . --format csv", 0);
    let rows = Vec::from_iter(table.lines().map(|line| line.split_once(',').unwrap().1));
    assert_eq!(rows, ["period,dso,function", "120,sampled,leaf", "50,,", "3,sampled,work"]);
    assert!(said.contains("4 samples") && said.contains("among cycles:u, faults"), "{said}");

    let report = |more| printed(folder.path(), &format!("report -F function,insns {more}"));
    assert_eq!(report("--event faults"), "main 1\n");
    assert!(report("perf.data perf.data --event cycles").starts_with("leaf 240\n"));
    assert_eq!(report("--time 0.000000004,0.000000004"), "work 3\n");
}

#[test]
fn stacks_come_from_the_call_chains() {
    let folder = sampled();
    let stacks = "main;work;[unknown] 50\nmain;work;leaf 120\nwork 3\n";
    assert_eq!(printed(folder.path(), "profile --format folded"), stacks);
    assert!(printed(folder.path(), "profile --format svg").contains("cycles:u by call stack"));

    let (mut own, mut received) = (Folded::default(), Folded::default());
    open(folder.path(), "perf.data").decoder().count_stacks(&mut own).unwrap();
    let (bytes, mut text) = (own.to_bytes(), Vec::new());
    received.add_bytes(&bytes).unwrap();
    assert!(received.add_bytes(&bytes[1..]).is_err());
    received.write(&mut text).unwrap();
    assert_eq!(text, stacks.as_bytes());
}

#[test]
fn what_cannot_be_counted_is_refused_with_its_cause() {
    let folder = sampled();
    fs::create_dir(folder.path().join("other")).unwrap();
    record(&folder.path().join("other"), "../traced", Unit::pt(), &programs(&Unit::pt()), 1);
    printed(folder.path(), "profile traced --format counts -o saved");
    for (line, cause) in [
        ("report saved --event cycles", "saved counts have no samples"),
        ("report perf.data traced", "can be neither summed nor compared"),
        ("profile traced perf.data --format svg", "can be neither summed nor compared"),
        ("report --baseline traced", "samples of cycles:u and traced instructions"),
        ("report --event typo", "no samples of typo, only of cycles:u, faults"),
        ("report --tid 8", "no sample is of the thread"),
        ("report --by line", "-g"),
        ("profile --format llvm", "holds no instruction trace"),
    ] {
        let (_, said) = trace(folder.path(), &format!("{line} --symfs ."), 1);
        assert!(said.contains(cause), "{line}: {said}");
    }
    fs::remove_file(folder.path().join("sampled")).unwrap();
    let (table, said) = trace(folder.path(), "report --symfs . -F dso,period", 0);
    assert!(
        table.starts_with("sampled 123\n") && said.contains("/sampled was not found"),
        "{said}"
    );
}

#[test]
fn the_samples_that_decode_writes_give_nearly_the_report_of_their_trace() {
    let (folder, here) = (TempDir::new().unwrap(), Path::new("."));
    let (capture, samples) = ("testdata/etm/perf.data", folder.path().join("samples"));
    let samples = samples.to_str().unwrap();
    trace(here, &format!("decode {capture} --symfs testdata/etm --itrace i97i -o {samples}"), 0);
    for by in ["function -F function,insns", "line -F srcline,insns"] {
        let [traced, sampled] = [capture, samples].map(|input| {
            let (table, _) =
                trace(here, &format!("report {input} --symfs testdata/etm --by {by}"), 0);
            let (name, count) = table.lines().next().unwrap().rsplit_once(' ').unwrap();
            (name.to_owned(), count.parse::<f64>().unwrap())
        });
        assert_eq!(sampled.0, traced.0);
        assert!((0.9..1.1).contains(&(sampled.1 / traced.1)), "{sampled:?}, {traced:?}");
    }
}
