//! What the fuzz targets share: their inputs' parts, and what must hold whatever the input.

pub mod capture;
pub mod decoder;
mod input;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use input::SEPARATOR;

/// The parts of an input.
pub fn parts(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(input);
    std::iter::from_fn(move || {
        let bytes = rest?;
        let end = bytes.windows(SEPARATOR.len()).position(|at| at == SEPARATOR);
        rest = end.map(|end| &bytes[end + SEPARATOR.len()..]);
        Some(&bytes[..end.unwrap_or(bytes.len())])
    })
}

/// The first `N` parts; those that are lacking are empty.
pub fn split<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let mut parts = parts(input);
    [(); N].map(|()| parts.next().unwrap_or_default())
}

/// Takes `N` bytes of settings off the front; those that are lacking are zero.
pub fn take<const N: usize>(settings: &mut &[u8]) -> [u8; N] {
    [(); N].map(|()| settings.split_off_first().copied().unwrap_or_default())
}

/// Files that the seeds refer to, and that are written with them.
pub fn fixture(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus/fixtures").join(name);
    assert!(path.exists(), "run `cargo run --example fuzz_seeds` first");
    path
}

/// Writes a file in this process's own folder, and gives its path.
pub fn scratch(name: &str, bytes: &[u8]) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let target = Path::new(env!("CARGO_MANIFEST_DIR")).join("target");
        tempfile::tempdir_in(target).unwrap().keep()
    });
    let path = FOLDER.join(name);
    fs::write(&path, bytes).unwrap();
    path
}
