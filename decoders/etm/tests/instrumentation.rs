//! The packets of the ITM, the DWT and the STM.

use auxtrace_etm::instrumentation::{Packet, Parser};

const ITM_SYNC: &[u8] = &[0, 0, 0, 0, 0, 0x80];
const ASYNC: &str = "fffffffffffffffffffff0";

/// Gives the parser `step` bytes at a time. A run of skipped bytes counts as one packet.
fn parse(mut parser: Parser, bytes: &[u8], step: usize) -> Vec<Packet> {
    let (mut packets, mut rest) = (Vec::new(), Vec::new());
    for part in bytes.chunks(step) {
        rest.extend(part);
        let reached = parser.parse(&rest, &mut |_, packet| packets.push(packet));
        rest.drain(..reached);
        assert!(rest.len() < 20, "more than a packet is left");
    }
    packets.dedup_by(|next, last| next == last && is_skipped(last));
    packets
}

fn is_skipped(packet: &Packet) -> bool {
    matches!(packet, Packet::Padding | Packet::Unsynced)
}

#[track_caller]
fn assert_parses(parser: Parser, bytes: &[u8], expected: &[&str]) {
    for step in [1, 3, bytes.len()] {
        let packets = parse(parser.clone(), bytes, step).into_iter().filter(|it| !is_skipped(it));
        assert_eq!(Vec::from_iter(packets.map(|it| it.to_string())), expected, "{step} at a time");
    }
}

/// From nibbles in the protocol's order.
fn stp(nibbles: &str) -> Vec<u8> {
    let digits: Vec<_> = nibbles.chars().filter_map(|it| it.to_digit(16)).collect();
    digits.chunks(2).map(|pair| (pair[0] | pair.get(1).unwrap_or(&0) << 4) as u8).collect()
}

#[test]
fn itm() {
    let packets: [(&[u8], &str); 18] = [
        (&[0x41, 0x42, 0, 0, 0, 0, 0, 0, 0, 0x80], "sync"),
        (&[0x01, 0x41], "itm port=0 bits=8 value=0x41"),
        (&[0x28], "extension sh=0 value=0x2"),
        (&[0xfb, 1, 2, 3, 4], "itm port=95 bits=32 value=0x4030201"),
        (&[0x30], "local-timestamp cycles=12 tc=0"),
        (&[0xd0, 0x81, 0x01], "local-timestamp cycles=516 tc=1"),
        (&[0x94, 0x85, 0x80, 0x80, 0x40], "global-timestamp"),
        (&[0xb4, 0x81, 0x80, 0x80, 0x00], "global-timestamp time=67108869"),
        (&[0x94, 0x07], "global-timestamp time=67108871"),
        (&[0x70], "itm-overflow"),
        (&[0x05, 0x21], "dwt-counter cpi=1 cyc=1"),
        (&[0x0e, 0x13, 0x10], "dwt-exception action=enter number=19 name=IRQ3"),
        (&[0x17, 0, 1, 0, 8], "dwt-sample pc=0x8000100"),
        (&[0x57, 2, 1, 0, 8], "dwt-match comparator=1 pc=0x8000102"),
        (&[0x5e, 4, 2], "dwt-address comparator=1 bits=16 address=0x204"),
        (&[0x9d, 7], "dwt-write comparator=1 bits=8 value=0x7"),
        (&[0x04, 0x01, 0x41], "(bad packet)"),
        (ITM_SYNC, "sync"),
    ];
    let prescale_by_4 = 1 << 8;
    assert_parses(
        Parser::itm(prescale_by_4, false),
        &packets.map(|it| it.0).concat(),
        &packets.map(|it| it.1),
    );
}

#[test]
fn stm_at_either_half_of_a_byte() {
    let packets = [
        (ASYNC, "sync"),
        ("f003", "version version=3"),
        ("141", "master master=65"),
        ("f31234", "channel channel=4660"),
        ("356", "channel channel=4694"),
        ("5beef", "stm master=65 channel=4694 bits=16 value=0xbeef marked=0"),
        ("8aa 3100", "stm master=65 channel=4694 bits=8 value=0xaa marked=1 time=256"),
        ("00 fc7 15", "stm master=65 channel=4694 bits=4 value=0x7 marked=0 time=261"),
        (
            "fb ffffffffffffffff",
            "stm master=65 channel=4694 bits=64 value=0xffffffffffffffff marked=1",
        ),
        ("210", "stm-error master=65 value=0x10"),
        ("e0", "stm-flag master=65 channel=0 time=261"),
        ("f08000f4240", "stm-frequency hertz=1000000"),
        ("f210", "stm-error value=0x10"),
        ("c1", "stm channel=0 bits=4 value=0x1 marked=0"),
        ("f1 4aa ff", "(bad packet)"),
        (ASYNC, "sync"),
        ("f004", "version version=4"),
        ("f0701 17", "stm-trigger value=0x1 time=5"),
        (ASYNC, "sync"),
    ];
    for before in ["12", "123"] {
        let bytes = stp(&(before.to_owned() + &packets.map(|it| it.0).concat()));
        assert_parses(Parser::stm(), &bytes, &packets.map(|it| it.1));
    }
}

#[test]
fn what_lengthens_a_sync_is_padding_after_unsynced_bytes_too() {
    let itm = [&[0x41, 0, 0, 0], ITM_SYNC].concat();
    let stm = stp(&format!("12ffff{ASYNC}"));
    for (parser, bytes) in [(Parser::itm(0, false), itm), (Parser::stm(), stm)] {
        let expected = [Packet::Unsynced, Packet::Padding, Packet::Sync];
        assert_eq!(parse(parser, &bytes, bytes.len()), expected);
    }
}

#[test]
fn noise_reads_alike_however_it_is_cut() {
    let mut random = fastrand::Rng::with_seed(1);
    let syncs = [ITM_SYNC.to_vec(), stp(&format!("{ASYNC}f003")), vec![0xff; 30], vec![0; 30]];
    let mut bytes = Vec::new();
    for _ in 0..2000 {
        bytes.extend(random.choice(&syncs).unwrap());
        bytes.extend((0..random.usize(..20)).map(|_| random.u8(..)));
    }
    for parser in [Parser::itm(0, true), Parser::stm()] {
        let whole = parse(parser.clone(), &bytes, bytes.len());
        assert!(whole.len() > 2000 && whole == parse(parser, &bytes, 1));
    }
}
