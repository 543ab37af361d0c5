//! Other tools read what `trace decode` writes.

use std::fs;
use std::path::Path;
use std::process::Command;

use assert_cmd::cargo::cargo_bin_cmd;
use auxtrace::internals::perfdata::{PerfReader, Record};
use auxtrace_synth::{Arch, Expected, oracle};

use crate::harness::{Case, setups};
use crate::maker::{Setup, Unit, Workload};
use crate::qemu;

fn decode(folder: &Path, arguments: &[&str]) {
    let mut command = cargo_bin_cmd!("trace");
    command.current_dir(folder).args(["decode", "--symfs", ".", "--strict"]);
    command.args(arguments).assert().success();
}

fn run(folder: &Path, command_line: &str) -> String {
    let mut words = command_line.split(' ');
    let mut command = Command::new(words.next().unwrap());
    let output = command.args(words).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn perf_prints_the_true_samples_and_names_their_code() {
    if !oracle::available("perf") {
        return;
    }
    let workload = Workload { processes: 2, threads: 2, slices: 12, ..Workload::default() };
    for setup in setups() {
        let (case, flows) = Case::record(setup, |maker| workload.record(maker));
        decode(case.folder(), &["--itrace=i97il8"]);
        let script = "perf script -i decoded.data --symfs . -F tid,ip,sym,brstack";
        let text = run(case.folder(), script);
        assert!(!text.contains("[unknown]") && text.contains(" main "), "{case}");

        for (tid, flow) in flows {
            // 1000 400abc main 0x400ab0/0x400abc/P/-/-/0 ...
            let printed = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
            let printed = printed.filter(|words| words[0] == tid.to_string()).map(|words| {
                let stack =
                    words[3..].iter().map(|entry| entry.split("/P").next().unwrap().to_owned());
                (words[1].to_owned(), stack.collect::<Vec<_>>())
            });
            let samples = Expected::of(&flow).samples(97, 8).into_iter().map(|sample| {
                let stack = sample
                    .stack
                    .iter()
                    .map(|branch| format!("{:#x}/{:#x}", branch.from, branch.to));
                (format!("{:x}", sample.ip), stack.collect())
            });
            assert!(printed.eq(samples), "thread {tid}: {case}");
        }
    }
}

#[test]
fn perf_reports_on_user_space_without_a_warning() {
    if !oracle::available("perf") {
        return;
    }
    let setup = Setup::per_cpu(Unit::etm(), 2);
    let (case, _) = Case::record(setup, |maker| Workload::default().record(maker));
    decode(case.folder(), &["--itrace=i97il8"]);
    let mut perf = Command::new("perf");
    perf.args(["report", "-i", "decoded.data", "--symfs", ".", "--stdio"]);
    let report = perf.current_dir(case.folder()).output().unwrap();
    assert!(String::from_utf8_lossy(&report.stdout).contains("main"), "{report:?}");
    assert!(!String::from_utf8_lossy(&report.stderr).contains("Warning"), "{report:?}");
}

fn mixed_layouts(unit: Unit) -> Setup {
    Setup { mixed_layouts: true, ..Setup::per_cpu(unit, 2) }
}

#[test]
fn events_of_two_layouts_become_one_with_mappings_and_no_trace() {
    for unit in [Unit::etm(), Unit::pt()] {
        let workload = Workload { slices: 30, ..Workload::default() };
        let (case, _) = Case::record(mixed_layouts(unit), |maker| workload.record(maker));
        decode(case.folder(), &[]);
        let [input, output] =
            ["perf.data", "decoded.data"].map(|name| fs::read(case.folder().join(name)).unwrap());
        let [input, output] = [&input, &output].map(|file| PerfReader::new(file).unwrap());
        assert_ne!(input.events()[0].attr.sample_type, input.events()[1].attr.sample_type);
        assert_eq!(output.events().len(), 1);
        let build_ids = |reader: &PerfReader| {
            let ids = reader.features().build_ids().map(|id| (id.path.to_vec(), id.id.to_vec()));
            ids.collect::<std::collections::BTreeSet<_>>()
        };
        assert_eq!(build_ids(&output), build_ids(&input));

        let (mut mapped, mut samples) = (Vec::new(), 0);
        let mut records = output.records();
        while let Some(record) = records.read().unwrap() {
            match record.parse().unwrap() {
                Record::Mmap(mmap) => mapped.push(mmap.start..mmap.start + mmap.len),
                Record::Sample(sample) => {
                    assert!(mapped.iter().any(|range| range.contains(&sample.ip)));
                    samples += 1;
                }
                Record::Comm(_) | Record::Fork(_) | Record::Exit(_) | Record::FinishedRound => {}
                other => panic!("AutoFDO does not want {other:?}"),
            }
        }
        assert!(samples > 0);
    }
}

#[test]
fn autofdo_makes_a_profile_from_a_capture_with_two_layouts() {
    for (name, unit) in [("etm", Unit::etm()), ("pt", Unit::pt())] {
        let arch: Arch = unit.arch();
        if !oracle::available("create_llvm_prof") || !oracle::available(qemu::program(arch)) {
            return;
        }
        let demo = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("testdata/{name}/demo"));
        let (case, recorded) =
            Case::record(mixed_layouts(unit), |maker| qemu::record(arch, &demo, maker));
        recorded.unwrap();
        fs::copy(demo, case.folder().join("demo")).unwrap();
        decode(case.folder(), &[]);
        let convert =
            "create_llvm_prof --binary=demo --profile=decoded.data --format=text --out=profile";
        run(case.folder(), convert);
        let profile = fs::read_to_string(case.folder().join("profile")).unwrap();
        for function in ["is_prime", "digit_sum", "is_safe"] {
            let total =
                profile.lines().find_map(|line| line.strip_prefix(function)?.split(':').nth(1));
            assert!(total.is_some_and(|total| total != "0"), "{function}: {profile}");
        }
    }
}
