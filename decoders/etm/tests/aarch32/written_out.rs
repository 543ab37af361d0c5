//! ETMv3 and PTM packets that the generator does not write, and trace that contradicts the code.

use auxtrace_etm::{Config, Decoder, Lister, Protocol};
use auxtrace_flow::{
    Absent, Code, Context, Decoder as _, Event, Lister as _, Memory, Reason, Region, Scheduler,
    Scope, Space, Tape, Time, Walker, WalkerState, Workspace,
};

use crate::Flow;

const A32: [u32; 8] = [
    0xe280_0001, // 1000: add r0, r0, #1
    0x1280_0001, // 1004: addne r0, r0, #1
    0xe12f_ff13, // 1008: bx r3
    0xf57f_f05b, // 100c: dmb ish
    0xef00_0000, // 1010: svc #0
    0xeaff_fff9, // 1014: b 1000
    0xe25e_f004, // 1018: subs pc, lr, #4
    0xf800_f000, // 101c: in T32, bl 1020
];

const A_SYNC: &[u8] = &[0, 0, 0, 0, 0, 0x80];
const PERIODIC: u8 = 0x09;

fn decode(config: &Config, packets: &[&[u8]]) -> Flow {
    let code = A32.map(u32::to_le_bytes).concat();
    crate::decode(config, 0x1000, &code, &packets.concat())
}

/// Twelve bytes that start the trace at `0x1000 + low`.
fn sync(config: &Config, low: u8) -> Vec<u8> {
    match config.protocol {
        Protocol::Etm3 => [A_SYNC, &[0x08, PERIODIC, low, 0x10, 0, 0]].concat(),
        _ => [A_SYNC, &[0x08, low, 0x10, 0, 0, PERIODIC]].concat(),
    }
}

fn from(config: &Config, low: u8, packets: &[&[u8]]) -> Flow {
    decode(config, &[&sync(config, low), &packets.concat()])
}

fn etm3() -> Config {
    Config::new(Protocol::Etm3)
}

fn ptm() -> Config {
    Config::new(Protocol::Ptm)
}

/// ETMv3's P-header for so many E atoms.
fn executed(count: u8) -> [u8; 1] {
    [0x80 | count << 2]
}

/// A one-byte Branch Address to A32 code at `0x1000 + low`.
fn branch(low: u8) -> [u8; 1] {
    [low >> 1 | 1]
}

/// A whole Branch Address to A32 code at `0x1000 + low`, and then `rest`.
fn long_branch(low: u8, rest: &[u8]) -> Vec<u8> {
    [&[0x81 | low >> 1, 0x90, 0x80, 0x80], rest].concat()
}

#[test]
fn of_several_addresses_for_one_branch_the_last_holds() {
    let flow = from(&etm3(), 8, &[&executed(1), &branch(0x14), &branch(0), &executed(1)]);
    assert_eq!((flow.branches, flow.gaps), (vec![(0x1008, 0x1000)], vec![]));
}

#[test]
fn an_exception_return_can_be_cancelled() {
    let cancelling_irq = long_branch(0, &[0x48, 0x3d]);
    let flow = from(&etm3(), 0x18, &[&executed(1), &[0x76], &cancelling_irq, &executed(1)]);
    let (number, address) = (Some(14), 0x1018);
    assert_eq!(flow.events(), [Event::Exception { number, address }]);
    assert_eq!(flow.instructions, [0x1000]);

    let flow = from(&etm3(), 0x18, &[&executed(1), &[0x76], &branch(0), &executed(1)]);
    assert_eq!(flow.events, [(1, Event::ExceptionReturn)]);
    assert_eq!((flow.instructions, flow.branches), (vec![0x1018, 0x1000], vec![]));
}

#[test]
fn a_cancelled_fetch_needs_no_code() {
    let prefetch_abort = long_branch(0, &[0x48, 0x37]);
    let flow = from(&etm3(), 0x40, &[&executed(1), &prefetch_abort, &executed(1)]);
    assert_eq!((flow.instructions, flow.gaps), (vec![0x1000], vec![]));
}

#[test]
fn the_deprecated_exception_form_is_read() {
    let flow = from(&etm3(), 0, &[&executed(2), &long_branch(0x18, &[0xc8])]);
    let (number, address) = (Some(14), 0x1004);
    assert_eq!(flow.events, [(1, Event::Exception { number, address })]);

    // Number 0, to the vector of SVC.
    let flow = from(&etm3(), 0x10, &[&executed(1), &long_branch(0x08, &[0x80])]);
    assert_eq!(flow.events, [(1, Event::SystemCall(0x1014))]);
}

#[test]
fn a_load_in_progress_has_run() {
    let i_sync = [0x08, 0xa9, 0x00, 0x10, 0, 0, branch(0x14)[0]];
    let flow = decode(&etm3(), &[A_SYNC, &i_sync, &executed(1)]);
    assert_eq!((flow.instructions, flow.gaps), (vec![0x1000, 0x1014], vec![]));
}

#[test]
fn before_thumb_2_a_call_has_two_atoms() {
    let mut config = etm3();
    config.etmidr = 0x4100_f210;
    assert_eq!(from(&config, 0x1d, &[&executed(1)]).instructions, []);
    assert_eq!(from(&config, 0x1d, &[&executed(2)]).branches, [(0x101c, 0x1020)]);
    assert_eq!(from(&etm3(), 0x1d, &[&executed(1)]).branches, [(0x101c, 0x1020)]);
}

#[test]
fn each_block_is_followed_by_its_own_cycles() {
    let mut config = etm3();
    config.etmcr = 1 << 12;
    // Three waits and the branch's E; five waits; a wait and an E at its target.
    let flow = from(&config, 0x14, &[&[0xe8], &[0xb0], &[0xe0]]);
    assert_eq!(flow.events, [(1, Event::Cycles(3)), (2, Event::Cycles(6))]);
}

#[test]
fn cycles_add_up() {
    let mut config = etm3();
    config.etmcr = 1 << 12;
    // Eight waits; a count of 130; two waits and an E.
    let flow = from(&config, 0, &[&[0xbc], &[0x04, 0x82, 0x01], &[0xe4]]);
    assert_eq!(flow.events, [(1, Event::Cycles(140))]);
}

#[test]
fn an_n_atom_needs_a_condition() {
    // E then N, which fits; N alone, on an instruction that is plain and on one that branches.
    assert_eq!(from(&etm3(), 0, &[&[0xc4]]).gaps, []);
    assert_eq!(from(&etm3(), 0, &[&[0xc0]]).reasons(), [Reason::Mismatch]);
    for (config, n) in [(etm3(), 0xc0), (ptm(), 0x82)] {
        let flow = from(&config, 0x14, &[&[n]]);
        assert_eq!((flow.reasons(), flow.instructions), (vec![Reason::Mismatch], vec![]));
    }
}

#[test]
fn an_address_must_fit_the_code() {
    for (config, atom) in [(etm3(), &executed(1)[..]), (ptm(), &[])] {
        assert_eq!(from(&config, 0x14, &[atom, &branch(0)]).gaps, []);
        let flow = from(&config, 0x14, &[atom, &branch(4)]);
        assert_eq!(flow.reasons(), [Reason::Mismatch]);
        assert!(!flow.branches.contains(&(0x1014, 0x1004)));
        assert_eq!(from(&config, 0, &[&sync(&config, 4)]).reasons(), [Reason::Mismatch]);
    }
}

#[test]
fn an_indirect_branch_needs_a_target() {
    for (config, atoms) in [(etm3(), executed(2)), (ptm(), [0x88])] {
        let flow = from(&config, 8, &[&atoms]);
        assert_eq!((flow.reasons(), flow.branches), (vec![Reason::Mismatch], vec![]));
    }
}

#[test]
fn missing_code_lasts_until_the_next_address() {
    let flow = from(&etm3(), 0x40, &[&executed(5), &executed(5), &branch(0), &executed(1)]);
    assert_eq!(flow.gaps, [(Reason::NoMapping, 12, 14)]);
    assert_eq!(flow.instructions, [0x1000]);
}

#[test]
fn jazelle_and_thumb_ee_are_gaps() {
    for rest in [&[0x20][..], &[0x50, 0x41]] {
        let packets = [&long_branch(0, rest)[..], &[0x84], &long_branch(0x14, &[0x08]), &[0x84]];
        let flow = from(&ptm(), 8, &packets);
        assert_eq!(flow.reasons(), [Reason::Unsupported]);
        assert_eq!(flow.instructions, [0x1008, 0x1014]);
    }
}

#[test]
fn a_change_of_state_is_no_exception() {
    let flow = from(&ptm(), 0x18, &[&long_branch(0x14, &[0x48, 0x00]), &[0x84]]);
    assert_eq!(flow.events(), [Event::ExceptionReturn]);
    assert_eq!(flow.instructions, [0x1018, 0x1014]);
}

#[test]
fn data_barriers_are_waypoints_only_if_the_unit_says_so() {
    assert_eq!(from(&ptm(), 0x0c, &[&[0x84]]).instructions, [0x100c, 0x1010, 0x1014]);
    let mut config = ptm();
    config.etmccer = 1 << 24;
    assert_eq!(from(&config, 0x0c, &[&[0x84]]).instructions, [0x100c]);
}

#[test]
fn a_waypoint_update_cannot_pass_a_branch() {
    let flow = from(&ptm(), 0, &[&[0x72], &branch(0x10)]);
    assert_eq!((flow.reasons(), flow.instructions), (vec![Reason::Mismatch], vec![]));
}

#[test]
fn a_waypoint_update_ends_a_gap() {
    let flow = from(&ptm(), 0x40, &[&[0x84, 0x72], &branch(0x10), &[0x84]]);
    assert_eq!(
        (flow.reasons(), flow.instructions),
        (vec![Reason::NoMapping], vec![0x1010, 0x1014])
    );
}

#[test]
fn bytes_that_are_no_packets_are_gaps_but_zeros_are_not() {
    for config in [etm3(), ptm()] {
        let start = sync(&config, 0x14);
        let flow = decode(&config, &[&[0; 20], &start, &[0x84], &[0; 20]]);
        assert_eq!((flow.instructions, flow.gaps), (vec![0x1014], vec![]));

        let flow = decode(&config, &[&[0x84; 3], &start, &[0x10, 0x84], &start, &[0x84, 0x81]]);
        let gaps =
            [(Reason::NoSync, 0, 9), (Reason::BadPacket, 15, 23), (Reason::Truncated, 30, 31)];
        assert_eq!((flow.instructions, &flow.gaps[..]), (vec![0x1014], &gaps[..]));
    }
}

#[test]
fn packets_are_listed_by_their_names() {
    let irq = long_branch(0x18, &[0x48, 0x3d]);
    let trace = [&sync(&etm3(), 0)[..], &[0xc8], &irq, &[0x3c, 7]].concat();
    let mut lines = Vec::new();
    Lister::new(&etm3()).list(&trace, &mut |_, text| lines.push(text.to_string()));
    let expected = [
        "A-Sync",
        "I-Sync Periodic 1000 A32 NonSecure",
        "Atom EEN",
        "Branch Address 1018 A32 NonSecure exception=14 cancel name=IRQ",
        "VMID 7",
    ];
    assert_eq!(lines, expected);
}

/// Other code is mapped once the trace has given a time.
struct Remapped([Vec<(u64, Code)>; 2]);

impl Memory for Remapped {
    fn region(&self, space: Space, address: u64) -> Result<Region<'_>, Absent> {
        self.0[space.0 as usize].region(space, address)
    }
}

impl Scheduler for Remapped {
    fn scope(&self, _: &Context, time: Time) -> Scope {
        Scope { space: Space(time.ticks().is_some().into()), ..Scope::default() }
    }
}

#[test]
fn atoms_that_were_spent_on_a_longer_block_than_is_now_mapped_are_a_mismatch() {
    let code = |words: &[u32]| {
        vec![(0x1000, Code::new(Vec::from_iter(words.iter().flat_map(|it| it.to_le_bytes()))))]
    };
    let system = Remapped([code(&[A32[0]; 16]), code(&A32)]);
    let timestamp = [0x42, 0x81, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0];
    let cancelling_irq = long_branch(0, &[0x48, 0x3d]);
    for (before, after) in [(4, &executed(1)[..]), (6, &executed(1)), (6, &cancelling_irq)] {
        let trace = [&sync(&etm3(), 0)[..], &executed(before), &timestamp, after].concat();
        let (mut decoder, mut workspace) = (Decoder::new(&etm3()), Workspace::new(&system));
        let (track, rules) = (WalkerState::new(&system), decoder.rules());
        let mut walker = Walker::new(track, rules, 0, &system, &mut workspace, Tape::default());
        walker.end(|walker| decoder.finish(&trace, walker));
        let (_, tape) = walker.suspend(trace.len());
        let causes = Vec::from_iter(tape.gaps.iter().map(|gap| gap.cause));
        assert_eq!((causes, tape.steps), (vec![Reason::Mismatch.at(0x1000)], vec![]));
    }
}
