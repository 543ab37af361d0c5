//! A perf.data file on another machine than the one that recorded it: `info`, `--symfs`, `archive`.

use std::fs;

use auxtrace::internals::image::cache;
use auxtrace_synth::{Arch, Program, Step, etm};

use crate::maker::{Maker, Setup, Thread, Unit};
use crate::snapshot::Snapshot;
use crate::support::{Scratch, assert_says, flow, id, program};

const THREAD: Thread = Thread { pid: 100, tid: 100 };

/// Records a flow through a program and one more piece of code as `perf.data`. The files are left
/// under `target`, by their recorded paths.
fn record(scratch: &Scratch, paths: [&str; 2]) -> ([Program; 2], Vec<Step>) {
    let programs = [program(1), Program::random(Arch::A64, 0x7f00_0000, 6, 2)];
    let flow = flow(&programs, 1);
    fs::create_dir(scratch.path("target")).unwrap();
    let mut maker = Maker::new(&scratch.path("target"), Setup::per_thread(Unit::etm()));
    maker.exec(THREAD, "app");
    for (path, program) in paths.into_iter().zip(&programs) {
        maker.map(THREAD, path, program);
    }
    maker.run(THREAD, 0, &flow);
    fs::rename(maker.finish(), scratch.path("perf.data")).unwrap();
    (programs, flow)
}

#[test]
fn a_containers_program_is_never_replaced_by_the_hosts_build() {
    let scratch = Scratch::new();
    let [app, library] =
        ["host/app", "host/lib.so"].map(|it| scratch.path(it).display().to_string());
    let (programs, flow) = record(&scratch, [&app, &library]);
    let other = program(3);
    scratch.write("host/app", other.elf());

    let (wanted, there) = (id(&programs[0]).unwrap().to_string(), id(&other).unwrap().to_string());
    let miss = [&app, &wanted, "another build", &there, "home/.debug/.build-id"];
    scratch.assert_fails("show branches", 1, &miss);
    scratch.assert_fails("show branches --image host/app", 1, &miss);
    assert_says(&scratch.trace("info").out, &miss);

    for (path, program) in [&app, &library].into_iter().zip(&programs) {
        cache::add(&scratch.path("home/.debug"), path, &program.elf()).unwrap();
    }
    scratch.assert_decodes("", &flow);
}

#[test]
fn without_a_build_id_a_program_for_another_processor_is_still_refused() {
    let (scratch, app) = (Scratch::new(), program(1));
    let mut maker = Maker::new(&scratch.path(""), Setup::per_thread(Unit::etm()));
    maker.exec(THREAD, "app");
    maker.map_file(THREAD, "/app", app.range(), Program::FILE_OFFSET);
    maker.run(THREAD, 0, &flow(std::slice::from_ref(&app), 1));
    maker.finish();
    scratch.write("app", Program::random(Arch::X86_64, app.base, 12, 1).elf());
    scratch.assert_fails("show branches --symfs .", 1, &["another kind of processor"]);
}

#[test]
fn android_paths_are_found_in_a_build_tree_and_info_lists_the_rest() {
    let scratch = Scratch::new();
    let (programs, flow) =
        record(&scratch, ["/data/local/tmp/app", "/apex/com.android.runtime/lib64/bionic/libc.so"]);
    scratch.write("out/symbols/data/nativetest64/app/app", programs[0].elf());

    let binaries = &scratch.info("--symfs out")["binaries"];
    assert_eq!(binaries[0]["found"], "out/symbols/data/nativetest64/app/app");
    assert!(binaries[1]["found"].is_null());
    assert_eq!(binaries[1]["build_id"], id(&programs[1]).unwrap().to_string());
    assert_eq!(
        binaries[1]["tried"][0]["place"],
        "out/apex/com.android.runtime/lib64/bionic/libc.so"
    );
    assert_says(&scratch.trace("info --symfs out").out, &["1 found, 1 lacking", "lacking  /apex/"]);

    scratch.write("out/symbols/apex/com.android.runtime.debug/lib64/libc.so", programs[1].elf());
    scratch.assert_decodes("--symfs out", &flow);
}

#[test]
fn an_archive_keeps_the_vdso_and_without_it_the_vdso_is_named() {
    let scratch = Scratch::new();
    let (programs, flow) = record(&scratch, ["/bin/clock", "[vdso]"]);
    cache::add(&scratch.path("home/.debug"), "/bin/clock", &programs[0].elf()).unwrap();
    scratch.assert_fails("show branches --strict", 3, &["[vdso]", "recording kernel"]);
    scratch.assert_fails("archive -o partial --strict", 3, &["[vdso]", "1 of its 2 binaries"]);

    cache::add(&scratch.path("home/.debug"), "[vdso]", &programs[1].elf()).unwrap();
    scratch.assert_fails("archive -o whole", 0, &["2 of its 2 binaries"]);
    let elsewhere = Scratch::new();
    elsewhere.write("whole", scratch.read("whole"));
    elsewhere.assert_decodes("whole", &flow);
}

#[test]
fn an_archive_is_a_standard_tar_that_also_reads_piped_unpacked_or_archived_again() {
    let scratch = Scratch::new();
    let long = format!("/opt/{}/lib.so", "deep/".repeat(40));
    let (_, flow) = record(&scratch, ["/bin/app", &long]);
    scratch.assert_fails("archive --symfs target -o bundle", 0, &[]);
    fs::remove_dir_all(scratch.path("target")).unwrap();
    scratch.assert_decodes("bundle", &flow);

    let piped = scratch.trace_fed("archive - -o again", scratch.read("bundle"));
    assert!(piped.code == 0 && scratch.read("again") == scratch.read("bundle"), "{}", piped.err);
    fs::create_dir(scratch.path("unpacked")).unwrap();
    scratch.tool("tar -xf bundle -C unpacked");
    scratch.assert_decodes("unpacked", &flow);
    scratch.assert_decodes("unpacked/capture --symfs unpacked/symfs", &flow);

    let bundle = scratch.read("bundle");
    scratch.write("cut", &bundle[..bundle.len() - 3000]);
    scratch.assert_fails("info cut", 1, &["cut", "cut short"]);
}

#[test]
fn an_archive_holds_a_snapshot_or_a_raw_dump_with_its_options() {
    let Snapshot { scratch, flow: snapshot_flow, .. } = Snapshot::new();
    scratch.write("s/private notes", "not part of the snapshot");
    scratch.assert_fails("archive s -o snapshot.tar", 0, &[]);
    scratch.assert_decodes("snapshot.tar", &snapshot_flow);
    assert!(!scratch.tool("tar -tf snapshot.tar").contains("private"));
    scratch.tool("tar -cf plain.tar s");
    scratch.assert_decodes("plain.tar", &snapshot_flow);

    let programs = [program(1), Program::random(Arch::A64, 0x80_0000, 6, 2)];
    let flow = flow(&programs, 1);
    let options = etm::Options { return_stack: 15, ..Default::default() };
    scratch.write("dump", etm::frames(3, &etm::encode(&flow, options, 1)));
    scratch.write("app", programs[0].elf());
    scratch.write("rom", &programs[1].code);
    let raw = "--raw etm4 --frames --reg TRCCONFIGR=0x1000 --image app --image rom@0x800000";
    scratch.assert_fails(&format!("archive dump {raw} -o raw.tar"), 0, &[]);
    let elsewhere = Scratch::new();
    elsewhere.write("raw.tar", scratch.read("raw.tar"));
    elsewhere.assert_decodes("raw.tar", &flow);
}

#[test]
fn an_archive_never_replaces_an_input_or_leaves_half_a_file() {
    let scratch = Scratch::new();
    record(&scratch, ["/app", "/lib.so"]);
    std::os::unix::fs::symlink("perf.data", scratch.path("link")).unwrap();
    let before = [scratch.read("perf.data"), scratch.read("target/app")];
    for line in ["-o perf.data", "link -o ./perf.data", "--symfs target -o target/app"] {
        scratch.assert_fails(&format!("archive {line}"), 1, &["input"]);
    }
    assert!(before == [scratch.read("perf.data"), scratch.read("target/app")]);

    let limited = format!(
        "trap '' XFSZ; ulimit -f 8; ! {} archive --symfs target -o out",
        env!("CARGO_BIN_EXE_trace")
    );
    scratch.write("limited.sh", limited);
    scratch.tool("sh limited.sh");
    assert_eq!(scratch.tool("ls -A"), "limited.sh\nlink\nperf.data\ntarget\n");
}

#[test]
fn info_says_when_no_trace_arrived() {
    let scratch = Scratch::new();
    let mut maker = Maker::new(&scratch.path(""), Setup::per_thread(Unit::etm()));
    maker.exec(THREAD, "app");
    maker.map(THREAD, "/bin/\x1b[2Japp", &program(1));
    maker.finish();
    let ran = scratch.trace("info");
    assert_eq!((ran.code, scratch.info("")["trace_bytes"].as_u64()), (0, Some(0)));
    assert_says(&ran.out, &["no trace arrived", "Likely causes"]);
    assert!(!ran.out.contains('\x1b'));
}

#[test]
fn what_is_no_capture_is_named_for_what_it_is() {
    let scratch = Scratch::new();
    scratch.write("empty", "");
    scratch.write("program", program(1).elf());
    scratch.write("packed", [0x1f, 0x8b, 8, 0]);
    scratch.write("folder/notes", "");
    scratch.tool("mkfifo fifo");
    for (name, complaint) in [
        ("empty", "is empty"),
        ("program", "a program"),
        ("packed", "compressed"),
        ("folder", "snapshot.ini"),
        ("fifo", "not a regular file"),
        ("absent", "No such file"),
    ] {
        scratch.assert_fails(&format!("info {name}"), 1, &[name, complaint]);
    }
}
