//! Archives and snapshots, and their whole decode. The parts are each file's name and then its
//! content, as a fuzzer seldom gets a tar header's checksum right. One part alone is the archive.

#![no_main]

use auxtrace_fuzz::{capture, parts, scratch};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (parts, mut archive) = (Vec::from_iter(parts(input)), tar::Builder::new(Vec::new()));
    for [name, content] in parts.as_chunks().0 {
        // The name goes in as it is, even if it leads outside the archive.
        let mut header = tar::Header::new_gnu();
        let field = header.as_old_mut().name.iter_mut();
        field.zip(*name).for_each(|(to, from)| *to = *from);
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, *content).unwrap();
    }
    let built = archive.into_inner().unwrap();
    let bytes = if parts.len() == 1 { input } else { &built };
    capture::open(&scratch("archive.tar", bytes), auxtrace::Opener::new());
});
