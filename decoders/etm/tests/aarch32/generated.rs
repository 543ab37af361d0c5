//! Random flows, against their truth and against OpenCSD.

use std::process::Command;

use auxtrace_etm::{Config, Decoder, Lister, Protocol};
use auxtrace_flow::{Code, Decoder as _, Event, Lister as _, Reason, Tape, WalkerState, Workspace};
use auxtrace_synth::aarch32::{self, Options, Run};
use auxtrace_synth::oracle;

use crate::{Flow, advance};

const BASE: u64 = aarch32::Code::BASE;

pub fn cases(seeds: u64) -> impl Iterator<Item = (Config, Options, u64)> {
    let protocols = [
        (Protocol::Etm3, aarch32::Protocol::Etm3),
        (Protocol::Ptm, aarch32::Protocol::Ptm),
        (Protocol::Etm4, aarch32::Protocol::Etm4),
    ];
    (0..seeds).flat_map(move |seed| {
        protocols.map(|(decoded, encoded)| {
            let (mut config, options) = (Config::new(decoded), Options::random(encoded, seed));
            for (name, value) in options.registers() {
                config.register(name).into_iter().for_each(|r| *r = value);
            }
            (config, options, seed)
        })
    })
}

fn decode(config: &Config, run: &Run, trace: &[u8]) -> Flow {
    crate::decode(config, BASE, &run.code.bytes, trace)
}

#[test]
fn the_true_flow_comes_back() {
    for (config, options, seed) in cases(40) {
        let run = Run::random(options, 3000, seed);
        let flow = decode(&config, &run, &run.trace);
        let case = format!("seed {seed}, {options:?}");
        assert_eq!(flow.reasons(), vec![Reason::Overflow; run.overflows], "{case}");
        assert!(flow.instructions == run.instructions, "{case}");
        let branches = run.branches.iter().map(|branch| (branch.from, branch.to));
        assert!(branches.eq(flow.branches.iter().copied()), "{case}");

        let (mut times, mut interrupts) = (Vec::new(), Vec::new());
        for event in flow.events() {
            match event {
                Event::Time(ticks) => times.push(ticks),
                Event::Exception { address, .. } => interrupts.push(address),
                _ => {}
            }
        }
        let first = Decoder::new(&config).first_time(&run.trace);
        assert_eq!(first, run.times.first().copied(), "{case}");
        assert_eq!((times, interrupts), (run.times, run.interrupts), "{case}");
    }
}

fn hex(line: &str, before: &str, after: char) -> Option<u64> {
    let digits = line.split_once(before)?.1.split_once(after)?.0;
    u64::from_str_radix(digits, 16).ok()
}

/// So the encoder does not share a misreading with the decoder.
#[test]
fn opencsd_finds_the_same_flow() {
    if !oracle::available("trc_pkt_lister") {
        return;
    }
    for (_, options, seed) in cases(24) {
        // It decodes nothing if data is traced.
        let options = Options { data: false, for_opencsd: true, ..options };
        let (run, folder) = (Run::random(options, 2000, seed), tempfile::tempdir().unwrap());
        run.write_snapshot(folder.path()).unwrap();
        let mut lister = Command::new("trc_pkt_lister");
        lister.args(["-ss_dir", ".", "-decode", "-logstdout"]);
        let listing = lister.current_dir(&folder).output().unwrap().stdout;
        let range = |line| Some((hex(line, "exec range=0x", ':')?, hex(line, ":[0x", ']')?));
        let ranges = str::from_utf8(&listing).unwrap().lines().filter_map(range);
        let theirs = ranges.flat_map(|(start, end)| run.code.between(start, end));
        assert!(theirs.eq(run.instructions.iter().copied()), "seed {seed}, {options:?}");
    }
}

#[test]
fn a_guess_at_any_sync_point_settles_on_the_true_state() {
    for (config, options, seed) in cases(12) {
        let run = Run::random(options, 2000, seed);
        let (trace, memory) = (&run.trace, vec![(BASE, Code::new(run.code.bytes.clone()))]);
        let (mut workspace, mut tape) = (Workspace::new(&memory), Tape::default());
        let mut truth = (Decoder::new(&config), WalkerState::default());
        let (mut reached, mut guesses) =
            (advance(&mut truth, &trace[..40], 0, &mut workspace, &mut tape), 0);
        while let Some(sync) = truth.0.find_sync(&trace[reached..]) {
            let (mut guess, mut at) = ((truth.0.guess(), WalkerState::default()), reached + sync);
            let mut horizon = at;
            for end in reached + sync..=trace.len() {
                horizon = end;
                at = advance(&mut guess, &trace[..end], at, &mut workspace, &mut tape);
                if guess.0.is_settled() {
                    break;
                }
            }
            reached = advance(&mut truth, &trace[..horizon], reached, &mut workspace, &mut tape);
            assert_eq!(guess, truth, "seed {seed}, {options:?}, at {at}");
            guesses += 1;
        }
        assert!(guesses > 3);
    }
}

#[test]
fn damage_is_over_by_a_later_sync_point() {
    for (config, options, seed) in cases(60) {
        let run = Run::random(options, 1500, seed);
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut trace, half) = (run.trace.clone(), run.trace.len() / 2);
        (0..20).for_each(|_| trace[random.usize(..half)] = random.u8(..));
        let flow = decode(&config, &run, &trace);
        assert!(!flow.gaps.is_empty(), "seed {seed}, {options:?}");

        let tail = decode(&config, &run, &trace[half + half / 4..]);
        assert!(run.instructions.ends_with(&tail.instructions));
        assert!(flow.instructions.ends_with(&tail.instructions), "seed {seed}, {options:?}");
    }
}

#[test]
fn a_listing_covers_every_byte_and_finds_no_fault() {
    for (config, options, seed) in cases(12) {
        let (trace, mut next) = (Run::random(options, 1000, seed).trace, 0);
        Lister::new(&config).list(&trace, &mut |bytes, text| {
            assert_eq!(std::mem::replace(&mut next, bytes.end), bytes.start);
            assert!(!text.to_string().contains("bad"));
        });
        assert_eq!(next, trace.len());
    }
}
