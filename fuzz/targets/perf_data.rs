//! perf.data, and its whole decode.

#![no_main]

use auxtrace_fuzz::{capture, scratch};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    capture::open(&scratch("perf.data", input), auxtrace::Opener::new());
});
