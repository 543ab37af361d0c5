//! Finds what a PT snapshot or sample repeats of the one before it.
//!
//! perf's offsets in a snapshot are only right modulo the size of the ring, and a sample has none,
//! so the bytes decide.

use memchr::memmem;

use crate::capture::perf::buffer::ALIGNMENT;
use crate::protocol::pt::PT;

const PSB: &[u8] = PT.sync;

/// Enough of what follows a PSB to hold its TSC, which tells it from all others.
const FINGERPRINT: usize = 256;

/// Without TSC packets, a loop can make many PSBs look alike.
const MAX_CANDIDATES: usize = 64;

/// How a piece of trace carries on from the one before it.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Overlap {
    /// The bytes of padding at the end of the old piece.
    pub padding: usize,
    /// The bytes at the start of the new piece that the old one has.
    pub repeated: usize,
}

/// `hint` is the overlap that the pieces' offsets suggest.
pub(super) fn find(old: &[u8], new: &[u8], hint: Option<usize>) -> Option<Overlap> {
    // A few bytes would match by chance.
    let hinted = hint.filter(|&overlap| overlap >= PSB.len());
    hinted.and_then(|overlap| check(old, new, overlap)).or_else(|| {
        let certain = &old[..old.len().checked_sub(ALIGNMENT - 1)?];
        let psb = memmem::rfind(certain, PSB)?;
        let fingerprint = &certain[psb..certain.len().min(psb + FINGERPRINT)];
        let mut candidates = memmem::find_iter(new, fingerprint).take(MAX_CANDIDATES);
        // Either piece may begin first.
        candidates.find_map(|at| match at.checked_sub(psb) {
            None | Some(0) => check(old, new, old.len() - psb + at),
            Some(earlier) => check(old, &new[earlier..], old.len())
                .map(|seam| Overlap { repeated: seam.repeated + earlier, ..seam }),
        })
    })
}

/// The seam, if the last `overlap` bytes of `old` begin `new`, but for padding.
fn check(old: &[u8], new: &[u8], overlap: usize) -> Option<Overlap> {
    let tail = &old[old.len().checked_sub(overlap)?..];
    let certain = overlap.saturating_sub(ALIGNMENT - 1);
    new.starts_with(&tail[..certain]).then_some(())?;
    let same = tail[certain..].iter().zip(&new[certain..]).take_while(|(old, new)| old == new);
    let repeated = certain + same.count();
    let padded = tail[repeated..].iter().all(|&byte| byte == 0);
    padded.then_some(Overlap { padding: overlap - repeated, repeated })
}
