//! Frames come out of a trace-port dump as they went in, each byte with its place in the file.

use auxtrace::internals::capture::{Capture, Options, Raw, RawProtocol, Run};
use auxtrace_synth::etm::{self, A_SYNC};

use crate::support::{Scratch, branches, flow, program, under};

pub const FSYNC: [u8; 4] = [0xff, 0xff, 0xff, 0x7f];

/// What a port sends, with an FSYNC before every `period`th frame, and where each byte of `frames` is.
pub fn through_port(frames: &[u8], period: usize, seed: u64) -> (Vec<u8>, Vec<usize>) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (mut wire, mut places) = (Vec::new(), Vec::new());
    for (index, pair) in frames.chunks(2).enumerate() {
        if index % (8 * period) == 0 {
            wire.extend(FSYNC.repeat([1, 1, 4, 300][rng.usize(..4)]));
        }
        if seed % 2 == 1 && rng.u8(..8) == 0 {
            wire.extend([0xff, 0x7f].repeat(rng.usize(1..4)));
        }
        places.extend([wire.len(), wire.len() + 1]);
        wire.extend(pair);
    }
    (wire, places)
}

pub fn in_dstream_blocks(wire: &[u8]) -> Vec<u8> {
    let block = |it: &[u8]| [it, if it.len() == 504 { &[0x55; 8] } else { &[] }].concat();
    wire.chunks(504).flat_map(block).collect()
}

fn frames(seed: u64) -> Vec<u8> {
    let mut trace = vec![0; 6000];
    fastrand::Rng::with_seed(seed).fill(&mut trace);
    trace[3000..3012].copy_from_slice(&A_SYNC);
    etm::frames(0x10, &trace)
}

fn runs(dump: &[u8]) -> Vec<Run> {
    let scratch = Scratch::new();
    let mut raw = Raw::new(RawProtocol::Etm4);
    raw.frames = true;
    let options = Options { images: under(&scratch.path("")), raw: Some(raw) };
    Capture::open(&scratch.write("dump", dump), &options).unwrap().streams.remove(0).runs
}

#[test]
fn syncs_and_blocks_are_detected_and_stripped() {
    for seed in 0..24 {
        let frames = frames(seed);
        let (wire, places) = through_port(&frames, [1, 7, 64][seed as usize % 3], seed);
        for blocks in [false, true] {
            let runs = runs(&if blocks { in_dstream_blocks(&wire) } else { wire.clone() });
            let [Run { spans, lost_before: None, .. }] = &runs[..] else { panic!("seed {seed}") };
            assert!(*spans[0].bytes == *frames, "seed {seed}");
            for (index, &place) in places.iter().enumerate().step_by(37) {
                let offset = if blocks { place + place / 504 * 8 } else { place };
                assert_eq!(spans[0].origin.offset(index), offset as u64, "seed {seed}");
            }
        }
    }
}

#[test]
fn a_dump_that_starts_at_any_byte_keeps_every_whole_frame() {
    let frames = frames(1);
    let (wire, places) = through_port(&frames, 16, 1);
    // The id is in the first frame only, so it is sent again.
    let tail = etm::frames(0x10, &A_SYNC);
    for cut in 1..40 {
        let runs = runs(&[&wire[places[cut]..], &tail].concat());
        assert!(
            *runs[0].spans[0].bytes == [&frames[cut.next_multiple_of(16)..], &tail].concat(),
            "{cut}"
        );
    }
}

#[test]
fn dropped_bytes_cost_only_the_frames_between_two_fsyncs() {
    let frames = frames(2);
    let (mut wire, places) = through_port(&frames, 4, 2);
    wire.drain(places[4500]..places[4503]);
    let runs = runs(&wire);
    assert_eq!(runs.len(), 2);
    assert!(*runs[0].spans[0].bytes == frames[..4480] && *runs[1].spans[0].bytes == frames[4544..]);
    assert_eq!(runs[1].lost_before.unwrap().offset, places[4480] as u64);
    assert_eq!(runs[1].spans[0].origin.offset(0), places[4544] as u64 - 3);
}

#[test]
fn a_barrier_in_memory_is_left_for_the_decoder() {
    let dump = [frames(3), FSYNC.repeat(4), frames(4)].concat();
    assert!(*runs(&dump)[0].spans[0].bytes == *dump);
}

#[test]
fn frames_with_no_fsync_are_found_at_any_alignment() {
    for seed in 0..4 {
        let (scratch, programs) = (Scratch::new(), [program(seed)]);
        let flow = flow(&programs, seed);
        let options = etm::Options { sync_period: 64 << (2 * seed), ..etm::Options::default() };
        let frames = etm::frames(0x10, &etm::encode(&flow, options, seed));
        scratch.write("app", programs[0].elf());
        for skip in 0..16 {
            scratch.write("dump", [&frames[48 - skip..48], &frames].concat());
            let ran =
                scratch.trace("show branches dump --raw etm4 --frames --image app -F from,to");
            assert!(ran.out == branches(&flow), "seed {seed}, {skip} bytes: {}", ran.err);
            assert_eq!(ran.err.contains("no-sync"), skip != 0, "{}", ran.err);
        }
    }
}
