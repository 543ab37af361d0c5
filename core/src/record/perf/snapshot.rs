//! Finds what is new in an AUX area that overwrites itself, so that no byte is saved twice.

use std::ops::Range;

use super::ring::Ring;

/// How much trace is remembered in order to notice a lap. At the default period it holds
/// several sync points, each with the time.
const WITNESS: u64 = 64 << 10;

/// Where the last snapshot of one ring ended.
#[derive(Default)]
pub struct SnapshotEnd {
    end: u64,
    /// The bytes before `end`. Before the first snapshot it is empty, and they are zeros.
    witness: Vec<u8>,
}

impl SnapshotEnd {
    /// The positions of the newest `limit` bytes that no snapshot has had. The unit is stopped.
    ///
    /// CoreSight's head only grows. Intel PT's `wraps`, and laps are seen from the bytes alone.
    pub fn advance(&mut self, ring: &Ring, wraps: bool, limit: u64) -> Range<u64> {
        let (size, head) = (ring.aux_size(), ring.waiting_trace().end);
        let previous = self.end;
        if wraps {
            let step = head.wrapping_sub(previous) % size;
            // How many laps is unknown. Two leave a hole in the positions, which shows the loss.
            let laps = if self.lapped(ring, step) { 2 } else { 0 };
            self.end += step + laps * size;
            let remembered = self.end + size - WITNESS.min(size)..self.end + size;
            self.witness = ring.trace(remembered).concat();
        } else {
            self.end = head;
        }
        let oldest = self.end.saturating_sub(size.min(limit));
        oldest.max(previous).min(self.end)..self.end
    }

    /// Whether bytes have changed that a move of `step` would not have reached.
    fn lapped(&self, ring: &Ring, step: u64) -> bool {
        let end = self.end + ring.aux_size();
        let len = WITNESS.min(ring.aux_size() - step);
        let now = ring.trace(end - len..end).concat();
        match self.witness.is_empty() {
            true => now.iter().any(|&byte| byte != 0),
            false => !self.witness.ends_with(&now),
        }
    }
}
