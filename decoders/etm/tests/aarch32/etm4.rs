//! ETMv4 and ETE trace that no correct trace unit writes.

use auxtrace_etm::{Config, Protocol};
use auxtrace_flow::{Event, Reason};

use crate::Flow;

const A32: [u32; 6] = [
    0xe1a0_0001, // 100: mov r0, r1
    0xe12f_ff1e, // 104: bx lr
    0xe1a0_0001, // 108: mov r0, r1
    0xef00_0000, // 10c: svc #0
    0xe1a0_0001, // 110: mov r0, r1
    0xeaff_fffd, // 114: b 110
];
const A_SYNC: &[u8] = &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80];
const TRACE_INFO: &[u8] = &[0x01, 0x00];
const E: &[u8] = &[0xf7];

fn decode(speculation: u32, packets: &[&[u8]]) -> Flow {
    let mut config = Config::new(Protocol::Ete);
    config.trcidr8 = speculation;
    crate::decode(&config, 0x100, &A32.map(u32::to_le_bytes).concat(), &packets.concat())
}

/// An address from 0x100 to 0x1fc, with a context.
fn address(to: u16) -> [u8; 6] {
    [0x82, (to >> 2) as u8, 0, 0, 0, 0]
}

/// The code after the branch leads straight to the exception, but nothing says that it ran.
#[test]
fn an_exception_does_not_place_the_flow_after_a_branch_that_lacks_its_target() {
    let call = [&[0x06, 2 << 1 | 1][..], &address(0x110)].concat();
    for atoms in [&[E][..], &[E, E]] {
        let start = [A_SYNC, TRACE_INFO, &address(0x100)].concat();
        let flow = decode(0, &[&start, &atoms.concat(), &call, &address(0x110), E]);
        assert_eq!(flow.instructions, [0x100, 0x104, 0x110, 0x114]);
        assert_eq!(flow.branches, [(0x114, 0x110)]);
        assert_eq!(flow.reasons(), [Reason::Mismatch]);
        assert_eq!(flow.events()[0], Event::Gap(Reason::Mismatch.at(0x104)));
    }
}

#[test]
fn speculation_has_a_limit_whatever_the_registers_say() {
    let start = [A_SYNC, TRACE_INFO, &address(0x110)].concat();
    let commit_all = |count: usize| [0x2d, count as u8 | 0x80, (count >> 7) as u8];
    let [within, beyond] = [4096, 4097].map(|count| {
        decode(u32::MAX, &[&start, &E.repeat(count), &commit_all(count), &start, E, &commit_all(1)])
    });
    assert_eq!((within.branches.len(), within.reasons()), (4097, vec![]));
    assert_eq!((beyond.branches.len(), beyond.reasons()), (1, vec![Reason::BadPacket]));
}
