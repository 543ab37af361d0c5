//! Cortex-M's exceptions, under ETMv3 and ETMv4.

use auxtrace_etm::{Config, Profile, Protocol};
use auxtrace_flow::Event;

use crate::Flow;

const T32: [u16; 8] = [
    0x4608, // 100: mov r0, r1
    0xe890, 0x00fe, // 102: ldm r0, {r1-r7}
    0xdf00, // 106: svc #0
    0xe7fa, // 108: b 100
    0x4608, // 10a: mov r0, r1, the handler
    0x4770, // 10c: bx lr
    0xbf00,
];
const SYS_TICK: Option<u16> = Some(15);
/// Stands for the return address of a handler that is chained to another.
const CHAINED: u64 = 0xffff_fffe;

/// A-Sync, Trace Info, and the address 0x100 with a context.
const ETM4_START: &[u8] = &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80, 1, 0, 0x83, 0, 1, 0, 0, 0];

fn code() -> Vec<u8> {
    T32.map(u16::to_le_bytes).concat()
}

fn decode(protocol: Protocol, start: &[u8], packets: &[&[u8]]) -> Flow {
    let mut config = Config::new(protocol);
    config.profile = Profile::M7;
    let flow = crate::decode(&config, 0x100, &code(), &[start, &packets.concat()].concat());
    assert_eq!(flow.gaps, []);
    flow
}

fn etm4(packets: &[&[u8]]) -> Flow {
    decode(Protocol::Etm4, ETM4_START, packets)
}

fn etm3(packets: &[&[u8]]) -> Flow {
    let start = [0, 0, 0, 0, 0, 0x80, 0x08, 0x01, 0x01, 0x01, 0, 0];
    decode(Protocol::Etm3, &start, packets)
}

/// ETMv4's Long Address, in T32.
fn address(to: u64) -> [u8; 5] {
    let [low, second, third, fourth] = (to as u32).to_le_bytes();
    [0x9b, low >> 1, second, third, fourth]
}

/// ETMv4's Exception, and the address of the handler.
fn exception(number: u8, returns_to: u64) -> Vec<u8> {
    [&[0x06, number << 1 | 1][..], &address(returns_to), &address(0x10a)].concat()
}

const E: &[u8] = &[0xf7];
const EXCEPTION_RETURN: &[u8] = &[0x07];

#[test]
fn a_return_address_within_an_instruction_ends_the_range_there() {
    let flow = etm4(&[&exception(15, 0x104), E]);
    assert_eq!(flow.instructions, [0x100, 0x10a, 0x10c]);
    assert_eq!(flow.branches, []);
}

#[test]
fn etm4_returns_and_chains_without_branching() {
    let flow = etm4(&[
        &exception(11, 0x108),
        E,
        EXCEPTION_RETURN,
        &exception(15, CHAINED),
        E,
        EXCEPTION_RETURN,
        &address(0x108),
        E,
    ]);
    assert_chained(&flow);
}

#[test]
fn etm3_returns_and_chains_without_branching() {
    // The second exception cancels the return, but not the instruction that began it.
    let flow = etm3(&[
        &[0x8c],
        &[0x8b, 0x42, 11 << 1],
        &[0x88, 0x76],
        &[0x8b, 0x42, 0x20 | 15 << 1],
        &[0x88, 0x76],
        &[0x09],
        &[0x84],
    ]);
    assert_chained(&flow);
}

fn assert_chained(flow: &Flow) {
    let instructions = [0x100, 0x102, 0x106, 0x10a, 0x10c, 0x10a, 0x10c, 0x108];
    assert_eq!(flow.instructions, instructions);
    assert_eq!(flow.branches, [(0x108, 0x100)]);
    let events = [
        (3, Event::SystemCall(0x108)),
        (5, Event::ExceptionReturn),
        (5, Event::Exception { number: SYS_TICK, address: CHAINED }),
        (7, Event::ExceptionReturn),
    ];
    assert_eq!(flow.events, events);
}

#[test]
fn etm3_pauses_a_load_for_an_interrupt_with_a_high_number() {
    // Exception 0x123 cancels the LDM, and its last byte says where that resumes.
    let flow = etm3(&[&[0x88], &[0x8b, 0x42, 0xa6, 0x92, 0x43], &[0x84]]);
    let (number, address) = (Some(0x123), 0x102);
    assert_eq!(flow.events, [(1, Event::Exception { number, address })]);
    assert_eq!(flow.instructions, [0x100, 0x10a]);
}

/// A commit counts an Exception Return, so the atom after one stays uncommitted here.
#[test]
fn an_exception_return_is_a_speculative_element_on_every_m_profile() {
    let commit = [0x2d, 3];
    let packets: [&[u8]; 7] =
        [ETM4_START, &exception(11, 0x108), E, EXCEPTION_RETURN, &address(0x108), E, &commit];
    for profile in [Profile::M7, Profile::M8] {
        let mut config = Config::new(Protocol::Etm4);
        config.profile = profile;
        config.trcidr8 = 8;
        let flow = crate::decode(&config, 0x100, &code(), &packets.concat());
        assert_eq!(flow.instructions, [0x100, 0x102, 0x106, 0x10a, 0x10c], "{profile:?}");
        assert_eq!(flow.gaps, []);
    }
}

#[test]
fn cycles_come_after_the_branch_that_they_count_up_to() {
    // The count comes between the return's atom and its address.
    let flow = etm4(&[&exception(15, 0x102), E, &[0x0e, 9], &address(0x108), E]);
    assert_eq!(flow.events[1..], [(3, Event::Cycles(9))]);

    // Of two atoms, the count commits only the first.
    let mut config = Config::new(Protocol::Etm4);
    (config.profile, config.trcidr0, config.trcidr8) =
        (Profile::M7, config.trcidr0 & !(1 << 29), 8);
    let packets = [ETM4_START, E, E, &[0x0e, 1, 7], &[0x2d, 1]];
    let flow = crate::decode(&config, 0x100, &code(), &packets.concat());
    assert_eq!((flow.instructions.len(), flow.events), (8, vec![(4, Event::Cycles(7))]));
}

#[test]
fn each_generation_numbers_the_same_exceptions_in_its_own_way() {
    let name = |protocol: Protocol, profile, number| {
        protocol.exception_name(profile, number).map(|name| name.to_string())
    };
    for (expected, etm3, etm4) in [
        ("NMI", 10, 2),
        ("HardFault", 19, 3),
        ("MemManage", 13, 4),
        ("BusFault", 21, 5),
        ("UsageFault", 9, 6),
        ("SysTick", 15, 15),
        ("IRQ0", 8, 16),
        ("IRQ3", 3, 19),
        ("IRQ8", 24, 0x208),
        ("IRQ495", 511, 0x3ef),
    ] {
        assert_eq!(name(Protocol::Etm3, Profile::M7, etm3).unwrap(), expected);
        assert_eq!(name(Protocol::Etm4, Profile::M8, etm4).unwrap(), expected);
    }
    assert_eq!(name(Protocol::Ete, Profile::A, 12).unwrap(), "DataFault");
    assert_eq!(name(Protocol::Ptm, Profile::A, 9).unwrap(), "Undefined");
    assert_eq!(name(Protocol::Etm4, Profile::A, 5), None);
}
