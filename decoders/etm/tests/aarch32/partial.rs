//! Where code or packets are lacking, what is certain is kept and nothing else.

use auxtrace_etm::Decoder;
use auxtrace_flow::{Decoder as _, Reason};
use auxtrace_synth::aarch32::{Code, Run};

use crate::decode;
use crate::generated::cases;

#[test]
fn missing_code_is_blamed_for_all_that_it_hides() {
    for (config, options, seed) in cases(20) {
        let run = Run::random(options, 3000, seed);
        let end = *run.instructions.iter().max().unwrap();
        let end = run.code.between(end - 64, end).next().unwrap();
        let known = &run.code.bytes[..(end - Code::BASE) as usize];
        let (flow, case) = (decode(&config, Code::BASE, known, &run.trace), format!("{options:?}"));
        let is_fair = |it: &Reason| matches!(it, Reason::NoMapping | Reason::Overflow);
        assert!(flow.reasons().iter().all(is_fair), "{seed} {case}: {:?}", flow.reasons());
        let mut truth = run.branches.iter().map(|it| (it.from, it.to));
        assert!(flow.branches.iter().all(|it| truth.any(|of| of == *it)), "{seed} {case}");
        let there = run.instructions.iter().filter(|&&it| it < end).count();
        assert!(flow.instructions.len() > there / 2, "{seed} {case}");
    }
}

#[test]
fn an_a_sync_is_found_wherever_the_trace_before_it_was_cut() {
    for (config, options, seed) in cases(3) {
        let run = Run::random(options, 3000, seed);
        let branches = |trace: &[u8]| decode(&config, Code::BASE, &run.code.bytes, trace).branches;
        let sync = Decoder::new(&config).find_sync(&run.trace[100..]).unwrap();
        let tail = &run.trace[100 + sync..][..60];
        let after = branches(tail);
        for cut in 1..100 {
            let joined = branches(&[&run.trace[..cut], tail].concat());
            assert!(joined.ends_with(&after), "{seed} {cut} {options:?}");
            let is_code = |to: u64| to >= Code::BASE;
            assert!(joined.iter().all(|it| is_code(it.1)), "{seed} {cut} {options:?}");
        }
    }
}
