//! The six formats of Atom packet, which are one byte each.

use auxtrace_flow::Outcomes;

/// The lowest header of an Atom packet; all above it are Atom packets too.
pub const FIRST_HEADER: u8 = 0xc0;

/// The atoms of the packet with this header; none if it is another packet.
pub const fn of(header: u8) -> Outcomes {
    let bits = header as u64;
    match header {
        ..FIRST_HEADER => Outcomes::NONE,
        0xf6..=0xf7 => Outcomes::new(bits, 1),
        0xd8..=0xdb => Outcomes::new(bits, 2),
        0xf8..=0xff => Outcomes::new(bits, 3),
        0xdc..=0xdf => Outcomes::new([0b1110, 0b0000, 0b1010, 0b0101][header as usize & 3], 4),
        0xd5 => Outcomes::new(0b00000, 5),
        0xd6 => Outcomes::new(0b01010, 5),
        0xd7 => Outcomes::new(0b10101, 5),
        0xf5 => Outcomes::new(0b11110, 5),
        // Format 6: a run of E, and one more atom, which is N if bit 5 is set.
        0xc0..=0xd4 | 0xe0..=0xf4 => {
            let run = (header & 0x1f) as u32 + 3;
            Outcomes::new(u64::MAX, run).then(Outcomes::new(!bits >> 5, 1))
        }
    }
}
