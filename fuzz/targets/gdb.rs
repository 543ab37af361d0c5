//! GDB's requests. The parts are the choice of a sample capture, and the requests.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use auxtrace::{Capture, Opener};
use auxtrace_fuzz::{capture, fixture, split, take};

static CAPTURES: LazyLock<[Capture; 2]> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../testdata/crash");
    let crash = Opener::new().symfs(&folder).open(folder.join("perf.data"));
    let threads = Opener::new().symfs(fixture("symfs")).open(fixture("threads.data"));
    [crash, threads].map(Result::unwrap)
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [mut settings, requests] = split(input);
    let [choice] = take(&mut settings).map(usize::from);
    let replies = capture::debug(&CAPTURES[choice % CAPTURES.len()].decoder().jobs(1), requests);
    assert!(replies.is_some(), "the sample captures can be served");
});
