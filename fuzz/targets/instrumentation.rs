//! ITM, DWT and STM packets. The parts are the settings and the trace.

#![no_main]

use auxtrace_etm::instrumentation::{Packet, Parser};
use auxtrace_fuzz::{split, take};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [mut settings, trace] = split(input);
    let [kind, stride] = take(&mut settings);
    let control = u32::from_le_bytes(take(&mut settings));
    let parser = if kind % 3 == 0 { Parser::stm() } else { Parser::itm(control, kind % 3 == 1) };
    let whole = parse(parser.clone(), trace, usize::MAX);
    assert_eq!(whole, parse(parser, trace, usize::from(stride) + 1), "cuts change the packets");
});

fn parse(mut parser: Parser, trace: &[u8], stride: usize) -> Vec<Packet> {
    let (mut packets, mut reached) = (Vec::new(), 0);
    for end in (0..trace.len()).step_by(stride).chain([trace.len()]) {
        let bytes = &trace[reached..end];
        reached += parser.parse(bytes, &mut |place, packet| {
            assert!(place.end <= bytes.len());
            packets.push(packet);
        });
    }
    packets
        .dedup_by(|next, last| next == last && matches!(last, Packet::Padding | Packet::Unsynced));
    packets
}
