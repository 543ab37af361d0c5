//! Packets that were cut short, where an A-Sync follows at once.

/// Whether some bytes that read as a packet are one.
#[derive(Clone, Copy)]
pub enum Boundary {
    Whole,
    /// An A-Sync starts this far in. No run of whole packets holds an A-Sync's bytes.
    Cut(usize),
    /// Its last bytes may be the start of one.
    Unsure,
}

/// Judges the packet of `size` bytes that `bytes` start with. If they are not `all`, more may come.
#[inline]
pub fn extent(bytes: &[u8], size: usize, a_sync: &[u8], all: bool) -> Boundary {
    for start in (1..size).filter(|&start| bytes[start] == 0) {
        if bytes[start..].starts_with(a_sync) {
            return Boundary::Cut(start);
        } else if !all && a_sync.starts_with(&bytes[start..]) {
            return Boundary::Unsure;
        }
    }
    Boundary::Whole
}
