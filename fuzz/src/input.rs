//! How one fuzz input holds several files. The program that writes the seeds shares this.

/// Lies between the parts of an input.
pub const SEPARATOR: &[u8] = b"\n--8<--\n";
