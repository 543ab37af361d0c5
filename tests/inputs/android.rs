//! Libraries as Android keeps them.

use std::io::Write;

use auxtrace_synth::{Program, Step, oracle};

use crate::maker::{Maker, Setup, Thread, Unit};
use crate::support::{Scratch, assert_says, flow, program, under};

const THREAD: Thread = Thread { pid: 100, tid: 100 };
const APK: &str = "/data/app/base.apk";
const MEMBER: &str = "lib/arm64-v8a/libgame.so";

/// An APK with `library` between two others, and where that starts.
fn apk(library: &[u8]) -> (Vec<u8>, u64) {
    let mut bytes = Vec::new();
    let mut zip = rawzip::ZipArchiveWriter::new(&mut bytes);
    let others = [2, 3].map(|seed| program(seed).elf());
    for (name, content) in [("a.so", &others[0][..]), (MEMBER, library), ("z.so", &others[1])] {
        let (mut entry, config) = zip.new_file(name).start().unwrap();
        let mut writer = config.wrap(&mut entry);
        writer.write_all(content).unwrap();
        let (_, descriptor) = writer.finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    zip.finish().unwrap();
    let start = memchr::memmem::find(&bytes, library).unwrap();
    (bytes, start as u64)
}

/// The mapping names the member, as simpleperf has it, or only the APK, as the kernel does.
fn record(scratch: &Scratch, names_member: bool) -> Vec<Step> {
    let programs = [program(1)];
    let (bytes, start) = apk(&programs[0].elf());
    scratch.write(&format!("root{APK}"), bytes);
    let mut maker = Maker::new(&scratch.path(""), Setup::per_cpu(Unit::etm(), 1));
    maker.exec(THREAD, "app");
    let addresses = programs[0].base..programs[0].base + programs[0].code.len() as u64;
    if names_member {
        let path = format!("{APK}!/{MEMBER}");
        maker.build_id(&path, &programs[0].build_id());
        maker.map_file(THREAD, &path, addresses, Program::FILE_OFFSET);
    } else {
        maker.map_file(THREAD, APK, addresses, start + Program::FILE_OFFSET);
    }
    let flow = flow(&programs, 1);
    maker.run(THREAD, 0, &flow);
    maker.finish();
    flow
}

#[test]
fn a_library_in_an_apk_is_decoded_listed_archived_and_profiled() {
    for names_member in [true, false] {
        let scratch = Scratch::new();
        let flow = record(&scratch, names_member);
        scratch.assert_decodes("perf.data --symfs root", &flow);
        let found = &scratch.info("perf.data --symfs root")["binaries"][0]["found"];
        assert_eq!(*found, format!("root{APK}!/{MEMBER}"));

        assert_eq!(scratch.trace("archive --symfs root --strict -o run.tar").code, 0);
        scratch.assert_decodes("run.tar", &flow);

        scratch.write("plain.so", program(1).elf());
        let profile = |binary: &str| {
            let ran =
                scratch.trace(&format!("profile --symfs root --format autofdo --binary {binary}"));
            assert_eq!(ran.code, 0, "{binary}: {}", ran.err);
            ran.out
        };
        assert_eq!(profile("libgame.so"), profile("plain.so"));
        assert_eq!(profile(&format!("root{APK}!/{MEMBER}")), profile("plain.so"));
    }
}

#[test]
fn a_build_id_finds_the_apk_anywhere_and_refuses_another() {
    let scratch = Scratch::new();
    let flow = record(&scratch, true);
    scratch.write("build/outputs/game.apk", scratch.read(&format!("root{APK}")));
    scratch.assert_decodes("perf.data --symfs build", &flow);

    for (bytes, reason) in [(apk(&program(4).elf()).0, "another build"), (vec![1], "damaged APK")] {
        scratch.write(&format!("root{APK}"), bytes);
        assert_says(&scratch.trace("info --symfs root").out, &["lacking", reason]);
    }
}

#[test]
fn many_mappings_of_an_apk_with_many_members_are_read_quickly() {
    const COUNT: u64 = 20_000;
    let (scratch, mut bytes) = (Scratch::new(), Vec::new());
    let mut zip = rawzip::ZipArchiveWriter::new(&mut bytes);
    for index in 0..COUNT {
        let (mut entry, config) = zip.new_file(format!("{index}.png")).start().unwrap();
        let (_, descriptor) = config.wrap(&mut entry).finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    zip.finish().unwrap();
    scratch.write(&format!("root{APK}"), bytes);
    let mut maker = Maker::new(&scratch.path(""), Setup::per_cpu(Unit::etm(), 1));
    maker.exec(THREAD, "app");
    for page in 1..=COUNT {
        maker.map_file(THREAD, APK, page << 12..(page + 1) << 12, page);
    }
    maker.run(THREAD, 0, &flow(&[program(1)], 1));
    maker.finish();
    let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_trace"));
    command.args(["info", "--symfs", "root"]).current_dir(scratch.path(""));
    command.timeout(std::time::Duration::from_secs(20)).assert().success();
}

#[test]
fn a_stripped_library_has_names_in_gnu_debugdata() {
    if !["gcc", "objcopy", "xz"].into_iter().all(oracle::available) {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("a.c", "static int inner(int n) { return n; } int outer() { return inner(1); }");
    scratch.write("junk", "not xz");
    for line in [
        "gcc -shared -fPIC -Wl,--build-id=none a.c -o whole",
        "objcopy --only-keep-debug whole mini",
        "xz mini",
        "objcopy --strip-all --add-section .gnu_debugdata=mini.xz whole packed",
        "objcopy --strip-all --add-section .gnu_debugdata=junk whole damaged",
    ] {
        scratch.tool(line);
    }
    let names = |file: &str| {
        let images = under(&scratch.path(""));
        let whole = images.binary("/whole", None).image().unwrap().clone();
        let image = images.binary(file, None).image().unwrap().clone();
        ["inner", "outer"].map(|name| {
            let offset = image.offset(whole.address_of(name).unwrap()).unwrap();
            image.symbol(offset).is_some_and(|symbol| symbol.name() == name)
        })
    };
    assert_eq!([names("/packed"), names("/damaged")], [[true, true], [false, true]]);
}
