//! Whatever the trace unit, and however the work is divided, the flow that went in comes out.

use auxtrace_flow::Reason;
use auxtrace_synth::etm::{self, Buffer, CycleCounts, Encoder, Formatter, Options};
use auxtrace_synth::{Arch, Expected, Odds, Program, Runner};

use crate::harness::{Case, PROCESS, random_setup, seeds};
use crate::maker::{Flows, Setup, Sink, Unit, Workload};

fn one_thread(arch: Arch) {
    for seed in seeds(16) {
        let workload = Workload { odds: Odds::WILD, slices: 3, ..Workload::default() };
        let (case, flows) = Case::record(random_setup(arch, seed), |maker| workload.record(maker));
        let decoded = case.decode_every_way();
        decoded.assert_is(&flows);
        let overflows = flows.values().map(|flow| Expected::of(flow).overflows).sum();
        assert_eq!(decoded.reasons(), vec![Reason::Overflow; overflows], "{case}");
    }
}

fn many_threads(arch: Arch) {
    for seed in seeds(14) {
        let workload = Workload {
            processes: 3,
            threads: 2,
            slices: 24,
            slice_length: 400,
            // Any thread may have run during an overflow, so it would end the others' stacks too.
            odds: Odds { overflow: 0, ..Odds::WILD },
            ..Workload::default()
        };
        let (case, flows) = Case::record(random_setup(arch, seed), |maker| workload.record(maker));
        case.decode_every_way().assert_is_all_of(&flows);
    }
}

#[test]
fn etm_with_one_thread() {
    one_thread(Arch::A64);
}

#[test]
fn etm_with_many_threads() {
    many_threads(Arch::A64);
}

#[test]
fn pt_with_one_thread() {
    one_thread(Arch::X86_64);
}

#[test]
fn pt_with_many_threads() {
    many_threads(Arch::X86_64);
}

/// Such flow is copied from earlier in the tape, but not across an interrupt or to another caller.
#[test]
fn flow_that_repeats_itself() {
    for (arch, seed) in [Arch::A64, Arch::X86_64]
        .into_iter()
        .flat_map(|arch| seeds(8).map(move |seed| (arch, seed)))
    {
        let workload =
            Workload { odds: Odds::HABITUAL, slices: 2, slice_length: 8000, ..Workload::default() };
        let (case, flows) = Case::record(random_setup(arch, seed), |maker| workload.record(maker));
        case.decode_every_way().assert_is_all_of(&flows);
    }
}

#[test]
fn sources_in_one_buffer_whose_ids_are_never_repeated() {
    for seed in seeds(4) {
        let programs = [Program::random(Arch::A64, 0x40_0000, 20, seed)];
        let mut flows = Flows::new();
        let sources = [1, 0x23, 0x6f].map(|id: u8| {
            let (tid, seed) = (u32::from(id), seed * 128 + u64::from(id));
            let options = Options {
                timestamps: true,
                thread_id: etm::ThreadId::ContextId,
                ..Options::random(seed)
            };
            let flow = Runner::new(&programs, Odds::BUSY, seed).flow(3000);
            let mut encoder = Encoder::new(options, seed);
            encoder.thread(tid);
            for (time, step) in flow.iter().enumerate() {
                if time % 100 == 0 {
                    encoder.time(1 + time as u64);
                }
                encoder.step(step);
            }
            flows.insert(tid, flow);
            (id, options, encoder.take())
        });
        let mut formatter = Formatter::new(None);
        let traces = sources.each_ref().map(|(id, _, trace)| (*id, &trace[..]));
        formatter.interleave(&traces, [1, 5, 70, 2000][seed as usize % 4], seed);
        let units = sources.each_ref().map(|&(id, options, _)| (id, options));
        let case = Case::snapshot(&programs, &units, Buffer::Frames(&formatter.take()));
        case.decode_every_way().assert_is_all_of(&flows);
    }
}

#[test]
fn commits_inside_cycle_counts_are_as_good_as_commit_packets() {
    let programs = [Program::random(Arch::A64, 0x40_0000, 20, 1)];
    let flow = Runner::new(&programs, Odds::BUSY, 1).flow(5000);
    let flows = Flows::from([(PROCESS.tid, flow.clone())]);
    for (ete, speculation) in [(false, 1), (false, 16), (true, 78), (true, 255)] {
        let outputs = [CycleCounts::Plain, CycleCounts::Committing].map(|cycle_counts| {
            let options = etm::Options {
                ete,
                speculation,
                cycle_counts,
                sync_period: 256,
                ..Options::default()
            };
            let setup = Setup::per_thread(Unit::Etm(options, Sink::Own));
            let (case, ()) = Case::record(setup, |maker| {
                maker.exec(PROCESS, "app");
                maker.map(PROCESS, "/app", &programs[0]);
                maker.run(PROCESS, 0, &flow);
            });
            let decoded = case.decode_every_way();
            decoded.assert_is_all_of(&flows);
            decoded.threads
        });
        assert!(outputs[0] == outputs[1]);
    }
}
