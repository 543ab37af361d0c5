//! Names for a kernel whose code is not at hand.

use assert_cmd::cargo::cargo_bin_cmd;
use auxtrace::internals::capture::Capture;
use auxtrace::internals::image::Images;
use auxtrace::internals::perfdata::*;

use crate::file::*;
use crate::kernel::{LINKED, MOVED};

const MODULE: u64 = 0xffff_8000_0100_0000;
const CACHED: &str = ".debug/.build-id/01/01010101010101010101010101010101010101/kallsyms";

fn kallsyms(text: u64, module: u64, name: &str) -> Vec<u8> {
    let (work, end, probe) = (text + 0x100, text + 0x200, module + 0x40);
    let kernel = format!("{text:x} T _stext\r\n{work:x} t {name}\r\n{end:x} T _etext\r\n");
    format!("{kernel}{module:x} t open\t[my_net]\r\n{probe:x} t probe\t[my_net]\r\n").into()
}

/// The kernel is mapped to the end of memory, as by simpleperf.
fn capture(traces_kernel: bool) -> File {
    let flags = if traces_kernel { attr_flag::SAMPLE_ID_ALL } else { attr(true).flags };
    let mut file = File::new(&[Attr { flags, ..attr(true) }], etm_info(1));
    let (cpumode, path) = (misc::KERNEL, b"[kernel.kallsyms]");
    file.features.add_build_id(BuildIdRecord { cpumode, id: &[1; 20], path });
    let mmap = Mmap { cpumode, pid: NONE, ..Mmap::default() };
    let path = b"[kernel.kallsyms]_stext";
    file.add(Record::Mmap(Mmap { start: MOVED, len: !MOVED, path, ..mmap }));
    file.add(Record::Mmap(Mmap { start: MODULE, len: 0x1000, path: b"/my-net.ko.xz", ..mmap }));
    file.run(0);
    file
}

fn name(capture: &Capture, address: u64) -> Option<(String, u64)> {
    let mapping = capture.system.mapping(Default::default(), address)?;
    let (symbol, offset) = mapping.binary.function(address - mapping.addresses.start)?;
    Some((symbol.name().into(), offset))
}

#[test]
fn the_cache_names_the_kernel_of_any_boot_and_modules_that_have_not_moved() {
    for traces_kernel in [false, true] {
        for (text, module) in [(MOVED, MODULE), (LINKED, MODULE - 0x1000)] {
            let file = capture(traces_kernel);
            file.save(CACHED, &kallsyms(text, module, "work"));
            let opened = file.open();
            let name = |address| name(&opened.capture, address);
            assert_eq!(name(MOVED + 0x110), Some(("work".into(), 0x10)));
            assert_eq!(name(MODULE + 0x44), (module == MODULE).then(|| ("probe".into(), 4)));
            assert_eq!(name(MOVED + 0x10_0000), None);
            assert!(opened.code(opened.within(0, 0, TID_A), MOVED).is_err());
        }
    }
}

#[test]
fn a_given_file_comes_first_and_goes_into_an_archive() {
    let mut file = capture(true);
    file.save(CACHED, &kallsyms(MOVED, MODULE, "cached"));
    file.search.kallsyms = Some(file.save("given", &kallsyms(MOVED, MODULE, "given")));
    let opened = file.open();
    assert_eq!(name(&opened.capture, MOVED + 0x100), Some(("given".into(), 0)));

    let arguments = ["archive", "data", "--kallsyms=given", "-o=run.tar"];
    cargo_bin_cmd!("trace").current_dir(&opened.saved.folder).args(arguments).assert().success();
    let images = Images::new(Default::default()).unwrap();
    let options = auxtrace::internals::capture::Options { images, raw: None };
    let archive = Capture::open(&opened.saved.folder.path().join("run.tar"), &options).unwrap();
    assert_eq!(name(&archive, MOVED + 0x100), Some(("given".into(), 0)));
}

#[test]
fn a_given_file_with_hidden_addresses_is_refused() {
    let mut file = capture(true);
    file.search.kallsyms = Some(file.save("given", b"0000000000000000 T _stext\n"));
    let error = Images::new(file.search).err().unwrap().to_string();
    assert!(error.contains("as root"), "{error}");
}

#[test]
fn a_long_line_is_read_once_however_often_it_holds_the_anchor() {
    let file = capture(true);
    let noise = "_stext".repeat(1 << 20) + "\n";
    file.save(CACHED, &[noise.as_bytes(), &kallsyms(MOVED, MODULE, "work")].concat());
    assert_eq!(name(&file.open().capture, MOVED + 0x100), Some(("work".into(), 0)));
}
