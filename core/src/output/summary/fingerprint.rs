//! Numbers by which a capture that comes twice is known.

use crate::capture::Capture;
use crate::flow::Options;

/// Tells one selection of one capture from all others, under any name and in an archive too.
///
/// It reads only evenly spread pieces, so that its cost does not grow with the capture.
pub fn of_capture(capture: &Capture, options: &Options) -> u64 {
    const PIECES: usize = 16;
    const PIECE_BYTES: usize = 2048;

    let spans = capture.streams.iter().flat_map(|stream| &stream.runs).flat_map(|run| &run.spans);
    // Two runs of a program can have the same trace, but not the same pids and times.
    let parts: Vec<&[u8]> = match capture.system.perf_data() {
        [] => spans.map(|span| &*span.bytes).collect(),
        files => files.iter().map(|file| &**file).collect(),
    };
    let pieces = parts.iter().step_by(parts.len() / PIECES + 1).flat_map(|part| {
        let last = part.len().saturating_sub(PIECE_BYTES);
        let starts = (0..PIECES).map(move |index| last - last / (PIECES - 1) * index);
        starts.map(|start| &part[start..part.len().min(start + PIECE_BYTES)])
    });
    let cpus = options.cpus.iter().flatten().flat_map(|it| [*it.start(), *it.end()]);
    let numbers = (parts.iter().map(|part| part.len() as u64))
        .chain(options.tid.map(|tid| tid.cast_unsigned().into()))
        .chain(cpus.map(u64::from))
        .chain(options.time.iter().flat_map(|it| [*it.start(), *it.end()]));
    numbers.fold(pieces.fold(HASH_START, hash), |sum, number| hash(sum, &number.to_le_bytes()))
}

/// For saved counts that do not say which captures they hold.
pub fn of_file(file: &[u8]) -> u64 {
    hash(HASH_START, file)
}

const HASH_START: u64 = 0xcbf2_9ce4_8422_2325;

/// FNV-1a, since saved fingerprints must be the same in every release.
fn hash(start: u64, bytes: &[u8]) -> u64 {
    bytes.iter().fold(start, |sum, &byte| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
