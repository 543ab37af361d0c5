//! Keeps memory flat, by dropping the mapped pages of trace that has been decoded.

use super::chunk::Chunk;
use crate::file::Bytes;

/// Each release interrupts every core, so it is done only this often.
const PERIOD: usize = 8 << 20;

#[derive(Default)]
pub struct UsedPages {
    /// Covers all that was used since the last release.
    hull: Option<Bytes>,
    bytes: usize,
}

impl UsedPages {
    /// Notes a chunk, and gives bytes to release when it is time.
    pub fn add(&mut self, chunk: &Chunk) -> Option<Bytes> {
        for range in &chunk.ranges {
            let used = range.span.bytes.slice(range.range.clone());
            let hull = self.hull.take().map(|hull| hull.hull(&used).ok_or_else(|| hull.release()));
            self.hull = Some(hull.and_then(Result::ok).unwrap_or(used));
        }
        self.bytes += chunk.len;
        (self.bytes >= PERIOD).then(|| std::mem::take(self).hull)?
    }
}
