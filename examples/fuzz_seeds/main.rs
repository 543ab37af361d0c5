//! Writes the first inputs of each fuzz target into `fuzz/corpus`, from the tests' generators.

mod files;
#[path = "../../fuzz/src/input.rs"]
mod input;
mod perf_data;
mod traces;

use auxtrace_testing::maker;

use std::fs;
use std::path::{Path, PathBuf};

fn main() {
    traces::arm();
    traces::intel();
    traces::board();
    perf_data::captures();
    files::images();
    files::texts();
    files::gdb_requests();
    eprintln!("wrote {}", corpus("").display());
}

/// A path in the corpus, whose folder then exists.
fn corpus(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/corpus").join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    path
}

/// Writes one input. Each target says what its parts are.
fn seed(target: &str, name: &str, parts: &[&[u8]]) {
    fs::write(corpus(&format!("{target}/{name}")), parts.join(input::SEPARATOR)).unwrap();
}
