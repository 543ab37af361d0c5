//! There is never an empty profile: each reason for one has its own message.

use std::fs::{self, File};

use auxtrace::internals::perfdata::{Attr, Features, PerfWriter, RecordedEvent, sample_type};
use auxtrace_synth::{Arch, Assembler, Program, Script};
use tempfile::TempDir;

use crate::maker::{Maker, Setup, Unit};
use crate::support::{PROCESS, printed, profile, programs, record, refuses};

fn recorded() -> TempDir {
    let folder = TempDir::new().unwrap();
    record(folder.path(), "perf.data", Unit::etm(), &programs(&Unit::etm()), 1);
    folder
}

#[test]
fn ordinary_samples() {
    let folder = TempDir::new().unwrap();
    let attr = Attr { sample_period: 1000, sample_type: sample_type::IP, ..Attr::default() };
    let events = vec![RecordedEvent { attr, ids: vec![1], name: "cycles".into() }];
    let file = File::create(folder.path().join("perf.data")).unwrap();
    let mut writer = PerfWriter::new(file, events).unwrap();
    let (sample, user, size) = (9, 2, 16);
    writer.write_raw(&[sample, 0, 0, 0, user, 0, size, 0, 0, 0, 0x40, 0, 0, 0, 0, 0]).unwrap();
    writer.finish(Features::default()).unwrap();
    refuses(folder.path(), "--format bolt", &["holds no instruction trace", "--etm or --pt"]);
}

#[test]
fn none_of_the_binaries() {
    let folder = recorded();
    fs::create_dir(folder.path().join("empty")).unwrap();
    for format in ["bolt", "llvm", "autofdo", "counts"] {
        let arguments = format!("--symfs empty --format {format}");
        refuses(folder.path(), &arguments, &["nothing could be decoded", "/app", "--symfs"]);
    }
}

#[test]
fn a_binary_that_ran_but_was_not_found() {
    let folder = recorded();
    fs::create_dir(folder.path().join("some")).unwrap();
    fs::rename(folder.path().join("app"), folder.path().join("some/app")).unwrap();
    let arguments = "--symfs some --format bolt --binary lib1.so";
    refuses(folder.path(), arguments, &["ran, but its trace could not be followed", "/lib1.so"]);
}

#[test]
fn a_binary_that_never_ran() {
    let folder = recorded();
    // Its name is that of the program, but it is another build.
    fs::create_dir(folder.path().join("new")).unwrap();
    let rebuilt = Program::random(Arch::A64, 0x40_0000, 12, 99);
    fs::write(folder.path().join("new/app"), rebuilt.elf()).unwrap();
    for format in ["bolt", "counts"] {
        let arguments = format!("--symfs . --format {format} --binary new/app");
        refuses(folder.path(), &arguments, &["never ran", "give --binary", "/app (", "/lib1.so ("]);
    }
    refuses(folder.path(), "--symfs . --format bolt --binary typo", &["typo is no file here"]);
}

#[test]
fn a_trace_with_no_branch() {
    let mut code = Assembler::new(Arch::A64, 0x40_0000);
    code.function("main").plain(3).system_call();
    let (folder, app) = (TempDir::new().unwrap(), [code.finish()]);
    let mut maker = Maker::new(folder.path(), Setup::per_thread(Unit::etm()));
    maker.exec(PROCESS, "app");
    maker.map(PROCESS, "/app", &app[0]);
    maker.run(PROCESS, 0, &Script::new(&app).on("main").leave().finish());
    maker.finish();
    for format in ["llvm", "counts"] {
        refuses(folder.path(), &format!("--symfs . --format {format}"), &["no branch"]);
    }
}

#[test]
fn captures_of_two_programs_need_one_to_be_chosen() {
    let folder = recorded();
    fs::rename(folder.path().join("app"), folder.path().join("old")).unwrap();
    fs::rename(folder.path().join("perf.data"), folder.path().join("old.data")).unwrap();
    let rebuilt = [Program::random(Arch::A64, 0x40_0000, 12, 99)];
    record(folder.path(), "new.data", Unit::etm(), &rebuilt, 1);
    let both = "old.data new.data --symfs . --format bolt";
    refuses(folder.path(), both, &["several binaries", "give --binary"]);
    assert_eq!(
        printed(folder.path(), &format!("{both} --binary app")),
        printed(folder.path(), "new.data --symfs . --format bolt")
    );
}

#[test]
fn no_input_is_overwritten() {
    let folder = recorded();
    for input in ["perf.data", "app", "lib1.so"] {
        let before = fs::read(folder.path().join(input)).unwrap();
        profile(folder.path(), &format!("--symfs . --format bolt -o {input}")).code(1);
        assert!(fs::read(folder.path().join(input)).unwrap() == before, "{input}");
    }
}
