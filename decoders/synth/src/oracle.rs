//! Lets a test that needs another program, or a privilege, say that it was skipped.
//!
//! ```
//! if !auxtrace_synth::oracle::available("sh") {
//!     return;
//! }
//! ```

use std::env;
use std::io::{self, Write};
use std::path::Path;
use std::thread;

/// Whether `program`, a name on `PATH` or an absolute path, is installed. If not, [`skip`]s.
pub fn available(program: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = Path::new(program).is_absolute() && Path::new(program).is_file()
        || env::split_paths(&path).any(|folder| folder.join(program).is_file());
    if !found {
        skip(&format!("{program} is not installed"));
    }
    found
}

/// Says that the running test is skipped; the caller then returns.
///
/// # Panics
/// Under `TRACE_REQUIRE_ORACLES=1`, where a skip is a failure.
pub fn skip(reason: &str) {
    let required = env::var_os("TRACE_REQUIRE_ORACLES").is_some_and(|value| value == "1");
    assert!(!required, "{reason}, and TRACE_REQUIRE_ORACLES=1");
    let thread = thread::current();
    let line = format!("SKIPPED {}: {reason}\n", thread.name().unwrap_or("a test"));
    // The test harness would swallow `eprintln!` from a test that passes.
    let _ = io::stderr().write_all(line.as_bytes());
}
