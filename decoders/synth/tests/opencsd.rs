//! OpenCSD decodes the ETM encoder's trace to the flow that went in. So the encoder does not share
//! a misreading with the decoder that it tests.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use auxtrace_synth::etm::{self, Buffer, CycleCounts, Encoder, Formatter, Options};
use auxtrace_synth::{Arch, Expected, Odds, Program, Runner, oracle};

const LISTER: &str = "trc_pkt_lister";
/// As OpenCSD names them.
const PACKETS: &str = "ASYNC TRACE_INFO TRACE_ON ATOM_F1 ATOM_F2 ATOM_F3 ATOM_F4 ATOM_F5 ATOM_F6
    ADDR_MATCH ADDR_S_IS0 ADDR_L_32IS0 ADDR_L_64IS0 ADDR_CTXT_L_32IS0 ADDR_CTXT_L_64IS0 CTXT
    SRC_ADDR_MATCH SRC_ADDR_S_IS0 SRC_ADDR_L_64IS0 Q EXCEPT EXCEPT_RTN TRANS_ST TRANS_COMMIT
    TRANS_FAIL COMMIT MISPREDICT CANCEL_F1 CANCEL_F1_MISPRED CANCEL_F2 CANCEL_F3 DISCARD OVERFLOW
    CCNT_F1 CCNT_F2 CCNT_F3 TIMESTAMP TS_MARKER EVENT IGNORE";

fn programs(seed: u64) -> [Program; 3] {
    [0x40_0000, 0x4000_0000, 0xffff_8123_0000]
        .map(|base| Program::random(Arch::A64, base, 12, seed + base))
}

/// Random options, less what the installed OpenCSD is too old for.
fn options(seed: u64) -> Options {
    let mut options = Options::random(seed);
    // OpenCSD drops the uncommitted element that follows a Q.
    options.q_elements &= options.speculation == 0;
    if !is_recent() {
        options.instrumentation = false;
        // It empties the return stack when it reads Trace Info, and not when that commits.
        if options.speculation > 0 {
            options.return_stack = 0;
        }
        // It ignores the commits in cycle counts.
        if options.cycle_counts == CycleCounts::Committing {
            options.cycle_counts = CycleCounts::Plain;
        }
    }
    options
}

/// Whether OpenCSD is 1.8 or later.
fn is_recent() -> bool {
    // The lister leaves a log in the current folder.
    let help = lister(tempfile::tempdir().unwrap().path(), &["-help"]);
    let version = field(&help, "Library Version : ", '\n').unwrap().split('.');
    version.take(2).map(|part| part.parse::<u32>().unwrap()).ge([1, 8])
}

fn list(programs: &[Program], sources: &[(u8, Options)], buffer: Buffer) -> String {
    let folder = tempfile::tempdir().unwrap();
    etm::write_snapshot(folder.path(), programs, sources, buffer).unwrap();
    lister(folder.path(), &["-ss_dir", ".", "-decode", "-logstdout"])
}

fn lister(folder: &Path, arguments: &[&str]) -> String {
    let output = Command::new(LISTER).args(arguments).current_dir(folder).output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

fn field<'a>(text: &'a str, before: &str, after: char) -> Option<&'a str> {
    text.split_once(before)?.1.split(after).next()
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text, 16).unwrap()
}

fn instructions(listing: &str, id: u8) -> Vec<u64> {
    let source = format!("ID:{id:x};");
    let range =
        |line| Some(hex(field(line, "exec range=0x", ':')?)..hex(field(line, ":[0x", ']')?));
    let lines = listing.lines().filter(|line| line.contains(&source));
    lines.filter_map(range).flat_map(|range| range.step_by(4)).collect()
}

#[track_caller]
fn assert_same(decoded: &[u64], expected: &[u64], case: impl std::fmt::Debug) {
    let same = decoded.iter().zip(expected).take_while(|(a, b)| a == b).count();
    let (decoded, expected) = (decoded.get(same), expected.get(same));
    assert!(decoded == expected, "instruction {same} is {decoded:x?}, not {expected:x?}: {case:?}");
}

#[test]
fn every_packet_decodes_to_the_true_flow() {
    if !oracle::available(LISTER) {
        return;
    }
    let mut packets = BTreeSet::new();
    for seed in 0..40 {
        let (programs, options) = (programs(seed), options(seed));
        let flow = Runner::new(&programs, Odds::WILD, seed).flow(6000);
        let trace = etm::encode(&flow, options, seed);
        let listing = list(&programs, &[(0x10, options)], Buffer::Bare(&trace));
        let expected = Expected::of(&flow).instructions;
        assert_same(&instructions(&listing, 0x10), &expected, (seed, options));
        let names = listing.lines().filter_map(|line| field(line, "\tI_", ' '));
        packets.extend(names.map(str::to_owned));
    }
    for name in PACKETS.split_whitespace() {
        assert!(packets.contains(name), "no trace had {name}");
    }
}

#[test]
fn interleaved_sources_come_apart() {
    if !oracle::available(LISTER) {
        return;
    }
    for (seed, longest, repeat) in [(1, 1, None), (2, 4, Some(1)), (3, 40, Some(8)), (4, 900, None)]
    {
        let programs = programs(seed);
        let ids = [0x01, 0x12, 0x6f];
        let flows = ids.map(|id| Runner::new(&programs, Odds::BUSY, id.into()).flow(4000));
        let traces = flows.each_ref().map(|flow| etm::encode(flow, Options::default(), seed));
        let mut formatter = Formatter::new(repeat);
        formatter.interleave(&[0, 1, 2].map(|i| (ids[i], &traces[i][..])), longest, seed);
        let sources = ids.map(|id| (id, Options::default()));
        let listing = list(&programs, &sources, Buffer::Frames(&formatter.take()));
        for (id, flow) in ids.into_iter().zip(&flows) {
            assert_same(&instructions(&listing, id), &Expected::of(flow).instructions, (seed, id));
        }
    }
}

#[test]
fn times_and_threads_are_read_back() {
    if !oracle::available(LISTER) {
        return;
    }
    let times = [1, 0x7f, 0x80, 0x1234_5678, 0x1234_5679, 1 << 56, u64::MAX];
    for seed in 0..8 {
        let options = Options { timestamps: true, ..options(seed) };
        let programs = programs(seed);
        let mut runner = Runner::new(&programs, Odds::BUSY, seed);
        let mut encoder = Encoder::new(options, seed);
        for time in times {
            encoder.time(time);
            encoder.thread(time as u32 / 2 + time.count_ones());
            runner.flow(300).iter().for_each(|step| encoder.step(step));
        }
        let listing = list(&programs, &[(0x10, options)], Buffer::Bare(&encoder.take()));
        let values = |names: &[&str], after| {
            let value = |line| names.iter().find_map(|name| field(line, name, after));
            let mut values: Vec<_> = listing
                .lines()
                .filter(|line| line.contains("\tI_"))
                .filter_map(value)
                .map(hex)
                .collect();
            values.dedup();
            values
        };
        assert_eq!(values(&["Updated val = 0x"], ';'), times, "{options:?}");
        let mut threads = times.map(|time| u64::from(time as u32 / 2 + time.count_ones())).to_vec();
        threads.dedup();
        assert_eq!(values(&[" CID=0x", " VMID=0x"], ';'), threads, "{options:?}");
    }
}
