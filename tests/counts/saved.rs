//! Counts that are saved, and added up later.

use std::fs;

use auxtrace::profile::{Counts, Format};
use auxtrace_synth::{Odds, Runner};
use tempfile::TempDir;

use crate::maker::{Maker, Setup, Thread, Unit};
use crate::support::{Lines, open, printed, profile, programs, record, refuses};

/// Captures `a`, `b` and `c`, and their counts in `a.counts` and so on.
fn fleet() -> TempDir {
    let (folder, programs) = (TempDir::new().unwrap(), programs(&Unit::pt()));
    for (seed, name, binaries) in [(1, "a", 2), (2, "b", 1), (3, "c", 2)] {
        record(folder.path(), name, Unit::pt(), &programs[..binaries], seed);
        let arguments = format!("{name} --symfs . --format counts -o {name}.counts");
        profile(folder.path(), &arguments).success();
    }
    folder
}

fn sealed(body: &[u8]) -> Vec<u8> {
    [body, &crc32fast::hash(body).to_le_bytes()].concat()
}

/// Written out by the manual's definition, a field at a time.
#[rustfmt::skip]
const VERSION_1: &[u8] = &[
    b'T', b'R', b'C', b'O', b'U', b'N', b'T', b'S', 1,
    1, 2, 0xab, 0xcd, 4, b'/', b'a', b'p', b'p',
    2, 0x80, 0x20, 4, 7, 8, 4, 0xac, 2,
    1, 0x8c, 0x20, 0x74, 7,
    1, 0x84, 0x20, 3,
    1, 0x88, 0x20, 5,
];

/// The same binary, now unverified, after the health of two captures.
#[rustfmt::skip]
const VERSION_2: &[u8] = &[
    b'T', b'R', b'C', b'O', b'U', b'N', b'T', b'S', 2,
    2, 0, 100, 80, 15, 1, 5, 0xd8, 4, 10,
    1, 5, b'g', b'u', b'e', b's', b't', 0, 3, 5,
    2, 9, 1, 2, 1,
    5, 2, 0xab, 0xcd, 4, b'/', b'a', b'p', b'p',
    2, 0x80, 0x20, 4, 7, 8, 4, 0xac, 2,
    1, 0x8c, 0x20, 0x74, 7,
    1, 0x84, 0x20, 3,
    1, 0x88, 0x20, 5,
];

#[test]
fn any_order_and_grouping_gives_the_same_bytes() {
    let folder = fleet();
    let sum = |inputs: &str| {
        let outcome = profile(folder.path(), &format!("{inputs} --symfs . --format counts"));
        outcome.success().get_output().stdout.clone()
    };
    fs::write(folder.path().join("cb.counts"), sum("c.counts b")).unwrap();
    let direct = sum("a b c");
    for inputs in ["c b a", "b.counts c.counts a.counts", "c a.counts b", "cb.counts a.counts"] {
        assert!(sum(inputs) == direct, "{inputs}");
    }
    assert!(sum("a b") != direct);
}

#[test]
fn saved_counts_give_the_profiles_that_their_captures_do() {
    let folder = fleet();
    for rest in ["bolt", "llvm", "bolt --binary /lib1.so", "autofdo --binary lib1.so"] {
        assert_eq!(
            printed(folder.path(), &format!("a.counts b.counts c.counts --format {rest}")),
            printed(folder.path(), &format!("a b c --symfs . --format {rest}"))
        );
    }
    refuses(folder.path(), "a.counts --format autofdo", &["give that file with --binary"]);
    refuses(folder.path(), "a.counts --format bolt --tid 100", &["no threads"]);
}

#[test]
fn the_parts_of_a_capture_are_saved_as_one_capture() {
    let capture = open("testdata/pt".as_ref(), "perf.data");
    let (mut whole, mut parts) = (Counts::default(), Counts::default());
    capture.decoder().count_branches(&mut whole).unwrap();
    for index in 0..3 {
        capture.decoder().part(index, 3).count_branches(&mut parts).unwrap();
    }
    assert_eq!((parts.health().captures, parts.health().repeats()), (1, 0));
    assert!(parts.to_bytes() == whole.to_bytes());
}

#[test]
fn the_parts_keep_the_traces_of_a_program_that_starts_late() {
    let folder = TempDir::new().unwrap();
    let mut maker = Maker::new(folder.path(), Setup::per_cpu(Unit::pt(), 1));
    for (tid, program) in (100..).zip(programs(&Unit::pt())) {
        let (thread, name) = (Thread { pid: tid, tid }, format!("app{tid}"));
        maker.exec(thread, &name);
        maker.map(thread, &format!("/{name}"), &program);
        maker.run(thread, 0, &Runner::new(&[program], Odds::BUSY, 1).flow(30_000));
    }
    let capture = open(folder.path(), maker.finish());
    let decoder = capture.decoder().chunk_bytes(Some(256));
    let (mut whole, mut parts) = (Counts::default(), Counts::default());
    decoder.count_traces(&mut whole).unwrap();
    let binaries = [0, 1, 2, 3, 4].map(|index| {
        decoder.clone().part(index, 5).count_traces(&mut parts).unwrap();
        parts.binaries().len()
    });
    assert_eq!([binaries[0], binaries[4]], [1, 2]);
    let late = |it: &Counts| it.profile(Some("app101".as_ref()), Format::BoltTraces).unwrap().text;
    assert!(late(&whole).starts_with("T "));
    assert_eq!(late(&parts), late(&whole));
    assert!(parts.to_bytes() == whole.to_bytes());
}

#[test]
fn traces_are_saved_if_they_were_counted() {
    let (folder, mut sum) = (fleet(), Counts::default());
    for name in ["a", "b", "c"] {
        let mut counts = Counts::default();
        open(folder.path(), name).decoder().count_traces(&mut counts).unwrap();
        sum.add_saved(&counts.to_bytes()).unwrap();
    }
    sum.add_saved(&Counts::default().to_bytes()).unwrap();
    let exact = printed(folder.path(), "a b c --symfs . --format bolt-traces");
    assert_eq!(sum.profile(None, Format::BoltTraces).unwrap().text, exact);
    assert_ne!(printed(folder.path(), "a.counts b.counts c.counts --format bolt-traces"), exact);
}

#[test]
fn the_size_follows_the_code_and_not_the_trace() {
    let folder = fleet();
    let (capture, mut counts) = (open(folder.path(), "a"), Counts::default());
    let sizes = [1, 40].map(|times| {
        for _ in 0..times {
            capture.decoder().count_branches(&mut counts).unwrap();
        }
        counts.save(None).unwrap().len()
    });
    assert!(sizes[1] < sizes[0] * 3 / 2, "{sizes:?}");
}

#[test]
fn each_version_is_as_the_manual_defines_it() {
    let [first, second] = [VERSION_1, VERSION_2].map(|body| {
        let mut counts = Counts::default();
        counts.add_saved(&sealed(body)).unwrap();
        let profile = counts.profile(None, Format::Bolt).unwrap();
        assert_eq!(profile.binary, "/app (build id abcd)");
        assert_eq!(
            profile.text,
            "B 100c 1000 7 0\nB 1004 X:0 3 0\nB X:0 1008 5 0\nF 1000 1004 7\nF 1008 100c 300\n"
        );
        counts
    });
    assert_eq!((first.health().captures, first.health().files_without_health), (0, 1));
    assert_eq!(
        serde_json::to_value(second.health()).unwrap(),
        serde_json::json!({
            "captures": 2, "files_without_health": 0, "repeats": 0, "instructions": 600,
            "branches": 10, "trace_bytes": 100, "decoded_bytes": 80, "padding_bytes": 15,
            "other_source_bytes": 1, "gap_bytes": 5,
            "gaps": [{"reason": "guest", "count": 3, "bytes": 5}],
        })
    );
    assert!(second.binaries()[0].is_unverified);
    assert_eq!(second.save(None).unwrap(), sealed(VERSION_2));
}

#[test]
fn the_counts_that_the_first_release_saved_open_whole() {
    let ends = [
        ("etm", ["F 4006f0 4006f8", "F 4006fc 40070c"]),
        ("pt", ["F 4014d0 4014d8", "F 4014dd 4014eb"]),
    ];
    for (unit, ends) in ends {
        let rest = format!("--symfs testdata --binary testdata/{unit}/demo --strict --format bolt");
        let lines = |input: &str| Lines::parse(&printed(".".as_ref(), &format!("{input} {rest}")));
        let mut wanted = lines(&format!("testdata/{unit}/perf.data"));
        // That release counted no range before the first branch, or after the last.
        assert_eq!(ends.map(|range| wanted.0.remove(range)), [Some(1); 2]);
        assert_eq!(lines("testdata/version-1.counts"), wanted);
    }
}

#[test]
fn any_cut_or_changed_byte_is_noticed() {
    let whole = sealed(VERSION_2);
    for index in 0..whole.len() {
        let mut changed = whole.clone();
        changed[index] ^= 0x10;
        for file in [&whole[..index], &changed] {
            assert!(Counts::default().add_saved(file).is_err(), "at {index}");
        }
    }
}

#[test]
fn nonsense_under_a_right_checksum_is_refused_or_read_whole() {
    let mut rng = fastrand::Rng::with_seed(1);
    let is_read = |_: &u32| {
        let mut body = [VERSION_1, VERSION_2][rng.usize(..2)].to_vec();
        let (at, byte) = (rng.usize(9..body.len()), rng.u8(..));
        body.splice(at..=at, vec![byte; rng.usize(..11)]);
        let (mut counts, mut again) = (Counts::default(), Counts::default());
        let is_read = counts.add_saved(&sealed(&body)).is_ok();
        if let Ok(saved) = counts.save(None) {
            again.add_saved(&saved).unwrap();
            assert_eq!(again.save(None).unwrap(), saved);
        }
        assert!(is_read || counts.branches() == 0);
        is_read
    };
    assert!((1..2000).contains(&(0..2000).filter(is_read).count()));
}

#[test]
fn a_later_version_is_named() {
    let later = sealed(b"TRCOUNTS\x03");
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("new"), later).unwrap();
    refuses(folder.path(), "new --format bolt", &["new: ", "version 3", "later release"]);
}
