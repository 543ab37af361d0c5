//! A64 trace that is cut at any byte, and goes on with an A-Sync.

use auxtrace_etm::{Config, Decoder, Protocol};
use auxtrace_flow::{Code, Decoder as _, Element, follow};
use auxtrace_synth::etm::{self, Options};
use auxtrace_synth::{Arch, Odds, Program, Runner};

#[test]
fn the_a_sync_is_found_and_lends_its_zeros_to_no_address() {
    let programs = [0x40_0000, 0x7f12_3456_0000].map(|at| Program::random(Arch::A64, at, 12, at));
    let memory = Vec::from_iter(programs.iter().map(|it| (it.base, Code::new(it.code.clone()))));
    let flow = Runner::new(&programs, Odds::BUSY, 1).flow(10_000);
    let trace = etm::encode(&flow, Options { sync_period: 400, ..Options::default() }, 1);
    let mut config = Config::new(Protocol::Etm4);
    config.trcconfigr = Options::default().registers().trcconfigr;
    let branches = |trace: &[u8]| {
        let mut branches = Vec::new();
        follow(Decoder::new(&config), trace, &memory, |element| {
            if let Element::Branch(branch) = element {
                branches.push(branch);
            }
        });
        branches
    };
    let sync = 1 + Decoder::new(&config).find_sync(&trace[1..]).unwrap();
    let (tail, after) = (&trace[sync..][..100], branches(&trace[sync..][..100]));
    assert!(after.len() > 10);
    for cut in 1..sync {
        let (before, joined) = (branches(&trace[..cut]), branches(&[&trace[..cut], tail].concat()));
        assert!(joined.starts_with(&before) && joined.ends_with(&after), "{cut}");
        // A cut between two packets leaves no sign, so the sync point's address can end a branch.
        let mut extra = joined[before.len()..joined.len() - after.len()].iter();
        assert!(extra.all(|it| programs.iter().any(|of| of.range().contains(&it.to))), "{cut}");
    }
}
