//! A traced kernel shows where it switches threads.

use assert_cmd::cargo::cargo_bin_cmd;
use auxtrace::Opener;
use auxtrace::internals::perfdata::*;
use auxtrace_synth::{Arch, Assembler, Op, Program, Script, Step, pt};
use fastrand::Rng;

use crate::file::*;
use crate::kernel::{LINKED, MOVED};

/// The record of a switch out is made at `leaving`, and that of a switch in at `entered`.
fn kernel(base: u64, switch: &str) -> Program {
    let mut code = Assembler::new(Arch::X86_64, base);
    code.function("_text").plain(1).jump_if("_text").call("schedule").label("back").jump("_text");
    code.function("schedule").label("leaving").plain(1).label("before").jump_if("before");
    code.call("swap").label("after").jump_if("after").label("entered").ret();
    code.function("swap").plain(1).jump(switch).function(switch).plain(2).ret();
    code.finish()
}

struct Run {
    saved: Saved,
    /// Each traced instruction's thread and address: by the switches, and by their records.
    by_flow: Vec<(i32, u64)>,
    by_records: Vec<(i32, u64)>,
}

/// Three threads and the idle one take turns. An instruction takes `pace` nanoseconds.
fn run(switch: &str, pace: u64, overflows: bool, seed: u64) -> Run {
    let (programs, mut rng) = ([kernel(MOVED, switch)], Rng::with_seed(seed));
    let mut script = Script::new(&programs);
    script.on("_text");
    for _ in 0..40 {
        for (turns, next) in [(10..30, None), (1..9, Some("after")), (1..9, Some("back"))] {
            (0..rng.u32(turns)).for_each(|_| _ = script.taken());
            script.not_taken();
            next.into_iter().for_each(|label| _ = script.to(label));
        }
    }
    let flow = script.interrupt().finish();

    let (mtc_bit, mtc_freq_bits) = (1 << 9, 15 << 14);
    let config = attr(true).config | mtc_bit | u64::from(pt::MTC_PERIOD) << 14;
    let (tsc_ctc_numerator, tsc_ctc_denominator) = (pt::TSC_PER_CTC.into(), 1);
    let info =
        IntelPtInfo { mtc_bit, mtc_freq_bits, tsc_ctc_numerator, tsc_ctc_denominator, ..pt_info() };
    let attr = Attr { config, flags: attr_flag::SAMPLE_ID_ALL, ..attr(true) };
    let mut file = File::new(&[attr], AuxtraceInfo::IntelPt(info));
    let (cpumode, path, start) = (misc::KERNEL, b"[kernel.kallsyms]_text", MOVED);
    let mmap = Mmap { cpumode, start, len: 0x1000, pgoff: start, path, ..Mmap::default() };
    file.add(Record::Mmap(mmap)).start();
    file.save("vmlinux", &kernel(LINKED, switch).elf());
    let options = pt::Options { psb_period: 200, deferred_tips: rng.bool(), ..Default::default() };
    let mut encoder = pt::Encoder::new(options, seed);
    let (mut running, mut coming, mut lost, mut time) = (TID_A, TID_A, 0, MS);
    let (mut by_flow, mut by_records) = (Vec::new(), Vec::new());
    for (index, step) in flow.iter().enumerate() {
        time += pace;
        let Step::Run { instruction, next, .. } = *step else {
            encoder.time(time);
            encoder.step(step);
            continue;
        };
        let is_at = |label: &str| programs[0].address(label) == instruction.address;
        let record =
            |out, tid| Record::Switch(Switch { out, other: Some(Thread { pid: tid, tid }) });
        if is_at("leaving") {
            let others: Vec<_> =
                [0, 100, 200, 300].into_iter().filter(|&it| it != running).collect();
            coming = others[rng.usize(..3)];
            file.at(time).add(record(true, coming));
        } else if is_at(switch) {
            running = coming;
        } else if is_at("entered") {
            let left = file.id.tid;
            file.at(time).by(running, running).add(record(false, left));
        }
        encoder.time(time);
        if lost != 0 {
            lost -= 1;
            next.filter(|_| lost == 0).into_iter().for_each(|next| encoder.step(&Step::On(next)));
            continue;
        }
        encoder.step(step);
        by_flow.push((running as i32, instruction.address));
        by_records.push((coming as i32, instruction.address));
        // Far enough apart for a timestamp outside any switch to come between them.
        if overflows
            && index % 300 < 4
            && index + 300 < flow.len()
            && matches!(instruction.op, Op::JumpIf(_))
        {
            encoder.step(&Step::Overflow);
            lost = rng.u32(4..150);
        }
    }
    let trace = encoder.take();
    file.aux(0, trace.len() as u64, 0).trace(0, &trace);
    Run { saved: file.finish(), by_flow, by_records }
}

fn decode(saved: &Saved, chunk_bytes: Option<usize>, jobs: usize) -> Vec<(i32, u64)> {
    let folder = saved.folder.path();
    let capture = Opener::new().vmlinux(folder.join("vmlinux")).open(folder.join("data")).unwrap();
    let (decoder, mut seen) = (capture.decoder().jobs(jobs).chunk_bytes(chunk_bytes), Vec::new());
    let add =
        |flow: &auxtrace::Flow| seen.extend(flow.instructions().map(|it| (flow.thread().tid, it)));
    decoder.for_each(add).unwrap();
    seen
}

fn is_exact(pace: u64, overflows: bool, seed: u64) {
    let run = run("__switch_to", pace, overflows, seed);
    for (chunk_bytes, jobs) in [(None, 1), (Some(16), 1), (Some(304), 3)] {
        let decoded = decode(&run.saved, chunk_bytes, jobs);
        let wrong = decoded.iter().zip(&run.by_flow).enumerate().find(|(_, (got, ran))| got != ran);
        assert_eq!(
            (wrong, decoded.len()),
            (None, run.by_flow.len()),
            "{pace} {seed} {chunk_bytes:?}"
        );
    }
}

/// At the quickest pace, several threads run between two timestamps.
#[test]
fn a_thread_begins_at_the_kernels_switch_whatever_the_time() {
    for (seed, pace) in (0..).zip([1, 7, 60, 400].repeat(2)) {
        is_exact(pace, false, seed);
    }
}

#[test]
fn switches_that_an_overflow_hides_are_counted_back() {
    for (seed, pace) in (0..).zip([60, 150, 400].repeat(4)) {
        is_exact(pace, true, seed);
    }
}

#[test]
fn the_time_that_others_run_goes_to_the_function_that_switched() {
    let (pace, run) = (400, run("__switch_to", 400, false, 0));
    let mut trace = cargo_bin_cmd!("trace");
    trace.current_dir(&run.saved.folder).args(["show", "calls", "data", "--vmlinux", "vmlinux"]);
    let output = trace.args(["--tid", "200", "-F", "sym,duration"]).output().unwrap().stdout;
    let durations =
        str::from_utf8(&output).unwrap().lines().filter_map(|it| it.strip_prefix("swap "));
    let slept: u64 = durations.map(|it| it.parse::<u64>().unwrap()).sum();
    let is_own = |(tid, _): &(i32, u64)| *tid == 200;
    let (first, last) = (run.by_flow.iter().position(is_own), run.by_flow.iter().rposition(is_own));
    let others = run.by_flow[first.unwrap()..last.unwrap()].iter().filter(|it| !is_own(it)).count();
    assert!(slept.abs_diff(others as u64 * pace) < slept / 20, "{slept} {others}");
}

#[test]
fn without_that_symbol_it_begins_at_the_time_of_the_record() {
    // Each instruction has a timestamp, but the flow is followed only from packet to packet.
    let run = run("stripped", 800, false, 0);
    let decoded = decode(&run.saved, None, 1);
    let threads = |flow: &[(i32, u64)]| {
        flow.chunk_by(|a, b| a.0 == b.0).map(|it| it[0].0).collect::<Vec<_>>()
    };
    assert_eq!(threads(&decoded), threads(&run.by_records));
    let swap = kernel(MOVED, "stripped").address("swap");
    let is_before = |(_, address): &&(i32, u64)| *address == swap;
    assert!(decoded.iter().filter(is_before).eq(run.by_records.iter().filter(is_before)));
}
