//! The parser and the lister alone.

use auxtrace_flow::Lister as _;
use auxtrace_pt::{Config, Errata, Lister, Malformed, Parser};
use auxtrace_synth::pt::Packets;

fn bytes(hex: &str) -> Vec<u8> {
    let byte = |text| u8::from_str_radix(text, 16).unwrap();
    hex.split(' ').map(byte).collect()
}

const PACKETS: &[(&str, &str)] = &[
    ("00", "PAD"),
    ("02 82 02 82 02 82 02 82 02 82 02 82 02 82 02 82", "PSB"),
    ("02 23", "PSBEND"),
    ("04", "TNT N"),
    ("c6", "TNT TNNNTT"),
    ("02 a3 03 03 00 00 00 00", "TNT TNNNNNNTT"),
    ("0d", "TIP suppressed"),
    ("2d 34 02", "TIP ..0234"),
    ("51 78 56 34 92", "TIP.PGE ..92345678"),
    ("61 01 00 00 00 00 80", "TIP.PGD ffff800000000001"),
    ("9d 01 00 00 00 00 80", "FUP ..800000000001"),
    ("dd 01 00 00 00 00 00 00 12", "FUP 1200000000000001"),
    ("99 00", "MODE.Exec 16-bit"),
    ("99 02", "MODE.Exec 32-bit"),
    ("99 05", "MODE.Exec 64-bit IF"),
    ("99 21", "MODE.TSX InTX=1"),
    ("99 22", "MODE.TSX abort"),
    ("02 43 01 03 00 00 00 00", "PIP 3000 NR"),
    ("02 c8 05 00 00 00 01", "VMCS 100000005000"),
    ("02 f3", "OVF"),
    ("02 83", "TraceStop"),
    ("19 01 01 00 00 00 00 00", "TSC 257"),
    ("02 73 02 01 00 03 01", "TMA CTC=258 FC=259"),
    ("59 09", "MTC 9"),
    ("fb", "CYC 31"),
    ("0f 03 02", "CYC 4129"),
    ("02 03 18 00", "CBR 24"),
    ("02 12 01 00 00 02", "PTW 0x2000001"),
    ("02 b2 01 00 00 00 00 00 00 02", "PTW 0x200000000000001 IP"),
    ("02 62", "EXSTOP"),
    ("02 e2", "EXSTOP IP"),
    ("02 c2 21 00 00 00 01 00 00 00", "MWAIT hints=0x21 EXT=1"),
    ("02 22 80 51", "PWRE C6.1 HW"),
    ("02 a2 f5 04 00 00 00", "PWRX last=C0 deepest=C6 wake=0x4"),
    ("02 c3 88 07 00 00 00 00 00 00 00", "MNT 0x7"),
    ("02 13 81 0e", "CFE INTR vector=14 IP"),
    ("02 53 01 09 00 00 00 00 00 00 00", "EVD type=1 0x9"),
    ("d9 00 03", "TRIG 0x3"),
    ("d9 c0 03 00 01", "TRIG 0x3 IP ICNT=256"),
    ("02 63 84", "BBP type=4 size=4"),
    ("0c 01 00 00 02", "BIP id=1 0x2000001"),
    ("59 0a", "MTC 10"),
    ("14 01 00 00 00", "BIP id=2 0x1"),
    ("02 63 01", "BBP type=1 size=8"),
    ("04 01 00 00 00 00 00 00 02", "BIP id=0 0x200000000000001"),
    ("02 b3", "BEP IP"),
    ("0c", "TNT TN"),
    ("02 63 01", "BBP type=1 size=8"),
    ("02 f3", "OVF"),
    ("0c", "TNT TN"),
];

#[test]
fn every_packet_is_read_whole_and_none_sooner() {
    let mut parser = Parser::new(Errata::default());
    for (hex, text) in PACKETS {
        let bytes = bytes(hex);
        for size in 0..bytes.len() {
            assert_eq!(parser.parse(&bytes[..size]), Err(Malformed::Incomplete));
        }
        let (packet, size) = parser.parse(&[&bytes[..], &[0xff; 16]].concat()).unwrap();
        assert_eq!((packet.to_string().as_str(), size), (*text, bytes.len()));
    }
}

#[test]
fn reserved_encodings_are_invalid() {
    let endless_cyc = ["ff"; 11].join(" ");
    let others = ["05", "39", "ad", "ed", "02 04", "02 52", "02 82 02 83", "02 c3 00"];
    let fields = ["99 03", "99 23", "99 40", "02 a3 00 00 00 00 00 00", &endless_cyc];
    for hex in others.into_iter().chain(fields) {
        let parsed = Parser::new(Errata::default()).parse(&bytes(hex));
        assert_eq!(parsed, Err(Malformed::Invalid), "{hex}");
    }
}

#[test]
fn the_lister_accounts_for_every_byte_wherever_it_is_cut() {
    let mut packets = Packets::new();
    packets.raw(&[9]).psb().psb_end().raw(&[0, 0xc9, 7]);
    let trace = packets.psb().tsc(5).take();
    let wanted = [
        (0..1, "skipped: no PSB yet"),
        (1..17, "PSB"),
        (17..19, "PSBEND"),
        (19..20, "PAD"),
        (20..21, "unknown packet"),
        (21..22, "skipped: no PSB yet"),
        (22..38, "PSB"),
        (38..46, "TSC 5"),
    ];
    for cut in 0..trace.len() {
        let (mut lister, mut lines, mut start) = (Lister::new(&Config::default()), vec![], 0);
        for end in [cut, trace.len()] {
            start += lister.list(&trace[start..end], &mut |at, text| {
                lines.push((start + at.start..start + at.end, text.to_string()));
            });
        }
        assert_eq!(lines, wanted.clone().map(|(at, text)| (at, text.into())));
    }
}
