//! Captures from a fleet: lists, bad ones, repeats, saved health and the profiles of all binaries.

use std::fs;
use std::path::Path;

use auxtrace_synth::{Odds, Program, Runner};
use serde_json::Value;
use tempfile::TempDir;

use crate::maker::{Maker, Setup, Unit};
use crate::support::{Lines, PROCESS, listing, printed, profile, programs, record, refuses, trace};

/// The captures `a` and `b`, of a program and a library, and their true profile.
fn fleet() -> (TempDir, Lines) {
    let (folder, programs) = (TempDir::new().unwrap(), programs(&Unit::etm()));
    let mut both = Lines::default();
    for (seed, name) in [(1, "a"), (2, "b")] {
        let flow = record(folder.path(), name, Unit::etm(), &programs, seed);
        both.add(&flow, programs[0].range(), programs[0].base);
    }
    (folder, both)
}

#[track_caller]
fn json(folder: &Path, line: &str, code: i32) -> Value {
    serde_json::from_str(&trace(folder, line, code).0).unwrap()
}

#[test]
fn bad_captures_are_named_and_leave_nothing_in_the_sum() {
    let (folder, both) = fleet();
    let folder = folder.path();
    fs::write(folder.join("empty"), "").unwrap();
    fs::write(folder.join("cut.counts"), b"TRCOUNTS\x02").unwrap();
    // It is decoded, but its program is not found.
    fs::create_dir(folder.join("other")).unwrap();
    let other = [Program::random(Unit::etm().arch(), 0x40_0000, 12, 99)];
    record(&folder.join("other"), "../lost", Unit::etm(), &other, 1);
    fs::remove_dir_all(folder.join("other")).unwrap();

    let all = "empty a absent cut.counts lost b --symfs .";
    refuses(folder, &format!("{all} --format bolt"), &["absent"]);
    refuses(folder, "empty lost --symfs . --format bolt --keep-going", &["empty", "none of the"]);
    for command in ["profile --format counts", "profile --format folded", "report"] {
        trace(folder, &format!("{command} a b --symfs . -o wanted"), 0);
        let (_, said) = trace(folder, &format!("{command} {all} --keep-going -o out"), 0);
        assert!(fs::read(folder.join("out")).unwrap() == fs::read(folder.join("wanted")).unwrap());
        for name in ["empty", "absent", "cut.counts", "lost"] {
            assert!(said.contains(&format!("left out {name}: ")), "{said}");
        }
    }

    let line = format!("profile {all} --format bolt --keep-going --strict -o out --report -");
    let report = json(folder, &line, 3);
    assert_eq!(Lines::read(folder.join("out")), both);
    let captures = report["captures"].as_array().unwrap();
    let is_used = |it: &Value| (it["error"].is_null(), it["instructions"] != 0);
    assert_eq!(
        Vec::from_iter(captures.iter().map(|it| &it["path"])),
        all.split(' ').take(6).collect::<Vec<_>>()
    );
    let used = [false, true, false, false, false, true];
    assert_eq!(Vec::from_iter(captures.iter().map(is_used)), used.map(|it| (it, it)));
    let sum: u64 = captures.iter().map(|it| it["instructions"].as_u64().unwrap()).sum();
    assert_eq!(report["instructions"], sum);

    let (_, said) = trace(folder, "profile a b --symfs typo --format bolt --keep-going", 1);
    assert_eq!(said.matches("typo").count(), 1, "{said}");
}

#[test]
fn a_list_is_read_as_any_editor_saves_it() {
    let (folder, both) = fleet();
    let folder = folder.path();
    fs::rename(folder.join("b"), folder.join("b c")).unwrap();
    let utf16 = "\u{feff}a\r\nb c\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for list in [b"a\nb c\n".to_vec(), "\u{feff}\r\na\r\n  \r\nb c".into(), utf16] {
        fs::write(folder.join("list"), list).unwrap();
        assert_eq!(Lines::parse(&printed(folder, "@list --symfs . --format bolt")), both);
    }
    let (change, _) = trace(folder, "report @list --baseline @list --symfs . -F change", 0);
    assert!(
        change.lines().count() > 1 && change.lines().all(|it| it.ends_with('0') && it.len() < 3)
    );

    profile(folder, "@list --symfs . --format bolt -o list").code(1);
    fs::write(folder.join("blank"), "\n").unwrap();
    refuses(folder, "@blank --format bolt", &["@blank", "lists no capture"]);
    refuses(folder, "@absent --format bolt --keep-going", &["@absent", "list of captures"]);
    refuses(folder, "@a --format bolt", &["not text"]);
    fs::copy(folder.join("a"), folder.join("@a")).unwrap();
    assert!(
        printed(folder, "@a --symfs . --format bolt")
            == printed(folder, "a --symfs . --format bolt")
    );
}

#[test]
fn a_capture_that_comes_twice_is_named_under_any_guise() {
    let (folder, _) = fleet();
    let folder = folder.path();
    fs::copy(folder.join("a"), folder.join("copy")).unwrap();
    trace(folder, "archive a --symfs . -o a.tar", 0);
    trace(folder, "profile a --symfs . --format counts -o a.counts", 0);
    let said = |line: &str| trace(folder, &format!("profile {line} --symfs . -o out"), 0).1;
    assert!(!said("a b --format counts").contains("warning"));
    for again in ["a", "copy", "a.tar", "a.counts"] {
        let said = said(&format!("a b {again} --format counts"));
        assert!(said.contains(&format!("a and {again} hold the same capture")), "{said}");
    }
    assert_eq!(json(folder, "info out --json", 0)["repeats"], 1);
    assert!(trace(folder, "profile out --format bolt", 0).1.contains("more than once"));
    assert!(said("a copy --format folded").contains("the same capture"));

    // Another selection of it is no repeat.
    trace(folder, "profile a --cpu 0 --symfs . --format counts -o part.counts", 0);
    trace(folder, "profile a --cpu 0-1 --symfs . --format counts -o more.counts", 0);
    assert!(!said("part.counts more.counts --format bolt").contains("warning"));
}

#[test]
fn saved_counts_keep_their_totals_and_gaps() {
    let (folder, _) = fleet();
    let folder = folder.path();
    trace(folder, "profile a --symfs . --format counts -o a.counts", 0);
    trace(folder, "profile a.counts --format bolt --strict", 0);
    fs::remove_file(folder.join("lib1.so")).unwrap();
    let direct = json(folder, "profile a.counts b --symfs . --format counts -o sum --report -", 0);

    let saved = json(folder, "profile sum --format bolt --strict -o out --report -", 3);
    let info = json(folder, "info sum --json", 0);
    for total in ["trace_bytes", "decoded_bytes", "gap_bytes", "instructions", "branches"] {
        assert!(
            direct[total] != 0 && saved[total] == direct[total] && info[total] == direct[total]
        );
    }
    let missing = |gaps: &Value| {
        let gaps = gaps.as_array().unwrap().iter().filter(|it| it["reason"] == "missing-code");
        gaps.filter(|it| it["file"] == "/lib1.so")
            .map(|it| it["count"].as_u64().unwrap())
            .sum::<u64>()
    };
    assert_ne!(missing(&direct["gaps"]), 0);
    assert_eq!([&saved["gaps"], &info["gaps"]].map(missing), [missing(&direct["gaps"]); 2]);
    assert_eq!(info["captures"], 2);
    assert!(trace(folder, "info sum", 0).0.contains("missing-code"));
    assert!(trace(folder, "report sum --symfs . --strict", 3).1.contains("the report lacks"));
}

#[test]
fn a_binary_is_unverified_if_any_capture_lacked_its_build_id() {
    let (folder, _) = fleet();
    let (folder, [app, _]) = (folder.path(), programs(&Unit::etm()));
    let mut maker = Maker::new(folder, Setup::per_cpu(Unit::etm(), 1));
    maker.exec(PROCESS, "app");
    maker.map_file(PROCESS, "/app", app.base..app.base + 0x1_0000, Program::FILE_OFFSET);
    maker.run(PROCESS, 0, &Runner::new(&[app], Odds::CALM, 1).flow(500));
    maker.finish();
    for (captures, wanted) in [("a b", vec![]), ("a perf.data b", vec!["/app"])] {
        trace(folder, &format!("profile {captures} --symfs . --format counts -o sum"), 0);
        let info = json(folder, "info sum --json", 0);
        let unverified =
            info["binaries"].as_array().unwrap().iter().filter(|it| it["is_unverified"] == true);
        assert_eq!(Vec::from_iter(unverified.map(|it| &it["path"])), wanted);
    }
}

#[test]
fn a_build_id_chooses_a_binary_or_says_that_it_was_not_found() {
    let (folder, _) = fleet();
    let (folder, id) = (folder.path(), hex::encode_upper(programs(&Unit::etm())[1].build_id()));
    let by = |binary| format!("a b --symfs . --format llvm --binary {binary}");
    assert_eq!(printed(folder, &by(&*id)), printed(folder, &by("lib1.so")));
    fs::remove_file(folder.join("lib1.so")).unwrap();
    refuses(folder, &by(&id), &["ran, but its trace could not be followed", "/lib1.so"]);
}

#[test]
fn every_binarys_profile_stays_in_the_folder_whatever_its_name() {
    let (folder, programs) = (TempDir::new().unwrap(), programs(&Unit::etm()));
    let folder = folder.path();
    let mut maker = Maker::new(folder, Setup::per_cpu(Unit::etm(), 1));
    maker.exec(PROCESS, "app");
    maker.map(PROCESS, "/app", &programs[0]);
    maker.map(PROCESS, "/lib/../..\\a b\n", &programs[1]);
    let flow = Runner::new(&programs, Odds::BUSY, 1).flow(3000);
    maker.run(PROCESS, 0, &flow);
    maker.finish();

    trace(folder, "profile --symfs . --format bolt --all-binaries -o new/all", 0);
    let name = |name, program: &Program| format!("{name}-{}.bolt", hex::encode(program.build_id()));
    let names = [name("_._a_b_", &programs[1]), name("app", &programs[0])];
    assert_eq!(listing(&folder.join("new/all")), names.each_ref().map(Path::new));
    for (name, program) in names.iter().zip(programs.iter().rev()) {
        assert_eq!(Lines::read(folder.join("new/all").join(name)), Lines::of(&flow, program));
    }
    refuses(folder, "--symfs . --format lcov --all-binaries", &["no binary has a profile"]);
    for wrong in ["bolt", "bolt -o app", "counts -o all", "bolt -o all --binary app"] {
        trace(folder, &format!("profile --symfs . --all-binaries --format {wrong}"), 2);
    }
}
