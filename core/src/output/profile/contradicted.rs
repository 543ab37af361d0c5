//! Keeps the counts of one build from going under the identity of another.
//!
//! With no build id in the capture, only the trace itself can show that a file is not what ran.

use std::sync::Arc;

use auxtrace_flow::Reason;
use foldhash::HashMap;

use super::counted::Counted;
use crate::file::printable;
use crate::flow::Report;
use crate::image::Binary;

/// Takes out the counts of each binary that the capture contradicts, and gives a warning for it.
pub fn leave_out(binaries: &mut Vec<Counted>, report: &Report) -> Vec<String> {
    let mut suspects: Vec<(&Arc<Binary>, u64)> = Vec::new();
    let (mut damage, mut indices) = (0, HashMap::default());
    for kind in &report.gap_kinds {
        match (kind.first.reason, &kind.first.binary) {
            (Reason::BadPacket, _) => damage += kind.count,
            (Reason::Mismatch | Reason::EndlessLoop, Some(binary)) => {
                let index = *indices.entry(Arc::as_ptr(binary)).or_insert(suspects.len());
                suspects.resize(indices.len(), (binary, 0));
                suspects[index].1 += kind.count;
            }
            _ => {}
        }
    }
    let judge = |(binary, times): (&Arc<Binary>, u64)| {
        let ((fewest, branches_each), image) = (tolerance(binary)?, binary.loaded()?);
        let is_own = |it: &Counted| it.image.as_ref().is_some_and(|it| Arc::ptr_eq(it, image));
        let branches: u64 = binaries.iter().filter(|it| is_own(it)).map(Counted::taken).sum();
        // Corrupt trace contradicts the right code too.
        let unexplained = times.saturating_sub(damage);
        (unexplained >= fewest && unexplained >= branches / branches_each).then_some(())?;
        binaries.retain(|it| !is_own(it));
        Some(format!(
            "the trace contradicts {} ({times} of its gaps), and the capture has no build id to show \
             that this is the build that ran, so its counts there are left out; give the right \
             build with --image or --symfs",
            printable(&image.path().to_string_lossy()),
        ))
    };
    suspects.into_iter().filter_map(judge).collect()
}

/// The fewest contradictions that show another build, and the most branches for each of them.
fn tolerance(binary: &Binary) -> Option<(u64, u64)> {
    match (binary.is_searched_for(), binary.build_id()) {
        // A running kernel patches its code.
        _ if binary.is_kernel() => None,
        (true, None) => Some((1, 100_000)),
        // The user chose this file, and a probe can garble bits with no bad packet.
        (false, Some(_)) => Some((4, 1000)),
        (true, Some(_)) | (false, None) => None,
    }
}
