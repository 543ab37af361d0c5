//! ELF programs, kernel modules, kcore with its kallsyms, APKs and jitdump files. The parts are
//! the file and the kallsyms.

#![no_main]

use std::sync::Arc;

use auxtrace::internals::file::Folder;
use auxtrace::internals::image::{BuildId, Image, Images, Search};
use auxtrace_fuzz::{scratch, split};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [file, kallsyms] = split(input);
    scratch("kallsyms", kallsyms);
    let folder = scratch("kcore", file).with_file_name("");
    let symfs = vec![folder.clone()];
    let images = Images::new(Search { symfs, ..Search::default() }).unwrap();
    scratch("base.apk", file);
    for path in ["/kcore", "/base.apk!/a.so"] {
        match images.binary(path, BuildId::of(file)).image() {
            Ok(image) => examine(image),
            Err(missing) => assert!(!missing.to_string().is_empty()),
        }
    }
    if let Ok(image) = images.kcore(&Folder::new(folder)) {
        examine(&image);
    }
});

/// All that an image calls code lies within its bytes, and can be asked for its name.
fn examine(image: &Arc<Image>) {
    let size = image.code().bytes().len() as u64;
    image.address_of("_text");
    for placement in image.placements(0x1000) {
        assert!(placement.offset + placement.len <= size);
    }
    let loads = image.jit().into_iter().flat_map(|jit| &jit.loads);
    let loads = loads.map(|load| load.offset..load.offset + load.len);
    for offsets in image.executable().iter().cloned().chain(loads).take(64) {
        assert!(offsets.end <= size);
        for offset in offsets.step_by(61).take(32) {
            image.address(offset).map(|address| image.offset(address));
            image.symbol(offset).map(|symbol| symbol.name().len());
            image.line(offset);
            image.frames(offset).for_each(|frame| _ = frame.function());
        }
    }
}
