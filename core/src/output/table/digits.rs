//! Numbers as text, for hundreds of millions of lines.

/// Appends lower-case hex with no prefix and no leading zeros.
#[inline]
pub fn hex(value: u64, out: &mut Vec<u8>) {
    let zeros = (value | 1).leading_zeros() / 4;
    let value = value << (4 * zeros);
    // Storing all 16 digits and then cutting back is much faster than a copy of variable length.
    out.extend_from_slice(
        [eight_digits((value >> 32) as u32), eight_digits(value as u32)].as_flattened(),
    );
    out.truncate(out.len() - zeros as usize);
}

#[inline]
fn eight_digits(value: u32) -> [u8; 8] {
    const ONES: u64 = u64::MAX / 0xff;
    let spread = u64::from(value);
    let spread = (spread | spread << 16) & 0x0000_ffff_0000_ffff;
    let spread = (spread | spread << 8) & 0x00ff_00ff_00ff_00ff;
    let nibbles = (spread | spread << 4) & (0xf * ONES);
    let letters = (nibbles + 6 * ONES) >> 4 & ONES;
    (nibbles + u64::from(b'0') * ONES + letters * u64::from(b'a' - b'9' - 1)).to_be_bytes()
}

#[inline]
pub fn decimal(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

#[cfg(test)]
mod tests {
    #[test]
    fn hex_is_as_std_formats_it() {
        let patterns = [0, 9, 10, u64::MAX, 0x0123_4567_89ab_cdef, 0xfedc_ba98_7654_3210];
        for value in patterns.into_iter().flat_map(|bits| (0..64).map(move |shift| bits >> shift)) {
            let mut out = b"at ".to_vec();
            super::hex(value, &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), format!("at {value:x}"));
        }
    }
}
