//! Reports and profiles by source line, of programs that run under qemu-user, in their readers' hands.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use assert_cmd::cargo::cargo_bin_cmd;
use auxtrace::profile::{Counts, Grouping, Hotspots};
use auxtrace::unstable::HotspotView;
use auxtrace::{Opener, TableFormat};
use auxtrace_synth::{Arch, Program, Step, oracle};
use serde_json::Value;
use tempfile::TempDir;

use crate::maker::{Maker, Setup, Unit};
use crate::qemu;
use crate::support::{printed, programs, record, refuses};

const SHAPES: &str = include_str!("shapes.cc");
const CLANG: &str = "clang++-19 -O2 -g -fdebug-info-for-profiling";
const GCC: &str = "g++ -O2 -g";
const PERF2BOLT: &str = "/usr/lib/llvm-22/bin/perf2bolt";
const BOLT: &str = "/usr/lib/llvm-22/bin/llvm-bolt";

const RUST: &str = "#[inline(never)]
fn mix(n: u64) -> u64 {
    if n % 3 == 0 { std::hint::black_box(n) } else { n + 1 }
}
fn main() {
    for n in 0..5000 {
        std::hint::black_box(mix(std::hint::black_box(n)));
    }
}
";

struct Folder(TempDir);

impl Folder {
    /// `None` if a tool is not installed.
    fn new(tools: &[&str]) -> Option<Self> {
        let tools = tools.iter().chain(&["qemu-x86_64"]).map(|it| it.split(' ').next().unwrap());
        let folder =
            tools.into_iter().all(oracle::available).then(|| Self(TempDir::new().unwrap()))?;
        fs::write(folder.0.path().join("shapes.cc"), SHAPES).unwrap();
        Some(folder)
    }

    /// All that a tool printed.
    #[track_caller]
    fn run(&self, line: &str) -> String {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        // Stable rustc takes sample profiles only with this.
        command.args(words).env("RUSTC_BOOTSTRAP", "1");
        let output = command.current_dir(self.0.path()).output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into();
        assert!(output.status.success(), "{line}: {text}");
        text
    }

    /// Builds `NAME/app`, which makes so many `calls`, and traces it into `NAME/perf.data`.
    fn build(&self, name: &str, compiler: &str, calls: u32) {
        let linker = "-no-pie -Wl,--build-id,--emit-relocs";
        self.build_with(name, &format!("{compiler} -DLIMIT={calls} {linker} shapes.cc"));
    }

    fn build_with(&self, name: &str, line: &str) {
        let folder = self.0.path().join(name);
        fs::create_dir(&folder).unwrap();
        self.run(&format!("{line} -o {name}/app"));
        let mut maker = Maker::new(&folder, Setup::per_cpu(Unit::pt(), 2));
        qemu::record_own_code(Arch::X86_64, &folder.join("app"), &mut maker).unwrap();
        maker.finish();
    }

    /// Standard output and standard error.
    #[track_caller]
    fn trace(&self, line: &str, status: i32) -> (String, String) {
        let mut trace = cargo_bin_cmd!("trace");
        trace.current_dir(self.0.path()).args(line.split(' ')).args(["--symfs", "."]);
        let output = trace.assert().code(status).get_output().clone();
        (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
    }

    fn rows(&self, line: &str) -> Vec<Value> {
        let (text, _) = self.trace(&format!("report {line} --format jsonl"), 0);
        text.lines().map(|row| serde_json::from_str(row).unwrap()).collect()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

fn line_of(mark: &str) -> usize {
    SHAPES.lines().position(|line| line.ends_with(&format!("// {mark}"))).unwrap() + 1
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "`{part}` is not in:\n{text}"));
}

#[test]
fn clang_reads_what_llvm_profgen_would_make_and_builds_add_up() {
    let Some(folder) = Folder::new(&[CLANG, "llvm-profgen-19", "llvm-profdata-19"]) else { return };
    folder.build("a", CLANG, 400);
    folder.trace("profile a/perf.data --format llvm -o raw", 0);
    folder.trace("profile a/perf.data --format llvm-sample -o ours", 0);
    folder.run(
        "llvm-profgen-19 --binary=a/app --unsymbolized-profile=raw --use-offset=0 --output=theirs",
    );
    let text = |name| folder.run(&format!("llvm-profdata-19 merge --sample --text {name} -o -"));
    assert_eq!(text("ours"), text("theirs"));
    assert_has(&text("ours"), &["_ZNK6Square4areaEj:380 _ZNK8Triangle4areaEj:20", ": _Z4spinj:"]);

    folder.build("b", &format!("{CLANG} -O1"), 100);
    folder.trace("profile b/perf.data --format counts -o b.counts", 0);
    folder.trace("profile a/perf.data b.counts --format llvm-sample -o both", 0);
    let code = folder
        .run(&format!("{CLANG} -DLIMIT=1 -fprofile-sample-use=both -S -emit-llvm shapes.cc -o -"));
    // LLVM adds one.
    assert_has(&code, &["\"function_entry_count\", i64 501}"]);
    assert!(
        code.lines().any(|it| it.contains("icmp eq") && it.contains("@_ZNK6Square4areaEj")),
        "{code}"
    );
}

#[test]
fn rustc_reads_the_profile() {
    let Some(folder) = Folder::new(&["rustc"]) else { return };
    fs::write(folder.0.path().join("app.rs"), RUST).unwrap();
    let rustc = "rustc -O -Cdebuginfo=1 -Crelocation-model=static -Clink-arg=-Wl,--build-id app.rs";
    folder.build_with("a", rustc);
    folder.trace("profile a/perf.data --format llvm-sample -o app.prof", 0);
    folder.run(&format!("{rustc} -Zprofile-sample-use=app.prof --emit=llvm-ir"));
    assert_has(&folder.read("app.ll"), &["\"function_entry_count\", i64 5001}"]);
}

#[test]
fn gcc_finds_the_hot_function_and_the_usual_target() {
    let Some(folder) = Folder::new(&[GCC]) else { return };
    folder.build("a", GCC, 400);
    folder.trace("profile a/perf.data --format gcc -o app.afdo", 0);
    let dumps = "-fopt-info-optimized -fdump-tree-optimized=dump -S shapes.cc";
    let notes = folder.run(&format!("{GCC} -DLIMIT=1 -fauto-profile=app.afdo {dumps}"));
    let promoted = |line: &str| line.contains("Indirect call -> direct call");
    assert!(notes.lines().any(promoted), "{notes}");
    let dump = folder.read("dump");
    let is_hot = |name| {
        dump.lines()
            .any(|it| it.starts_with(&format!(";; Function {name} ")) && it.contains("(hot)"))
    };
    assert!(is_hot("measure") && !is_hot("unused"), "{dump}");
}

#[test]
fn bolt_finds_an_unbroken_flow_in_traces() {
    let Some(folder) = Folder::new(&[CLANG, PERF2BOLT, BOLT]) else { return };
    folder.build("a", CLANG, 400);
    folder.trace("profile a/perf.data --format bolt-traces -o traces", 0);
    folder.run(&format!("{PERF2BOLT} --pa -p traces -o fdata a/app"));
    let options = "--data fdata --reorder-blocks=ext-tsp --print-cfg --print-only=measure";
    let log = folder.run(&format!("{BOLT} a/app {options} -o bolted"));
    assert_has(&log, &["Exec Count  : 400\n", "CFG discontinuity 0.00%"]);
}

#[test]
fn traces_are_each_branch_with_the_next_and_lose_no_count() {
    for unit in [Unit::etm(), Unit::pt()] {
        let folder = TempDir::new().unwrap();
        let programs = programs(&unit);
        let flow = record(folder.path(), "a.data", unit, &programs[..1], 3);
        let (mut expected, mut before, mut next) = (BTreeMap::new(), None, None);
        for step in flow {
            let Step::Run { instruction, taken, next: to } = step else {
                before = before.filter(|_| step != Step::Overflow);
                continue;
            };
            before = before.filter(|_| next == Some(instruction.address));
            let branch = to.filter(|_| taken).map(|to| (instruction.address, to));
            next = Some(branch.map_or(instruction.end(), |(_, to)| to));
            if let Some(((from, to), (end, _))) = before.zip(branch) {
                *expected.entry([from, to, end]).or_insert(0) += 1;
            }
            before = branch.or(before);
        }
        let line = |([from, to, end], n): ([u64; 3], u64)| format!("T {from:x} {to:x} {end:x} {n}");
        let text = printed(folder.path(), "a.data --symfs . --format bolt-traces");
        let traces: Vec<_> = text.lines().filter(|line| line.starts_with('T')).collect();
        assert_eq!(traces, expected.into_iter().map(line).collect::<Vec<_>>());

        let total = |text: &str, kinds: [char; 2]| {
            let lines = text.lines().filter(|line| line.starts_with(kinds));
            let count = |it: &str| {
                it.split(' ').nth(3 + usize::from(it.starts_with('T')))?.parse::<u64>().ok()
            };
            lines.map(|line| count(line).unwrap()).sum::<u64>()
        };
        printed(folder.path(), "a.data --symfs . --format counts -o a.counts");
        let [plain, saved] = ["bolt", "bolt-traces"]
            .map(|it| printed(folder.path(), &format!("a.counts --format {it}")));
        for kinds in [['T', 'B'], ['T', 'F']] {
            assert_eq!([total(&text, kinds), total(&saved, kinds)], [total(&plain, kinds); 2]);
        }
    }
}

#[test]
fn coverage_has_what_never_ran() {
    let Some(folder) = Folder::new(&[GCC, "genhtml"]) else { return };
    folder.build("a", GCC, 400);
    folder.trace("profile a/perf.data a/perf.data --format lcov -o app.info", 0);
    let [measured, spun, unused, branch] = ["measured", "spun", "unused", "too large"].map(line_of);
    let counts =
        [(measured, 800), (spun, 5600), (unused, 0)].map(|(line, n)| format!("\nDA:{line},{n}\n"));
    let info = folder.read("app.info");
    assert_has(
        &info,
        &[&counts[0], &counts[1], &counts[2], "FNDA:800,measure\n", "FNDA:0,unused\n"],
    );
    let ways = info
        .lines()
        .filter_map(|it| it.strip_prefix(&format!("BRDA:{branch},"))?.rsplit(',').next());
    let mut ways: Vec<_> = ways.collect();
    ways.sort();
    assert_eq!(ways, ["0", "800"]);
    let summary = folder.run("genhtml --branch-coverage -o html app.info");
    assert_has(&summary, &["(4 of 5 functions)", "branches..."]);
}

#[test]
fn reports_add_up_by_function_and_line_and_compare_builds() {
    let Some(folder) = Folder::new(&[GCC]) else { return };
    folder.build("a", GCC, 400);
    folder.build("b", GCC, 100);
    let decoded = folder.trace("show insns a/perf.data -F ip", 0).0.lines().count() as u64;
    let count = |rows: &[Value], field: &str, value: Value| {
        let rows = rows.iter().filter(|row| row[field] == value);
        rows.map(|row| row["insns"].as_u64().unwrap()).sum::<u64>()
    };
    let [inline, symbols, lines] =
        ["", " --no-inline", " --by line"].map(|it| folder.rows(&format!("a/perf.data{it}")));
    for rows in [&inline, &symbols, &lines] {
        assert_eq!(count(rows, "dso", "app".into()), decoded);
        assert!(rows.is_sorted_by_key(|row| -row["insns"].as_i64().unwrap()));
    }
    let function = |rows, name: &str| count(rows, "function", name.into());
    assert_eq!(inline[0]["function"], "spin(unsigned int)");
    assert_eq!(
        function(&symbols, "measure"),
        function(&inline, "measure") + function(&inline, "spin(unsigned int)")
    );
    assert_eq!(count(&lines, "line", line_of("spun").into()), 400 * 7);

    folder.trace("profile b/perf.data --format counts -o b.counts", 0);
    let changes = folder.rows("a/perf.data --baseline b.counts --by line");
    let spun = changes.iter().find(|row| row["line"] == line_of("spun")).unwrap();
    assert_eq!([&spun["baseline"], &spun["change"]], [700, 2100]);
    let text = |jobs| folder.trace(&format!("report a/perf.data --by line -j{jobs}"), 0).0;
    assert_eq!(text(1), text(3));
    assert_has(&text(1), &[" 2,800  app  shapes.cc:"]);
    assert_has(
        &folder.trace("report a/perf.data -F change", 2).1,
        &["its fields are share, insns"],
    );
}

#[test]
fn annotate_has_source_counts_targets_and_loops() {
    let Some(folder) = Folder::new(&[GCC]) else { return };
    folder.build("a", GCC, 400);
    let (text, _) = folder.trace("annotate a/perf.data --function measure", 0);
    let targets = "95.0% to Square::area; 5.0% to Triangle::area";
    assert_has(
        &text,
        &["in 400 calls", "sink = trip;", "\n2,800 ", targets, "loop of 7.0 trips", "taken 85.7%"],
    );
    let (text, _) = folder.trace("annotate a/perf.data --function spin", 0);
    assert!(
        text.starts_with("spin(unsigned int), inlined into measure") && !text.contains("area"),
        "{text}"
    );
    assert_has(&folder.trace("annotate a/perf.data --function unused", 1).1, &["never ran"]);
    assert_has(&folder.trace("annotate a/perf.data --function mesure", 1).1, &["mean `measure`"]);

    fs::remove_file(folder.0.path().join("shapes.cc")).unwrap();
    fs::write(folder.0.path().join("a/shapes.cc"), SHAPES.replace('\n', "\r\n")).unwrap();
    let (bare, warning) = folder.trace("annotate a/perf.data --function spin", 0);
    assert!(bare.contains("loop of 7.0 trips") && warning.contains("--source DIR"), "{warning}");
    assert_eq!(folder.trace("annotate a/perf.data --function spin --source a", 0).0, text);
}

#[test]
fn annotate_names_the_same_missing_source_file_every_time() {
    let Some(folder) = Folder::new(&[GCC]) else { return };
    let lines =
        (10..40).rev().map(|file| format!("#line 1 \"/absent/{file}.h\"\nsink = {file};\n"));
    let source = format!("volatile int sink;\nint main() {{\n{}}}\n", String::from_iter(lines));
    fs::write(folder.0.path().join("shapes.cc"), source).unwrap();
    folder.build("a", GCC, 1);
    let (_, warning) = folder.trace("annotate a/perf.data --function main", 0);
    assert_has(&warning, &["the source file /absent/10.h and 29 more"]);
}

#[test]
fn a_build_that_lacks_something_gets_the_remedy() {
    let Some(folder) = Folder::new(&[CLANG]) else { return };
    let refused = |name: &str, format: &str, phrase| {
        refuses(
            folder.0.path(),
            &format!("{name}/perf.data --symfs . --format {format}"),
            &[phrase],
        );
    };
    folder.build("bare", "clang++-19 -O2", 40);
    ["llvm-sample", "gcc", "lcov"]
        .into_iter()
        .for_each(|format| refused("bare", format, "with -g"));
    assert_has(&folder.trace("report bare/perf.data --by line", 1).1, &["with -g"]);
    assert_eq!(folder.rows("bare/perf.data")[0]["function"], "measure");
    let (text, warning) = folder.trace("annotate bare/perf.data --function measure", 0);
    assert!(text.contains("loop of 7.0 trips") && warning.contains("with -g"), "{text}{warning}");

    folder.build("lines", "clang++-19 -O2 -gline-tables-only", 40);
    refused("lines", "llvm-sample", "-fdebug-info-for-profiling");
    folder.build("probes", "clang++-19 -O2 -g -fpseudo-probe-for-profiling", 40);
    refused("probes", "llvm-sample", "llvm-profgen");
    folder.build("split", &format!("{CLANG} -gsplit-dwarf"), 40);
    fs::remove_file(folder.0.path().join("split/app-shapes.dwo")).unwrap();
    refused("split", "llvm-sample", "app-shapes.dwo");

    folder.trace("profile bare/perf.data --format counts -o bare.counts", 0);
    fs::remove_file(folder.0.path().join("bare/app")).unwrap();
    assert_has(&folder.trace("report bare.counts", 1).1, &["was not found", "--symfs"]);
}

/// Nothing in a memory dump says which instruction set it is in.
#[test]
fn a_dumps_instructions_are_all_placed() {
    for unit in [Unit::etm(), Unit::pt()] {
        let folder = TempDir::new().unwrap();
        let [program, _] = programs(&unit);
        record(folder.path(), "a.data", unit, std::slice::from_ref(&program), 5);
        let bytes = fs::read(folder.path().join("app")).unwrap();
        let code = &bytes[Program::FILE_OFFSET as usize..]
            [..(program.range().end - program.base) as usize];
        fs::write(folder.path().join("dump"), code).unwrap();
        fs::create_dir(folder.path().join("empty")).unwrap();
        let opener = Opener::new().symfs(folder.path().join("empty"));
        let opener = opener.flat_image(folder.path().join("dump"), program.base);
        let mut counts = Counts::default();
        let capture = opener.open(folder.path().join("a.data")).unwrap();
        let decoded = capture.decoder().count_branches(&mut counts).unwrap().instructions;
        let fields = ["dso".into(), "insns".into()];
        let view = HotspotView::new(Grouping::Symbol, false, &fields, TableFormat::Text).unwrap();
        let rows = view.text(&Hotspots::new(&counts, None, Grouping::Symbol).unwrap());
        assert_eq!(String::from_utf8(rows).unwrap(), format!("dump {decoded}\n"));
    }
}
