//! Finds where frames begin in a dump that has no FSYNC to mark them.
//!
//! Read an odd number of bytes off, frames give random trace ids. Read an even number off, they
//! keep their ids and many of their sync packets, and only decoding shows the difference.

use std::cmp::Reverse;

use auxtrace_etm::frames::{FRAME, Unpacked, is_padding};
use auxtrace_flow::{Reason, follow};
use memchr::memmem;

use crate::capture::fixed::FixedSystem;
use crate::capture::{InstrumentationSource, Loss, Origin, Run, System, Unit};

/// How much of the dump is tried at each alignment.
const SAMPLE: usize = 128 << 10;

/// How well frames decode; more is better.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    /// The sync packets that no bad packet follows.
    sound_syncs: usize,
    /// Contradictions of the code, and trace ids without a sync packet.
    faults: Reverse<usize>,
}

/// Drops the part of a frame that `run` begins with, and gives its size.
pub(super) fn align(
    run: &mut Run,
    unit: &Unit,
    neighbours: &[InstrumentationSource],
    code: &FixedSystem,
) -> usize {
    let [span] = &mut run.spans[..] else { return 0 };
    // Zeros at the start were never written.
    let blank = span.bytes.iter().take_while(|&&byte| byte == 0).count() / FRAME * FRAME;
    let sample = &span.bytes[blank..span.bytes.len().min(blank + SAMPLE)];
    let fit = |skip: usize| fit(sample.get(skip..).unwrap_or_default(), unit, neighbours, code);
    let (as_it_is, is_flawless) = fit(0);
    if is_flawless {
        return 0;
    }
    let others = (1..FRAME).map(|skip| (fit(skip).0, Reverse(skip)));
    let best = others.filter(|(fit, _)| fit.sound_syncs != 0 && *fit > as_it_is).max();
    let Some((_, Reverse(skip))) = best else { return 0 };
    run.lost_before = Some(Loss { cause: Reason::NoSync.into(), offset: span.origin.offset(0) });
    span.bytes = span.bytes.slice(skip..span.bytes.len());
    span.origin = match &span.origin {
        Origin::Port(map, start) => Origin::Port(map.clone(), start + skip),
        origin => Origin::At(origin.offset(skip)),
    };
    skip
}

/// Also says whether no other alignment need be tried.
fn fit(
    mut frames: &[u8],
    unit: &Unit,
    neighbours: &[InstrumentationSource],
    code: &FixedSystem,
) -> (Fit, bool) {
    let (mut unpacked, mut id) = (Unpacked::default(), None);
    while frames.len() >= FRAME {
        // It stops at a barrier.
        frames = &frames[unpacked.unpack(frames, 0, &mut id).max(FRAME)..];
    }
    let mut traces: [Vec<u8>; 128] = std::array::from_fn(|_| Vec::new());
    for (piece, data) in unpacked.pieces() {
        if let Some(id) = piece.id.filter(|&id| !is_padding(id)) {
            traces[usize::from(id)].extend(data);
        }
    }
    let (mut fit, mut bad_packets) = (Fit::default(), 0);
    let has_code = !code.binaries().is_empty();
    for (id, trace) in (0..).zip(&traces).filter(|(_, trace)| !trace.is_empty()) {
        if let Some(neighbour) = neighbours.iter().find(|it| it.trace_id == Some(id)) {
            fit.sound_syncs += memmem::find_iter(trace, neighbour.protocol.sync).count();
            continue;
        }
        let syncs = memmem::find_iter(trace, unit.protocol().sync).count();
        if syncs == 0 {
            fit.faults.0 += 1;
            continue;
        }
        let gaps = follow(unit.decoder(), trace, code, drop);
        let count = |reason| gaps.iter().filter(|gap| gap.cause.reason == reason).count();
        bad_packets += count(Reason::BadPacket);
        fit.sound_syncs += syncs.saturating_sub(count(Reason::BadPacket));
        fit.faults.0 +=
            count(Reason::Mismatch) + if has_code { count(Reason::NoMapping) } else { 0 };
    }
    (fit, fit.sound_syncs != 0 && bad_packets + fit.faults.0 == 0)
}
