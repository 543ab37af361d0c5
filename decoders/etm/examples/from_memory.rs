//! Decodes ETMv4 trace that is already in memory, with the crates in `decoders/` alone: no file, no
//! thread and no sideband. For Intel PT, take the `Config` and `Decoder` of `auxtrace_pt` instead.
//!
//!     cargo run -p auxtrace-etm --example from_memory

use auxtrace_etm::{Config, Decoder, Lister, Protocol};
use auxtrace_flow::{Code, Element, Lister as _, follow};

const CODE: [u32; 3] = [
    0xf100_0400, // 1000: subs x0, x0, #1
    0x54ff_ffe1, // 1004: b.ne 1000
    0xd65f_03c0, // 1008: ret
];

const PACKETS: [&[u8]; 8] = [
    &[0xf7, 0xf7],                            // The end of some earlier trace
    &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80], // A-Sync
    &[0x01, 0x00],                            // Trace Info
    &[0x82, 0x00, 0x08, 0x00, 0x00, 0x30],    // Address 0x1000, in AArch64
    &[0xfb],                                  // Taken, taken, not taken
    &[0xf7],                                  // Taken
    &[0x9a, 0x00, 0x10, 0x00, 0x00],          // Address 0x2000, where there is no code
    &[0xf7],                                  // Taken
];

fn main() {
    let (config, trace) = (Config::new(Protocol::Etm4), PACKETS.concat());
    let memory = vec![(0x1000, Code::new(CODE.map(u32::to_le_bytes).concat()))];

    Lister::new(&config).list(&trace, &mut |bytes, packet| println!("packet {bytes:?}: {packet}"));

    let gaps = follow(Decoder::new(&config), &trace, &memory, |element| match element {
        Element::Range(range) => println!("ran {range:x?}"),
        Element::Branch(branch) => println!("branch {:x} -> {:x}", branch.from, branch.to),
        _ => {}
    });
    for gap in gaps {
        println!("gap {:?}: {}", gap.bytes, gap.cause.reason.name());
    }
}
