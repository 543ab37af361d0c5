//! The inputs that stand for captures: lists of them, and saved counts.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::Error;
use crate::output::profile::Counts;

/// The captures that a list names, one to a line.
pub fn parse_list(mut bytes: Vec<u8>) -> Result<Vec<PathBuf>, Error> {
    if let Some((encoding, _)) = encoding_rs::Encoding::for_bom(&bytes) {
        bytes = encoding.decode(&bytes).0.into_owned().into();
    }
    if bytes.contains(&0) {
        return Err(Error::input(
            "it is not text; a list has one capture to a line, and a capture needs no `@`",
        ));
    }
    let lines = bytes.split(|byte| b"\r\n".contains(byte)).filter(|it| !it.trim_ascii().is_empty());
    let paths = Some(Vec::from_iter(lines.map(path_of))).filter(|paths| !paths.is_empty());
    paths.ok_or_else(|| Error::input("it lists no capture; put one on each line"))
}

fn path_of(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}

/// Whether it is a file of saved counts. Only a regular file can be looked into and then read again.
pub fn is_saved(path: &Path) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && File::open(path).and_then(|file| file.take(64).read_to_end(&mut start)).is_ok()
        && Counts::is_saved(&start)
}
